"""Rewrites a cell's outermost loops so that their iterations can be counted.

    for x in items:     becomes     for x in follow(islice(items, None)):

    while test:         becomes     for () in follow(repeat(())):
        body                            if not test:
    else:                                   <its else>
        <its else>                          break
                                        body

`islice` calls `iter` in the user's frame, and never asks a finished iterator again. Functions
are left alone: their code outlives the cell, and other tools compile or pickle it.
"""

import ast
from collections.abc import Callable

from jupyter_memmagic.tracing.lines import loops

_MODULE = f"__import__('sys').modules[{loops.__name__!r}]"
_FOLLOW = "({0}.iter if {0}.is_debugged() else {0}.followers.get({1}, {0}.iter))"


def rewrite_loops(tree: ast.AST, register: Callable[[int], int]) -> bool:
    """Return whether the tree had any. `register` takes a loop's line and returns its key."""
    found = False
    # A chain of `elif` is as deep as it is long, so this does not recurse.
    blocks = [] if loops.is_debugged() else [getattr(tree, "body", None)]
    while blocks:
        block = blocks.pop()
        for position, node in enumerate(block if isinstance(block, list) else ()):
            if isinstance(node, ast.With | ast.If | ast.Try):
                blocks += [getattr(node, part, None) for part in ("finalbody", "orelse", "body")]
            elif isinstance(node, ast.For):
                items = _call(f"{_MODULE}.islice", node.iter, node.iter, ast.Constant(None))
                node.iter = _call(_FOLLOW.format(_MODULE, register(node.lineno)), items, items)
                found = True
            elif isinstance(node, ast.While) and not _jumps(node.orelse):
                block[position] = _as_for(node, register(node.lineno))  # type: ignore[index]
                found = True
    return found


def _as_for(loop: ast.While, key: int) -> ast.stmt:
    test = loop.test
    turns = _call(f"{_MODULE}.repeat", test, ast.Tuple([], ast.Load()))
    target, leave = ast.Tuple([], ast.Store()), ast.Break()
    failed = ast.UnaryOp(ast.Not(), test)
    check = ast.If(failed, [*loop.orelse, leave], [])
    for made in (target, leave, failed, check):
        ast.copy_location(made, test)
    items = _call(_FOLLOW.format(_MODULE, key), test, turns)
    return ast.copy_location(ast.For(target, items, [check, *loop.body], [], None), loop)


def _jumps(block: list[ast.stmt]) -> bool:
    """Whether it has a `break` or `continue`, which would take on a new meaning in a loop."""
    return any(isinstance(n, ast.Break | ast.Continue) for node in block for n in ast.walk(node))


def _call(function: str, place: ast.expr, *arguments: ast.expr) -> ast.expr:
    callee = ast.parse(function, mode="eval").body
    call = ast.Call(callee, list(arguments), [])
    for made in (call, *ast.walk(callee), *(a for a in arguments if not hasattr(a, "lineno"))):
        ast.copy_location(made, place)
    return call
