"""Rewrites arithmetic on a large array so that it makes no passing copy."""

import ast

from jupyter_memmagic.diagnosis.code.sites import called_name
from jupyter_memmagic.records.case import Case

_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
# TensorFlow's and JAX's arrays never change, so `-=` copies them too.
_MUTABLE = {"torch.Tensor", "cupy.ndarray"}
_REDUCTIONS = ("mean", "std", "var", "sum", "min", "max", "amin", "amax", "norm")


def in_place(statement: ast.stmt, case: Case, kept: int) -> str | None:
    """Return `x -= mean` for `x = x - mean`, where that gives the same. `kept` is its change."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=target)], value=ast.BinOp() as value):
            first, steps = _chain(value)
        case _:
            return None
    source = case.heap.before.roots.get(first.id) if isinstance(first, ast.Name) else None
    result = case.heap.after.roots.get(target)
    if not (source and result and source.outline == result.outline and not result.graph_nodes):
        return None
    if _MUTABLE.isdisjoint(result.kinds):
        return None
    if source.name != target:
        if len(steps) < 2 or any(_mentions(step.right, target) for step in steps):
            return None
        return "\n".join([f"{target} = {ast.unparse(steps[0])}", *_updates(target, steps[1:])])
    # If the old array did not go, something else refers to it and would see the change.
    return _on_itself(target, steps, case) if kept < result.bytes / 2 else None


def _chain(value: ast.expr) -> tuple[ast.expr, list[ast.BinOp]]:
    """Return the leftmost operand, and the operations on it in their order."""
    steps: list[ast.BinOp] = []
    while isinstance(value, ast.BinOp) and isinstance(value.op, _OPERATORS):
        steps.insert(0, value)
        value = value.left
    return value, steps


def _on_itself(name: str, steps: list[ast.BinOp], case: Case) -> str | None:
    """Return the steps as updates of the array. Values such as its mean are computed first."""
    lines, changed, taken = [], [], set(case.heap.after.roots)
    for step in steps:
        operand = step.right
        if _mentions(operand, name):
            if not isinstance(operand, ast.Call) or called_name(operand) not in _REDUCTIONS:
                return None
            saved = f"{name}_{called_name(operand)}"
            while saved in taken:
                saved += "_"
            taken.add(saved)
            lines.append(f"{saved} = {ast.unparse(operand)}")
            operand = ast.Name(saved)
        changed.append(ast.BinOp(step.left, step.op, operand))
    return "\n".join([*lines, *_updates(name, changed)])


def _updates(name: str, steps: list[ast.BinOp]) -> list[str]:
    return [ast.unparse(ast.AugAssign(ast.Name(name), step.op, step.right)) for step in steps]


def _mentions(node: ast.expr, name: str) -> bool:
    return any(isinstance(one, ast.Name) and one.id == name for one in ast.walk(node))
