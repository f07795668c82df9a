"""A journal as updates for the view: all of it in bounded size, or what is new since a cursor."""

import re
from pathlib import Path
from typing import Any

from jupyter_memmagic.recorder.digest import Digest, Row
from jupyter_memmagic.recorder.reader import Position, read_rows
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.curve import Point, thin
from jupyter_memmagic.records.titles import cell_title

Update = dict[str, Any]

PROTOCOL = 1

_CURSOR = re.compile(r"([0-9a-f]{1,32})-([0-9]{1,12})")
_MAX_NEW_ROWS = 250
_MAX_CELLS = 200
_TITLE_WIDTH = 100
_STATES = (
    "limit",
    "gpus",
    "allocators",
    "faults",
    "variables",
    "findings",
    "warnings",
    "cluster",
    "exit",
)
_DRAWN = (figures.HOST, figures.CHILDREN, figures.SWAP)


def parse_cursor(text: str) -> Position:
    found = _CURSOR.fullmatch(text)
    if not found:
        raise ValueError("The cursor must be one that an earlier answer gave.")
    return Position(found[1], int(found[2]))


def update_since(path: Path, cursor: Position | None) -> Update:
    """Raises JournalError. A client that has fallen far behind starts afresh."""
    excerpt = read_rows(path, cursor)
    if not excerpt.whole and len(excerpt.rows) > _MAX_NEW_ROWS:
        excerpt = read_rows(path)
    digest = Digest.of(excerpt.rows)
    cells = _cells(digest) if excerpt.whole else [_cell(row) for row in excerpt.rows if "id" in row]
    return {
        **_describe(digest, digest.curves()),
        "cells": cells[-_MAX_CELLS:] if excerpt.whole else cells,
        "whole": excerpt.whole,
        "cursor": "{}-{}".format(*excerpt.position),
    }


class Follower:
    """Keeps up with one journal, for snapshots that each stand alone."""

    def __init__(self, path: Path) -> None:
        self.digest = Digest()
        self.path = path
        self._position: Position | None = None

    def catch_up(self) -> None:
        excerpt = read_rows(self.path, self._position)
        if excerpt.whole:
            self.digest = Digest()
        for row in excerpt.rows:
            self.digest.add(row)
        self._position = excerpt.position

    def snapshot(self) -> Update:
        curves = {
            figure: thin(points[:-100], capacity=60) + points[-100:]
            for figure, points in self.digest.curves().items()
            if _is_drawn(figure)
        }
        cells = _cells(self.digest, newest=30)
        return {**_describe(self.digest, curves), "cells": cells, "whole": True, "cursor": None}


def _describe(digest: Digest, curves: dict[str, list[Point]]) -> Update:
    latest = digest.recent[-1] if digest.recent else None
    return {
        "curves": {figure: points for figure, points in curves.items() if _is_drawn(figure)},
        "latest": latest and {"t": latest["t"], "bytes": latest["bytes"]},
        "state": {kind: digest.states[kind] for kind in _STATES if kind in digest.states},
    }


def _is_drawn(figure: str) -> bool:
    return figure in _DRAWN or figures.split_gpu_figure(figure) is not None


def _cells(digest: Digest, newest: int = _MAX_CELLS) -> list[Update]:
    return [
        {key: value for row in rows.values() for key, value in _cell(row).items()}
        for rows in list(digest.cells.values())[-newest:]
    ]


def _cell(row: Row) -> Update:
    """The part of a cell that one row tells. The view merges parts by `id`."""
    if row["type"] == "begin":
        part = {key: row.get(key) for key in ("execution_count", "cell_id")}
        title = row.get("label") or cell_title(row["source"])[:_TITLE_WIDTH]
        part |= {"began": row["t"], "title": title}
    elif row["type"] == "line":
        part = {"line": row["line"], "line_source": row.get("source")}
    else:
        part = {key: row.get(key) for key in ("status", "host", "gpu")} | {"ended": row["t"]}
    return {"id": row["id"], **part}
