"""How much `%%memtrace` slows a cell of 2 s or more, against a kernel with nothing loaded."""

import random
import statistics

from benchmarks.pythons import NEWER_RELEASES, THIS_RELEASE, python_for
from benchmarks.timing import on_each_core
from benchmarks.tools import NO_TOOL, OURS
from benchmarks.twins import twins
from benchmarks.workloads import WITH_TORCH, WITHOUT_TORCH

ROUNDS = 3
CONTROL_TOLERANCE = 0.01


def run(results, options):
    pythons = {release: python_for(release) for release in (THIS_RELEASE, options.newer)}
    # PyTorch is installed for this Python only.
    jobs = [(THIS_RELEASE, work) for work in WITH_TORCH]
    jobs += [(release, work) for release in pythons for work in WITHOUT_TORCH]

    def measure(job, core):
        release, work = job
        ratios = {NO_TOOL: [], OURS: []}
        with twins(work, pythons[release], core) as pair:
            for _ in range(1 if options.quick else ROUNDS):
                for tool in random.sample(list(ratios), 2):
                    ratios[tool].append(pair.ratio(tool, NO_TOOL))
        return pair.shortest_s, ratios[NO_TOOL], ratios[OURS]

    results.table("Slowdown", "Python", "Shortest run", "Control", "`%%memtrace`")
    controls, older, newer = [], [], []
    for (release, work), measured in zip(jobs, on_each_core(measure, jobs), strict=True):
        seconds, control, traced = measured
        results.row(work.name, release, f"{seconds:.1f} s", _summary(control), _summary(traced))
        controls.append(statistics.median(control))
        (newer if release in NEWER_RELEASES else older).append(statistics.median(traced))

    for pythons_named, most, ratios in (("3.11", 1.04, older), ("3.12 and later", 1.02, newer)):
        if ratios:
            within = sum(ratio <= most for ratio in ratios)
            results.target(
                f"Slowdown on Python {pythons_named}: {most}",
                f"{_span(ratios)}; {within} of {len(ratios)} cells are within it",
                within == len(ratios),
            )
    is_steady = all(abs(control - 1) <= CONTROL_TOLERANCE for control in controls)
    results.target("The control of those slowdowns: within 1%", _span(controls), is_steady)


def _summary(ratios):
    return f"{statistics.median(ratios):.3f} ({_span(ratios)})"


def _span(ratios):
    return f"{min(ratios):.3f} to {max(ratios):.3f}"
