"""What only a pandas or Polars frame has: columns that may be keys, and their types."""

import sys
from collections import Counter
from typing import Any

from jupyter_memmagic.heap import columns, inspection
from jupyter_memmagic.heap.contents import spread
from jupyter_memmagic.heap.values.cells import OTHER, plain
from jupyter_memmagic.records.value import Conversion, KeyColumn, Outline

_ROWS, _MAX_COLUMNS = 1000, 60


def keys(frame: Any, found: Outline) -> dict[str, KeyColumn]:
    """Return for each column how often a sample of its values is missing or repeated."""
    rows, columns = found.shape
    if columns > _MAX_COLUMNS or not rows:
        return {}
    places = spread(rows, _ROWS, 0)
    if "pandas.DataFrame" in found.kinds:
        manager = inspection.instance_dict(frame)["_mgr"]
        arrays = {n: manager.iget_values(i) for i, n in enumerate(manager.items) if type(n) is str}
        # Another package's extension array might run any code.
        known = {n: a for n, a in arrays.items() if _package(a) in ("numpy", "pandas")}
        return {name: _key(list(array[places])) for name, array in known.items()}
    if "polars.DataFrame" in found.kinds:
        whole = sys.modules["polars"].DataFrame._from_pydf(inspection.instance_dict(frame)["_df"])
        return {column.name: _key([column[i] for i in places]) for column in whole}
    return {}


def conversion(name: str, frame: Any, budget_s: float) -> Conversion | None:
    """Return the code that gives a frame smaller types, or None if that saves nothing.

    Floats keep their digits where the other columns alone save most.
    """
    kind, found = columns.kind_of(frame), columns.columns_of(frame, budget_s)
    exact = [column.unchanged() if column.lossy else column for column in found]
    if 2 * sum(column.saving_bytes for column in exact) > sum(column.bytes for column in found):
        found = exact
    saving = sum(column.saving_bytes for column in found)
    if kind is None or not saving:
        return None
    largest = max(found, key=lambda column: column.saving_bytes)
    code, option = columns.conversion(name, kind, found), columns.reading_option(kind, found)
    better = sum(column.bytes for column in found) - saving
    return Conversion(code, option, saving, better, largest, columns.cautions(kind, found))


def _package(obj: Any) -> str:
    return inspection.package_name(type(obj))


def _key(cells: list[Any]) -> KeyColumn:
    counts = Counter(map(_as_key, cells))
    missing = counts.pop(None, 0)
    counts.pop(OTHER, 0)
    return KeyColumn(missing / len(cells), sum(n for n in counts.values() if n > 1) / len(cells))


def _as_key(cell: Any) -> Any:
    name = inspection.type_name(type(cell))
    if _package(cell) in ("pandas", "numpy", "datetime") and plain(cell) is OTHER:
        return None if name in ("NAType", "NaTType") else (name, str(cell))
    cell = plain(cell)
    return cell if cell == cell else None
