"""The statements of one cell or file, each with what stands around it."""

import ast
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from jupyter_memmagic.records.case import Text

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MAX_CHARACTERS, _MAX_MAGICS = 300_000, 30


@dataclass(frozen=True, eq=False)
class Site:
    """A statement. `parents` are the statements around it, the outermost first."""

    node: ast.stmt
    parents: tuple[ast.stmt, ...]
    text: Text

    @property
    def function(self) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        return next((p for p in reversed(self.parents) if isinstance(p, FUNCTIONS)), None)

    @property
    def loops(self) -> list[ast.stmt]:
        """The loops around it within its own function, the outermost first."""
        start = self.parents.index(self.function) if self.function else 0
        return [parent for parent in self.parents[start:] if isinstance(parent, LOOPS)]

    @functools.cached_property
    def expressions(self) -> list[ast.AST]:
        """All its own nodes: for a compound statement, those of its first line."""
        found: list[ast.AST] = list(ast.iter_child_nodes(self.node))
        found = [node for node in found if not isinstance(node, _BLOCKS)]
        return [inner for node in found for inner in ast.walk(node)]

    @property
    def calls(self) -> list[ast.Call]:
        return [node for node in self.expressions if isinstance(node, ast.Call)]

    @property
    def targets(self) -> list[str]:
        """What it assigns to."""
        named = (ast.Name, ast.Attribute, ast.Subscript)
        stored = (n for n in self.expressions if isinstance(n, named) and type(n.ctx) is ast.Store)
        clauses = (node for node in self.expressions if isinstance(node, ast.comprehension))
        inner = {id(node) for clause in clauses for node in ast.walk(clause)}
        return [ast.unparse(node) for node in stored if id(node) not in inner]

    def is_within(self, node: ast.stmt) -> bool:
        return self.node is node or node in self.parents


_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)


@functools.lru_cache(maxsize=64)
def sites_of(text: Text) -> list[Site]:
    """Return all statements in the order of their lines; none if the code cannot be parsed."""
    tree, found = _parse(text.source), []
    pending: list[tuple[ast.stmt, tuple[ast.stmt, ...]]] = [(n, ()) for n in reversed(tree.body)]
    while pending:
        node, parents = pending.pop()
        found.append(Site(node, parents, text))
        inside = (*parents, node)
        pending += [(child, inside) for child in reversed(list(_statements_in(node)))]
    return found


def _statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, _BLOCKS):
            yield from _statements_in(child)


def _parse(source: str) -> ast.Module:
    """Parse a cell. A line that Python refuses is taken for a magic, and becomes `pass`."""
    lines = source.split("\n") if len(source) <= _MAX_CHARACTERS else []
    for _ in range(_MAX_MAGICS):
        try:
            with warnings.catch_warnings():  # The user has had them once.
                warnings.simplefilter("ignore")
                return ast.parse("\n".join(lines))
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            code = lines[index].lstrip()
            if code == "pass":
                break
            timed = code.removeprefix("%time ")
            indent = lines[index][: len(lines[index]) - len(code)]
            lines[index] = indent + (timed.lstrip() if timed != code else "pass")
        except (ValueError, RecursionError, MemoryError):
            break
    return ast.Module([], [])


def called_name(call: ast.Call) -> str:
    """Return `merge` for both `merge(...)` and `left.merge(...)`."""
    function = call.func
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def receiver(call: ast.Call) -> ast.expr | None:
    return call.func.value if isinstance(call.func, ast.Attribute) else None


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)


def literal(node: ast.expr | None) -> object:
    """Return the value of a literal, or None for any other expression."""
    try:
        return ast.literal_eval(node) if node else None
    except (ValueError, TypeError):
        return None


def base_name(node: ast.AST) -> str | None:
    """Return the variable at which a chain such as `a.b[0].c()` starts."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None
