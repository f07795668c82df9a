"""What each column of a pandas or Polars frame takes, and the smaller type that would hold it."""

from dataclasses import replace
from typing import Any

from jupyter_memmagic.heap import clock, inspection
from jupyter_memmagic.heap.columns import of_pandas, of_polars
from jupyter_memmagic.heap.columns.choice import OutOfTime
from jupyter_memmagic.heap.columns.code import cautions, conversion, reading_option
from jupyter_memmagic.records.column import Column, FrameKind
from jupyter_memmagic.safety import faults

__all__ = ["Column", "cautions", "columns_of", "conversion", "kind_of", "reading_option"]

_KINDS: dict[str, FrameKind] = {
    "pandas.DataFrame": "pandas",
    "pandas.Series": "pandas series",
    "polars.DataFrame": "polars",
    "polars.Series": "polars series",
}
# A new type has its costs, so it must save this share of the column.
_WORTHWHILE_SHARE = 0.3


def kind_of(value: object) -> FrameKind | None:
    """Return which library's frame or series a value is, or None for any other value."""
    for base in inspection.ancestry(type(value)):
        if kind := _KINDS.get(inspection.short_path(base)):
            return kind
    return None


def columns_of(frame: Any, budget_s: float, narrowest: bool = True) -> list[Column]:
    """Return every column in the frame's order, or none if it is not a frame or series.

    A type is suggested only if all of the column's values fit it. The largest are read first.
    Unless the `narrowest` types are wanted, integers keep 32 bits, to leave room for arithmetic.
    """
    deadline, kind = clock.now() + budget_s, kind_of(frame)
    if kind is None:
        return []
    library = of_pandas if kind.startswith("pandas") else of_polars
    found = []
    with faults.isolated("A frame's columns are not listed"):
        found = library.list_columns(frame, kind.endswith("series"), deadline)
    columns = [replace(one, better_bytes=one.bytes, checked=False) for one, _ in found]
    for done, (column, values) in enumerate(sorted(found, key=lambda pair: -pair[0].bytes)):
        now = clock.now()
        if now >= deadline:
            break
        # One slow column must leave time for the rest.
        until = now + (deadline - now) / min(2, len(found) - done)
        with faults.isolated("A column's values are not checked"):
            try:
                choice = library.choose(values, column.bytes, until)
            except OutOfTime:
                continue
            if choice and not narrowest:
                choice = choice.at_least_32_bits(len(values))
            columns[column.position] = column.unchanged()
            if choice and choice.bytes <= (1 - _WORTHWHILE_SHARE) * column.bytes and column.bytes:
                columns[column.position] = replace(
                    column,
                    better_dtype=choice.dtype,
                    better_bytes=choice.bytes,
                    lossy=choice.change == "float32",
                    change=choice.change,
                )
    return columns
