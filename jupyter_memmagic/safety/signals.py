"""Holds back what a signal's handler raises until a step of our work is complete.

Python runs a handler between any two bytecodes of the main thread. What it raises would leave
our state half changed, or pass for a fault of ours. So in `held()` handlers still run on time,
but their exception waits, and `stopping()` tells slow work to finish early.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps these at 20 times the cost.
import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_NUMBERS = range(1, _signal.NSIG)
_sigaction = None if sys.platform == "win32" else ctypes.PyDLL(None).sigaction
_Action = ctypes.c_char * 256  # More than a `struct sigaction` takes on any system.


class _State:
    """The state of the current hold. Only the main thread changes it."""

    holding = letting_through = False
    error: BaseException | None = None
    # The handlers that have run since the hold began.
    handlers: tuple[object, ...] = ()


class _Relay:
    """Stands in for one signal's handler. Outside a hold it only passes the call on."""

    def __init__(self, number: int) -> None:
        self._number, self._handler = number, _signal.getsignal(number)
        self._action = _Action()
        if _sigaction:
            _sigaction(number, None, self._action)

    def __call__(self, number: int, frame: Any) -> None:
        try:
            _State.handlers += (self._handler,)
            self._handler(number, frame)
        except BaseException as error:
            if _State.error is None and (_State.holding or _State.letting_through):
                _State.error = error
            if not _State.holding:
                raise

    def remove(self) -> None:
        if _signal.getsignal(self._number) is self:
            _signal.signal(self._number, self._handler)
            # That call also overwrites the flags, and any native handler that a library has set.
            if _sigaction:
                _sigaction(self._number, self._action, None)


_relays: list[_Relay] = []


@contextlib.contextmanager
def held() -> Iterator[None]:
    """Run a block without a handler's exception landing in it. That is raised at the end."""
    __tracebackhide__ = True
    if _State.holding or not _on_main_thread():
        yield
        return
    kept = len(_relays)
    try:
        _State.handlers = ()
        for number in compress(_NUMBERS, map(callable, map(_signal.getsignal, _NUMBERS))):
            if type(_signal.getsignal(number)) is not _Relay:
                _relays.append(_Relay(number))
                _signal.signal(number, _relays[-1])
        _State.holding = True
        yield
    finally:
        try:
            while len(_relays) > kept:
                _relays[-1].remove()
                _relays.pop()
        finally:
            error, _State.holding = _State.error, False
            _State.error = error if _State.letting_through else None
            if error is not None:
                raise error.with_traceback(None) from None


def let_through(work: Callable[[], _Result]) -> _Result:
    """Inside a hold, run work that is too long to wait for and safe to cut off.

    An exception lands in it at once. It is raised again at the hold's end, in case it was caught.
    """
    if not (_State.holding and _on_main_thread()):
        return work()
    outer = _State.letting_through
    try:
        _State.holding, _State.letting_through = False, True
        if _State.error is not None:
            raise _State.error
        return work()
    finally:
        _State.holding, _State.letting_through = True, outer
        if _State.error is not None:
            import traceback  # The recorder does without it.

            # A generator's `with` that was cut short ends as its frames go. That must be now, as
            # later it would bring back what our caller is about to undo.
            traceback.clear_frames(_State.error.__traceback__)


def stopping() -> bool:
    """Return whether an exception is waiting for this thread's hold to end."""
    return _State.error is not None and _on_main_thread()


def handlers_run() -> tuple[object, ...]:
    """Return the handlers that ran during this thread's latest hold."""
    return _State.handlers if _on_main_thread() else ()


def _on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


if hasattr(os, "register_at_fork"):
    # Another thread may fork during a hold, which nobody in the child would end.
    os.register_at_fork(after_in_child=lambda: setattr(_State, "holding", False))
