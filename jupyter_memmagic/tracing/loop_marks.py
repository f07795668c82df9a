"""Rewrites a cell's outermost loops so that their iterations can be counted.

    for x in follow(key, iter(items)): body        while another_turn(key) and test: body
    else:                                          else:
        if handed_over(key):                           if handed_over(key):
            <the loop, over remainder(key)>                <the loop as it was>
        else: <its own else>                           else: <its own else>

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
        if key := self._key(node):
            rest = copy.deepcopy(node)
            rest.iter = _call("remainder", node.iter, key)
            node.iter = _call("follow", node.iter, key, _call("iter", node.iter, node.iter))
            node.orelse = [_go_on(rest, node, key)]
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        if key := self._key(node):
            rest = copy.deepcopy(node)
            test = ast.BoolOp(ast.And(), [_call("another_turn", node.test, key), node.test])
            node.test, node.orelse = ast.copy_location(test, node.test), [_go_on(rest, node, key)]
        return node

    def _key(self, loop: ast.stmt) -> ast.Constant | None:
        if any(isinstance(inner, ast.Global) for inner in ast.walk(loop)):
            return None  # A second copy of the declaration would be a syntax error.
        return ast.Constant(self._register(loop.lineno))


def _go_on(rest: ast.stmt, loop: ast.For | ast.While, key: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.If(_call("handed_over", loop, key), [rest], loop.orelse), loop)


def _call(function: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
    callee = ast.parse(f"{_MODULE}.{function}", mode="eval").body
    for inner in ast.walk(callee):
        ast.copy_location(inner, place)
    return ast.fix_missing_locations(
        ast.copy_location(ast.Call(callee, list(arguments), []), place)
    )
