"""Reads a few thousand cells of an array or a frame in RAM, as plain Python values."""

import sys
from typing import Any

from jupyter_memmagic.heap import inspection
from jupyter_memmagic.heap.contents import spread
from jupyter_memmagic.heap.values.outline import library_classes

_MAX_BLOCKS = 200
# What stands for a cell that is an object of some other kind.
OTHER = object()
_PLAIN = (int, float, bool, str, type(None))


def as_ndarray(obj: Any) -> Any:
    """Return a plain NumPy view of an array's memory; None for a GPU's, a file's or a lazy one."""
    numpy, bases = sys.modules.get("numpy"), library_classes(type(obj))
    if numpy is None or "numpy.memmap" in bases:
        return None
    if "numpy.ndarray" in bases:
        return numpy.ndarray.view(obj, numpy.ndarray)
    if "torch.Tensor" in bases:
        return _tensor_view(obj, numpy)
    if "tensorflow.EagerTensor" in bases:
        is_plain = obj.dtype.name.startswith(("float", "int", "uint"))
        return numpy.asarray(memoryview(obj)) if is_plain and "CPU" in obj.backing_device else None
    if "pandas.Series" in bases:
        return as_ndarray(inspection.instance_dict(obj)["_mgr"].blocks[0].values)
    if "xarray.DataArray" in bases:
        return as_ndarray(bases["xarray.DataArray"]._variable.__get__(obj)._data)
    return None


def _tensor_view(tensor: Any, numpy: Any) -> Any:
    """Return a NumPy view of a plain CPU tensor, or None.

    `Tensor.numpy()` will not do: it forbids resizing the tensor from then on.
    """
    native = sys.modules["torch"]._C
    base = native._TensorBase
    with native.DisableTorchFunction(), native._DisableTorchDispatch():
        name = str(base.dtype.__get__(tensor)).removeprefix("torch.")
        is_plain = name.startswith(("float", "int", "uint", "bool")) and name in numpy.sctypeDict
        is_dense = str(base.layout.__get__(tensor)) == "torch.strided"
        if not (is_plain and is_dense and base.is_cpu.__get__(tensor) and base.numel(tensor)):
            return None
        # The tensors of `vmap` and of a compiler's trace have no memory.
        storage = base.untyped_storage(tensor) if native._has_storage(tensor) else None
        torch = sys.modules["torch"]
        is_own = any(type(tensor) is kind for kind in (torch.Tensor, torch.nn.Parameter))
        if not (is_own and storage is not None and storage.nbytes()):
            return None
        dtype = numpy.dtype(name)
        interface = {
            "version": 3,
            "data": (base.data_ptr(tensor), True),
            "shape": tuple(base.size(tensor)),
            "strides": tuple(step * dtype.itemsize for step in base.stride(tensor)),
            "typestr": dtype.str,
        }
    return numpy.asarray(_Memory(interface, tensor))


class _Memory:
    def __init__(self, interface: dict[str, Any], owner: Any) -> None:
        self.__array_interface__, self._owner = interface, owner


def array_cells(array: Any, count: int) -> list[Any]:
    """Return up to `count` of an array's values. Equal arrays give equal samples."""
    if array.dtype.kind not in "biufUSO" or array.dtype.itemsize > 2**20:
        return []
    # A fixed-width text takes its full width in the sample too.
    count = min(count, max(8, 2**20 // max(1, array.dtype.itemsize)))
    cells = array.flat[spread(array.size, count, 0)].tolist()
    if array.dtype.kind == "S":
        return [cell.decode("latin-1") for cell in cells]
    return list(map(plain, cells)) if array.dtype.kind == "O" else list(cells)


def plain(cell: Any) -> Any:
    """Return a value as a Python number, bool, text or None; else `OTHER`."""
    kind = type(cell)
    if any(kind is one for one in _PLAIN):
        return cell
    is_numpys = inspection.module_name(kind) == "numpy"
    if is_numpys and inspection.type_name(kind).startswith(("float", "int", "uint", "bool")):
        return cell.item()
    return OTHER


def frame_cells(frame: Any, count: int) -> list[Any]:
    """Return about `count` of a pandas frame's values, from each block by its size."""
    manager = inspection.instance_dict(frame)["_mgr"]
    blocks = [manager.blocks[i] for i in spread(len(manager.blocks), _MAX_BLOCKS, 0)]
    total, cells = sum(block.values.size for block in blocks) or 1, []
    for block in blocks:
        wanted, array = max(1, count * block.values.size // total), as_ndarray(block.values)
        cells += (array is not None and array_cells(array, wanted)) or [OTHER] * wanted
    return cells
