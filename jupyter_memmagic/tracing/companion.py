"""The one thread that we add to the traced process."""

import _thread
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

_IDLE_S = 1.0
_QUIET_S = 0.25
_STEADY_S = 0.02
_HURRIED_S = 0.002
_HURRY_FOR_S = 0.15
# Hurried ticks take time from the user's code, so they are rationed while it computes.
_HURRIED_RESERVE = 120
_HURRIED_A_SECOND = 10
_SHARE_OF_A_CORE = 0.006


class Beat(NamedTuple):
    """The process's load since the last beat, and how long this one waited for the GIL."""

    load: float
    late_s: float


class Companion:
    """Calls `on_beat`, which says whether memory moved, at a pace that suits the work.

    It is no `threading.Thread`, so code that joins every thread does not wait for it.
    """

    def __init__(self, on_beat: Callable[[Beat], bool]) -> None:
        self._on_beat = on_beat
        self._interval_s: float | None = _IDLE_S
        self._bell, self._stopped = _thread.allocate_lock(), _thread.allocate_lock()
        self._stopped.acquire()
        self._hurry_until = 0.0
        self._credit = float(_HURRIED_RESERVE)
        _thread.start_new_thread(self._run, ())

    def pace(self, running: bool, sampling: bool) -> None:
        self._interval_s = _STEADY_S if sampling else _QUIET_S if running else _IDLE_S
        if sampling:
            self._credit = _HURRIED_RESERVE
            self._ring()

    def stop(self) -> None:
        self._interval_s = None
        self._ring()
        self._stopped.acquire(timeout=1)

    def _ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has been rung already.
            self._bell.release()

    def _run(self) -> None:
        then, work_then, cost = time.monotonic(), _others_cpu_s(), 0.0
        while self._interval_s is not None:
            pause = self._pause(self._interval_s, cost)
            slept_at = time.monotonic()
            if self._bell.acquire(timeout=pause):
                then, work_then = time.monotonic(), _others_cpu_s()
                self._hurry_until = then + _HURRIED_S * 5
                continue
            now, work, started = time.monotonic(), _others_cpu_s(), time.thread_time()
            beat = Beat((work - work_then) / max(now - then, 1e-6), now - slept_at - pause)
            if self._on_beat(beat):
                self._hurry_until = now + _HURRY_FOR_S
            self._credit = min(_HURRIED_RESERVE, self._credit + (now - then) * _HURRIED_A_SECOND)
            if pause < _STEADY_S and beat.load > 0.5:
                self._credit -= 1
            cost = min(time.thread_time() - started, 1.5 * cost + 1e-5)
            then, work_then = now, work
        self._stopped.release()

    def _pause(self, interval_s: float, cost_s: float) -> float:
        if interval_s == _STEADY_S and self._credit >= 1 and time.monotonic() < self._hurry_until:
            return max(_HURRIED_S, 10 * cost_s)
        return max(interval_s, cost_s / _SHARE_OF_A_CORE)


def _others_cpu_s() -> float:
    return time.process_time() - time.thread_time()
