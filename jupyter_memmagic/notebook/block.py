"""Traces a stretch of code that runs inside a cell or a script."""

import sys
from types import TracebackType
from typing import Any

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.options import Options
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.tracing import current
from jupyter_memmagic.tracing.recording import Recording, Subject, status_of
from jupyter_memmagic.tracing.sources import CellSource
from jupyter_memmagic.tracing.tracer import Tracer


class Block:
    """A context manager. Once it has ended, it has the attributes of its `Trace`."""

    def __init__(
        self, label: str | None, options: Options, reset_peaks: bool = True, source: str = ""
    ) -> None:
        self._label, self._options, self._source = label, options, source
        self._reset_peaks = reset_peaks
        self._open: tuple[Tracer, Recording] | None = None
        self._trace: Trace | None = None

    def __enter__(self) -> "Block":
        if self._open:
            raise RuntimeError("This trace is already running. Call mm.trace() again for another.")
        with output.contained():
            tracer = current.start()
            caller = sys._getframe(1)
            if caller.f_globals.get("__package__") != __package__:
                tracer.sources.add_file(caller.f_code.co_filename)
            inventory = tracer.inventory
            if inventory.shell is None and caller.f_globals is not inventory.namespace:
                inventory = Inventory(caller.f_globals)
            cell = tracer.outermost() or Subject()
            subject = Subject(
                source=self._source,
                label=self._label,
                execution_count=cell.execution_count,
                cell_id=cell.cell_id,
                reset_peaks=self._reset_peaks,
            )
            self._open = (tracer, tracer.begin(subject, inventory))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        opened, self._open = self._open, None
        if opened and opened[0] is current.get():
            tracer, recording = opened
            with output.contained():
                self._trace = tracer.history.resolve(tracer.end(recording, status_of(error)))
                output.deliver(output.running_shell(), self._trace, self._options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "_repr_html_":
            raise AttributeError(name)
        if self._trace is None:
            raise AttributeError(f"{name!r} is not known until the `with` block has ended.")
        return getattr(self._trace, name)

    def __repr__(self) -> str:
        return repr(self._trace) if self._trace else "<memory trace, not finished>"


def watch_loop(block: Block, line: int) -> int:
    """The key for a loop in the block's code; one that no watch has, if the block is not traced."""
    return block._open[0].watch_loop(block._open[1], line) if block._open else -1


def announce(block: Block, filename: str, source: CellSource, compiled_line: int) -> None:
    """Tell a block that its next top-level statement is about to run."""
    if block._open and block._open[0] is current.get():
        tracer, recording = block._open
        with output.contained():
            tracer.sources.add(filename, source)
            tracer.statement(recording, *tracer.sources.locate(filename, compiled_line))
