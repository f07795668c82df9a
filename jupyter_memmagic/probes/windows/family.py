"""A process's descendants on Windows, and the memory that each adds."""

import ctypes
import os
from collections import defaultdict
from contextlib import closing
from ctypes import POINTER, c_int, c_int32, c_size_t, c_uint32, c_void_p, c_wchar

from jupyter_memmagic.probes.windows.libraries import function
from jupyter_memmagic.probes.windows.process import WindowsProcess, close_handle

_SNAPSHOT_OF_PROCESSES = 2
_INVALID_HANDLE = c_void_p(-1).value


class _Entry(ctypes.Structure):
    """PROCESSENTRY32W."""

    _fields_ = (
        ("size", c_uint32),
        ("usage", c_uint32),
        ("pid", c_uint32),
        ("heap", c_size_t),
        ("module", c_uint32),
        ("threads", c_uint32),
        ("parent", c_uint32),
        ("priority", c_int32),
        ("flags", c_uint32),
        ("program", c_wchar * 260),
    )


_snapshot = function("kernel32", "CreateToolhelp32Snapshot", c_void_p, c_uint32, c_uint32)
_first = function("kernel32", "Process32FirstW", c_int, c_void_p, POINTER(_Entry))
_next = function("kernel32", "Process32NextW", c_int, c_void_p, POINTER(_Entry))


def descendants(pid: int) -> list[int]:
    table = _children_by_parent()
    found, pending = [], [pid]
    while pending:
        children = [child for child in _children(pending.pop(), table) if child != pid]
        found += children
        pending += children
    return found


def added_size(pid: int) -> int:
    """Return the smaller of the working set and the commit size.

    The first includes shared libraries, and the second includes unwritten pages.
    """
    with closing(WindowsProcess(pid)) as process:
        memory = process.read()
    return min(memory.resident or 0, memory.committed or 0)


def behind_launcher(pid: int) -> int:
    """Return the real Python's id, if `pid` is a virtual environment's launcher for it."""
    with closing(WindowsProcess(pid)) as process:
        above = os.path.dirname(os.path.dirname(process.program()))
    in_environment = above and os.path.exists(os.path.join(above, "pyvenv.cfg"))
    children = _children(pid, _children_by_parent()) if in_environment else []
    return children[0] if len(children) == 1 else pid


def _children(pid: int, table: dict[int, list[int]]) -> list[int]:
    """Return a process's children, without older ones: an orphan keeps an id that is reused."""
    listed = table.pop(pid, [])
    born = _created_at(pid) if listed else 0
    return [child for child in listed if _created_at(child) >= born]


def _created_at(pid: int) -> int:
    with closing(WindowsProcess(pid)) as process:
        return process.created_at() or 0


def _children_by_parent() -> dict[int, list[int]]:
    table: dict[int, list[int]] = defaultdict(list)
    snapshot = _snapshot(_SNAPSHOT_OF_PROCESSES, 0)
    if snapshot == _INVALID_HANDLE:
        raise OSError("Windows would not list its processes")
    try:
        entry = _Entry(ctypes.sizeof(_Entry))
        more = _first(snapshot, entry)
        while more:
            if entry.program.lower() != "conhost.exe":  # A process's console is not its worker.
                table[entry.parent].append(entry.pid)
            more = _next(snapshot, entry)
    finally:
        close_handle(snapshot)
    return table
