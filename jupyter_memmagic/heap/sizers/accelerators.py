"""JAX and CuPy arrays."""

from typing import Any

from jupyter_memmagic.heap.buffers import Buffer
from jupyter_memmagic.heap.contents import Contents, Scope, Sizer
from jupyter_memmagic.records.holder import CPU


def _jax(obj: Any, scope: Scope) -> Contents:
    """Size a JAX array. Its id is its key: asking for the address would wait for its values."""
    if obj.is_deleted():
        return Contents()
    devices = list(obj.sharding.addressable_devices)
    size = obj.on_device_size_in_bytes() // len(obj.sharding.device_set)
    names = [CPU if d.platform == "cpu" else f"{d.platform}:{d.id}" for d in devices]
    dtype = obj.dtype.name
    return Contents(
        buffers=[Buffer(n, -id(obj) - i, size, dtype=dtype) for i, n in enumerate(names)]
    )


def _cupy(obj: Any, scope: Scope) -> Contents:
    base = scope.base
    block, used = base.data.__get__(obj).mem, base.nbytes.__get__(obj)
    dtype = base.dtype.__get__(obj).name
    return Contents(
        buffers=[Buffer(f"cuda:{block.device_id}", block.ptr, block.size, used, "cupy", dtype)]
    )


SIZERS: dict[str, Sizer] = {"jaxlib.ArrayImpl": _jax, "cupy._ndarray_base": _cupy}
