"""Readings on macOS, from libproc and sysctl. No other system imports this module."""

import ctypes
from ctypes import byref, c_int32, c_size_t, c_uint64

from jupyter_memmagic.probes.process_memory import ProcessMemory
from jupyter_memmagic.records.trace import MACOS, Limit

_RUSAGE_INFO_V4 = 4
_MAX_CHILDREN = 4096
_PRESSURES = {1: "normal", 2: "warning", 4: "critical"}
# PyDLL keeps the GIL, so the line that a sampling thread saw is still the line that it measures.
_system = ctypes.PyDLL(None)


class _Usage(ctypes.Structure):
    """rusage_info_v4 of <sys/resource.h>, with the fields between ours in blocks."""

    _fields_ = (
        ("uuid", ctypes.c_uint8 * 16),
        ("times_to_resident_size", c_uint64 * 7),
        ("footprint", c_uint64),
        ("started_at", c_uint64),
        ("exited_at", c_uint64),
        ("children_to_writes", c_uint64 * 18),
        ("lifetime_peak", c_uint64),
        ("instructions_to_energy", c_uint64 * 4),
        ("interval_peak", c_uint64),
        ("runnable_time", c_uint64),
    )


class _Swap(ctypes.Structure):
    """xsw_usage of <sys/sysctl.h>."""

    _fields_ = (
        ("total", c_uint64),
        ("free", c_uint64),
        ("used", c_uint64),
        ("page_size", ctypes.c_uint32),
        ("encrypted", c_int32),
    )


class MacProcess:
    """Reads a process's footprint, which is Activity Monitor's "Memory".

    Unlike the resident size it does not fall when pages are compressed, and it includes Metal's.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._started_at: int | None = None
        self._was_reset = False

    def read(self) -> ProcessMemory:
        usage = _Usage()
        if _system.proc_pid_rusage(self._pid, _RUSAGE_INFO_V4, byref(usage)) or usage.exited_at:
            return ProcessMemory()
        self._started_at = self._started_at or usage.started_at
        if usage.started_at != self._started_at:  # The id has gone to another process.
            return ProcessMemory()
        peak = usage.interval_peak or (None if self._was_reset else usage.lifetime_peak)
        return ProcessMemory(usage.footprint, peak and max(peak, usage.footprint))

    def reset_peak(self) -> bool:
        """Reset the peak, and return whether that worked. The call is not a public one."""
        reset = getattr(_system, "proc_reset_footprint_interval", None)
        done = reset is not None and reset(self._pid) == 0
        self._was_reset |= done
        return done

    def close(self) -> None:
        """Nothing is held open."""


def descendants(pid: int) -> list[int]:
    found, pending = [], [pid]
    while pending:
        listed = (c_int32 * _MAX_CHILDREN)()
        count = _system.proc_listchildpids(pending.pop(), listed, ctypes.sizeof(listed))
        children = [child for child in listed[: max(0, count)] if child]
        found += children
        pending += children
    return found


def added_size(pid: int) -> int:
    return MacProcess(pid).read().resident or 0


def machine_limits() -> list[Limit]:
    import psutil

    ram, swap, level = psutil.virtual_memory(), _Swap(), c_int32()
    swap_known = _sysctl(b"vm.swapusage", swap)
    _sysctl(b"kern.memorystatus_vm_pressure_level", level)
    limit = Limit(
        ram.total,
        ram.total - ram.available,
        "machine",
        "this machine",
        system=MACOS,
        swap_bytes=swap.used if swap_known else None,
        swap_total_bytes=swap.total if swap_known else None,
        pressure=_PRESSURES.get(level.value),
    )
    return [limit]


def _sysctl(name: bytes, into: ctypes.Structure | c_int32) -> bool:
    size = c_size_t(ctypes.sizeof(into))
    return bool(_system.sysctlbyname(name, byref(into), byref(size), None, c_size_t(0)) == 0)
