"""The host's allocators: glibc's malloc and Arrow's pool."""

import ctypes
import functools
import os
import re
import sys
from typing import Any

from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.probes.procfs import read_file, size_field
from jupyter_memmagic.records.case import HeapLevels

_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in _FIELDS.split())


@functools.cache
def _libc() -> Any:
    """None without glibc 2.33 or later, whose counts are the first not to wrap at 2 GiB."""
    libc = ctypes.PyDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "mallinfo2"):
        return None
    libc.mallinfo2.restype = _MallocInfo
    libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p]
    return libc


def malloc_counts() -> tuple[int, int] | None:
    """Bytes in use, and bytes free. It walks the free lists, so its cost grows with them."""
    info = _libc() and _libc().mallinfo2()
    return (info.uordblks + info.hblkhd, info.fordblks) if info else None


def anonymous_bytes() -> int | None:
    return size_field(read_file("/proc/self/status"), b"\nRssAnon:")


def read_levels() -> HeapLevels:
    arrow = imported("pyarrow")
    pool = arrow and arrow.default_memory_pool()
    on_arrow = (pool.bytes_allocated(), pool.max_memory()) if pool else (None, None)
    return HeapLevels(anonymous_bytes(), *(malloc_counts() or (None, None)), *on_arrow)


def resident_bytes(address: int, size: int) -> int:
    """How much of a range is in RAM; all of it where the system will not say."""
    if not _libc():
        return size
    page = os.sysconf("SC_PAGE_SIZE")
    start, end, absent = address - address % page, address + size, 0
    flags = ctypes.create_string_buffer(65536)
    for chunk in range(start, end, len(flags) * page):
        length = min(end - chunk, len(flags) * page)
        if _libc().mincore(chunk, length, flags):
            return size
        absent += flags.raw[: -(-length // page)].count(0) * page
    return max(0, size - absent)


def retained_by_malloc() -> int | None:
    """Free bytes that are still resident. malloc counts pages it has given back as free too."""
    counts = malloc_counts()
    if counts is None:
        return None
    heaps = re.findall(rb"(?m)^(\w+)-(\w+) .*\[heap]$", read_file("/proc/self/maps"))
    ranges = [(int(start, 16), int(end, 16) - int(start, 16)) for start, end in heaps]
    return max(0, counts[1] - sum(size - resident_bytes(start, size) for start, size in ranges))


def trim_malloc() -> None:
    if _libc():
        _libc().malloc_trim(0)
