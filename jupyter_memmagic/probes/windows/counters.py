"""The performance counters that Task Manager reads for GPU memory. They cover every vendor."""

import ctypes
import re
from collections import defaultdict
from collections.abc import Iterator
from ctypes import POINTER, c_int64, c_uint32, c_void_p, c_wchar_p

from jupyter_memmagic.probes.gpu_device import Split
from jupyter_memmagic.probes.windows.libraries import function

_AS_INT64_UNSCALED = 0x400 | 0x1000
_VALID, _NEW = 0, 1
_NO_INSTANCE, _MORE_DATA, _NO_DATA = 0x800007D1, 0x800007D2, 0x800007D5
# Adapters are asked for their own totals: a surface that processes share counts for each.
_SETS = ("GPU Adapter Memory", "GPU Process Memory")
_INSTANCE = re.compile(r"(?:pid_(\d+)_)?luid_0x([0-9a-f]{8})_0x([0-9a-f]{8})_phys_\d+", re.I)


class _Value(ctypes.Structure):
    _fields_ = (("status", c_uint32), ("number", c_int64))


class _Item(ctypes.Structure):
    """PDH_FMT_COUNTERVALUE_ITEM_W."""

    _fields_ = (("name", c_wchar_p), ("value", _Value))


_Out, _Count = POINTER(c_void_p), POINTER(c_uint32)
_open = function("pdh", "PdhOpenQueryW", c_uint32, c_wchar_p, c_void_p, _Out)
# Counters' names are translated into the display language, and this call alone takes English.
_add = function("pdh", "PdhAddEnglishCounterW", c_uint32, c_void_p, c_wchar_p, c_void_p, _Out)
_collect = function("pdh", "PdhCollectQueryData", c_uint32, c_void_p)
_read_array = function(
    "pdh", "PdhGetFormattedCounterArrayW", c_uint32, c_void_p, c_uint32, _Count, _Count, c_void_p
)


class CounterError(Exception):
    """The message says why there are no figures."""


class GpuCounters:
    """One query for the life of the process. Its wildcards take in processes that start later."""

    def __init__(self) -> None:
        self._query = c_void_p()
        _check(_open(None, None, self._query))
        self._counters = [
            (kind, self._add(rf"\{name}(*)\{kind} Usage"))
            for name in _SETS
            for kind in ("Dedicated", "Shared")
        ]

    def read(self) -> dict[int, dict[int | None, Split]]:
        """For each adapter's LUID, the bytes of each process, and under None those of all."""
        _check(_collect(self._query))
        found: dict[int, dict[int | None, Split]] = defaultdict(dict)
        for kind, counter in self._counters:
            for name, size in self._instances(counter):
                if parts := _INSTANCE.match(name):
                    users = found[int(parts[2] + parts[3], 16)]
                    pid = int(parts[1]) if parts[1] else None
                    added = Split(size, 0) if kind == "Dedicated" else Split(0, size)
                    users[pid] = added.plus(users.get(pid))
        return found

    def _add(self, path: str) -> c_void_p:
        counter = c_void_p()
        _check(_add(self._query, path, None, counter))
        return counter

    def _instances(self, counter: c_void_p) -> Iterator[tuple[str, int]]:
        size, count = c_uint32(0), c_uint32(0)
        status = _read_array(counter, _AS_INT64_UNSCALED, size, count, None)
        if status == _MORE_DATA:
            buffer = ctypes.create_string_buffer(size.value)
            status = _read_array(counter, _AS_INT64_UNSCALED, size, count, buffer)
        if status in (_NO_DATA, _NO_INSTANCE) or not (status or count.value):
            return
        _check(status)
        for item in (_Item * count.value).from_buffer(buffer):
            if item.value.status in (_VALID, _NEW) and item.value.number >= 0:
                yield item.name, item.value.number


def _check(status: int) -> None:
    if status:
        raise CounterError(
            f"Windows' GPU counters answered 0x{status:08X}; they need Windows 10 1709 and a "
            "WDDM 2 driver, and `lodctr /r` repairs them"
        )
