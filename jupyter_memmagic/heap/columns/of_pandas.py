"""Reads pandas' columns from the arrays behind them, so that no subclass's code runs."""

import math
import re
import sys
from collections import Counter
from typing import Any

from jupyter_memmagic.heap import clock, inspection
from jupyter_memmagic.heap.columns.choice import (
    FLOAT32_EXACT,
    FLOAT32_SMALLEST,
    Choice,
    narrowest_integer,
    slices,
)
from jupyter_memmagic.heap.columns.text import TextColumn, has_dates, read_numbers, read_repeats
from jupyter_memmagic.heap.contents import spread
from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.records.column import Change, Column

_SAMPLE, _HURRIED_SAMPLE = 1000, 8
_EMPTY_TEXT_BYTES = sys.getsizeof("") + 8


def list_columns(frame: Any, is_series: bool, deadline: float) -> list[tuple[Column, Any]]:
    """Return each column with its array, in the frame's order."""
    stored = inspection.instance_dict(frame)
    manager = stored["_mgr"]
    labels = [stored.get("_name")] if is_series else manager.items.tolist()
    literals = [_literal(label) for label in labels]
    # pandas takes 1, 1.0 and True for one label.
    keys = [label if literal else None for label, literal in zip(labels, literals, strict=True)]
    if not is_series and manager.items.dtype.kind == "M":
        keys = labels
    uses = Counter(keys)
    found = []
    for block in manager.blocks:
        values = block.values
        positions = [0] if is_series else block.mgr_locs.as_array.tolist()
        dtype = str(values.dtype) if _is_known(values) else inspection.type_name(type(values))
        for row, position in enumerate(positions):
            one = values[row] if _is_known(values) and values.ndim == 2 else values
            label, literal = labels[position], literals[position]
            sample = _SAMPLE // (1 + len(labels) // 50) if clock.now() < deadline else 0
            size, sampled = _size(one, max(sample, _HURRIED_SAMPLE))
            # Labels that we cannot read may be equal too.
            duplicate = uses[keys[position]] > 1
            column = Column(
                name=label if type(label) is str else literal or f"column {position}",
                dtype=dtype,
                bytes=size,
                position=position,
                label=None if duplicate else literal,
                duplicate=duplicate,
                shared=not is_series and _is_in_wider_block(one),
                sampled=sampled,
            )
            found.append((column, one))
    return sorted(found, key=lambda pair: pair[0].position)


def choose(values: Any, size: int, deadline: float) -> Choice | None:
    """Return the smallest type that holds all these values, or None. Raises OutOfTime."""
    if not _is_known(values) or not len(values):
        return None
    stored = inspection.instance_dict(values)
    if _is_ndarray(values):
        if values.dtype.kind == "O":
            return _for_objects(values, size, deadline)
        return _for_numbers(values, None, deadline)
    if "_mask" in stored:
        return _for_numbers(stored["_data"], stored["_mask"], deadline)
    if inspection.type_name(type(values)).startswith("StringArray"):
        return _for_objects(_ndarray_of(values), size, deadline)
    if inspection.type_name(type(values)).startswith("Arrow"):
        return _for_arrow(values.__arrow_array__(), size, deadline)
    return None


def _is_ndarray(values: Any) -> bool:
    return type(values) is imported("numpy").ndarray


def _is_known(values: Any) -> bool:
    return _is_ndarray(values) or inspection.package_name(type(values)) == "pandas"


def _ndarray_of(values: Any) -> Any:
    """Return the one NumPy array behind a column, or None."""
    is_wrapper = _is_known(values) and not _is_ndarray(values)
    return getattr(values, "_ndarray", None) if is_wrapper else values


def _is_in_wider_block(values: Any) -> bool:
    array = _ndarray_of(values)
    return _is_ndarray(array) and _is_ndarray(array.base) and array.base.nbytes > array.nbytes


