"""What the process did between two beats of the background thread."""

import contextlib
import math
import sys
import threading
import time
from time import monotonic, process_time, thread_time
from typing import NamedTuple

if sys.platform == "linux":
    import resource


class Beat(NamedTuple):
    after_s: float
    # The process's, since the last beat.
    load: float
    # How long this beat waited for the GIL, and how long the process had worked before that.
    late_s: float
    unseen_s: float
    # The most that it can have taken in pages of the ordinary size.
    small_page_bytes: float


class _Clocks(NamedTuple):
    time_s: float
    cpu_s: float
    faulted_bytes: int | None


class Activity:
    def __init__(self) -> None:
        self._thread_clock: int | None = None
        self._own_cpu_s = 0.0
        self.restart()

    def restart(self) -> None:
        """Called on the thread whose code is about to be sampled."""
        if sys.platform == "linux":
            self._thread_clock = time.pthread_getcpuclockid(threading.get_ident())
        self._last = self._read()

    def beat(self, due: float | None) -> Beat:
        """Called on the background thread, which was due then, or else woken at the restart."""
        then, now, own_cpu_s = self._last, self._read(), thread_time()
        after_s = max(now.time_s - then.time_s, 1e-6)
        load = (now.cpu_s - then.cpu_s - (own_cpu_s - self._own_cpu_s)) / after_s
        self._last, self._own_cpu_s = now, own_cpu_s
        late_s = max(0.0, now.time_s - (then.time_s if due is None else due))
        unseen_s = max(0.0, min(1.0, load) * after_s - late_s)
        if now.faulted_bytes is None or then.faulted_bytes is None:
            return Beat(after_s, load, late_s, unseen_s, math.inf)
        return Beat(after_s, load, late_s, unseen_s, now.faulted_bytes - then.faulted_bytes)

    def _read(self) -> _Clocks:
        faulted = None
        if sys.platform == "linux" and self._thread_clock is not None:
            # The process's clock counts a thread on another core only at each timer tick, as
            # seldom as every 10 ms. Reading that thread's own clock brings it up to date.
            with contextlib.suppress(OSError):  # The thread has ended.
                time.clock_gettime(self._thread_clock)
            faulted = resource.getrusage(resource.RUSAGE_SELF).ru_minflt * resource.getpagesize()
        return _Clocks(monotonic(), process_time(), faulted)
