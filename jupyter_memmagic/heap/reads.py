"""Which variables each cell may read, judged by its syntax tree. In doubt, it reads them."""

import ast
import builtins
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter

from jupyter_memmagic.safety import signals

# Stands for every name, in code such as `globals()[name]`.
_ANY = "*"
_WORD = re.compile(r"[^\W\d]\w*")
_OPEN_THE_NAMESPACE = {"globals", "eval", "exec", "__main__"}
_MAGIC_CALLS = {"run_line_magic", "run_cell_magic"}
# These call a function at once, or keep it in what they return or belong to. Any other may keep
# it anywhere and call it at any time, as a button or a thread does.
_KNOWN_CALLS = set(dir(builtins)) | {
    *("agg", "aggregate", "append", "apply", "apply_along_axis", "applymap", "assign", "concat"),
    *("cache", "dataclass", "DataLoader", "defaultdict", "delayed", "extend", "function", "jit"),
    *("groupby", "imap", "inference_mode", "join", "lru_cache", "map_elements", "njit", "no_grad"),
    *("Parallel", "partial", "pipe", "reduce", "sort", "starmap", "Trainer", "transform", "Lambda"),
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DEFERRED = (*_DEFINITIONS, ast.Lambda, ast.GeneratorExp)


@dataclass(slots=True)
class Use:
    """What one cell does. What it `replaces`, it binds anew without having read it."""

    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    replaces: set[str] = field(default_factory=set)
    # It is empty, or has only ignored magics.
    is_idle: bool = False

    def may_read(self, name: str) -> bool:
        return name in self.reads or (_ANY in self.reads and name not in self.replaces)


@dataclass(frozen=True, slots=True)
class _Body:
    """Code that runs later. If it is `lasting`, what a call of it returns may run it again."""

    reads: frozenset[str]
    lasting: bool
    # What it hands to code that may call that at any time.
    escaped: frozenset["_Body"]


class Reader:
    """Finds what each cell reads. Give it the cells in the order in which they run.

    `transform` turns the code inside a magic into Python.

    A function's reads count wherever its name is read, and wherever a variable is read that may
    have been given the function, such as an instance of its class.
    """

    def __init__(self, transform: Callable[[str], str], ignored_magics: Iterable[str] = ()) -> None:
        self._transform, self._ignored = transform, set(ignored_magics)
        self._carried: dict[str, set[_Body]] = defaultdict(set)
        self._imported: set[str] = set()
        self._functions: set[str] = set()
        # What has been handed to code that may call it at any time.
        self._escaped: set[_Body] = set()

    def read_all(self, cells: Iterable[str], budget_s: float) -> list[Use] | None:
        """Return what each cell does, or None if time runs out.

        A part would not do, since any cell may define what a later one calls.
        """
        deadline, uses = perf_counter() + budget_s, []
        for cell in cells:
            if perf_counter() >= deadline or signals.stopping():
                return None
            uses.append(self.read(cell))
        return uses

    def read(self, python: str, may_fail: bool = False) -> Use:
        """Return what the next cell reads and binds. One that `may_fail` replaces nothing."""
        use = Use()
        try:
            statements = _parse(python).body
            use.is_idle = all(self._is_ignored(getattr(s, "value", None) or s) for s in statements)
            for statement in statements:
                self._statement(statement, use)
                if isinstance(statement, ast.Assign) and not may_fail:
                    names = {one.id for one in statement.targets if isinstance(one, ast.Name)}
                    use.replaces |= {name for name in names if not use.may_read(name)}
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            use.reads |= set(_WORD.findall(python))
        use.reads |= self._reach((), self._escaped)[0]
        return use

    def _statement(self, node: ast.AST, use: Use) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._imported |= {(one.asname or one.name).partition(".")[0] for one in node.names}
            modules = {getattr(node, "module", None), *(one.name for one in node.names)}
            use.reads |= {_ANY} if "__main__" in modules else set()
            return
        nodes = list(self._at_once(node))
        names = {name for one in nodes for name in self._names_in(one)}
        bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for one in nodes:
            if isinstance(one, _DEFINITIONS):
                self._carried[one.name].add(self._body(one))
                self._functions |= set() if isinstance(one, ast.ClassDef) else {one.name}
            elif isinstance(one, ast.Assign) and isinstance(one.value, ast.Lambda):
                self._functions |= bound
        inline = {self._body(n) for n in nodes if isinstance(n, ast.Lambda | ast.GeneratorExp)}
        reads, bodies = self._reach(names, inline)
        use.reads |= reads - use.replaces
        use.binds |= bound
        self._imported -= bound
        called = {id(one.func) for one in nodes if isinstance(one, ast.Call)}
        passed = {one.id for one in nodes if isinstance(one, ast.Name) and id(one) not in called}
        kept = inline | {body for body in bodies if body.lasting} | self._bodies_of(passed)
        for name in passed - self._imported:
            self._carried[name] |= kept
        self._escaped.update(*map(self._escaping, nodes), *(body.escaped for body in bodies))

    def _at_once(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that run with the statement, and the top of each that runs later."""
        yield node
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            children: Iterable[ast.AST] = [*node.decorator_list, node.args]
        else:
            children = [*ast.iter_child_nodes(node), *self._magic_code(node)]
        if not self._is_ignored(node):
            for child in children:
                yield from self._at_once(child)

    def _magic_code(self, node: ast.AST) -> list[ast.stmt]:
        """Return the statements that a magic such as `%%time` was given as text."""
        texts = _magic(node)
        try:
            return _parse(self._transform(texts[-1])).body if len(texts) > 1 else []
        except (SyntaxError, ValueError):
            return []

    def _is_ignored(self, node: ast.AST) -> bool:
        return bool(self._ignored.intersection(_magic(node)[:1]))

    def _names_in(self, node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            yield _ANY if node.id in _OPEN_THE_NAMESPACE else node.id
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target.id
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            # SQL, `query` and magics find variables by the words of a text.
            words = _WORD.findall(node.value)
            yield from [*words, _ANY] if "__main__" in words else words
        elif isinstance(node, ast.Attribute) and node.attr in ("user_ns", "dump_session"):
            yield _ANY
        elif isinstance(node, ast.Call):
            lists_all = _callee(node) in ("locals", "vars") and not node.args
            texts = _magic(node)
            if lists_all or (texts[:1] == ["run"] and "-i" in texts[-1].split()):
                yield _ANY

    def _body(self, node: ast.AST) -> _Body:
        inner = [one for one in ast.walk(node) if one is not node]
        reads = {name for one in inner for name in self._names_in(one)}
        lasts = (*_DEFERRED, ast.Yield, ast.YieldFrom)
        lasting = not isinstance(node, ast.FunctionDef) or any(isinstance(n, lasts) for n in inner)
        if isinstance(node, ast.FunctionDef):
            reads -= _local_names(node, inner)
            # It may return another function of the user's, or hand one on.
            called = {id(one.func) for one in inner if isinstance(one, ast.Call)}
            named = {n.id for n in inner if isinstance(n, ast.Name) and id(n) not in called}
            lasting = lasting or bool(self._bodies_of(named & reads))
        return _Body(frozenset(reads), lasting, frozenset().union(*map(self._escaping, inner)))

    def _bodies_of(self, names: Iterable[str]) -> set[_Body]:
        return {body for name in names for body in self._carried.get(name, ())}

    def _reach(self, names: Iterable[str], bodies: set[_Body]) -> tuple[set[str], set[_Body]]:
        """Return all that reading these names and running these bodies may read, and may run."""
        reads, bodies = set(names), set(bodies)
        new = bodies | self._bodies_of(reads)
        while new:
            bodies |= new
            fresh = {name for body in new for name in body.reads} - reads
            reads |= fresh
            new = self._bodies_of(fresh) - bodies
        return reads, bodies

    def _escaping(self, node: ast.AST) -> set[_Body]:
        """Return the functions that this node hands to unknown code."""
        if isinstance(node, _DEFINITIONS):
            is_thread = "Thread" in map(_callee, getattr(node, "bases", ()))
            is_known = _KNOWN_CALLS.issuperset(map(_callee, node.decorator_list))
            return {self._body(node)} if is_thread or not is_known else set()
        if not isinstance(node, ast.Call) or _callee(node) in _KNOWN_CALLS:
            return set()
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        lambdas = {self._body(one) for one in given if isinstance(one, ast.Lambda)}
        functions = {one.id for one in given if isinstance(one, ast.Name)} & self._functions
        return lambdas | self._bodies_of(functions)


def _parse(python: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The user had them when the cell ran.
        return ast.parse(python)


def _callee(node: ast.AST) -> str:
    """Return the last name of what is called, as `no_grad` of `torch.no_grad()`."""
    while isinstance(node, ast.Call):
        node = node.func
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _magic(node: ast.AST) -> list[str]:
    """Return a magic's name and texts, or nothing for any other node."""
    if not isinstance(node, ast.Call) or getattr(node.func, "attr", "") not in _MAGIC_CALLS:
        return []
    return [str(one.value) for one in node.args if isinstance(one, ast.Constant)]


def _local_names(function: ast.FunctionDef, inner: list[ast.AST]) -> set[str]:
    """Return the names that it surely does not take from the notebook."""
    names = {one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg)}
    todo: list[ast.AST] = list(function.body)
    while todo:
        node = todo.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, (*_DEFERRED, ast.comprehension)):
            todo += ast.iter_child_nodes(node)
    return names - {name for one in inner if isinstance(one, ast.Global) for name in one.names}
