"""`%load_ext` and `%unload_ext`."""

import os
import re
import sys
from typing import Any

from jupyter_memmagic.notebook.heap_magics import HeapMagics
from jupyter_memmagic.notebook.magics import MemMagic
from jupyter_memmagic.tracing import current

_MAGICS = (MemMagic, HeapMagics)


def load_ipython_extension(shell: Any) -> None:
    if MemMagic.__name__ not in shell.magics_manager.registry:
        tracer = current.start(_kernel_id(shell))
        shell.register_magics(*(kind(shell, tracer) for kind in _MAGICS))


def unload_ipython_extension(shell: Any) -> None:
    registry = shell.magics_manager.registry
    if MemMagic.__name__ not in registry:
        return
    registry[MemMagic.__name__].hooks.remove()
    if widgets := sys.modules.get("jupyter_memmagic.notebook.widget"):
        widgets.close_all()
    for magics in [registry.pop(kind.__name__) for kind in _MAGICS]:
        for kind, table in magics.magics.items():
            for name in table:
                shell.magics_manager.magics[kind].pop(name, None)
        shell.configurables[:] = [other for other in shell.configurables if other is not magics]
    current.stop("unload")


def _kernel_id(shell: Any) -> str | None:
    """Jupyter names a kernel's connection file after its id."""
    application = getattr(getattr(shell, "kernel", None), "parent", None)
    name = os.path.basename(getattr(application, "connection_file", ""))
    found = re.fullmatch(r"kernel-(.+)\.json", name)
    return found[1] if found else None
