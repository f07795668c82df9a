"""One process's working set and commit size, and how it ended."""

import ctypes
from ctypes import POINTER, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from jupyter_memmagic.probes.process_memory import ProcessMemory
from jupyter_memmagic.probes.windows.libraries import function, load

_QUERY_LIMITED_INFORMATION, _SYNCHRONIZE = 0x1000, 0x100000
_STILL_ACTIVE = 259
# A process closes its sockets before its memory is freed and its end is announced.
_ENDING_PATIENCE_MS = 2000
_STATUS_NAMES = {
    0xC0000005: "STATUS_ACCESS_VIOLATION",
    0xC0000006: "STATUS_IN_PAGE_ERROR",
    0xC0000017: "STATUS_NO_MEMORY",
    0xC00000FD: "STATUS_STACK_OVERFLOW",
    0xC000012D: "STATUS_COMMITMENT_LIMIT",
    0xC000013A: "STATUS_CONTROL_C_EXIT",
    0xC00001AD: "STATUS_FATAL_MEMORY_EXHAUSTION",
    0xC0000374: "STATUS_HEAP_CORRUPTION",
    0xC0000409: "STATUS_STACK_BUFFER_OVERRUN",  # Also what abort() gives.
}


class _Counters(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS. Its `PagefileUsage` is the commit size, not the page file's use."""

    _fields_ = (
        ("size", c_uint32),
        ("page_faults", c_uint32),
        ("peak_working_set", c_size_t),
        ("working_set", c_size_t),
        ("pool_quotas", c_size_t * 4),
        ("commit", c_size_t),
        ("peak_commit", c_size_t),
    )


_open = function("kernel32", "OpenProcess", c_void_p, c_uint32, c_int, c_uint32)
_wait = function("kernel32", "WaitForSingleObject", c_uint32, c_void_p, c_uint32)
_times = function("kernel32", "GetProcessTimes", c_int, c_void_p, *[POINTER(c_uint64)] * 4)
_image = function(
    "kernel32", "QueryFullProcessImageNameW", c_int, c_void_p, c_uint32, c_void_p, POINTER(c_uint32)
)
close_handle = function("kernel32", "CloseHandle", c_int, c_void_p)
# PyDLL keeps the GIL, so the line that a sampling thread saw is still the line that it measures.
_holding_the_gil = ctypes.PyDLL("kernel32", handle=load("kernel32")._handle)
_memory = _holding_the_gil.K32GetProcessMemoryInfo
_memory.argtypes = [c_void_p, POINTER(_Counters), c_uint32]
_exit_code = _holding_the_gil.GetExitCodeProcess
_exit_code.argtypes = [c_void_p, POINTER(c_uint32)]


class WindowsProcess:
    """An open process. While it is open, its id is not reused and its exit code is kept."""

    def __init__(self, pid: int) -> None:
        self._handle = _open(_QUERY_LIMITED_INFORMATION | _SYNCHRONIZE, False, pid)

    def read(self) -> ProcessMemory:
        counters = _Counters(ctypes.sizeof(_Counters))
        answered = self._handle and _memory(self._handle, counters, counters.size)
        # A process that has ended still answers, with a working set of a few pages. One that is
        # ending can have lost all of it before it has an exit code.
        if not answered or not counters.working_set or self._exit_code() != _STILL_ACTIVE:
            return ProcessMemory()
        return ProcessMemory(
            resident=counters.working_set,
            resident_peak=counters.peak_working_set,
            committed=counters.commit,
            committed_peak=counters.peak_commit,
        )

    def reset_peak(self) -> bool:
        """Return False: Windows keeps its peaks for the life of the process."""
        return False

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            close_handle(handle)

    def created_at(self) -> int | None:
        times = [c_uint64() for _ in range(4)]
        return times[0].value if self._handle and _times(self._handle, *times) else None

    def program(self) -> str:
        path = ctypes.create_unicode_buffer(32768)
        return path.value if self._handle and _image(self._handle, 0, path, c_uint32(32768)) else ""

    def ending(self) -> str | int | None:
        """An unhandled exception, which is the nearest thing to a signal, or else the status."""
        if self._handle:
            _wait(self._handle, _ENDING_PATIENCE_MS)
        code = self._exit_code()
        if not code or code == _STILL_ACTIVE:
            return None
        if code >= 0x80000000:
            return _STATUS_NAMES.get(code, f"exception 0x{code:08X}")
        return code

    def _exit_code(self) -> int | None:
        code = c_uint32()
        return code.value if self._handle and _exit_code(self._handle, code) else None
