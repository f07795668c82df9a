"""Diagnoses one trace after another."""

from dataclasses import replace

from jupyter_memmagic.diagnosis.findings import STANDING_CODES, diagnose
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.census import Census
from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import movement

_MAX_CELLS = 500


class Diagnostician:
    """Remembers across traces: each cell's earlier runs, and what has been said already."""

    def __init__(self) -> None:
        self._runs: dict[object, list[tuple[int, int]]] = {}
        self._judged: Census | None = None
        self._standing: set[tuple[str, str | None]] = set()

    def judge(self, case: Case) -> Trace:
        runs, judged, self._judged = self._add_run(case), self._judged, case.after
        if judged is case.after and _is_uneventful(case):
            return case.trace
        findings = diagnose(replace(case, runs=runs))
        said, self._standing = (
            self._standing,
            {(f.code, f.holder) for f in findings if f.code in STANDING_CODES},
        )
        return replace(case.trace, findings=[f for f in findings if (f.code, f.holder) not in said])

    def _add_run(self, case: Case) -> list[tuple[int, int]]:
        if not case.source:
            return []
        trace = case.trace
        on_host = sum(v.delta_bytes or 0 for v in trace.variables if v.device == CPU)
        if case.heap_before.malloc_in_use is not None and case.heap_after.malloc_in_use is not None:
            on_host = max(on_host, case.heap_after.malloc_in_use - case.heap_before.malloc_in_use)
        on_gpus = sum(a.in_use.delta_bytes or 0 for gpu in trace.gpus for a in gpu.allocators)
        key = hash(case.source)
        runs = self._runs[key] = [*self._runs.pop(key, [])[-5:], (on_host, on_gpus)]
        if len(self._runs) > _MAX_CELLS:
            del self._runs[next(iter(self._runs))]
        return runs


def _is_uneventful(case: Case) -> bool:
    trace = case.trace
    on_gpus = any(g.allocators or g.process is None or g.process.peak_bytes for g in trace.gpus)
    return not on_gpus and max(movement(trace.host), movement(trace.children)) < MIB
