"""All the evidence about one trace that the rules of diagnosis may use."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jupyter_memmagic.records.census import Census
from jupyter_memmagic.records.curve import Point
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Trace

# Figures beyond those of a trace: bytes in use by malloc's count, and Python's count of objects.
HEAP = "heap"
BLOCKS = "blocks"


class HeapLevels(NamedTuple):
    """What the host's allocators say of themselves. None where one is absent."""

    anonymous: int | None = None
    malloc_in_use: int | None = None
    malloc_free: int | None = None
    arrow_in_use: int | None = None
    arrow_peak: int | None = None


class LoopSample(NamedTuple):
    iteration: int
    time_s: float
    sizes: Sizes


class Loop(NamedTuple):
    line: int
    samples: list[LoopSample]


class Stretch(NamedTuple):
    """When a top-level statement ran; `line` is None for a block without statement marks."""

    line: int | None
    from_s: float
    until_s: float


class HeapChange(NamedTuple):
    """The heap at a trace's two ends. `rebound` has the variables bound to another object.

    `curve` is the bytes in use by malloc's count, and `open_figures` is before and after.
    """

    before: Census = Census()
    after: Census = Census()
    rebound: frozenset[str] = frozenset()
    levels_before: HeapLevels = HeapLevels()
    levels_after: HeapLevels = HeapLevels()
    curve: Sequence[Point] = ()
    open_figures: tuple[int, int] = (0, 0)
    models_built: int = 0


@dataclass(frozen=True, slots=True)
class Case:
    """Times are seconds from the start of the trace. GPU figures are named as in its timeline."""

    trace: Trace
    heap: HeapChange = field(default_factory=HeapChange)
    loops: list[Loop] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    # Sampled lines that stand inside a loop of a notebook function, by their source.
    looping_lines: frozenset[str] = frozenset()
    copied_by_workers: int = 0
    # For each run of this cell, oldest first: what it added on the host and on GPUs.
    runs: list[tuple[int, int]] = field(default_factory=list)
