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
_HURRY_FOR_S = 0.06
# Hurried ticks take time from the user's code, so they are rationed while it computes.
_HURRIED_RESERVE = 40
_HURRIED_A_SECOND = 8
# Each beat also costs the user's thread a handover of the GIL, which this does not count.
_SHARE_OF_A_CORE = 0.004
_SLOWEST_S = 0.1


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
        self._since = (time.monotonic(), time.process_time())
        self._credit = float(_HURRIED_RESERVE)
        _thread.start_new_thread(self._run, ())

    def pace(self, running: bool, sampling: bool) -> None:
        self._interval_s = _STEADY_S if sampling else _QUIET_S if running else _IDLE_S

    def wake(self) -> None:
        """Sampled code is about to run. Any earlier, and the thread would only be in our way."""
        self._credit = _HURRIED_RESERVE
        self._since = (time.monotonic(), time.process_time())
        self._hurry_until = self._since[0] + 3 * _HURRIED_S
        self._ring()

    def stop(self) -> None:
        self._interval_s = None
        self._ring()
        self._stopped.acquire(timeout=1)

    def _ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has been rung already.
            self._bell.release()

    def _run(self) -> None:
        cost = own_cpu = 0.0
        while self._interval_s is not None:
            pause = self._pause(self._interval_s, cost)
            due = time.monotonic() + pause
            rung = self._bell.acquire(timeout=pause)
            now, cpu, started = time.monotonic(), time.process_time(), time.thread_time()
            then, cpu_then = self._since
            self._since = (now, cpu)
            if rung and now - then < _HURRIED_S:  # Nothing has had time to happen.
                continue
            load = (cpu - cpu_then - (started - own_cpu)) / max(now - then, 1e-6)
            if self._on_beat(Beat(load, late_s=now - (then if rung else due))):
                # While the process mostly waits, hurrying costs it nothing.
                self._hurry_until = now + _HURRY_FOR_S * (1 if load > 0.5 else 4)
            self._credit = min(_HURRIED_RESERVE, self._credit + (now - then) * _HURRIED_A_SECOND)
            if pause < _STEADY_S and load > 0.5:
                self._credit -= 1
            cost, own_cpu = min(time.thread_time() - started, 1.5 * cost + 1e-5), started
        self._stopped.release()

    def _pause(self, interval_s: float, cost_s: float) -> float:
        if interval_s == _STEADY_S and self._credit >= 1 and time.monotonic() < self._hurry_until:
            return max(_HURRIED_S, 10 * cost_s)
        return max(interval_s, min(_SLOWEST_S, cost_s / _SHARE_OF_A_CORE))
