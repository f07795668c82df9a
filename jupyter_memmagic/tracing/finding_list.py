"""Keeps the journal's list of the latest findings up to date."""

from typing import NamedTuple

from jupyter_memmagic.diagnosis.growth import root_name
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.tracing.recording import Subject
from jupyter_memmagic.tracing.tracer import Tracer

_FINDINGS_KEPT = 4


class _Listed(NamedTuple):
    cell: str
    execution_count: int | None
    finding: Finding


class FindingList:
    """A finding goes when its cell runs again, or its holder is deleted."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._variables: dict[str, int] = {}
        self._listed: list[_Listed] = []

    def after_cell(self, subject: Subject, findings: list[Finding]) -> None:
        cell, variables = subject.cell_id or subject.source, self._tracer.inventory.identities
        listed = [_Listed(cell, subject.execution_count, finding) for finding in findings]
        listed += [
            old for old in self._listed if old.cell != cell and not self._is_gone(old, variables)
        ]
        self._variables = variables
        if listed != self._listed:
            self._listed = listed[:_FINDINGS_KEPT]
            items = [{**f.to_dict(), "execution_count": count} for _, count, f in self._listed]
            self._tracer.note("findings", items=items)

    def _is_gone(self, listed: _Listed, variables: dict[str, int]) -> bool:
        name = root_name(listed.finding.holder or "")
        return name in self._variables and name not in variables
