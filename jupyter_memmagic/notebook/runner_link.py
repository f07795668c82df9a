"""The kernel's side of `jupyter memmagic run`, which calls this silently around each cell.

The command may be of another release, so what passes between them is the stored report format.
"""

import json
from typing import Any

from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.trace_magics import MemMagic
from jupyter_memmagic.tracing import current
from jupyter_memmagic.views.memreport.tally import tally


class _Answer:
    """Passes IPython's formatters untouched, whichever the notebook has installed."""

    def __init__(self, text: str) -> None:
        self._text = text

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/x-memmagic": self._text}


def prepare() -> _Answer:
    """Trace the next cell, though the last one may have turned us off. Gives the journal's path."""
    shell = output.running_shell()
    shell.extension_manager.load_extension("jupyter_memmagic")
    shell.magics_manager.registry[MemMagic.__name__].hooks.reporter.every_cell = True
    # After `exit()` the command ends the kernel itself, once it has that cell's figures.
    shell.ask_exit = lambda: shell.payload_manager.write_payload(
        {"source": "ask_exit", "keepkernel": shell.keepkernel_on_exit}
    )
    return _Answer(str(current.start().journal_path))


def collect(execution_count: int) -> _Answer:
    tracer = current.get()
    traces = tracer.history.traces() if tracer else []
    own = [trace for trace in traces if trace.execution_count == execution_count]
    return _Answer(json.dumps(tally(own).to_dict()))
