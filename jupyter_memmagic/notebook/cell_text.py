"""Finds `%%memtrace` at the top of a cell, and keeps track of the editor's line numbers."""

import re
from typing import NamedTuple

from IPython.core.error import UsageError

from jupyter_memmagic.notebook.magics.options import Syntax
from jupyter_memmagic.notebook.output import Options
from jupyter_memmagic.tracing.sources import CellSource

# Comments may stand above it, though IPython allows none above other cell magics.
_HEADER = re.compile(
    r"\s*(?:#[^\n]*\n\s*)*%%memtrace(?P<options>[ \t][^\n]*|\r?)\n(?:[ \t\r\f]*\n)*"
)
_LEADING_BLANKS = re.compile(r"(?:[ \t\r\f]*\n)*")
_MEMTRACE = Syntax("memtrace", ("--plot", "--quiet", "--deep"), ("-o",))


class Header(NamedTuple):
    options: Options
    line_count: int
    body: str


def split_options(line: str) -> tuple[Options, str]:
    """Return the leading options of `%memtrace`, and the rest of the line untouched."""
    options = Options()
    for item in _MEMTRACE.items(line):
        if item.option is None:
            return options, line[item.start :].strip()
        if item.option == "-o":
            options = options._replace(output=item.variable)
        else:
            options = options._replace(**{item.option[2:]: True})  # type: ignore[arg-type]
    return options, ""


def cell_options(line: str) -> Options:
    options, rest = split_options(line)
    if rest:
        raise _MEMTRACE.error(
            f"Put the code on the lines below %%memtrace, and move {rest!r} there"
        )
    return options


def split_header(cell: str) -> Header | None:
    """Split a cell into its `%%memtrace` line and its code. Return None if it has no such line.

    Wrong options or no code give None too: the magic itself then says what is wrong.
    """
    found = _HEADER.match(cell)
    if not found or not cell[found.end() :].strip():
        return None
    try:
        options = cell_options(found["options"])
    except UsageError:
        return None
    return Header(options, found[0].count("\n"), cell[found.end() :])


def leading_blank_lines(text: str) -> int:
    found = _LEADING_BLANKS.match(text)
    return found[0].count("\n") if found else 0


def align(execution_count: int | None, typed: str, compiled: str) -> CellSource:
    """Map the compiled lines of a cell to the editor's.

    IPython drops leading blank lines, and joins `!` and `%` lines that end in a backslash.
    """
    # Code that we compiled has a blank line for each line above it, the magic's included.
    offset = 0 if compiled.startswith("\n") else leading_blank_lines(typed)
    if "get_ipython()" not in compiled or "\\\n" not in typed:
        return CellSource(execution_count, typed, offset=offset)
    typed_lines, numbers, position = typed.split("\n"), [], offset
    for line in compiled.split("\n"):
        numbers.append(position + 1)
        if "get_ipython()" in line and not line.endswith("\\"):
            while 0 <= position < len(typed_lines) and typed_lines[position].endswith("\\"):
                position += 1
        position += 1
    return CellSource(execution_count, typed, tuple(numbers))


def body_of(cell: CellSource, body: str) -> CellSource | None:
    """Return the numbering for code that a stacked cell magic runs, if it ends `cell`."""
    text, body = cell.text.rstrip(), body.strip()
    if not body or not text.endswith(body):
        return None
    return CellSource(cell.execution_count, cell.text, offset=text.count("\n") - body.count("\n"))
