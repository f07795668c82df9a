"""Keeps the journal's list of the largest variables up to date."""

import copy
from typing import NamedTuple, cast

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.journal import rows
from jupyter_memmagic.records.census import Census, Part
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.holdings import list_holders
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.publish.link import RecorderLink

_MATERIAL_BYTES = 16 * MIB
_QUIET_BUDGET_S = 0.02
_VARIABLES_KEPT = 8


class _Sized(NamedTuple):
    # The id of the object that was sized.
    identity: int | None
    root: Part


class VariableList:
    """A crash report can only name the variables that were written down before the crash."""

    def __init__(self, link: RecorderLink, inventory: Inventory) -> None:
        self._link, self._inventory = link, inventory
        self._told: Census | None = None
        self._largest: dict[str, _Sized] = {}

    def after_cell(self, sizes: Sizes) -> None:
        inventory = self._inventory
        if inventory.moved(sizes) >= _MATERIAL_BYTES:
            inventory.census(sizes, _QUIET_BUDGET_S)
        census, identities = inventory.latest, inventory.variables.identities
        bound = {n: old for n, old in self._largest.items() if old.identity == identities.get(n)}
        if census is not None and census is not self._told:
            self._told = census
            roots = {name: _better(root, bound.get(name)) for name, root in census.roots.items()}
            large = {name: root for name, root in roots.items() if sum(root.sizes.values()) >= MIB}
            self._tell({name: _Sized(identities.get(name), root) for name, root in large.items()})
        elif len(bound) < len(self._largest):
            self._tell(bound)

    def _tell(self, largest: dict[str, _Sized]) -> None:
        self._largest = largest
        census = Census({name: sized.root for name, sized in largest.items()})
        holders = list_holders(census, self._inventory.variables.cells)[:_VARIABLES_KEPT]
        items = [cast(rows.HolderItem, h.to_dict()) for h in holders if h.bytes >= MIB]
        self._link.note({"type": "variables", "t": rows.now(), "items": items})


def _better(root: Part, earlier: _Sized | None) -> Part:
    """Where time ran out, an earlier and higher count of the same object is the better one."""
    if not (root.partial and earlier and earlier.root.bytes > root.bytes):
        return root
    root = copy.deepcopy(earlier.root)
    for part in root.descendants():
        part.sampled = True
    return root
