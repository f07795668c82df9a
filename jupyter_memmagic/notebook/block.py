"""Traces a stretch of code that runs inside a cell or a script."""

import sys
import threading
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any

from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.inventories import inventory_for
from jupyter_memmagic.records.trace import Trace, TraceKind
from jupyter_memmagic.safety import faults
from jupyter_memmagic.tracing import current
from jupyter_memmagic.tracing.measure.measurements import Target
from jupyter_memmagic.tracing.measure.open_trace import OpenTrace
from jupyter_memmagic.tracing.tracer import Tracer, status_of

_open_blocks: list["Block"] = []


class _WatchedExit:
    """Lets a block see that its `with` statement is over, though `__exit__` never ran.

    A signal's exception can land on that method's first instruction, before any `try`. The
    statement holds the bound method for as long as it lasts, so a weak reference to it tells.
    """

    def __get__(self, block: "Block | None", kind: type) -> Callable[..., None]:
        if block is None:
            return Block._exit
        method = MethodType(Block._exit, block)
        if block._open is None:
            block._statement = weakref.ref(method)
        return method


class Block:
    """The context manager of `mm.trace()`. Once it has ended, it has its `Trace`'s attributes."""

    __exit__ = _WatchedExit()

    def __init__(
        self,
        label: str | None,
        options: output.Options,
        reset_peaks: bool = True,
        kind: TraceKind = "block",
        source: str = "",
    ) -> None:
        self._target = Target(kind, source, label, reset_peaks=reset_peaks, deep=options.deep)
        self._options = options
        self._open: tuple[Tracer, OpenTrace] | None = None
        self._statement: Callable[[], object] | None = None
        self._trace: Trace | None = None

    def __enter__(self) -> "Block":
        __tracebackhide__ = True
        if self._open and not self._is_abandoned():
            raise RuntimeError("This trace is already running. Call mm.trace() again for another.")
        with faults.contained():
            close_abandoned()
            tracer, caller = current.start(), sys._getframe(1)
            if self._target.kind == "block":
                tracer.sources.add_file(caller.f_code.co_filename)
            target = self._target.within(tracer.enclosing_cell())
            self._open = (tracer, tracer.open(target, inventory_for(caller.f_globals)))
            _open_blocks.append(self)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "_repr_html_":
            raise AttributeError(name)
        if self._trace is None:
            raise AttributeError(f"{name!r} is not known until the `with` block has ended.")
        return getattr(self._trace, name)

    def __repr__(self) -> str:
        return repr(self._trace) if self._trace else "<memory trace, not finished>"

    def _exit(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        with faults.contained():
            opened, self._open, self._statement = opened_by(self), None, None
            if self in _open_blocks:
                _open_blocks.remove(self)
            if opened:
                tracer, trace = opened
                self._trace = tracer.pipeline.build(tracer.close(trace, status_of(error)))
                tracer.pipeline.store(self._trace)
                output.deliver(self._trace, self._options)

    def _is_abandoned(self) -> bool:
        is_over = self._statement is not None and self._statement() is None
        return is_over and self._open is not None and self._open[1].thread == threading.get_ident()


def opened_by(block: Block) -> tuple[Tracer, OpenTrace] | None:
    """Return the block's open trace, unless its tracer has been unloaded or left in a fork."""
    return block._open if block._open and block._open[0] is current.get() else None


def close_abandoned() -> None:
    """End this thread's blocks whose `with` statement a signal has cut short."""
    for block in _open_blocks[::-1]:
        if block._is_abandoned():
            block._exit(None, KeyboardInterrupt(), None)
