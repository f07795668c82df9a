"""Reads journals, which may be growing, torn, damaged or of a newer format."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jupyter_memmagic.recorder.digest import FORMAT, Digest, Row
from jupyter_memmagic.records.units import MIB

_MAX_READ_BYTES = 16 * MIB
_MAX_HEADER_BYTES = 65536
_TAIL_BYTES = 8192
_NOTHING = type(None)
_SIZE = (int, _NOTHING)
_TEXT = (str, _NOTHING)
_USAGE = {"before_bytes": _SIZE, "after_bytes": _SIZE, "peak_bytes": _SIZE, "peak_exact": bool}
_FINDINGS = {"items": [{"code": str, "summary": str, "advice": str}]}
_WORKER = {"address": str, "name": str, "status": str, "bytes": _SIZE, "limit_bytes": _SIZE}
# What readers rely on in each type of row. A key that may be None may also be absent.
_SHAPES: dict[str, Any] = {
    "header": {
        "format": int,
        "pid": int,
        "revision": str,
        **dict.fromkeys(("host", "kernel_id", "notebook", "directory"), _TEXT),
    },
    "sample": {"bytes": {str: int}, "high": ({str: int}, _NOTHING)},
    "begin": {
        "id": int,
        "source": str,
        "execution_count": _SIZE,
        "cell_id": _TEXT,
        "label": _TEXT,
        "host_bytes": _SIZE,
    },
    "line": {"id": int, "line": int, "source": _TEXT, "statement": _SIZE},
    "end": {"id": int, "status": str, "host": _USAGE, "gpu": (_USAGE, _NOTHING)},
    "limit": {"bytes": int, "source": str, "name": str},
    "gpus": {"devices": [{"index": int, "uuid": str, "name": str, "total_bytes": _SIZE}]},
    "allocators": {"items": [{"name": str, "gpu": _TEXT, "in_use_bytes": int}]},
    "variables": {
        "items": [{"name": str, "type": str, "device": str, "bytes": int, "cell": _SIZE}]
    },
    "cluster": {"cluster": ({"count": _SIZE, "bytes": _SIZE, "worst": [_WORKER]}, _NOTHING)},
    "findings": _FINDINGS,
    "warnings": _FINDINGS,
    "faults": {"messages": [str]},
    "exit": {"reason": str, "signal": _TEXT, "status": _SIZE},
    "announced": {},
}


class JournalError(Exception):
    """The file cannot be read as a journal. The message says why."""


class Position(NamedTuple):
    revision: str
    offset: int


class Excerpt(NamedTuple):
    """Rows up to `position`: all of them if `whole`, else those after the position given."""

    rows: list[Row]
    position: Position
    whole: bool


def read_header(path: Path) -> Row:
    try:
        with path.open("rb") as file:
            return _header(file.readline(_MAX_HEADER_BYTES))
    except OSError as error:
        raise JournalError(f"it cannot be opened ({error.strerror})") from None


def read_rows(path: Path, after: Position | None = None) -> Excerpt:
    """Damaged rows are skipped, and a torn last line is left for the next reading."""
    try:
        with path.open("rb") as file:
            revision = _header(file.readline(_MAX_HEADER_BYTES))["revision"]
            size = file.seek(0, 2)
            start = after.offset if after and after.revision == revision else 0
            start = file.seek(start if start <= size else 0)
            content = file.read(min(size - start, _MAX_READ_BYTES))
    except OSError as error:
        raise JournalError(f"it cannot be opened ({error.strerror})") from None
    complete = content[: content.rfind(b"\n") + 1]
    rows = list(_rows(complete.split(b"\n")))
    return Excerpt(rows, Position(revision, start + len(complete)), whole=start == 0)


def read_last_row(path: Path) -> Row:
    """The last whole row, or nothing; far cheaper than reading them all."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - _TAIL_BYTES))
            return next(_rows(file.read().splitlines()[::-1]), {})
    except OSError:
        return {}


def read_digest(path: Path) -> Digest:
    return Digest.of(read_rows(path).rows)


def _header(line: bytes) -> Row:
    header = _parse(line) if line.endswith(b"\n") else None
    if not isinstance(header, dict) or header.get("type") != "header":
        raise JournalError("it is empty or damaged")
    if isinstance(header.get("format"), int) and header["format"] > FORMAT:
        raise JournalError("a newer jupyter_memmagic wrote it; upgrade to read it")
    if not _is_valid(header):
        raise JournalError("its header is damaged")
    return header


def _rows(lines: list[bytes]) -> Iterator[Row]:
    return (row for row in map(_parse, lines) if _is_valid(row))


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line, parse_constant=lambda name: None)
    except (ValueError, RecursionError):
        return None


def _is_valid(row: Any) -> bool:
    if not isinstance(row, dict) or not isinstance(row.get("type"), str):
        return False
    timed = type(row.get("t")) in (int, float) and 0 <= row["t"] < 1e11
    return timed and row["type"] in _SHAPES and _fits(row, _SHAPES[row["type"]])


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, tuple):
        return any(_fits(value, option) for option in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0]) for item in value)
    if not isinstance(shape, dict):
        return type(value) is shape and (shape is not int or 0 <= value < 2**62)
    if not isinstance(value, dict):
        return False
    if str in shape:
        return all(_fits(item, shape[str]) for item in value.values())
    return all(_fits(value.get(key), part) for key, part in shape.items())
