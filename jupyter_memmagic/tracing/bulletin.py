"""Keeps the journal's list of the largest variables and of the findings up to date."""

import copy

from jupyter_memmagic.diagnosis.growth import root_name
from jupyter_memmagic.records.census import Census, Part
from jupyter_memmagic.records.holder import Finding
from jupyter_memmagic.records.holdings import list_holders
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.tracer import Tracer

_MATERIAL_BYTES = 16 * MIB
_QUIET_BUDGET_S = 0.02
_VARIABLES_KEPT = 8
_FINDINGS_KEPT = 4


class Bulletin:
    """A crash report can only name the variables that were written down before the crash."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._told: Census | None = None
        self._bindings: dict[str, int] = {}
        # The large roots, each with the id of the object that was sized.
        self._largest: dict[str, tuple[int | None, Part]] = {}
        self._findings: list[tuple[object, int | None, Finding]] = []

    def after_cell(self, execution_count: int | None, sizes: dict[str, int]) -> None:
        inventory = self._tracer.inventory
        inventory.note_bindings(execution_count)
        if inventory.moved(sizes) >= _MATERIAL_BYTES:
            inventory.census(sizes, _QUIET_BUDGET_S)
        census, bindings = inventory.latest, inventory.identities
        if census is not None and census is not self._told:
            self._told = census
            self._tell_variables(self._merge(census, bindings))
        elif any(bindings.get(name) != sized for name, (sized, _) in self._largest.items()):
            self._tell_variables(
                {n: e for n, e in self._largest.items() if e[0] == bindings.get(n)}
            )
        if self._findings and bindings is not self._bindings:
            gone = self._bindings.keys() - bindings.keys()
            self._tell_findings(
                [e for e in self._findings if root_name(e[2].holder or "") not in gone]
            )
        self._bindings = bindings

    def post(self, cell: object, execution_count: int | None, findings: list[Finding]) -> None:
        """A cell's findings replace those of its earlier run."""
        others = [entry for entry in self._findings if entry[0] != cell]
        self._tell_findings([*((cell, execution_count, f) for f in findings), *others])

    def _merge(
        self, census: Census, bindings: dict[str, int]
    ) -> dict[str, tuple[int | None, Part]]:
        """Where time ran out, an earlier and higher count of the same object is the better one."""
        merged = {}
        for name, root in census.roots.items():
            sized, was = self._largest.get(name, (None, root))
            if root.partial and sized == bindings.get(name) and was.bytes > root.bytes:
                root = copy.deepcopy(was)
                for part in root.descendants():
                    part.sampled = True
            if sum(root.sizes.values()) >= MIB:
                merged[name] = (bindings.get(name), root)
        return merged

    def _tell_variables(self, largest: dict[str, tuple[int | None, Part]]) -> None:
        self._largest = largest
        census = Census({name: root for name, (_, root) in largest.items()})
        large = [h for h in list_holders(census, self._tracer.inventory.cells) if h.bytes >= MIB]
        self._tracer.note("variables", items=[h.to_dict() for h in large[:_VARIABLES_KEPT]])

    def _tell_findings(self, findings: list[tuple[object, int | None, Finding]]) -> None:
        if findings != self._findings:
            self._findings = findings[:_FINDINGS_KEPT]
            items = [{**f.to_dict(), "execution_count": count} for _, count, f in self._findings]
            self._tracer.note("findings", items=items)
