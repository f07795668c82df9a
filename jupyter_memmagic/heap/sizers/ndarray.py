"""NumPy arrays, and with them pandas, SciPy and xarray, whose objects only wrap arrays."""

from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import Contents, Scope, Sizer, nothing, spread
from jupyter_memmagic.records.holder import CPU

_HEADER = 112


def _array(obj: Any, scope: Scope) -> Contents:
    ndarray, owner = scope.base, obj
    while issubclass(type(base := ndarray.base.__get__(owner)), ndarray):
        owner = base
    state = None if type(obj) is ndarray else inspection.instance_dict(obj) or None
    if base is not None and inspection.type_name(type(base)) != "PyCapsule":
        return Contents(_HEADER, children=[base, state])  # A tensor, a memory map or bytes.
    whole = owner if type(owner) is ndarray else ndarray.view(owner, ndarray)
    used, dtype = ndarray.nbytes.__get__(obj), whole.dtype
    # A broadcast or strided view can claim more than there is.
    size = whole.nbytes if base is None else min(whole.nbytes, _extent(whole))
    address = whole.__array_interface__["data"][0] if size >= 4096 else -id(owner)
    buffer = Buffer(CPU, address, size, min(used, size), "numpy", dtype.char)
    if dtype.char != "O":
        return Contents(_HEADER, [buffer], [state])
    if owner is not obj:
        return Contents(_HEADER, [buffer], [owner, state])
    items = [whole.flat[i] for i in spread(whole.size, scope.sample_size, id(obj))]
    return Contents(_HEADER, [buffer], [state], items=items, scale=whole.size / (len(items) or 1))


def _extent(array: Any) -> int:
    steps = zip(array.shape, array.strides, strict=True)
    return int(array.itemsize + sum(max(0, count - 1) * abs(stride) for count, stride in steps))


def _index_table(obj: Any, scope: Scope) -> Contents:
    """Size the hash table that pandas builds on the first look-up in an index."""
    return Contents(scope.base.sizeof(obj))


def _tree(obj: Any, scope: Scope) -> Contents:
    """Size a scikit-learn tree, which keeps its 64-byte nodes and their values in C."""
    return Contents(obj.capacity * (64 + 8 * obj.n_outputs * obj.max_n_classes))


SIZERS: dict[str, Sizer] = {
    "numpy.ndarray": _array,
    "pandas.IndexEngine": _index_table,
    "sklearn.Tree": _tree,
    # What xarray has not loaded is in a file. The manager leads to all open files.
    "xarray.FileManager": nothing,
}
