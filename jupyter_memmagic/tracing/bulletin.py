"""Keeps the journal's list of the largest variables and of the findings up to date."""

from jupyter_memmagic.records.census import Census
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
        self._findings: list[tuple[object, int | None, Finding]] = []

    def after_cell(self, execution_count: int | None, sizes: dict[str, int]) -> None:
        inventory = self._tracer.inventory
        inventory.note_bindings(execution_count)
        if inventory.moved(sizes) >= _MATERIAL_BYTES:
            inventory.census(sizes, _QUIET_BUDGET_S)
        census = inventory.latest
        if census is not None and census is not self._told:
            self._told = census
            large = [h for h in list_holders(census, inventory.cells) if h.bytes >= MIB]
            self._tracer.note("variables", items=[h.to_dict() for h in large[:_VARIABLES_KEPT]])

    def post(self, cell: object, execution_count: int | None, findings: list[Finding]) -> None:
        """A cell's findings replace those of its earlier run."""
        others = [entry for entry in self._findings if entry[0] != cell]
        if findings or others != self._findings:
            self._findings = [*((cell, execution_count, f) for f in findings), *others][
                :_FINDINGS_KEPT
            ]
            items = [{**f.to_dict(), "execution_count": count} for _, count, f in self._findings]
            self._tracer.note("findings", items=items)