def _literal(label: Any) -> str | None:
    """Return a column's label as Python code, or None if it cannot be written simply."""
    kind = type(label)
    if kind is tuple:
        items = [_literal(item) for item in label]
        text = ", ".join(filter(None, items)) + "," * (len(items) == 1)
        return f"({text})" if all(items) else None
    is_plain = kind is str or kind is int or kind is bool or kind is bytes
    return repr(label) if is_plain or (kind is float and math.isfinite(label)) else None


def _size(values: Any, sample: int) -> tuple[int, bool]:
    """Return its bytes, and whether they are an estimate."""
    if not _is_known(values):
        return 0, True
    if inspection.type_name(type(values)) == "Categorical":
        size, sampled = _size(values.categories._values, sample)
        return int(values.codes.nbytes) + size, sampled
    array = _ndarray_of(values)
    if array is None or array.dtype.kind != "O":
        return int(values.nbytes), False
    total, places = 0.0, spread(len(array), sample, id(array))
    for place in places:
        # Rows often share one object. The count has one more, for the call itself.
        sharers = max(1, sys.getrefcount(array[place]) - 1)
        own = inspection.shallow_size(array[place])
        total += (own + -own % 16) / sharers
    return int(array.nbytes + total * len(array) / (len(places) or 1)), True


def _integer(low: float, high: float, rows: int, nullable: bool, change: Change) -> Choice | None:
    if (integer := narrowest_integer(low, high)) is None:
        return None
    name = integer.capitalised if nullable else integer.name
    return Choice(name, rows * (integer.width + nullable), change)


def _for_numbers(data: Any, mask: Any, deadline: float) -> Choice | None:
    """Choose a type for numbers. `mask` marks the missing values of a nullable column."""
    kind, rows, numpy = data.dtype.kind, len(data), imported("numpy")
    if kind not in "iuf" or data.itemsize == 1 or data.itemsize > 8:
        return None
    low, high, whole, gaps, fits_float32 = math.inf, -math.inf, True, False, data.itemsize == 8
    for some in slices(rows, deadline):
        part = data[some] if mask is None else data[some][~mask[some]]
        if kind == "f":
            part = numpy.ascontiguousarray(part)
            if not (finite := numpy.isfinite(part)).all():
                gaps = True
                whole = whole and mask is None and not numpy.isinf(part).any()
                part = part[finite]
            whole = whole and bool((numpy.floor(part) == part).all())
            if not whole and fits_float32:
                fits_float32 = not part[abs(part) < FLOAT32_SMALLEST].any()
        if len(part):
            low, high = min(low, part.min().item()), max(high, part.max().item())
    choices = []
    if whole and low <= high:
        choices.append(_integer(low, high, rows, gaps or mask is not None, "integer"))
    if kind == "f" and fits_float32 and max(-low, high) <= FLOAT32_EXACT and not any(choices):
        nullable = mask is not None
        choices.append(Choice(("float32", "Float32")[nullable], rows * (4 + nullable), "float32"))
    return _smallest(choices)


def _for_objects(array: Any, size: int, deadline: float) -> Choice | None:
    """Choose a type for a column of Python objects.

    Only exact types pass, since hashing or comparing any other could run the user's code.
    """
    missing = {id(type(None)), id(type(imported("pandas").NA))}
    plain = {id(kind): kind for kind in (str, bool, int, float)}
    kinds: set[type] = set()
    gaps: set[int] = set()
    low, high, rows = math.inf, -math.inf, len(array)
    for some in slices(rows, deadline):
        items = array[some].tolist()
        seen = set(map(id, map(type, items)))
        if not seen <= plain.keys() | missing:
            return None
        gaps |= seen & missing
        if id(float) in seen and all(math.isnan(one) for one in items if type(one) is float):
            gaps.add(id(float))
            seen.remove(id(float))
        if id(int) in seen:
            whole = [one for one in items if type(one) is int]
            low, high = min(low, min(whole)), max(high, max(whole))
        kinds |= {plain[kind] for kind in seen - missing}
    # NumPy's floats take None and NaN, but not pandas' own mark.
    floats = None if gaps - {id(type(None)), id(float)} else "float64"
    if kinds == {str}:
        return _for_text(_of_objects(array, size), _EMPTY_TEXT_BYTES, bool(gaps), floats, deadline)
    if kinds == {bool}:
        return Choice("boolean" if gaps else "bool", rows * (1 + bool(gaps)), "unboxed")
    is_exact = max(-low, high) <= 2**53
    if kinds == {int} and (is_exact or not gaps):
        return _integer(low, high, rows, bool(gaps), "unboxed")
    if floats and is_exact and kinds in ({float}, {int, float}):
        return Choice(floats, 8 * rows, "unboxed")
    return None


