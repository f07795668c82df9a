"""Says what is in one value, from a sample."""

import math
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.contents import spread
from jupyter_memmagic.heap.values import frames
from jupyter_memmagic.heap.values.cells import OTHER, array_cells, as_ndarray, frame_cells, plain
from jupyter_memmagic.heap.values.outline import Outlines, library_classes, outline
from jupyter_memmagic.heap.values.settings import settings_of
from jupyter_memmagic.records.units import GIB
from jupyter_memmagic.records.value import Outline, Sample

_CELLS, _ITEMS, _ROWS = 2048, 16, 16
# Only numbers that may fit 16 bits are worth reading in full.
_NARROW, _SCANNED_BYTES = 2**15, 2 * GIB


def sample(obj: Any, found: Outline, with_keys: bool) -> Sample | None:
    """Describe what is in a value. Return None if there is nothing to say, or no way to read it."""
    if found.form == "array":
        array = as_ndarray(obj)
        return None if array is None else _array(array)
    if found.form == "frame":
        is_pandas = "pandas.DataFrame" in found.kinds
        whole = _describe(frame_cells(obj, _CELLS)) if is_pandas else Sample()
        keys = frames.keys(obj, found) if with_keys else {}
        return replace(whole, whole_range=None, is_scaled_bytes=False, keys=keys)
    if found.form == "collection":
        first = [outline(item).kinds for item in _some(obj, 1)]
        return replace(_collection(obj), item_kinds=first[0] if first else ())
    return Sample(settings=settings_of(obj)) if found.library not in ("", "builtins") else None


def _array(array: Any) -> Sample:
    found = _describe(array_cells(array, _CELLS))
    if found.is_constant or max(map(abs, found.whole_range or (0,))) > _NARROW:
        found = replace(found, whole_range=None)
    elif found.whole_range and array.dtype.kind in "iuf" and array.itemsize >= 4:
        # A type that one outlier does not fit would spoil the data, so the range is not sampled.
        ends = (array.min(), array.max()) if array.nbytes <= _SCANNED_BYTES else (math.nan,) * 2
        is_known = all(map(math.isfinite, ends))
        found = replace(found, whole_range=(int(ends[0]), int(ends[1])) if is_known else None)
    if found.zeros > 0.7 and array.ndim >= 2 and 4 <= array.shape[-1] <= 2**18:
        width = array.shape[-1]
        rows = (
            array.flat[i * width : (i + 1) * width] for i in spread(array.size // width, _ROWS, 0)
        )
        found = replace(found, is_one_hot=all(row.sum() == row.max() == 1 for row in rows))
    return found


def _describe(cells: list[Any]) -> Sample:
    if not cells:
        return Sample()
    present = [cell for cell in cells if cell is not None and cell == cell]
    numbers = [cell for cell in present if type(cell) in (int, float, bool)]
    texts = [cell for cell in present if type(cell) is str]
    are_numbers = bool(numbers) and len(numbers) == len(present)
    are_complete = are_numbers and len(present) == len(cells) and all(map(math.isfinite, numbers))
    is_whole = are_complete and all(number == int(number) for number in numbers)
    made_of = "numbers" if are_numbers else ""
    if texts and len(texts) == len(present):
        made_of = "numeric text" if all(map(_is_number, texts)) else "text"
    return Sample(
        zeros=numbers.count(0) / len(cells),
        missing=1 - len(present) / len(cells),
        is_constant=len(set(present)) <= 1 and len(present) in (0, len(cells)),
        whole_range=(int(min(numbers)), int(max(numbers))) if is_whole else None,
        is_scaled_bytes=are_complete and not is_whole and all(map(_is_scaled_byte, numbers)),
        made_of=made_of,
        characters=sum(map(len, texts)) / (len(texts) or 1),
        fingerprint=hash(tuple(present)) if any(cell is not OTHER for cell in present) else None,
    )


def _is_number(text: str) -> bool:
    try:
        float(text[:100])
    except ValueError:
        return False
    return True


def _is_scaled_byte(number: float) -> bool:
    """Return whether a number is a byte divided by 255, as a scaled pixel is."""
    return 0 <= number <= 1 and abs(number * 255 - round(number * 255)) < 1e-3


def _collection(obj: Any) -> Sample:
    """Describe the kind of array that fills most of a container; without any, its items."""
    leaves = [leaf for item in _some(obj, _ITEMS) for leaf in _leaves(item, depth=2)]
    outlines = Outlines()
    arrays = [(shape, leaf) for leaf in leaves if (shape := outlines.of(leaf)).form == "array"]
    room: Counter[tuple[str, str]] = Counter()
    for shape, _ in arrays:
        room[shape.library, shape.dtype] += shape.cells * shape.item_bytes
    if not room.total():
        return replace(_describe(list(map(plain, leaves))), fingerprint=None)
    ((kind, size),) = room.most_common(1)
    like = [(shape, leaf) for shape, leaf in arrays if (shape.library, shape.dtype) == kind]
    like.sort(key=lambda pair: -pair[0].cells)
    views = (as_ndarray(leaf) for _, leaf in like[:_ITEMS])
    cells = [c for view in views if view is not None for c in array_cells(view, _CELLS // _ITEMS)]
    return replace(_describe(cells), items=like[0][0], share=size / room.total(), fingerprint=None)


def _some(obj: Any, count: int) -> list[Any]:
    bases = library_classes(type(obj))
    if base := bases.get("builtins.list") or bases.get("builtins.tuple"):
        return [base.__getitem__(obj, i) for i in spread(base.__len__(obj), count, 0)]
    if "collections.UserDict" in bases:
        return _some(inspection.instance_dict(obj)["data"], count)
    if "builtins.dict" in bases:
        return list(islice(dict.values(obj), count))
    base = bases.get("collections.deque") or bases.get("builtins.set")
    return list(islice(base.__iter__(obj), count)) if base else []


def _leaves(item: Any, depth: int) -> list[Any]:
    is_nested = depth and issubclass(type(item), list | tuple | dict)
    inner = _some(item, _ITEMS // 2) if is_nested else []
    return [leaf for one in inner for leaf in _leaves(one, depth - 1)] or [item]
