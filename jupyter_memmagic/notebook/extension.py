"""`%load_ext` and `%unload_ext`."""

import os
import re
import sys
from typing import Any

from jupyter_memmagic.diagnosis.death import headline
from jupyter_memmagic.live.crashes import of_this_notebook, take_unannounced
from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.failure_magics import FailureMagics
from jupyter_memmagic.notebook.fit_magic import FitMagics
from jupyter_memmagic.notebook.heap_magics import HeapMagics
from jupyter_memmagic.notebook.report_magic import ReportMagics
from jupyter_memmagic.notebook.trace_magics import MemMagic
from jupyter_memmagic.tracing import current

_MAGICS = (MemMagic, HeapMagics, FailureMagics, FitMagics, ReportMagics)


def load_ipython_extension(shell: Any) -> None:
    if MemMagic.__name__ not in shell.magics_manager.registry:
        tracer = current.start(_kernel_id(shell))
        main = MemMagic(shell, tracer)
        others = HeapMagics(shell, tracer), FailureMagics(shell, tracer, main.hooks.reporter.alarms)
        shell.register_magics(main, *others, FitMagics(shell), ReportMagics(shell))
        with output.contained():
            main.hooks.join_running_cell()
            if _is_watched() and (crash := take_unannounced(of_this_notebook)):
                print(f"memmagic: {headline(crash)} %memcrash has the details.")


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


def _is_watched() -> bool:
    """Nobody sees what a kernel under `jupyter memmagic run` prints, and a crash is told once."""
    return "jupyter_memmagic.notebook.runner_link" not in sys.modules


def _kernel_id(shell: Any) -> str | None:
    """Jupyter names a kernel's connection file after its id."""
    application = getattr(getattr(shell, "kernel", None), "parent", None)
    name = os.path.basename(getattr(application, "connection_file", ""))
    found = re.fullmatch(r"kernel-(.+)\.json", name)
    return found[1] if found else None
