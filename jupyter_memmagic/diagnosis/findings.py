"""Applies every rule to a case."""

from jupyter_memmagic.diagnosis.rules import (
    allocator_retained,
    autograd_graph,
    gpu_full,
    hidden_references,
    keras_graphs,
    open_figures,
    steady_growth,
    transient_peak,
    view_pins_base,
    worker_copies,
)
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding

_RULES = (
    steady_growth,
    autograd_graph,
    keras_graphs,
    open_figures,
    worker_copies,
    hidden_references,
    view_pins_base,
    transient_peak,
    allocator_retained,
    gpu_full,
)
# These describe a state that outlasts the cell, so they would recur under every later one.
STANDING_CODES = frozenset(
    (
        *("output-cache", "traceback-frames", "view-pins-base"),
        *("gpu-preallocated", "gpu-fragmented", "gpu-other-process"),
    )
)
# A rise that no holder explains needs no finding of its own where one of these names its cause.
_CAUSES = {"open-figures", "retracing", "models-accumulate", "large-graph", "worker-copies"}


def diagnose(case: Case) -> list[Finding]:
    findings = [finding for rule in _RULES for finding in rule.find(case)]
    explained = any(finding.code in _CAUSES for finding in findings)
    kept = [f for f in findings if not (explained and f.code == "steady-growth" and not f.holder)]
    # A leak pins the free gaps between its blocks, so "this is no leak" would mislead.
    leaks = any(finding.code == "steady-growth" for finding in findings)
    return [f for f in kept if not (leaks and f.code == "allocator-retained")]
