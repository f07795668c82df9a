"""Counts the iterations of a traced cell's loops. The rewritten loops call into this module."""

import builtins
import inspect
import itertools
import operator
import time
from collections.abc import Callable, Iterator
from types import WrapperDescriptorType
from typing import Any

from jupyter_memmagic.records.case import BLOCKS, LoopSample
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.units import KIB

# Rewritten code calls this in the user's frame, where `iter` may mean something else.
iter = builtins.iter

_MAX_SAMPLES = 128
# A verdict takes four iterations. Up to sixteen are all sampled while memory sets records.
_ALWAYS_SAMPLED, _SAMPLED_WHILE_RISING = 4, 16
_RECORD_BYTES = 128 * KIB
_SHARE_OF_THE_LOOP = 0.002
# Below this, even counting costs too much, and the loop is left to run by itself.
_SHORTEST_ITERATION_S = 30e-6


class LoopWatch:
    """Samples the first iterations, then every so many, within a share of the loop's time."""

    def __init__(self, line: int, read: Callable[[], Sizes | None]) -> None:
        self.line = line
        self.samples: list[LoopSample] = []
        self.handed_over = False
        # What a `for` loop has left, for the moment between its two copies.
        self.remainder: list[Iterator[Any]] = []
        self._read = read
        self._stride = 1
        self._done = self._due = 0

    def pieces(self, items: Iterator[Any]) -> Iterator[Iterator[Any]]:
        """Stretches of `items` for `chain`: no item passes through a frame of ours."""
        while stride := self._sample():
            unused = itertools.repeat(True, stride)
            yield itertools.compress(itertools.islice(items, stride), unused)
            self._done += stride - operator.length_hint(unused)
            if operator.length_hint(unused):
                return
        self.remainder.append(items)

    def another_turn(self) -> bool:
        if self._done == self._due:
            self._due += self._sample()
        self._done += 1
        return not self.handed_over

    def _sample(self) -> int:
        """Returns how many iterations to run before the next sample; 0 for all the rest."""
        started = time.monotonic()
        sizes = self._read()
        if sizes is not None:
            self.samples.append(LoopSample(self._done, started, sizes))
        if len(self.samples) > _MAX_SAMPLES:
            self.samples, self._stride = self.samples[::2], self._stride * 2
        if sizes is not None and not self._wants_each():
            cost_s, previous = time.monotonic() - started, self.samples[-2]
            each_s = (started - previous.time_s - cost_s) / (self._done - previous.iteration)
            # The stride at most doubles, in case the iterations are about to get slower.
            wanted = cost_s / _SHARE_OF_THE_LOOP / max(each_s, 1e-9)
            self.handed_over = each_s < _SHORTEST_ITERATION_S and self._stride >= 64
            self._stride = max(self._stride, min(int(wanted), 2 * self._stride))
        self.handed_over |= sizes is None
        return 0 if self.handed_over else self._stride

    def _wants_each(self) -> bool:
        if self._done >= _SAMPLED_WHILE_RISING or self._stride > 1:
            return False
        if self._done < _ALWAYS_SAMPLED:
            return True
        earlier, latest = self.samples[:-2], self.samples[-2:]
        return any(
            size > _RECORD_BYTES + max(old.sizes.get(figure, 0) for old in earlier)
            for sample in latest
            for figure, size in sample.sizes.items()
            if figure != BLOCKS
        )


watches: dict[int, LoopWatch] = {}


def follow(key: int, items: Iterator[Any]) -> Iterator[Any]:
    # islice and chain call `__iter__` again, which a class written in Python could notice.
    if type(inspect.getattr_static(type(items), "__iter__", None)) is not WrapperDescriptorType:
        items = map(next, itertools.repeat(items))
    return itertools.chain.from_iterable(_watch(key).pieces(items))


def another_turn(key: int) -> bool:
    return _watch(key).another_turn()


def handed_over(key: int) -> bool:
    return _watch(key).handed_over


def remainder(key: int) -> Iterator[Any]:
    return _watch(key).remainder.pop()


def _watch(key: int) -> LoopWatch:
    """A loop whose trace has gone hands over at once."""
    return watches.get(key) or watches.setdefault(key, LoopWatch(0, lambda: None))
