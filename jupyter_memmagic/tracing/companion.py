"""The one thread that we add to the traced process."""

import _thread
import contextlib
import time
from collections.abc import Callable

from jupyter_memmagic.tracing.activity import Activity, Beat
from jupyter_memmagic.tracing.pace import HURRIED_S, Pace, Rise

_IDLE_S = 1.0
_QUIET_S = 0.25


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
        self._activity = Activity()
        _thread.start_new_thread(self._run, ())

    def set_work(self, running: bool, sampling: bool) -> None:
        self._running, self._sampling = running, sampling

    def wake(self) -> None:
        """Sampled code is about to run. Any earlier, and the thread would only be in our way."""
        self._pace.restart()
        self._activity.restart()
        self._ring()

    def stop(self) -> None:
        self._stopping = True
        self._ring()
        self._stopped.acquire(timeout=1)

    def _ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has been rung already.
            self._bell.release()

    def _run(self) -> None:
        while not self._stopping:
            pause_s = self._pause_s()
            due = time.monotonic() + pause_s
            rung = self._bell.acquire(timeout=pause_s)
            started = time.thread_time()
            beat = self._activity.beat(None if rung else due)
            if rung and beat.after_s < HURRIED_S:  # Nothing has had time to happen.
                continue
            rise = self._on_beat(beat)
            self._pace.note_beat(beat.after_s, beat.load, time.thread_time() - started, rise)
        self._stopped.release()

    def _pause_s(self) -> float:
        if self._sampling:
            return self._pace.pause_s()
        return _QUIET_S if self._running else _IDLE_S
