"""Rewrites a cell's outermost loops so that their iterations can be counted.

    for x in items: ...      for x in follow(key, iter(items)): ...

    while test: body         while another_turn(key) and test: body
    else: rest               else:
                                 if handed_over(key): <the loop as it was>
                                 else: rest

A loop that proves too quick to count runs on at full speed. Functions are left alone: their code
outlives the cell, and other tools compile or pickle it.
"""

import ast
import copy
from collections.abc import Callable

_MODULE = "__import__('sys').modules['jupyter_memmagic.tracing.loops']"


class LoopMarker(ast.NodeTransformer):
    """`register` takes a loop's line and returns its key."""

    def __init__(self, register: Callable[[int], int]) -> None:
        self._register = register

    def generic_visit(self, node: ast.AST) -> ast.AST:
        enters = isinstance(node, ast.Module | ast.With | ast.If | ast.Try)
        return super().generic_visit(node) if enters else node

    def visit_For(self, node: ast.For) -> ast.AST:
        key = ast.Constant(self._register(node.lineno))
        node.iter = _call("follow", node.iter, key, _call("iter", node.iter, node.iter))
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        if any(isinstance(inner, ast.Global) for inner in ast.walk(node)):
            return node  # A second copy of the declaration would be a syntax error.
        key = ast.Constant(self._register(node.lineno))
        rest = ast.If(_call("handed_over", node.test, key), [copy.deepcopy(node)], node.orelse)
        test = ast.BoolOp(ast.And(), [_call("another_turn", node.test, key), node.test])
        node.test, node.orelse = ast.copy_location(test, node.test), [ast.copy_location(rest, node)]
        return node


def _call(function: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
    callee = ast.parse(f"{_MODULE}.{function}", mode="eval").body
    for inner in ast.walk(callee):
        ast.copy_location(inner, place)
    return ast.fix_missing_locations(
        ast.copy_location(ast.Call(callee, list(arguments), []), place)
    )
