"""One module a library. Each maps `package.Class` to a function that sizes its instances."""

from jupyter_memmagic.heap.contents import Sizer
from jupyter_memmagic.heap.sizers import (
    accelerators,
    arrow,
    boosting,
    duckdb,
    images,
    native,
    ndarray,
    polars,
    python,
    pytorch,
    shared,
    tensorflow,
)

_MODULES = (
    *(python, native, shared, ndarray, arrow, polars, duckdb, images, boosting),
    *(pytorch, tensorflow, accelerators),
)
SIZERS: dict[str, Sizer] = {
    name: sizer for module in _MODULES for name, sizer in module.SIZERS.items()
}
