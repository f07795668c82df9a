"""Traces cells while IPython runs them in its ordinary way.

`%%memtrace` never runs a cell itself. Its line is blanked, and we listen: so results, errors,
`await` and line numbers stay IPython's own. The compiled code is untouched.
"""

import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.notebook import frames, output
from jupyter_memmagic.notebook.cell_reporter import CellReporter
from jupyter_memmagic.notebook.cell_text import align, body_of, split_header
from jupyter_memmagic.notebook.loop_hook import LoopHook
from jupyter_memmagic.notebook.options import Options
from jupyter_memmagic.notebook.patch import MethodPatch
from jupyter_memmagic.tracing import current
from jupyter_memmagic.tracing.recording import Recording, Subject, status_of
from jupyter_memmagic.tracing.sources import CellSource, first_line
from jupyter_memmagic.tracing.tracer import Tracer

_TIME_MAGIC = re.compile(r"^\s*%%time(?:[ \t][^\n]*)?\n", re.MULTILINE)


@dataclass(slots=True)
class _Cell:
    source: CellSource
    options: Options | None
    recording: Recording
    # The code that runs next belongs to this: the cell, or the body of a stacked magic.
    expected: CellSource | None
    filenames: set[str]


class CellHooks:
    def __init__(self, shell: InteractiveShell, tracer: Tracer) -> None:
        self.reporter = CellReporter(shell, tracer)
        self._shell, self._tracer = shell, tracer
        self._cell: _Cell | None = None
        self._loop_hook = LoopHook(shell, tracer)
        tracer.inventory = Inventory(shell.user_ns, shell)
        tracer.inventory.note_bindings(None)
        self._transformed = ("", "")
        self._interrupted = False
        self._events: dict[str, Callable[..., None]] = {
            "pre_run_cell": self._before_cell,
            "post_execute": self._after_statements,
            "post_run_cell": self._after_cell,
        }
        for event, callback in self._events.items():
            shell.events.register(event, callback)
        # Ahead of matplotlib's, so that drawing is not charged to the last line.
        callbacks = shell.events.callbacks["post_execute"]
        callbacks.insert(0, callbacks.pop())
        self._transform_cell = MethodPatch(shell, "transform_cell", self._on_transform_cell)
        self._run_code = MethodPatch(shell, "run_code", self._on_run_code)
        self._showtraceback = MethodPatch(shell, "showtraceback", self._on_showtraceback)

    def join_running_cell(self) -> None:
        """Record the rest of the cell that loads us, which often goes on to import and load."""
        result = frames.running_result()
        if result and not result.info.silent and not result.info.raw_cell.lstrip().startswith("%%"):
            self._begin(result.info)

    def remove(self) -> None:
        self._cell = None
        self._loop_hook.remove()
        self.reporter.alarms.set_guard(None)
        for event, callback in self._events.items():
            self._shell.events.unregister(event, callback)
        self._transform_cell.undo()
        self._run_code.undo()
        self._showtraceback.undo()

    def _on_transform_cell(self, raw_cell: str) -> str:
        header = split_header(raw_cell)
        if header is None or self._is_nested():
            transformed = self._transform_cell.original(raw_cell)
        else:
            try:
                transformed = "\n" * header.line_count + self._transform_cell.original(header.body)
            except SyntaxError as error:
                error.lineno = error.lineno and error.lineno + header.line_count
                raise
        self._transformed = (raw_cell, transformed)
        return str(transformed)

    def _on_run_code(self, code: CodeType, *args: Any, **kwargs: Any) -> Any:
        """IPython runs each top-level statement through here.

        This returns IPython's coroutine unstarted, so no frame of ours is under user code.
        """
        if self._interrupted:
            self._interrupted = False
            raise KeyboardInterrupt
        cell = self._own_cell()
        if cell and isinstance(code, CodeType):
            with output.contained():
                self._mark_statement(cell, code)
        return self._run_code.original(code, *args, **kwargs)

    def _on_showtraceback(self, *args: Any, **kwargs: Any) -> Any:
        """Formatting a traceback can take several MiB, which the failing line did not."""
        if (cell := self._own_cell()) and frames.runs_outermost_cell(sys._getframe(2)):
            with output.contained():
                self.reporter.alarms.after_statements()
                self._tracer.stop(cell.recording)
        return self._showtraceback.original(*args, **kwargs)

    def _mark_statement(self, cell: _Cell, code: CodeType) -> None:
        sources = self._tracer.sources
        if cell.expected:
            sources.add(code.co_filename, cell.expected)
            cell.filenames.add(code.co_filename)
            cell.expected = None
            self.reporter.alarms.before_statements()
        if code.co_filename in cell.filenames:
            self._tracer.imports.before_statement(code)
            self._tracer.statement(
                cell.recording, *sources.locate(code.co_filename, first_line(code))
            )

    def _before_cell(self, info: Any) -> None:
        self._interrupted = False
        try:
            with output.contained():
                if not self._is_nested():
                    self._begin(info)
                elif cell := self._own_cell():
                    cell.expected = body_of(cell.source, info.raw_cell)
                    self._loop_hook.expect(cell.recording, cell.expected)
        except KeyboardInterrupt:
            # IPython would swallow it here and run the cell, so it is raised a moment later.
            self._interrupted = True

    def _begin(self, info: Any) -> None:
        if current.get() is not self._tracer:
            return
        if self._cell:  # Its runner never announced the end.
            self._tracer.end(self._cell.recording, "ok")
            self._cell = None
        typed = info.raw_cell
        header = split_header(typed)
        result = frames.running_result()
        count = result.execution_count if result and info.store_history else None
        source = align(
            count, typed, self._transformed[1] if self._transformed[0] == typed else typed.lstrip()
        )
        timed = self._follow_time_magic(source)
        self._tracer.sources.namespace_id = id(self._shell.user_global_ns)
        subject = Subject(
            source=typed,
            execution_count=count,
            cell_id=getattr(info, "cell_id", None),
            detailed=self.reporter.every_cell or header is not None,
        )
        options = header.options if header else None
        recording = self._tracer.begin(subject)
        self._cell = _Cell(source, options, recording, source, set())
        self._loop_hook.expect(recording, source, timed)

    def _follow_time_magic(self, source: CellSource) -> CellSource | None:
        """`%%time` compiles its body under one fixed name."""
        found = _TIME_MAGIC.search(source.text) if "%%time" in source.text else None
        if found and (body := body_of(source, source.text[found.end() :])):
            for filename in ("<timed exec>", "<timed eval>"):
                self._tracer.sources.add(filename, body)
            return body
        return None

    def _after_statements(self) -> None:
        if (cell := self._own_cell()) and not self._is_nested():
            with output.contained(KeyboardInterrupt):
                self.reporter.alarms.after_statements()
                self._tracer.end_statements(cell.recording)
                self._tracer.imports.before_statement(None)

    def _after_cell(self, result: Any) -> None:
        cell = self._own_cell()
        if cell is None or self._is_nested():
            return
        self._cell = None
        self._loop_hook.remove()
        with output.contained(KeyboardInterrupt):
            self.reporter.alarms.after_statements()
            error = _error(result)
            entry = self._tracer.end(cell.recording, status_of(error))
            self.reporter.report(cell.recording, entry, cell.options, error)

    def _own_cell(self) -> _Cell | None:
        """The open cell, unless this is a forked child or another subshell's thread."""
        cell = self._cell
        ours = current.get() is self._tracer
        return cell if cell and ours and cell.recording.thread == threading.get_ident() else None

    def _is_nested(self) -> bool:
        """Whether a cell is running already, as under `%%capture` or in another subshell."""
        if self._cell and self._cell.recording.thread != threading.get_ident():
            return True
        return frames.in_cell(sys._getframe(1))


def _error(result: Any) -> BaseException | None:
    if result is None:  # A cell that awaits was cancelled.
        return KeyboardInterrupt()
    error: BaseException | None = result.error_before_exec
    return error if error is not None else result.error_in_exec
