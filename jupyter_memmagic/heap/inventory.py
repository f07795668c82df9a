"""Keeps the latest census of a namespace, and knows which cell made each variable."""

from typing import Any

from jupyter_memmagic.heap import roots
from jupyter_memmagic.heap.variables import Variables
from jupyter_memmagic.heap.walk import Root, Walk
from jupyter_memmagic.records.census import Census
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.units import MIB

ASKED_BUDGET_S = 2.0
_STILL_BYTES = MIB


class Inventory:
    """`shell` is IPython's, or None in a script."""

    def __init__(self, namespace: dict[str, Any], shell: Any = None) -> None:
        self.namespace, self.shell = namespace, shell
        self.cells: dict[str, int | None] = {}
        self.identities: dict[str, int] = {}
        self._variables = Variables(namespace, shell)
        self._census: Census | None = None
        self._taken_at: Sizes = {}
        self._rebound = True

    def roots(self) -> list[Root]:
        variables = (Root(name, value) for name, value in self._variables.items())
        return [*variables, *roots.hidden_roots(self.shell)]

    def note_bindings(self, execution_count: int | None) -> None:
        """Call after each cell. It keeps ids only, so it keeps nothing alive."""
        identities = {name: id(value) for name, value in self._variables.items()}
        if identities != self.identities:
            self.cells = {
                name: self.cells[name] if self.identities.get(name) == identity else execution_count
                for name, identity in identities.items()
            }
            self.identities, self._rebound = identities, True

    def moved(self, sizes: Sizes) -> int:
        """How far any figure is from where it was at the latest census."""
        return max((abs(size - self._taken_at.get(f, 0)) for f, size in sizes.items()), default=0)

    def census(self, sizes: Sizes, budget_s: float, afresh: bool = False) -> Census:
        """The latest census will do while neither memory nor any name has moved."""
        if self._census is None or afresh or self._rebound or self.moved(sizes) >= _STILL_BYTES:
            self._census = Walk(budget_s).run(self.roots())
            self._taken_at, self._rebound = sizes, False
        return self._census

    @property
    def latest(self) -> Census | None:
        return self._census

    def forget(self) -> None:
        self._census = None
