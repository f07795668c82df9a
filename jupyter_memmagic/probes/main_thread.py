"""Has the main thread make calls between two of its bytecodes, on behalf of another thread.

Only C functions run there. So no debugger, compiler or signal handler ever sees a frame of ours.
"""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain


class _Call:
    """Holds the pending calls as `__bool__`, so that `PyObject_IsTrue` makes them."""

    __slots__ = ("__bool__",)
    __bool__: Callable[[], bool]


_add_pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)(
    ("Py_AddPendingCall", ctypes.pythonapi)
)
_IS_TRUE = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p)
# Python's queue holds no reference to this, so it lives for ever. It is queued once at most.
_call = _Call()
_queued: list[bool] = []
_requests: dict[str, Iterator[None]] = {}


def call_soon(purpose: str, calls: Iterator[None]) -> None:
    """Run an iterator, such as a `map`, to its end. It must be all C, and unable to raise.

    This replaces an earlier request for the same purpose that the main thread has not come to.
    """
    _requests[purpose] = calls
    _call.__bool__ = partial(any, chain(*_requests.values(), iter(_queued.clear, None)))
    if not _queued:
        _queued.append(True)
        if _add_pending_call(_IS_TRUE, _call):  # The queue is full.
            _queued.clear()
