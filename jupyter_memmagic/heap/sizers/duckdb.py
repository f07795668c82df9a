"""DuckDB's connections. We ask through a cursor of our own, which has its own transaction."""

import sys
from typing import Any

from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import Contents, Scope, Sizer
from jupyter_memmagic.heap.sizers.shared import WalkNotes, estimated
from jupyter_memmagic.records.holder import CPU

LIBRARY = "duckdb"
_MEMORY = "select sum(memory_usage_bytes) from system.main.duckdb_memory()"
_TRANSACTION = "select system.main.txid_current()"


class _Databases(WalkNotes):
    """Our cursor on each database met so far, and its size. The cursors close with the walk."""

    def __init__(self) -> None:
        self.met: list[tuple[Any, int]] = []


def _connection(obj: Any, scope: Scope) -> Contents:
    databases = _Databases.current()
    try:
        cursor = scope.base.cursor(obj)
    except sys.modules["duckdb"].ConnectionException:  # It is closed.
        return Contents()
    try:
        size = _ask(cursor, _MEMORY)
        same = (one for one, its in databases.met if its == size and _is_same(one, cursor))
        first = next(same, cursor)
    except sys.modules["duckdb"].Error:  # It is too old, out of memory, or has failed for good.
        return Contents(opaque=True)
    if first is cursor:
        databases.met.append((cursor, size))
    buffer = Buffer(CPU, -id(first), size, library=LIBRARY)
    return estimated(Contents(buffers=[buffer], children=[databases]))


def _is_same(one: Any, other: Any) -> bool:
    """Return whether two cursors are on one database.

    A database has no name, but it numbers the transactions of all its cursors. The numbers of two
    databases could rise in turn by chance, but not in this uneven order.
    """
    numbers = [_ask(cursor, _TRANSACTION) for cursor in (one, other, other, other, one)]
    return numbers == sorted(set(numbers))


def _ask(cursor: Any, query: str) -> int:
    return int(cursor.execute(query).fetchall()[0][0])


SIZERS: dict[str, Sizer] = dict.fromkeys(
    ("duckdb.DuckDBPyConnection", "_duckdb.DuckDBPyConnection"), _connection
)
