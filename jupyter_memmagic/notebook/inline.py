"""Runs code for a magic that was called from inside a cell, much as `%time` does."""

import ast
import inspect
import io
import tokenize
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from jupyter_memmagic.notebook.block import Block, announce, watch_loop
from jupyter_memmagic.notebook.cell_text import align, leading_blank_lines
from jupyter_memmagic.notebook.options import Options
from jupyter_memmagic.tracing import current
from jupyter_memmagic.tracing.loop_marks import LoopMarker
from jupyter_memmagic.tracing.sources import first_line


def run_traced(
    shell: InteractiveShell,
    header: str,
    code: str,
    options: Options,
    local_ns: dict[str, Any] | None,
) -> Any:
    """Returns the last expression's value. `header` is the magic's own line, or nothing."""
    __tracebackhide__ = True
    typed = header + code
    compiled = "\n" * (header.count("\n") + leading_blank_lines(code)) + shell.transform_cell(code)
    tracer = current.get()
    cell = tracer.outermost() if tracer else None
    count = cell.execution_count if cell else None
    filename = shell.compile.cache(compiled, count or shell.execution_count, raw_code=typed)
    tree = shell.transform_ast(shell.compile.ast_parse(compiled, filename=filename))
    _compile(shell, tree.body, filename)  # Code that cannot run gets an error, and no report.
    source = align(count, typed, compiled)
    result = None
    with Block(None if header else code, options, source=typed) as block:
        LoopMarker(lambda line: watch_loop(block, source.editor_line(line))).visit(tree)
        for statement in _compile(shell, tree.body, filename):
            announce(block, filename, source, first_line(statement))
            result = eval(statement, shell.user_global_ns, local_ns or shell.user_ns)
    return None if _ends_in_semicolon(compiled) else result


def _compile(shell: InteractiveShell, nodes: list[ast.stmt], filename: str) -> list[CodeType]:
    __tracebackhide__ = True
    statements = []
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
        for node in nodes:
            tree: Any = ast.Module([node], [])
            mode = "exec"
            if node is nodes[-1] and isinstance(node, ast.Expr):
                tree, mode = ast.Expression(node.value), "eval"
            statements.append(shell.compile(tree, filename, mode))
    if any(statement.co_flags & inspect.CO_COROUTINE for statement in statements):
        raise UsageError("To trace `await`, make %%memtrace the first line of the cell.")
    return statements


def _ends_in_semicolon(code: str) -> bool:
    ignored = (tokenize.ENDMARKER, tokenize.NL, tokenize.NEWLINE, tokenize.COMMENT)
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    return [token.string for token in tokens if token.type not in ignored][-1:] == [";"]
