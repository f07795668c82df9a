"""Which code is the user's, and where the editor shows each of its lines."""

import linecache
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FrameType
from typing import NamedTuple

_MAX_CELLS = 2000
_MAX_DEPTH = 400
_MAX_LINE_CHARACTERS = 200


class Place(NamedTuple):
    filename: str
    line: int
    function: str


Stack = tuple[Place, ...]


@dataclass(frozen=True)
class CellSource:
    """A cell as the user typed it. `numbers` maps compiled lines to the editor's, from 1."""

    execution_count: int | None
    text: str
    numbers: tuple[int, ...] = ()
    offset: int = 0

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def editor_line(self, compiled_line: int) -> int:
        if 0 < compiled_line <= len(self.numbers):
            return self.numbers[compiled_line - 1]
        return compiled_line + self.offset


class Sources:
    def __init__(self) -> None:
        self._cells: dict[str, CellSource | None] = {}
        self._namespace_id: int | None = None

    def add_namespace(self, namespace: Mapping[str, object]) -> None:
        """Take code with these globals for the notebook's, even from before we were loaded."""
        self._namespace_id = id(namespace)

    def add(self, filename: str, cell: CellSource | None) -> None:
        """With no `cell`, the lines come from the file."""
        self._cells.pop(filename, None)
        self._cells[filename] = cell
        if len(self._cells) > _MAX_CELLS:
            del self._cells[next(iter(self._cells))]

    def add_file(self, filename: str) -> None:
        if filename not in self._cells:
            self.add(filename, None)

    def cell(self, filename: str) -> CellSource | None:
        return self._cells.get(filename)

    def locate(self, filename: str, compiled_line: int) -> tuple[int, str]:
        """Return the editor's number for a line, and its text."""
        cell = self._cells.get(filename)
        if cell is None:
            number, text = compiled_line, linecache.getline(filename, compiled_line)
        else:
            number = cell.editor_line(compiled_line)
            text = "".join(cell.lines[number - 1 : number])
        return number, text.strip()[:_MAX_LINE_CHARACTERS]

    def stack(self, frame: FrameType | None) -> Stack:
        """Return the user's lines that lead to this frame, outermost first."""
        places = []
        for _ in range(_MAX_DEPTH):
            if frame is None:
                break
            code = frame.f_code
            if code.co_filename in self._cells or (
                id(frame.f_globals) == self._namespace_id and code.co_filename in linecache.cache
            ):
                places.append(Place(code.co_filename, frame.f_lineno or 0, code.co_name))
            frame = frame.f_back
        return tuple(place for place in reversed(places) if place.line)


def first_line(code: CodeType) -> int:
    """Return where the one statement compiled into `code` begins."""
    return min((line for _, _, line in code.co_lines() if line), default=code.co_firstlineno)
