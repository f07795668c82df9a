"""What each line inside one statement took, by the calls that led to it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.reading import Reading
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.tracing.lines.follower import Follower
from jupyter_memmagic.tracing.lines.ledger import Ledger, Owners
from jupyter_memmagic.tracing.sources import Place, Sources, Stack

_MAX_DEPTH = 12


class InnerLine(NamedTuple):
    """A line below a statement. `cell` is the execution count of the cell that it is in.

    `depth` counts the lines above it in the tree, the statement among them.
    """

    line: int
    source: str
    function: str | None
    cell: int | None
    file: str | None
    depth: int
    usages: Mapping[str, Usage]
    sampled: bool = False
    at_peak: bool = False


class LineTree:
    """Sums memory by call path. `callers` of a stack's lines lie outside the statement."""

    def __init__(self, follower: Follower, callers: int) -> None:
        self._follower, self._callers = follower, callers
        self._ledgers: dict[str, Ledger[Place]] = {}
        self._owners = Owners[Place]()
        self._peak: tuple[int, Stack] = (0, ())

    def add(self, earlier: Sizes, reading: Reading, highs: Sizes) -> None:
        """Credit the lines that were running with what happened between two readings."""
        running = self._follower.owner
        for figure, high in highs.items():
            before, (size, _, when) = earlier.get(figure, 0), reading[figure]
            owner = self._owners.of(figure, running, when)
            if high > before or size < before:
                path = _path(owner[self._callers :])
                ledger = self._ledgers.get(figure) or self._ledgers.setdefault(figure, Ledger())
                ledger.grow(path, max(0, high - before), before)
                ledger.shrink(max(high, before) - size)
                # A few pages more do not make a later line the one that caused the peak.
                if figure == figures.HOST and high > max(before, self._peak[0]) + MIB // 4:
                    self._peak = (high, path)

    def lines(self, sources: Sources, statement: int | None) -> Iterator[InnerLine]:
        """Yield callers before their callees. The statement's own line is left out."""
        shares = {figure: ledger.shares() for figure, ledger in self._ledgers.items()}
        paths = {p for by_path in shares.values() for p, s in by_path.items() if s.most >= MIB}
        for path in sorted(paths):
            place, cell = path[-1], sources.cell(path[-1].filename)
            is_statements = sources.locate(*path[0][:2])[0] == statement
            if depth := len(path) - is_statements:
                yield InnerLine(
                    *sources.locate(place.filename, place.line),
                    function=None if place.function.startswith("<") else place.function,
                    cell=cell.execution_count if cell else None,
                    file=sources.file(place.filename),
                    depth=depth,
                    usages={
                        figure: Usage(share.base, share.base + share.kept, share.base + share.most)
                        for figure, by_path in shares.items()
                        if (share := by_path.get(path))
                    },
                    sampled=any(map(self._follower.was_missed, path)),
                    at_peak=path == self._peak[1],
                )


def _path(stack: Stack) -> Stack:
    """Return each line once: a comprehension is on its caller's line, and recursion repeats."""
    places: dict[tuple[str, int], Place] = {}
    for place in stack:
        places.setdefault(place[:2], place)
    return tuple(places.values())[:_MAX_DEPTH]
