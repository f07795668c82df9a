"""Readings that can be slow or hang. Each source has a thread, so the sampling never waits."""

import sys
import threading
import time
from collections.abc import Callable

from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.safety import faults

_IDLE_INTERVAL_S = 1.0
_SHARE_OF_A_CORE = 0.004
_STALE_AFTER_S = 10.0
# Windows counts a thread's time in steps of 16 ms, which would make most readings look free.
_cost_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


class Poller:
    """Calls `read(insist)` at a pace set by its cost, and keeps the latest result.

    While it raises, `notice` says so and begins with `loss`.
    """

    def __init__(
        self, loss: str, read: Callable[[bool], Sizes], busy_interval_s: Callable[[Sizes], float]
    ) -> None:
        self._busy = False
        self.notice: str | None = None
        self._loss, self._read, self._busy_interval_s = loss, read, busy_interval_s
        self._sizes: Sizes = {}
        self._reading_since: float | None = None
        self._changed = threading.Condition()
        self._requested, self._served = 1, 0
        self._insist = False
        threading.Thread(target=self._run, daemon=True).start()

    def latest(self) -> Sizes:
        since = self._reading_since
        return {} if since and time.monotonic() - since > _STALE_AFTER_S else self._sizes

    def set_busy(self, busy: bool) -> None:
        with self._changed:
            was_busy, self._busy = self._busy, busy
            if busy and not was_busy:
                self._changed.notify_all()

    def request(self, insist: bool) -> None:
        with self._changed:
            self._requested += 1
            self._insist |= insist
            self._changed.notify_all()

    def wait(self, deadline: float) -> bool:
        """Whether a reading that began after the last request has come by the deadline."""
        with self._changed:
            return self._changed.wait_for(
                lambda: self._served == self._requested, max(0, deadline - time.monotonic())
            )

    def _run(self) -> None:
        cheapest = 0.0
        while True:
            with self._changed:
                self._wait_for_turn(shortest_pause_s=cheapest / _SHARE_OF_A_CORE)
                serving, insist, self._insist = self._requested, self._insist, False
            self._reading_since, started = time.monotonic(), _cost_clock()
            try:
                self._sizes, self.notice = self._read(insist), None
            except Exception as error:
                self._sizes, self.notice = {}, faults.describe(self._loss, error)
            self._reading_since = None
            # The sources budget their own costly steps, so the pace follows the usual cost.
            cheapest = min(_cost_clock() - started, 1.2 * cheapest + 1e-5)
            with self._changed:
                self._served = serving
                self._changed.notify_all()

    def _wait_for_turn(self, shortest_pause_s: float) -> None:
        since = time.monotonic()
        while self._served == self._requested:
            interval = self._busy_interval_s(self._sizes) if self._busy else _IDLE_INTERVAL_S
            left = since + max(interval, shortest_pause_s) - time.monotonic()
            if left <= 0:
                return
            self._changed.wait(left)
