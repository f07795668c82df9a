"""The thread that takes readings while the user's code runs."""

import _thread
import contextlib
from collections.abc import Callable

from jupyter_memmagic.safety import faults

_FIRST_PAUSE_S = 1.0


class BackgroundThread:
    """Calls `on_turn`, which returns the pause before its next call.

    It is no `threading.Thread`, so code that joins every thread does not wait for it.
    """

    def __init__(self) -> None:
        self._stopping = False
        self._delay_s = 0.0
        self._bell, self._stopped = _thread.allocate_lock(), _thread.allocate_lock()

    def start(self, on_turn: Callable[[], float]) -> None:
        self._bell.acquire()
        self._stopped.acquire()
        _thread.start_new_thread(self._run, (on_turn,))

    def wake(self, delay_s: float = 0.0) -> None:
        """Have the next turn come after this long, whatever pause the last one asked for."""
        self._delay_s = delay_s
        with contextlib.suppress(RuntimeError):  # It has been woken already.
            self._bell.release()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._stopped.acquire(timeout=1)

    def _run(self, on_turn: Callable[[], float]) -> None:
        pause_s = _FIRST_PAUSE_S
        while not self._stopping:
            if self._bell.acquire(timeout=pause_s) and (delay_s := self._delay_s):
                pause_s = delay_s
            elif not self._stopping:
                with faults.isolated("Some samples are missing"):
                    pause_s = on_turn()
        self._stopped.release()
