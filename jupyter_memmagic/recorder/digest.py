"""A journal of any length, boiled down to a bounded size. docs/journal.md has the format."""

import json
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from jupyter_memmagic.records.curve import Point, Thinner

Row = dict[str, Any]

FORMAT = 1

_RECENT_SAMPLES = 300
_OLDER_STRETCHES = 200
_MAX_CELLS = 500
_MAX_SOURCE_CHARACTERS = 150_000
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


class Digest:
    """Recent samples whole, older ones thinned, the last cells, and each state's last row."""

    def __init__(self) -> None:
        self.states: dict[str, Row] = {}
        self.recent: deque[Row] = deque()
        # For each cell its `begin` row, its last `line` row and its `end` row, by type.
        self.cells: dict[int, dict[str, Row]] = {}
        self._older: dict[str, Thinner] = defaultdict(lambda: Thinner(_OLDER_STRETCHES))
        self._source_characters = 0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Digest":
        digest = cls()
        for row in rows:
            digest.add(row)
        return digest

    def add(self, row: Row) -> None:
        kind = row["type"]
        if kind == "sample":
            self.recent.append(row)
            if len(self.recent) > _RECENT_SAMPLES:
                for figure, point in _points(self.recent.popleft()):
                    self._older[figure].add(*point)
        elif kind == "begin":
            self._add_cell(row)
        elif kind in ("line", "end"):
            if row["id"] in self.cells:
                self.cells[row["id"]][kind] = row
        else:
            self.states[kind] = row

    def curves(self) -> dict[str, list[Point]]:
        curves = {figure: thinner.points() for figure, thinner in self._older.items()}
        for row in self.recent:
            for figure, point in _points(row):
                curves.setdefault(figure, []).append(point)
        return curves

    def rows(self) -> Iterator[Row]:
        """Rows that make the same digest again; the header first, the rest in time order."""
        older: dict[float, dict[str, int]] = defaultdict(dict)
        for figure, thinner in self._older.items():
            for time_s, size in thinner.points():
                older[time_s][figure] = max(size, older[time_s].get(figure, size))
        rows = [{"type": "sample", "t": t, "bytes": sizes} for t, sizes in older.items()]
        rows += [*self.states.values(), *self.recent]
        rows += [row for cell in self.cells.values() for row in cell.values()]
        return iter(sorted(rows, key=lambda row: (row["type"] != "header", row["t"])))

    def _add_cell(self, row: Row) -> None:
        self.cells[row["id"]] = {"begin": row}
        self._source_characters += len(row["source"])
        while len(self.cells) > _MAX_CELLS or (
            self._source_characters > _MAX_SOURCE_CHARACTERS and len(self.cells) > 1
        ):
            oldest = self.cells.pop(next(iter(self.cells)))
            self._source_characters -= len(oldest["begin"]["source"])


def new_row(kind: str, **content: object) -> Row:
    return {"type": kind, "t": round(time.time(), 3), **content}


def encode(row: Row) -> bytes:
    return _ENCODER.encode(row).encode() + b"\n"


def _points(row: Row) -> Iterator[tuple[str, Point]]:
    """A figure's high came shortly before the row's own time."""
    for figure, size in row.get("high", {}).items():
        yield figure, (round(row["t"] - 0.001, 3), size)
    for figure, size in row["bytes"].items():
        yield figure, (row["t"], size)
