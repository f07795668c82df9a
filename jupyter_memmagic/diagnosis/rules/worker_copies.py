"""`worker-copies`: forked workers copy each page on which they touch a Python object."""

from collections.abc import Iterator

from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holdings import narrow
from jupyter_memmagic.records.units import MIB, format_size

_COPIED_BYTES = 64 * MIB
_MANY_OBJECTS = 100_000


def find(case: Case) -> Iterator[Finding]:
    copied = min(case.copied_by_workers, case.trace.children.rise_bytes or 0)
    root = max(case.heap.after.roots.values(), key=lambda root: root.objects, default=None)
    if root is None or root.objects < _MANY_OBJECTS or copied < max(_COPIED_BYTES, root.bytes / 2):
        return
    part = narrow(root, lambda part: part.objects)
    yield Finding(
        "worker-copies",
        f"Worker processes copied {format_size(copied)} of the kernel's memory. `{part.name}` is "
        f"about {int(part.objects):,} Python objects, and a worker copies each one that it reads.",
        f"Keep `{part.name}` as one NumPy array, tensor or Arrow table, which workers can share.",
        copied,
        part.name,
    )
