"""Follows the bytes that the host's allocators have in use, within a share of the time."""

import sys
import time

from jupyter_memmagic.probes.allocators import malloc_counts
from jupyter_memmagic.records.case import BLOCKS, HEAP
from jupyter_memmagic.records.curve import Thinner
from jupyter_memmagic.records.figures import Sizes

_INTERVAL_S = 0.03
_SHARE_OF_A_CORE = 0.005


class HeapWatch:
    """Both counts walk lists as long as the heap is fragmented or large."""

    def __init__(self) -> None:
        self.curve = Thinner()
        self._due = 0.0
        self._blocks_affordable = True

    def on_beat(self) -> None:
        now, started = time.monotonic(), time.thread_time()
        if now >= self._due and (counts := malloc_counts()):
            self.curve.add(now, counts[0])
            self._due = now + max(_INTERVAL_S, (time.thread_time() - started) / _SHARE_OF_A_CORE)

    def read(self) -> Sizes:
        counts = malloc_counts()
        sizes = {HEAP: counts[0]} if counts else {}
        if self._blocks_affordable:
            started = time.thread_time()
            sizes[BLOCKS] = sys.getallocatedblocks()
            self._blocks_affordable = time.thread_time() - started < 0.005
        return sizes
