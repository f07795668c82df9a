"""The code that gives columns their better types."""

import re
from collections import defaultdict
from collections.abc import Sequence

from jupyter_memmagic.records.column import Column, FrameKind

_WIDTH = 88
# More columns than this with one new type are picked by their places.
_MOST_NAMED = 24
_MOST_LINES_OF_PLACES = 4
_RANGES = {
    f"{sign}int{bits}": (0, 2**bits - 1) if sign else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for bits in (8, 16, 32)
    for sign in ("", "u")
}
_ORDER = ["float32", *reversed(_RANGES)]
_NULLABLE = re.compile(r"U?Int|u?int\d+\[pyarrow")


def conversion(
    name: str, frame_kind: FrameKind, columns: Sequence[Column], polars_name: str | None = None
) -> str:
    """Return code that rebinds `name`, or "" where no column has a better type.

    Pass all of the frame's columns; `Column.unchanged()` leaves one as it is. `polars_name` is
    the variable that Polars is imported as. Without one, the code imports it.
    """
    changed = [column for column in columns if column.better_dtype]
    if not changed:
        return ""
    is_polars = frame_kind.startswith("polars")
    module = (polars_name or "polars") if is_polars else None
    lines = ["import polars"] if is_polars and not polars_name else []
    start = f"{name} = {name}.{'cast' if is_polars else 'astype'}("
    is_uniform = len({column.better_dtype for column in columns}) == 1
    if is_uniform and (len(columns) > 1 or frame_kind.endswith("series")):
        return "\n".join([*lines, f"{start}{_type(changed[0], module)})"])
    # `astype` goes by name, so it would give two columns of the same name one type.
    duplicates = [column for column in changed if column.duplicate]
    entries = _entries(name, columns, module)
    # A column that stays as it is would keep the whole of its old block.
    is_pinned = any(c.shared for c in changed) and any(
        c.shared and not c.better_dtype for c in columns
    )
    copy = ".copy()" if is_pinned else ""
    if entries:
        lines.append(_wrapped(start + "{", entries, "})" + copy * (not duplicates)))
    for dtype, group in _by_type(duplicates).items():
        lines += [
            f"for position in {_places(group)}:",
            f"    {name}.isetitem(position, {name}.iloc[:, position].astype({dtype!r}))",
        ]
    if duplicates and copy:
        lines.append(f"{name} = {name}{copy}")
    return "\n".join(lines)


def reading_option(
    frame_kind: FrameKind, columns: Sequence[Column], polars_name: str | None = None
) -> str:
    """Return the argument with which `read_csv` gives the better types from the start.

    It is "" for a series, and where the columns are many or a file cannot have named them.
    """
    changed = [column for column in columns if column.better_dtype]
    is_named = all(column.label == repr(column.name) for column in changed)
    if frame_kind.endswith("series") or not is_named or not 0 < len(changed) <= 2 * _MOST_NAMED:
        return ""
    module = (polars_name or "polars") if frame_kind == "polars" else None
    # Polars does not read `3.0` as an integer.
    changed = [c for c in changed if not (c.dtype.startswith("Float") and c.change == "integer")]
    entries = [f"{column.label}: {_type(column, module)}" for column in changed]
    return _wrapped("schema_overrides={" if module else "dtype={", entries, "}") if entries else ""


def cautions(frame_kind: FrameKind, columns: Sequence[Column]) -> list[str]:
    """Return a sentence for each way in which the better types can change results."""
    changed = [column for column in columns if column.better_dtype]
    types = {str(column.better_dtype).partition("[")[0] for column in changed}
    sentences = []
    if any(column.lossy for column in changed):
        sentences.append("float32 keeps about 7 digits, so results change slightly.")
    lowered = {dtype.lower() for dtype in types}
    if dtype := next((dtype for dtype in _RANGES if dtype in lowered), None):
        low, high = _RANGES[dtype]
        # In pandas, plain int64 cannot hold a missing value.
        is_nullable = any(_NULLABLE.match(str(column.better_dtype)) for column in changed)
        widen = f"astype({'Int64' if is_nullable else 'int64'!r})"
        widen = "cast(int)" if frame_kind.startswith("polars") else widen
        sentences.append(
            f"Your values fit, but {dtype} holds only {low:,} to {high:,}. A result outside that "
            f"range comes out wrong, with no error. Use `.{widen}` on a column before you add or "
            "multiply it."
        )
    if any(column.change == "parsed" for column in changed):
        sentences.append("Text that becomes numbers will be compared and sorted as numbers.")
    if "category" in types:
        sentences.append(
            "A category column cannot be compared with `<` or `>`, and you must call "
            "`.cat.add_categories` before you put a new value in it."
        )
    return sentences


