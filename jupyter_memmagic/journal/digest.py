"""A journal of any length, boiled down to a bounded size."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, cast

from jupyter_memmagic.journal.rows import (
    BeginRow,
    EndRow,
    HeaderRow,
    LineRow,
    Row,
    SampleRow,
    States,
)
from jupyter_memmagic.records.curve import Point, Thinner

_RECENT_SAMPLES = 300
_OLDER_STRETCHES = 200
_MAX_CELLS = 500
_MAX_SOURCE_CHARACTERS = 150_000


@dataclass(slots=True)
class CellRows:
    begin: BeginRow
    line: LineRow | None = None
    end: EndRow | None = None

    def __iter__(self) -> Iterator[BeginRow | LineRow | EndRow]:
        return (row for row in (self.begin, self.line, self.end) if row)


class Digest:
    """Recent samples whole, older ones thinned, the last cells, and each state's last row."""

    def __init__(self, header: HeaderRow, rows: Iterable[Row] = ()) -> None:
        self.header = header
        self.states: States = {}
        self.recent: deque[SampleRow] = deque()
        self.cells: dict[int, CellRows] = {}
        self._older: dict[str, Thinner] = defaultdict(lambda: Thinner(_OLDER_STRETCHES))
        self._source_characters = 0
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        if row["type"] == "sample":
            self.recent.append(row)
            if len(self.recent) > _RECENT_SAMPLES:
                for figure, point in _points(self.recent.popleft()):
                    self._older[figure].add(*point)
        elif row["type"] == "begin":
            self._add_cell(row)
        elif row["type"] == "line" or row["type"] == "end":
            if row["id"] in self.cells:
                setattr(self.cells[row["id"]], row["type"], row)
        elif row["type"] in States.__optional_keys__:
            cast(Any, self.states)[row["type"]] = row

    def running(self) -> CellRows | None:
        """Return the newest cell that has not ended."""
        return next((cell for cell in reversed(self.cells.values()) if cell.end is None), None)

    def curves(self) -> dict[str, list[Point]]:
        curves = {figure: thinner.points() for figure, thinner in self._older.items()}
        for row in self.recent:
            for figure, point in _points(row):
                curves.setdefault(figure, []).append(point)
        return curves

    def rows(self) -> list[Row]:
        """Return rows that make the same digest again: the header, then the rest by time."""
        older: dict[float, dict[str, int]] = defaultdict(dict)
        for figure, thinner in self._older.items():
            for time_s, size in thinner.points():
                older[time_s][figure] = max(size, older[time_s].get(figure, size))
        rows: list[Row] = [SampleRow(type="sample", t=t, bytes=sizes) for t, sizes in older.items()]
        rows += [*cast(Any, self.states).values(), *self.recent]
        rows += [row for cell in self.cells.values() for row in cell]
        return [self.header, *sorted(rows, key=lambda row: row["t"])]

    def _add_cell(self, row: BeginRow) -> None:
        self.cells[row["id"]] = CellRows(row)
        self._source_characters += len(row["source"])
        while len(self.cells) > _MAX_CELLS or (
            self._source_characters > _MAX_SOURCE_CHARACTERS and len(self.cells) > 1
        ):
            oldest = self.cells.pop(next(iter(self.cells)))
            self._source_characters -= len(oldest.begin["source"])


def _points(row: SampleRow) -> Iterator[tuple[str, Point]]:
    """Yield a sample's readings. A figure's high came shortly before the row's own time."""
    for figure, size in row.get("high", {}).items():
        yield figure, (round(row["t"] - 0.001, 3), size)
    for figure, size in row["bytes"].items():
        yield figure, (row["t"], size)
