"""Follows figures over a stretch of time, and knows when it has their true peaks."""

import math
from typing import NamedTuple

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import Usage


class Level(NamedTuple):
    """A figure's size, and its source's own high-water mark where it keeps one."""

    size: int
    mark: int | None = None


Reading = dict[str, Level]


class Gauge:
    """The true peak lies between `seen` and `bound`, and is exact when the two meet."""

    __slots__ = ("_bound", "_mark", "_slack", "before", "last", "seen")

    def __init__(self, level: Level, slack: int = 0) -> None:
        self.before = self.last = self.seen = level.size
        self._mark, self._slack = level.mark, slack
        self._bound: float = level.size

    def observe(self, level: Level) -> int:
        """Take a reading. Returns the highest size known since the one before."""
        high = level.size
        if level.mark is None or self._mark is None:
            self._bound = math.inf
        elif level.mark > self._mark:
            high = max(high, level.mark)
        elif level.mark < self._mark - self._slack:
            # Someone else reset the mark. What it holds now came after our last reading.
            high, self._bound = max(high, level.mark), math.inf
        else:
            self._bound = max(self._bound, level.mark)
        self.last, self._mark, self.seen = level.size, level.mark, max(self.seen, high)
        return high

    def rebase(self, level: Level) -> None:
        """We reset the mark ourselves, just after a reading, so nothing is lost."""
        self._mark = level.mark

    def usage(self) -> Usage:
        return Usage(self.before, self.last, self.seen, self._bound <= self.seen + self._slack)


class Span:
    __slots__ = ("_lost", "ended_at", "gauges", "started_at")

    def __init__(self, time_s: float, reading: Reading) -> None:
        self.started_at = self.ended_at = time_s
        # The operating system's high-water mark is only about right.
        self.gauges = {
            figure: Gauge(level, slack=MIB if figure == figures.HOST else 0)
            for figure, level in reading.items()
        }
        self._lost: set[str] = set()

    def observe(self, time_s: float, reading: Reading) -> Sizes:
        """Take a reading. Returns each figure's highest size since the one before."""
        self.ended_at = time_s
        for figure in reading.keys() - self.gauges.keys():
            if figures.split_gpu_figure(figure):  # An allocator that has just started was empty.
                self.gauges[figure] = Gauge(Level(0, 0))
        self._lost = self.gauges.keys() - reading.keys()
        return {f: self.gauges[f].observe(reading[f]) for f in reading if f in self.gauges}

    def rebase(self, reading: Reading) -> None:
        for figure in reading.keys() & self.gauges.keys():
            self.gauges[figure].rebase(reading[figure])

    def usage(self, figure: str) -> Usage:
        gauge = self.gauges.get(figure)
        if gauge is None:
            return Usage()
        return Usage(gauge.before, None, gauge.seen) if figure in self._lost else gauge.usage()
