"""The one thread that we add to the traced process."""

import _thread
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from jupyter_memmagic.tracing.pace import HURRIED_S, Pace, Rise

_IDLE_S = 1.0
_QUIET_S = 0.25


class Beat(NamedTuple):
    # The process's, since the last beat.
    load: float
    # How long this beat waited for the GIL, and how long the process had worked before that.
    late_s: float
    unseen_s: float


class Companion:
    """Calls `on_beat` at a pace that suits the work.

    It is no `threading.Thread`, so code that joins every thread does not wait for it.
    """

    def __init__(self, on_beat: Callable[[Beat], Rise | None]) -> None:
        self._on_beat = on_beat
        self._pace = Pace()
        self._running = self._sampling = self._stopping = False
        self._bell, self._stopped = _thread.allocate_lock(), _thread.allocate_lock()
        self._stopped.acquire()
        self._since = (time.monotonic(), time.process_time())
        _thread.start_new_thread(self._run, ())

    def set_work(self, running: bool, sampling: bool) -> None:
        self._running, self._sampling = running, sampling

    def wake(self) -> None:
        """Sampled code is about to run. Any earlier, and the thread would only be in our way."""
        self._pace.restart()
        self._since = (time.monotonic(), time.process_time())
        self._ring()

    def stop(self) -> None:
        self._stopping = True
        self._ring()
        self._stopped.acquire(timeout=1)

    def _ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has been rung already.
            self._bell.release()

    def _run(self) -> None:
        own_cpu = 0.0
        while not self._stopping:
            pause_s = self._pause_s()
            due = time.monotonic() + pause_s
            rung = self._bell.acquire(timeout=pause_s)
            now, cpu, started = time.monotonic(), time.process_time(), time.thread_time()
            (then, cpu_then), self._since = self._since, (now, cpu)
            if rung and now - then < HURRIED_S:  # Nothing has had time to happen.
                continue
            load = (cpu - cpu_then - (started - own_cpu)) / max(now - then, 1e-6)
            late_s, own_cpu = max(0.0, now - (then if rung else due)), started
            unseen_s = max(0.0, min(1.0, load) * (now - then) - late_s)
            rise = self._on_beat(Beat(load, late_s, unseen_s))
            self._pace.note_beat(now - then, load, time.thread_time() - started, rise)
        self._stopped.release()

    def _pause_s(self) -> float:
        if self._sampling:
            return self._pace.pause_s()
        return _QUIET_S if self._running else _IDLE_S
