"""The kernel's side of `jupyter memmagic run`, which calls this silently around each cell.

The command may be of another release, so what passes between them is the stored report format.
"""

import json
from typing import Any

from jupyter_memmagic.notebook import extension, output
from jupyter_memmagic.reporting.steps import build_report
from jupyter_memmagic.tracing import current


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
    extension.loaded[shell].hooks.trace_every_cell(True)
    # After `exit()` the command ends the kernel itself, once it has that cell's figures.
    extension.loaded[shell].ipython.stay_after_exit()
    return _Answer(str(current.start().link.journal_path))


def collect(execution_count: int) -> _Answer:
    tracer = current.get()
    traces = tracer.finished() if tracer else []
    own = [trace for trace in traces if trace.execution_count == execution_count]
    return _Answer(json.dumps(build_report(own).to_dict()))