def _for_arrow(array: Any, size: int, deadline: float) -> Choice | None:
    types, rows, gaps = imported("pyarrow").types, len(array), array.null_count > 0
    if types.is_string(array.type) or types.is_large_string(array.type):
        return _for_text(_of_arrow(array, size), 8, gaps, "float64", deadline)
    if types.is_integer(array.type) and array.null_count < rows:
        ends = imported("pyarrow.compute").min_max(array).as_py()
        if integer := narrowest_integer(ends["min"], ends["max"]):
            better = rows * integer.width + gaps * rows // 8
            return Choice(f"{integer.name}[pyarrow]", better, "integer")
    return None


def _of_objects(array: Any, size: int) -> TextColumn:
    def distinct(some: slice) -> list[str]:
        return [one for one in set(array[some].tolist()) if type(one) is str]

    def all_match(some: slice, pattern: str) -> bool:
        return all(map(re.compile(pattern).fullmatch, distinct(some)))

    def ends(some: slice) -> tuple[int | None, int | None]:
        numbers = [*map(int, distinct(some))]
        return min(numbers, default=None), max(numbers, default=None)

    return TextColumn(len(array), size, distinct, all_match, ends)


def _of_arrow(array: Any, size: int) -> TextColumn:
    compute = imported("pyarrow.compute")

    def distinct(some: slice) -> list[str]:
        return [one for one in array[some].unique().to_pylist() if one is not None]

    def all_match(some: slice, pattern: str) -> bool:
        matches = compute.match_substring_regex(array[some], f"^{pattern}$")
        return compute.all(matches).as_py() is not False

    def ends(some: slice) -> tuple[int | None, int | None]:
        found = compute.min_max(array[some].cast("int64")).as_py()
        return found["min"], found["max"]

    return TextColumn(len(array), size, distinct, all_match, ends)


def _for_text(
    column: TextColumn, overhead: int, gaps: bool, floats: str | None, deadline: float
) -> Choice | None:
    """Choose numbers or categories for text. `overhead` is a value's size beside its text."""
    rows, numbers = column.rows, read_numbers(column, deadline)
    parsed = None
    if numbers and numbers.whole and not gaps:
        parsed = _integer(numbers.low, numbers.high, rows, False, "parsed")
    elif numbers and floats and max(-numbers.low, numbers.high) <= 2**53:
        parsed = Choice(floats, 8 * rows, "parsed")
    if parsed and parsed.bytes <= column.bytes / 2:
        return parsed
    if has_dates(column, deadline):  # Dates get compared with `<`, which a category refuses.
        return None
    text = read_repeats(column, deadline)
    if text.distinct > rows / 2:
        return parsed
    width = next(width for width in (1, 2, 4, 8) if text.distinct < 2 ** (8 * width - 1) - 1)
    size = int(rows * width + text.distinct * (text.length + overhead))
    return _smallest([parsed, Choice("category", size, "category")])


def _smallest(choices: list[Choice | None]) -> Choice | None:
    return min(filter(None, choices), key=lambda choice: choice.bytes, default=None)
