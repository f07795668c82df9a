"""Works out the shape of an array expression from its variables' shapes."""

import ast
from collections.abc import Callable
from itertools import zip_longest

from jupyter_memmagic.diagnosis.code.sites import called_name, literal, receiver

Shape = tuple[int, ...]
Known = Callable[[ast.expr], Shape | None]

_ELEMENTWISE = {
    *("abs", "sqrt", "square", "exp", "log", "sin", "cos", "radians", "deg2rad", "power", "pow"),
    *("astype", "float", "double", "to_numpy", "numpy", "detach", "asarray", "array", "copy"),
}


def shape_of(node: ast.expr, known: Known) -> Shape | None:
    """Return an expression's shape, or None if it cannot be told. A plain number's is ()."""
    if (shape := known(node)) is not None:
        return shape
    if isinstance(node, ast.Constant):
        return ()
    if isinstance(node, ast.UnaryOp):
        return shape_of(node.operand, known)
    if sides := operands(node):
        return _broadcast([shape_of(side, known) for side in sides])
    if isinstance(node, ast.BinOp):
        left, right = shape_of(node.left, known), shape_of(node.right, known)
        return left and right and (*left[:-1], *right[1:][-1:])
    if isinstance(node, ast.Attribute) and node.attr in ("T", "values"):
        inner = shape_of(node.value, known)
        return inner and (inner[::-1] if node.attr == "T" else inner)
    if isinstance(node, ast.Subscript) and (inner := shape_of(node.value, known)):
        return _indexed(inner, node.slice)
    return _of_call(node, known) if isinstance(node, ast.Call) else None


def operands(node: ast.AST) -> list[ast.expr]:
    """Return the sides of an operation that works cell by cell; none for any other node."""
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult):
        return [node.left, node.right]
    return [node.left, *node.comparators] if isinstance(node, ast.Compare) else []


def adds_axis(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return any(map(_is_new_axis, getattr(node.slice, "elts", [node.slice])))
    return isinstance(node, ast.Call) and called_name(node) in ("unsqueeze", "expand_dims")


def _broadcast(shapes: list[Shape | None]) -> Shape | None:
    known = [shape[::-1] for shape in shapes if shape is not None]
    sides = [set(axis) - {1} or {1} for axis in zip_longest(*known, fillvalue=1)]
    if len(known) < len(shapes) or any(len(side) > 1 for side in sides):
        return None
    return tuple(side.pop() for side in reversed(sides))


def _is_new_axis(index: ast.expr) -> bool:
    is_none = isinstance(index, ast.Constant) and index.value is None
    return is_none or (isinstance(index, ast.Attribute) and index.attr == "newaxis")


def _indexed(shape: Shape, indices: ast.expr) -> Shape | None:
    if isinstance(literal(indices), str):  # A frame's column.
        return shape[:1]
    left, found = list(shape), []
    for index in getattr(indices, "elts", [indices]):
        if _is_new_axis(index):
            found.append(1)
        elif (
            left and isinstance(index, ast.Slice) and not (index.lower or index.upper or index.step)
        ):
            found.append(left.pop(0))
        elif left and type(literal(index)) is int:
            left.pop(0)
        else:
            return None
    return (*found, *left)


def _of_call(call: ast.Call, known: Known) -> Shape | None:
    name, owner = called_name(call), receiver(call)
    shape, arguments = shape_of(owner, known) if owner else None, call.args
    if shape is None and arguments:  # `np.abs(x)` is `x.abs()`.
        shape, arguments = shape_of(arguments[0], known), arguments[1:]
    if shape is None or name in _ELEMENTWISE:
        return shape
    numbers = [
        literal(one) for argument in arguments for one in getattr(argument, "elts", [argument])
    ]
    if name in ("unsqueeze", "expand_dims") and numbers and type(axis := numbers[0]) is int:
        axis %= len(shape) + 1
        return (*shape[:axis], 1, *shape[axis:])
    if name in ("reshape", "view") and len(shape) == 1 and numbers in ([-1, 1], [1, -1]):
        return (shape[0], 1) if numbers[0] == -1 else (1, shape[0])
    return None
