"""Reads a running function's variables without making any of them live longer."""

import contextlib
import ctypes
import sys
from types import FrameType
from typing import Any

# Code that uses these may hold the snapshot, and must not see it change.
_READS_ITS_LOCALS = frozenset({"locals", "vars", "eval", "exec", "dir"})
# The snapshot's references: its frame's, a name of ours, and an argument.
_OWN_REFERENCES = 3


def read_locals(frame: FrameType) -> dict[str, Any]:
    """Return a frame's variables. Call it on the frame's thread, inside `signals.held()`."""
    code = frame.f_code
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    if sys.version_info >= (3, 12):
        return _one_by_one(frame, names)
    return _by_snapshot(frame, names) if _READS_ITS_LOCALS.isdisjoint(code.co_names) else {}


def _one_by_one(frame: FrameType, names: tuple[str, ...]) -> dict[str, Any]:
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)
    get, found = signature(("PyFrame_GetVar", ctypes.pythonapi)), {}
    for name in filter(str.isidentifier, names):
        with contextlib.suppress(NameError):  # It has no value now.
            found[name] = get(ctypes.py_object(frame), ctypes.py_object(name))
    return found


def _by_snapshot(frame: FrameType, names: tuple[str, ...]) -> dict[str, Any]:
    """Read `f_locals` and empty it again: up to Python 3.11 it is a copy that the frame keeps."""
    settle = ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.c_int)(
        ("PyFrame_LocalsToFast", ctypes.pythonapi)
    )
    snapshot = frame.f_locals
    try:
        found = {name: snapshot[name] for name in names if name in snapshot}
        if sys.getrefcount(snapshot) <= _OWN_REFERENCES:
            for name in found:
                del snapshot[name]
    finally:
        # Else the end of a trace event would unbind each variable that the snapshot lacks.
        settle(ctypes.py_object(frame), 0)
    return {name: value for name, value in found.items() if name.isidentifier()}
