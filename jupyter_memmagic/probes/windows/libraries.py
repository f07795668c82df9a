"""Loads the system's libraries."""

import ctypes
import functools
import sys
from typing import Any

_SEARCH_SYSTEM32 = 0x800


@functools.cache
def load(name: str) -> Any:
    """Load our own copy of a library, so that our argument types do not affect user code."""
    if sys.platform == "win32":
        return ctypes.WinDLL(name, winmode=_SEARCH_SYSTEM32)
    raise OSError(f"{name} exists only on Windows")


def function(library: str, name: str, result: Any, *arguments: Any) -> Any:
    found = load(library)[name]
    found.restype, found.argtypes = result, arguments
    return found
