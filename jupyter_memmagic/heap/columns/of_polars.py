"""Reads Polars' columns through plain series, so that no subclass's code runs."""

from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.columns.choice import (
    FLOAT32_EXACT,
    FLOAT32_SMALLEST,
    Choice,
    narrowest_integer,
    slices,
)
from jupyter_memmagic.heap.columns.text import TextColumn, read_numbers, read_repeats
from jupyter_memmagic.heap.contents import Scope
from jupyter_memmagic.heap.sizers import SIZERS
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.records.column import Change, Column

_CODE_BYTES, _CATEGORY_BYTES = 4, 40
_INTEGERS = {f"{sign}Int{bits}" for sign in ("", "U") for bits in (16, 32, 64)}


def list_columns(frame: Any, is_series: bool, deadline: float) -> list[tuple[Column, Any]]:
    """Return each column with its series, in the frame's order."""
    stored = inspection.instance_dict(frame)
    found: list[tuple[Column, Any]] = []
    for position, (name, kind, native) in enumerate(_natives(stored, is_series)):
        series = None if native is None else imported("polars").Series._from_pyseries(native)
        dtype, size = str(kind).partition("(")[0], 0 if series is None else series.estimated_size()
        if is_text := series is not None and dtype in ("String", "Binary"):
            # The estimate counts a text for each row, though rows may share it.
            buffers = SIZERS["builtins.PySeries"](native, Scope(type(native), 1000, False)).buffers
            size = sum({buffer.address: buffer.size for buffer in buffers}.values())
        column = Column(name, dtype, size, position=position, label=repr(name), sampled=is_text)
        found.append((column, series))
    return found


def _natives(stored: dict[str, Any], is_series: bool) -> list[tuple[str, Any, Any]]:
    """Return each column's name, type and series.

    A constant column has None, since asking for its series would write it out in full.
    """
    if is_series:
        return [(stored["_s"].name(), stored["_s"].dtype(), stored["_s"])]
    frame = stored["_df"]
    if hasattr(frame, "_to_metadata"):
        forms = frame._to_metadata().get_column("repr").to_list()
        natives = [None if form == "scalar" else frame.to_series(i) for i, form in enumerate(forms)]
    else:
        natives = frame.get_columns()
    return list(zip(frame.columns(), frame.dtypes(), natives, strict=True))


def choose(series: Any, size: int, deadline: float) -> Choice | None:
    """Return the smallest type that holds all these values, or None. Raises OutOfTime."""
    if series is None:
        return None
    dtype, name = str(series.dtype), series.name
    # `cast` would take such a name for a pattern, and change other columns too.
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    if is_pattern or series.null_count() == len(series):
        return None
    if dtype in _INTEGERS:
        return _integer(series, series.min(), series.max(), "integer")
    if dtype in ("Float32", "Float64"):
        return _for_floats(series, dtype == "Float64", deadline)
    return _for_text(series, size, deadline) if dtype == "String" else None


def _bytes(series: Any, width: int) -> int:
    return len(series) * width + (len(series) // 8 if series.null_count() else 0)


def _integer(series: Any, low: float, high: float, change: Change) -> Choice | None:
    integer = narrowest_integer(low, high)
    return Choice(integer.capitalised, _bytes(series, integer.width), change) if integer else None


def _for_floats(series: Any, fits_float32: bool, deadline: float) -> Choice | None:
    whole = True
    for some in slices(len(series), deadline):
        part = series.slice(some.start, some.stop - some.start).drop_nulls()
        finite = part.filter(part.is_finite())
        whole = whole and len(finite) == len(part) and (part.floor() == part).all()
        sizes = finite.filter(finite != 0).abs()
        if fits_float32 and len(sizes):
            fits_float32 = sizes.min() >= FLOAT32_SMALLEST and sizes.max() <= FLOAT32_EXACT
    if whole:
        return _integer(series, series.min(), series.max(), "integer")
    return Choice("Float32", _bytes(series, 4), "float32") if fits_float32 else None


def _for_text(series: Any, size: int, deadline: float) -> Choice | None:
    def part(some: slice) -> Any:
        return series.slice(some.start, some.stop - some.start).drop_nulls()

    def ends(some: slice) -> tuple[int | None, int | None]:
        numbers = part(some).cast(imported("polars").Int64)
        return numbers.min(), numbers.max()

    column = TextColumn(
        rows=len(series),
        bytes=size,
        distinct=lambda some: part(some).unique().to_list(),
        all_match=lambda some, pattern: part(some).str.contains(f"^{pattern}$").all(),
        ends=ends,
    )
    if numbers := read_numbers(column, deadline):
        if numbers.whole:
            return _integer(series, numbers.low, numbers.high, "parsed")
        return Choice("Float64", _bytes(series, 8), "parsed")
    text = read_repeats(column, deadline)
    size = _bytes(series, _CODE_BYTES) + int(text.distinct * (text.length + _CATEGORY_BYTES))
    return Choice("Categorical", size, "category") if text.distinct <= len(series) / 2 else None
