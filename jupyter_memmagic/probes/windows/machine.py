"""The machine's RAM, its commit limit and its page files."""

import ctypes
import mmap
from ctypes import POINTER, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import replace
from typing import Any

from jupyter_memmagic.probes.windows.libraries import function
from jupyter_memmagic.probes.windows.page_files import read_settings, room_to_grow
from jupyter_memmagic.records.trace import WINDOWS, Limit


class _Status(ctypes.Structure):
    """MEMORYSTATUSEX. What it calls the page file is the commit limit."""

    _fields_ = (
        ("size", c_uint32),
        ("load", c_uint32),
        ("ram", c_uint64),
        ("ram_free", c_uint64),
        ("commit_limit", c_uint64),
        ("commit_free", c_uint64),
        ("address_space", c_uint64 * 3),
    )


class _PageFile(ctypes.Structure):
    """ENUM_PAGE_FILE_INFORMATION, in pages."""

    _fields_ = (
        ("size", c_uint32),
        ("reserved", c_uint32),
        ("total", c_size_t),
        ("used", c_size_t),
        ("peak", c_size_t),
    )


_Callback = getattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE)(
    c_int, c_void_p, POINTER(_PageFile), c_void_p
)
# GetPerformanceInfo has the commit figures too, but walks every process and knows no job's limit.
_read_status = function("kernel32", "GlobalMemoryStatusEx", c_int, POINTER(_Status))
_list_page_files = function("psapi", "EnumPageFilesW", c_int, _Callback, c_void_p)


def machine_limits() -> list[Limit]:
    """Return the limits of RAM, where Windows pages, and of commit, where allocations fail."""
    status = _Status(ctypes.sizeof(_Status))
    if not _read_status(status):
        return []
    committed, (paged, page_files) = status.commit_limit - status.commit_free, _page_files()
    ram = Limit(
        status.ram,
        status.ram - status.ram_free,
        "machine",
        "this machine",
        system=WINDOWS,
        commit_bytes=committed,
        commit_limit_bytes=status.commit_limit,
        swap_bytes=paged,
        swap_total_bytes=page_files,
    )
    commit_limit = status.commit_limit
    # A limit far below RAM and the page files together is a job's, which no page file lifts.
    if page_files and commit_limit > status.ram * 0.9 + page_files:
        commit_limit += room_to_grow(read_settings(), status.ram, page_files)
    commit = replace(ram, bytes=commit_limit, used_bytes=committed)
    return [ram, replace(commit, source="commit", name="commit limit")]


def _page_files() -> tuple[int | None, int | None]:
    used, total = [], []

    def note(context: object, file: Any, name: object) -> bool:
        used.append(file.contents.used)
        total.append(file.contents.total)
        return True

    if not _list_page_files(_Callback(note), None):
        return None, None
    return sum(used) * mmap.PAGESIZE, sum(total) * mmap.PAGESIZE
