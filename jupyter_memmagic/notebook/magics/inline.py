"""Runs code for a magic that was called from inside a cell, much as `%time` does."""

import ast
import inspect
import io
import tokenize
import warnings
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from jupyter_memmagic.notebook.block import Block, opened_by
from jupyter_memmagic.notebook.cell_text import align, leading_blank_lines
from jupyter_memmagic.notebook.output import Options
from jupyter_memmagic.safety import faults
from jupyter_memmagic.tracing import current
from jupyter_memmagic.tracing.lines.loop_rewrite import rewrite_loops
from jupyter_memmagic.tracing.sources import CellSource, first_line


def run_traced(
    shell: InteractiveShell,
    header: str,
    code: str,
    options: Options,
    local_ns: dict[str, Any] | None,
) -> Any:
    """Run code under a trace, and return the value of its last expression.

    `header` is the line of `%%memtrace`, or empty for the line magic.
    """
    __tracebackhide__ = True
    typed = header + code
    compiled = "\n" * (header.count("\n") + leading_blank_lines(code)) + shell.transform_cell(code)
    tracer = current.get()
    cell = tracer.enclosing_cell() if tracer else None
    count = cell.execution_count if cell else None
    filename = shell.compile.cache(compiled, count or shell.execution_count, raw_code=typed)
    tree = shell.transform_ast(shell.compile.ast_parse(compiled, filename=filename))
    # Code that cannot run gets an error, and no report.
    statements, result = _compile(shell, tree.body, filename), None
    with Block(None if header else code, options, kind="statement", source=typed) as block:
        with faults.contained():
            if _follow(block, tree, filename, align(count, typed, compiled)):
                with warnings.catch_warnings():  # The user has had them once.
                    warnings.simplefilter("ignore")
                    statements = _compile(shell, tree.body, filename)
        for statement in statements:
            with faults.contained():
                _announce(block, statement, is_first=statement is statements[0])
            result = eval(statement, shell.user_global_ns, local_ns or shell.user_ns)
    return None if _ends_in_semicolon(compiled) else result


def _follow(block: Block, tree: ast.AST, filename: str, source: CellSource) -> bool:
    """Make the code known to the block's trace. Return whether that has changed the tree."""
    if not (opened := opened_by(block)):
        return False
    tracer, trace = opened
    tracer.sources.add(filename, source)
    return rewrite_loops(tree, lambda line: tracer.watch_loop(trace, source.editor_line(line)))


def _announce(block: Block, statement: CodeType, is_first: bool) -> None:
    """Tell the block's trace which statement runs next."""
    if opened := opened_by(block):
        tracer, trace = opened
        line, text = tracer.sources.locate(statement.co_filename, first_line(statement))
        tracer.statement(trace, line, text, is_first)


def _compile(shell: InteractiveShell, nodes: list[ast.stmt], filename: str) -> list[CodeType]:
    """Compile each statement by itself, so that readings can be taken between them."""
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
