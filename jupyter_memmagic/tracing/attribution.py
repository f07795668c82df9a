"""Works out from samples which lines inside loops and functions took memory.

A sample shows where the thread is now, not where it allocated. So growth goes to a line only
on evidence that the line was at work while memory rose; the rest stays with the caller.
"""

from collections import defaultdict
from typing import NamedTuple

from jupyter_memmagic.records.units import KIB, MIB


class Place(NamedTuple):
    filename: str
    line: int
    function: str


Stack = tuple[Place, ...]

_NOISE_BYTES = 64 * KIB
_MAX_BLOCKS = 2000
# Python makes a thread give up the GIL after 5 ms, so a longer wait was one native call.
_GIL_HELD_S = 0.007
_FILLING_BYTES_A_SECOND = 300 * MIB
_TOO_MUCH_TO_MISS_BYTES = 48 * MIB
# Low, since on a busy machine even a line at work gets only part of a core.
_WAITING_BELOW_LOAD = 0.15


class Tick(NamedTuple):
    """`stack` is outermost first; `high` is the greatest size since the previous tick."""

    stack: Stack
    size: int
    high: int
    load: float = 1.0
    late_s: float = 0.0


class Share(NamedTuple):
    """The figure when the line first grew it, what the line still holds, and its most."""

    base: int
    kept: int
    most: int


class Attribution:
    """Each interval is judged one tick late: what the line does next is evidence too."""

    def __init__(self, size: int) -> None:
        self._ledger = _Ledger()
        self._start = Tick((), size, size)
        self._end: Tick | None = None
        self._last_grower: Stack | None = None

    def add(self, tick: Tick) -> None:
        if self._end:
            self._settle(self._start, self._end, tick)
            self._start = self._end
        self._end = tick

    def shares(self) -> dict[Place, Share]:
        if self._end:
            self.add(Tick((), self._end.size, self._end.size))
        return self._ledger.shares()

    def _settle(self, start: Tick, end: Tick, following: Tick) -> None:
        top = max(end.high, start.size)
        grown = top - start.size
        owner = self._owner(start, end, following, grown) if grown else ()
        if grown > _NOISE_BYTES:
            self._last_grower = owner
        elif start.stack != end.stack:
            self._last_grower = None
        self._ledger.grow(owner, grown, start.size)
        self._ledger.shrink(top - end.size)

    def _owner(self, start: Tick, end: Tick, following: Tick, grown: int) -> Stack:
        stays = following.stack == end.stack
        waiting = stays and following.load < _WAITING_BELOW_LOAD
        if stays and not waiting and following.high - end.size > _NOISE_BYTES:
            return end.stack  # Caught in the act.
        if self._last_grower == start.stack:
            return start.stack  # The rest of an allocation.
        # A line that sleeps, or that the thread has reached only now, proves nothing.
        at_work = not waiting and end.load > _WAITING_BELOW_LOAD
        # A long call with little to show for it may have begun just after another line's growth.
        filled = grown >= min(end.late_s * _FILLING_BYTES_A_SECOND, _TOO_MUCH_TO_MISS_BYTES)
        if at_work and (start.stack == end.stack or (end.late_s > _GIL_HELD_S and filled)):
            return end.stack
        return _shared(start.stack, end.stack[:-1])


def _shared(first: Stack, second: Stack) -> Stack:
    for depth, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return first[:depth]
    return first[: len(second)]


class _Ledger:
    """Growth that has not been given back. A fall cancels a rise of its size, else the latest."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Stack, int]] = []
        self._open = False
        self._kept: dict[Place, int] = defaultdict(int)
        self._most: dict[Place, int] = defaultdict(int)
        self._base: dict[Place, int] = {}

    def grow(self, owner: Stack, size: int, base: int) -> None:
        if size:
            self._credit(owner, size)
            for place in owner:
                self._base.setdefault(place, base)
            if self._open and self._blocks[-1][0] == owner:
                size += self._blocks.pop()[1]
            self._blocks.append((owner, size))
            del self._blocks[:-_MAX_BLOCKS]  # The oldest are taken to stay for good.
        self._open = size > 0

    def shrink(self, size: int) -> None:
        self._open = self._open and not size
        while size and self._blocks:
            recent = range(len(self._blocks) - 1, max(-1, len(self._blocks) - 9), -1)
            index = next((i for i in recent if abs(self._blocks[i][1] - size) < size / 10), -1)
            owner, held = self._blocks[index]
            freed = min(held, size)
            self._credit(owner, -freed)
            size -= freed
            if freed == held:
                del self._blocks[index]
            else:
                self._blocks[index] = (owner, held - freed)

    def shares(self) -> dict[Place, Share]:
        return {p: Share(base, self._kept[p], self._most[p]) for p, base in self._base.items()}

    def _credit(self, owner: Stack, size: int) -> None:
        for place in set(owner):
            self._kept[place] += size
            self._most[place] = max(self._most[place], self._kept[place])