def _type(column: Column, polars: str | None) -> str:
    return f"{polars}.{column.better_dtype}" if polars else repr(column.better_dtype)


def _by_type(columns: Sequence[Column]) -> dict[str | None, list[Column]]:
    groups = defaultdict(list)
    for column in columns:
        groups[column.better_dtype].append(column)
    return groups


def _entries(name: str, columns: Sequence[Column], polars: str | None) -> list[str]:
    """Return the items of the dict of types. A later one overrides an earlier one."""
    changed = [column for column in columns if column.better_dtype and not column.duplicate]
    groups = _by_type(changed)
    many = [dtype for dtype, group in groups.items() if len(group) > _MOST_NAMED]
    has_rules = not polars and not any(column.duplicate for column in columns)
    entries = []
    # The narrowest come last, since a rule also picks the columns that fit a narrower type.
    for dtype in sorted(many, key=lambda dtype: _ORDER.index(dtype) if dtype in _ORDER else 99):
        group = groups[dtype]
        places = _places(group)
        is_long = has_rules and places.count("\n") > _MOST_LINES_OF_PLACES
        if is_long and (rule := _rule(group, columns)):
            entries.append(f"**{{c: {dtype!r} for c, v in {name}.items()\n       if {rule}}}")
        else:
            entries.append(f"**{{{name}.columns[i]: {_type(group[0], polars)} for i in {places}}}")
    return entries + [
        f"{column.label or f'{name}.columns[{column.position}]'}: {_type(column, polars)}"
        for column in changed
        if column.better_dtype not in many
    ]


def _rule(group: list[Column], columns: Sequence[Column]) -> str | None:
    """Return a test of a pandas column `v` that picks the group, where there is a plain one."""
    dtype, sources = str(group[0].better_dtype), sorted({column.dtype for column in group})
    if dtype not in _ORDER or not set(sources) <= {*_ORDER, "float64", "int64", "uint64"}:
        return None
    # A rule must not pick a column that is to stay as it is.
    if dtype == "float32" and any(c.dtype in sources and not c.better_dtype for c in columns):
        return None
    test = f"v.dtype == {sources[0]!r}" if len(sources) == 1 else f"v.dtype.name in {sources}"
    if dtype == "float32":
        return test
    test += " and v.between({}, {}).all()".format(*_RANGES[dtype])
    return test + " and (v % 1 == 0).all()" * any(s.startswith("float") for s in sources)


def _places(columns: Sequence[Column]) -> str:
    """Return their positions as code, with ranges for even runs."""
    positions, pieces, at = [column.position for column in columns], [], 0
    while at < len(positions):
        end, step = at + 1, positions[min(at + 1, len(positions) - 1)] - positions[at]
        while end < len(positions) and positions[end] - positions[end - 1] == step:
            end += 1
        if end - at < 5:
            end = at + 1
            pieces.append(str(positions[at]))
        else:
            stride = f", {step}" * (step > 1)
            pieces.append(f"*range({positions[at]}, {positions[end - 1] + 1}{stride})")
        at = end
    if len(pieces) == 1 and pieces[0].startswith("*"):
        return pieces[0][1:]
    return _wrapped("[", pieces, "]")


def _wrapped(start: str, items: list[str], end: str) -> str:
    if len(whole := start + ", ".join(items) + end) <= _WIDTH and "\n" not in whole:
        return whole
    lines = ["   "]
    for item in items:
        if len(lines[-1]) + len(item) + 2 > _WIDTH and lines[-1].strip():
            lines.append("   ")
        lines[-1] += f" {item},"
    return "\n".join([start, *lines, end])
