"""Applies every rule to a case."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType

from jupyter_memmagic.diagnosis.rules import (
    allocator_retained,
    autograd_graph,
    buffer_too_large,
    concat_in_loop,
    gpu_full,
    hidden_references,
    keras_graphs,
    large_result,
    old_weights,
    open_figures,
    reruns,
    steady_growth,
    transient_peak,
    view_pins_base,
    worker_copies,
)
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.safety import faults

# Each of these explains the cell's own memory. Only the first group with a finding is shown, so
# that one cause is not reported twice.
_EXPLANATIONS = (
    (steady_growth, autograd_graph, keras_graphs, open_figures, worker_copies),
    (buffer_too_large, old_weights),
    (concat_in_loop,),
    (reruns,),
    (large_result,),
    (transient_peak,),
    (allocator_retained,),
)
_STATES = (hidden_references, view_pins_base, gpu_full)
# These describe a state that outlasts the cell, so they would recur under every later one.
_STANDING_CODES = {
    *("output-cache", "traceback-frames", "view-pins-base"),
    *("gpu-preallocated", "gpu-fragmented", "gpu-other-process"),
}
# A rise needs no finding of its own where one of these names its cause.
_CAUSES = {"open-figures", "retracing", "models-accumulate", "large-graph", "worker-copies"}
_MAX_CELLS = 500
_GONE_BYTES = 2 * MIB


def diagnose(case: Case, tell: Callable[[str], object] = faults.note) -> list[Finding]:
    """Return the findings. `tell` gets a notice for each rule that fails."""

    def apply(rules: tuple[ModuleType, ...]) -> list[Finding]:
        findings: list[Finding] = []
        for rule in rules:
            name = rule.__name__.rpartition(".")[2].replace("_", "-")
            with faults.isolated(f"The check for {name} failed", tell):
                findings += rule.find(case)
        return findings

    found = next(filter(None, map(apply, _EXPLANATIONS)), [])
    causes = {finding.holder for finding in found if finding.code in _CAUSES}
    explained = causes and {None, *causes}
    found = [f for f in found if f.code != "steady-growth" or f.holder not in explained]
    return found + apply(_STATES)


class Diagnoser:
    """Diagnoses one trace after another. It remembers each cell's runs, and what it has said."""

    def __init__(self) -> None:
        self._runs: dict[int, list[tuple[int, int]]] = {}
        # For each cell, what was in use on the host and on GPUs when it last ended.
        self._left: dict[int, tuple[int, int]] = {}
        self._standing: set[tuple[str, str | None]] = set()

    def diagnose(self, case: Case, tell: Callable[[str], object]) -> list[Finding]:
        findings, said = diagnose(replace(case, runs=self._add_run(case)), tell), self._standing
        self._standing = {(f.code, f.holder) for f in findings if f.code in _STANDING_CODES}
        if said and not case.heap.after.has_all_variables:  # It may only have been missed.
            holders = case.heap.after.by_name()
            self._standing |= {(code, holder) for code, holder in said if holder in holders}
        return [finding for finding in findings if (finding.code, finding.holder) not in said]

    def _add_run(self, case: Case) -> list[tuple[int, int]]:
        """Record what this run of the cell added, and return that for its latest runs."""
        trace, before, after = case.trace, case.heap.levels_before, case.heap.levels_after
        if trace.kind == "block":
            return []
        on_host = sum(v.delta_bytes or 0 for v in trace.variables if v.device == CPU)
        if before.malloc_in_use is not None and after.malloc_in_use is not None:
            on_host = max(on_host, after.malloc_in_use - before.malloc_in_use)
        tensors = [one.in_use for gpu in trace.gpus for one in gpu.allocators]
        on_gpus = sum(one.delta_bytes or 0 for one in tensors)
        on_host -= _training_state_added(case, on_gpus=False)
        on_gpus -= _training_state_added(case, on_gpus=True)
        key = hash(trace.source)
        runs = self._runs.pop(key, [])[-5:]
        found = before.malloc_in_use or 0, sum(one.before_bytes or 0 for one in tensors)
        # What the last run added has gone since, as when another cell starts afresh.
        if runs and any(
            added >= _GONE_BYTES and left - now > added / 2
            for added, left, now in zip(runs[-1], self._left[key], found, strict=True)
        ):
            runs = []
        runs = self._runs[key] = [*runs, (on_host, on_gpus)]
        self._left[key] = after.malloc_in_use or 0, sum(one.after_bytes or 0 for one in tensors)
        if len(self._runs) > _MAX_CELLS:
            oldest = next(iter(self._runs))
            del self._runs[oldest], self._left[oldest]
        return runs


def _training_state_added(case: Case, on_gpus: bool) -> int:
    """Return the gradients and optimizer state that the cell added. They come once, so no leak."""
    before, after = (
        sum(
            model.gradients_bytes + model.optimizer_bytes
            for model in census.model_memory
            if (model.device != CPU) == on_gpus
        )
        for census in (case.heap.before, case.heap.after)
    )
    return max(0, after - before)
