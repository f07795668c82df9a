"""Works out from samples which lines inside loops and functions took memory.

A sample shows where the thread is now, not where it allocated. So growth goes to a line only
on evidence that the line was at work while memory rose; the rest stays with the caller.
"""

import math
from typing import NamedTuple

from jupyter_memmagic.records.units import KIB, MIB
from jupyter_memmagic.tracing.lines.ledger import Ledger, Share
from jupyter_memmagic.tracing.lines.surrounding_code import operator_line_before, outside_loops
from jupyter_memmagic.tracing.sources import Place, Stack

_NOISE_BYTES = 64 * KIB
# Python makes a thread give up the GIL after 5 ms, so the rest of a wait was one operation.
_SWITCH_S = 0.005
_FILLING_BYTES_A_SECOND, _FASTEST_BYTES_A_SECOND = 300 * MIB, 6000 * MIB
_FASTEST_IN_HUGE_PAGES = 20_000 * MIB
# What went unseen of an allocation may exceed what was seen, in size or in pace, by this much.
_UNSEEN_FACTOR = 4
_TOO_MUCH_TO_MISS_BYTES = 48 * MIB
# Low, since on a busy machine even a line at work gets only part of a core.
_WAITING_BELOW_LOAD = 0.15
# Between two ticks a loop may go round, and be on the same line by chance. That is unlikely if
# they are this close, or if this many in a row agree.
_CLOSE_S, _CONVINCING_STREAK = 0.005, 4
# With no loop in sight, only a library's could bring the thread back.
_CLOSE_OUTSIDE_LOOPS_S = 0.025


class Tick(NamedTuple):
    """`stack` is outermost first, and `high` the greatest size since the previous tick.

    The other fields are those of the `Beat`.
    """

    stack: Stack
    size: int
    high: int
    load: float = 1.0
    late_s: float = 0.0
    unseen_s: float = 0.0
    small_page_bytes: float = math.inf

    @property
    def free_s(self) -> float:
        """For how long since the previous tick the thread may have gone from line to line."""
        return self.unseen_s + min(self.late_s, _SWITCH_S)


class Attribution:
    """Each interval is judged one tick late: what the line does next is evidence too."""

    def __init__(self, size: int) -> None:
        self._ledger = Ledger()
        self._start = Tick((), size, size)
        self._end: Tick | None = None
        self._last_grower: Stack | None = None
        self._last_grown = 0
        # How many ticks in a row, up to `_end`, have had the same stack.
        self._streak = 0

    def add(self, tick: Tick) -> None:
        if self._end:
            self._settle(self._start, self._end, tick)
            self._start = self._end
        self._streak = self._streak + 1 if tick.stack == self._start.stack else 1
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
            self._last_grown = grown + self._last_grown * (owner == self._last_grower)
            self._last_grower = owner
        elif start.stack != end.stack:
            self._last_grower = None
        self._ledger.grow(owner, grown, start.size)
        self._ledger.shrink(top - end.size)

    def _owner(self, start: Tick, end: Tick, following: Tick, grown: int) -> Stack:
        stays = following.stack == end.stack
        dwells = self._streak + stays >= _CONVINCING_STREAK
        waiting = stays and following.load < _WAITING_BELOW_LOAD
        grows_on = following.high - end.size > _NOISE_BYTES
        goes_on = stays and grows_on and not waiting and (dwells or _is_close(following))
        if goes_on and _fast_enough(end, following, grown):
            return end.stack  # Caught in the act.
        too_much = end.late_s > _SWITCH_S and grown > _most_before_the_wait(end, grown)
        too_much = too_much or grown > _UNSEEN_FACTOR * self._last_grown
        if self._last_grower == start.stack and (start.stack == end.stack or not too_much):
            return start.stack  # The rest of an allocation.
        # A line that sleeps, or that the thread has reached only now, proves nothing.
        at_work = not waiting and end.load > _WAITING_BELOW_LOAD
        if end.stack and _came_with_the_wait(end, grown):
            above = operator_line_before(end.stack[-1])
            if above and stays and not grows_on:  # This line had only just begun.
                return (*end.stack[:-1], above)
            if at_work and not above:
                return end.stack
        if at_work and start.stack == end.stack and (dwells or _is_close(end)):
            return end.stack
        return _shared(start.stack, end.stack[:-1])


def _fast_enough(end: Tick, following: Tick, grown: int) -> bool:
    """Whether the line, at about the pace it goes on with, could have taken that much by `end`."""
    seen = following.high - end.size
    return seen * _UNSEEN_FACTOR * (end.unseen_s + end.late_s) >= grown * following.free_s


def _is_close(tick: Tick) -> bool:
    """Whether the same line as on the previous tick is likely to be the same pass of it."""
    if tick.free_s < _CLOSE_S:
        return True
    return tick.free_s < _CLOSE_OUTSIDE_LOOPS_S and all(map(outside_loops, tick.stack))


def _came_with_the_wait(tick: Tick, grown: int) -> bool:
    """Whether growth came from the one operation that held the GIL, and not from just before."""
    held_s = tick.late_s - _SWITCH_S
    if held_s < _SWITCH_S / 2:
        return False
    if grown > _most_before_the_wait(tick, grown):
        return True
    if _in_huge_pages(tick, grown):
        return False
    # A long call with little to show for it may have begun just after another line's growth.
    filled = grown >= min(tick.late_s * _FILLING_BYTES_A_SECOND, _TOO_MUCH_TO_MISS_BYTES)
    return filled and held_s > tick.free_s


def _most_before_the_wait(tick: Tick, grown: int) -> float:
    """Code that gives up the GIL would have ended the wait, so it can only have run before."""
    fastest = _FASTEST_IN_HUGE_PAGES if _in_huge_pages(tick, grown) else _FASTEST_BYTES_A_SECOND
    return (tick.unseen_s + _SWITCH_S / 4) * fastest


def _in_huge_pages(tick: Tick, grown: int) -> bool:
    """As NumPy takes them: so fast that any instant will do."""
    return tick.small_page_bytes < grown / 2


def _shared(first: Stack, second: Stack) -> Stack:
    for depth, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return first[:depth]
    return first[: len(second)]
