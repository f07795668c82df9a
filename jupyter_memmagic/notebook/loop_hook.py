"""Has IPython pass a traced cell's syntax tree, and no other, through the loop marker."""

import ast

from IPython.core.interactiveshell import InteractiveShell

from jupyter_memmagic.tracing.loop_marks import LoopMarker
from jupyter_memmagic.tracing.recording import Recording
from jupyter_memmagic.tracing.sources import CellSource
from jupyter_memmagic.tracing.tracer import Tracer


class LoopHook(ast.NodeTransformer):
    def __init__(self, shell: InteractiveShell, tracer: Tracer) -> None:
        self._shell, self._tracer = shell, tracer
        self._expected: list[tuple[Recording, CellSource]] = []

    def expect(self, recording: Recording, *sources: CellSource | None) -> None:
        """The next trees are these. Later ones, such as `%timeit`'s, must stay as they are."""
        self.remove()
        if recording.subject.detailed:
            self._expected = [(recording, source) for source in sources if source]
            self._shell.ast_transformers.append(self)

    def remove(self) -> None:
        self._expected = []
        if self in self._shell.ast_transformers:
            self._shell.ast_transformers.remove(self)

    def visit(self, node: ast.AST) -> ast.AST:
        if not self._expected:
            return node
        recording, source = self._expected.pop(0)
        marker = LoopMarker(
            lambda line: self._tracer.watch_loop(recording, source.editor_line(line))
        )
        marker.visit(node)
        return node
