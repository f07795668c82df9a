"""One module a library. Each maps `package.Class` to a function that sizes its instances."""

from jupyter_memmagic.heap.contents import Sizer
from jupyter_memmagic.heap.sizers import accelerators, arrow, ndarray, python, pytorch, tensorflow

SIZERS: dict[str, Sizer] = {
    name: sizer
    for module in (python, ndarray, arrow, pytorch, tensorflow, accelerators)
    for name, sizer in module.SIZERS.items()
}
