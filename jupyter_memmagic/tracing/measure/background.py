"""The thread that takes readings while the user's code runs."""

import _thread
import contextlib
from collections.abc import Callable
from time import monotonic, thread_time

from jupyter_memmagic.safety import faults
from jupyter_memmagic.tracing.lines.activity import Activity, Beat
from jupyter_memmagic.tracing.lines.pace import HURRIED_S, Pace

_IDLE_S = 1.0
_QUIET_S = 0.25


class BackgroundThread:
    """Calls `on_beat` at a pace that suits the work. That returns what `Pace` takes for a rise.

    It is no `threading.Thread`, so code that joins every thread does not wait for it.
    """

    def __init__(self, on_beat: Callable[[Beat], int | None]) -> None:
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
        """Start sampling now. Call it just before the user's code, which it would else delay."""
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
            pause_s = _QUIET_S if self._running else _IDLE_S
            pause_s = self._pace.pause_s() if self._sampling else pause_s
            due = monotonic() + pause_s
            rung = self._bell.acquire(timeout=pause_s)
            with faults.isolated("Some samples are missing"):
                started = thread_time()
                beat = self._activity.beat(None if rung else due)
                if not (rung and beat.after_s < HURRIED_S):  # Else nothing has had time to happen.
                    rise = self._on_beat(beat)
                    self._pace.note_beat(beat.after_s, beat.load, thread_time() - started, rise)
        self._stopped.release()
