"""Keeps one of the journal's lists of findings up to date."""

import re
from typing import Literal, NamedTuple, cast

from jupyter_memmagic.diagnosis.suspicion import most_kept
from jupyter_memmagic.journal import rows
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holdings import root_name
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.tracing.measure.measurements import Measurements
from jupyter_memmagic.tracing.publish.link import RecorderLink
from jupyter_memmagic.tracing.publish.variables import Held

_FINDINGS_KEPT = 16
_MATERIAL_BYTES = 16 * MIB


class _Listed(NamedTuple):
    cell: str
    item: rows.FindingItem
    # The root that holds the memory and its size then, where one does.
    holder: tuple[str, int] | None
    # Otherwise a figure, and its level once half of what the cell kept is back.
    freed_at: tuple[str, int] | None

    def still_holds(self, sizes: Sizes, held: Held) -> bool:
        if self.holder:
            now = held(self.holder[0])
            return now is not None and now >= self.holder[1] / 2
        if self.freed_at and self.freed_at[0] in sizes:
            return sizes[self.freed_at[0]] > self.freed_at[1]
        return True


class FindingList:
    """Lists findings until their cell runs again, or most of their memory has been freed."""

    def __init__(self, link: RecorderLink, kind: Literal["findings", "hints"]) -> None:
        self._link, self._kind = link, kind
        self._listed: list[_Listed] = []
        self._told: list[_Listed] = []

    def are_named_in(self, source: str) -> bool:
        """Return whether a cell may have used one of the holders. It only decides on sizing."""
        names = {one.holder[0] for one in self._listed if one.holder}
        return bool(names) and not names.isdisjoint(re.findall(r"\w+", source))

    def replace(self, measured: Measurements, findings: list[Finding], held: Held) -> None:
        """List a cell's findings in place of those of its last run."""
        cell = measured.target.cell_id or measured.target.source
        others = [old for old in self._listed if old.cell != cell]
        new = [_listed(cell, measured, finding, held) for finding in findings]
        self._listed = (new + others)[:_FINDINGS_KEPT]

    def publish(self, sizes: Sizes, held: Held) -> None:
        self._listed = [one for one in self._listed if one.still_holds(sizes, held)]
        if self._listed != self._told:
            self._told, items = self._listed, [one.item for one in self._listed]
            self._link.note({"type": self._kind, "t": rows.now(), "items": items})


def _listed(cell: str, measured: Measurements, finding: Finding, held: Held) -> _Listed:
    target = measured.target
    origin = {"execution_count": target.execution_count, "cell_id": target.cell_id}
    item = cast(rows.FindingItem, finding.to_dict() | origin)
    name = _root_of(finding.holder or "")
    if (size := held(name)) is not None:
        return _Listed(cell, item, (name, size), None)
    figure, usage = most_kept(measured.usages)
    kept = usage.delta_bytes or 0
    # A finding about far more than was kept is about a peak, which freeing does not mend.
    if kept < max(_MATERIAL_BYTES, (finding.bytes or 0) / 2):
        return _Listed(cell, item, None, None)
    return _Listed(cell, item, None, (figure, (usage.before_bytes or 0) + kept // 2))


def _root_of(holder: str) -> str:
    cached = re.match(r"Out\[\d+]|sys\.last_traceback", holder)
    return cached[0] if cached else root_name(holder)
