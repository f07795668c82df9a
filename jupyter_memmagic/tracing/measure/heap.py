"""Looks at the heap before and after one detailed trace, and so outside its figures."""

from collections.abc import Callable, Sequence

from jupyter_memmagic.diagnosis.growth import rises
from jupyter_memmagic.heap import roots
from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.probes.allocators import read_levels
from jupyter_memmagic.records.case import HEAP, Case, HeapChange, HeapLevels, Loop
from jupyter_memmagic.records.curve import Point
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.holder import Holder
from jupyter_memmagic.records.holdings import changed_holders
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.records.units import MIB

_QUICK_BUDGET_S = 0.01
# A cell that moved memory is worth a longer look, and one that leaks a much longer one.
_MOVED_BUDGET_S, _LEAK_BUDGET_S = 0.1, 1.0
_SHARE_OF_A_LONG_CELL = 0.005
_MATERIAL_BYTES = 8 * MIB
_MAX_VARIABLES = 50


class HeapSnapshots:
    """Takes the first when it is made. `cell` is credited with the bindings until then."""

    def __init__(self, inventory: Inventory, read: Callable[[], Sizes], cell: int | None) -> None:
        self._inventory, self._read = inventory, read
        inventory.note_bindings(cell)
        self._levels, sizes = self._survey()
        self._before = inventory.census(sizes, _QUICK_BUDGET_S)
        self._identities = dict(inventory.variables.identities)
        self._figures_before = self._figures_after = len(roots.figure_managers())
        self._models = roots.keras_models_built()

    def count_figures(self) -> None:
        """Call it before the inline backend closes them."""
        self._figures_after = len(roots.figure_managers())

    def finish(
        self,
        cell: int | None,
        elapsed_s: float,
        children_moved: int,
        loops: Sequence[Loop],
        curve: list[Point],
    ) -> tuple[HeapChange, list[Holder]]:
        """Take the second snapshot. Return the change, and the variables that changed most."""
        inventory, (levels, sizes) = self._inventory, self._survey()
        inventory.note_bindings(cell)
        moved = max(inventory.moved(sizes), children_moved) >= _MATERIAL_BYTES
        budget_s = _MOVED_BUDGET_S if moved else _QUICK_BUDGET_S
        budget_s = _LEAK_BUDGET_S if rises(Case(Trace(), loops=list(loops))) else budget_s
        budget_s = max(budget_s, min(_LEAK_BUDGET_S, elapsed_s * _SHARE_OF_A_LONG_CELL))
        after, variables = inventory.census(sizes, budget_s, afresh=moved), inventory.variables
        change = HeapChange(
            self._before,
            after,
            frozenset(
                n for n in after.roots if self._identities.get(n) != variables.identities.get(n)
            ),
            self._levels,
            levels,
            curve,
            (self._figures_before, self._figures_after),
            roots.keras_models_built() - self._models,
        )
        if after is self._before:
            return change, []
        return change, changed_holders(self._before, after, variables.cells)[:_MAX_VARIABLES]

    def _survey(self) -> tuple[HeapLevels, Sizes]:
        levels = read_levels()
        return levels, self._read() | {HEAP: levels.malloc_in_use or 0}
