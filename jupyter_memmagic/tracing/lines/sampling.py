"""Collects the samples of one statement, and gives the lines that they blame."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.tracing.lines.activity import Beat
from jupyter_memmagic.tracing.lines.attribution import Attribution, Tick
from jupyter_memmagic.tracing.lines.surrounding_code import in_functions_loop
from jupyter_memmagic.tracing.sources import Sources, Stack


class InnerLine(NamedTuple):
    """A line inside a loop or a function. `cell` is the execution count of the cell it is in."""

    line: int
    source: str
    function: str | None
    cell: int | None
    in_functions_loop: bool
    usages: Mapping[str, Usage]


class LineSamples:
    def __init__(self) -> None:
        self._attributions: dict[str, Attribution] = {}
        self._previous: Stack = ()

    def add(
        self, earlier: Sizes, sizes: Sizes, highs: Sizes, stack: Stack, beat: Beat | None
    ) -> None:
        for figure, high in highs.items() if beat or self._attributions else ():
            if figure not in self._attributions:
                self._attributions[figure] = Attribution(earlier.get(figure, 0))
            # The main thread read PyTorch's figure just after the previous beat.
            is_late = beat and figure.endswith("|torch")
            tick = Tick(self._previous if is_late else stack, sizes[figure], high)
            if beat:
                tick = tick._replace(load=beat.load, late_s=beat.late_s, unseen_s=beat.unseen_s)
            if beat and figure == figures.HOST:
                tick = tick._replace(small_page_bytes=beat.small_page_bytes)
            self._attributions[figure].add(tick)
        self._previous = stack

    def lines(self, sources: Sources) -> Iterator[InnerLine]:
        shares = {figure: found.shares() for figure, found in self._attributions.items()}
        places = {p for by_place in shares.values() for p, s in by_place.items() if s.most >= MIB}
        for place in sorted(places):
            cell = sources.cell(place.filename)
            yield InnerLine(
                *sources.locate(place.filename, place.line),
                function=None if place.function.startswith("<") else place.function,
                cell=cell.execution_count if cell else None,
                in_functions_loop=in_functions_loop(place),
                usages={
                    figure: Usage(share.base, share.base + share.kept, share.base + share.most)
                    for figure, by_place in shares.items()
                    if (share := by_place.get(place))
                },
            )
