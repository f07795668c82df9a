"""How much of a cell's growth each tool puts on the line that made it."""

import itertools
import statistics
import sys

from benchmarks.pythons import NEWER_RELEASES, THIS_RELEASE, bare_kernel, python_for
from benchmarks.tools import OURS
from tests.support.line_cases import ALLOCATIONS, NEIGHBOURS, SETUP, SHAPES, prepare, shares

CASES = list(itertools.product(ALLOCATIONS, NEIGHBOURS))
# memory_profiler reads RAM after every line, which takes minutes where a Python loop is quick.
WITHOUT_QUICK_LOOPS = list(itertools.product(ALLOCATIONS[:3], NEIGHBOURS[:2] + NEIGHBOURS[3:]))
PEER_SETUP = "from benchmarks.peer_lines import Script"
LIMIT_S = 60


def _ask(kernel, method, *case):
    code, culprit, module = prepare(kernel, *case)
    kernel.do(f"answer = Script('pass', {code!r}, {[module] if module else []}).{method}")
    return kernel.get("answer"), culprit


def memray_shares(kernel, where, allocation, neighbour):
    answer, culprit = _ask(kernel, "under_memray()", where, allocation, neighbour)
    total = sum(size for size, _ in answer["kept"])
    return [
        sum(size for size, stack in answer["kept"] if line in stack) / total
        for line in (culprit, neighbour)
    ]


def line_profiler_shares(kernel, where, allocation, neighbour):
    answer, culprit = _ask(kernel, f"under_line_profiler({LIMIT_S})", where, allocation, neighbour)
    assert answer["ended"]
    return [
        sum(size for size, text in answer["increments"] if text == line) / answer["growth"]
        for line in (culprit, neighbour)
    ]


def mean_shares(measure, setup, python, cases):
    """Return the mean share on the right line for each shape, and the worst on a wrong line."""
    right, wrong = [], []
    for where in SHAPES:
        with bare_kernel(f"{setup}\n{SETUP}", python) as kernel:
            runs = [measure(kernel, where, *case) for case in cases]
        for means, column in zip((right, wrong), zip(*runs, strict=True), strict=True):
            # So that too much in one cell cannot make up for too little in another.
            means.append(statistics.mean(min(1, max(0, share)) for share in column))
    return right, max(wrong)


def run(results, options):
    def row(name, measure, setup, python=sys.executable, cases=CASES):
        right, wrong = mean_shares(measure, setup, python, cases[::5] if options.quick else cases)
        results.row(name, *(f"{share:.0%}" for share in right), f"{wrong:.1%}")
        return right, wrong

    results.table("On the right line", *SHAPES, "On a wrong line, at most")
    for release in dict.fromkeys((THIS_RELEASE, options.newer)):
        name = f"{OURS.name}, Python {release}"
        right, wrong = row(name, shares, OURS.start, python_for(release))
        is_newer = release in NEWER_RELEASES
        pythons, least, most = ("3.12 and later", 0.95, 0.01) if is_newer else ("3.11", 0.9, 0.02)
        results.target(
            f"Growth on Python {pythons}: {least:.0%} on the right line, {most:.0%} on a wrong one",
            f"At least {min(right):.0%}; at most {wrong:.1%}",
            min(right) >= least and wrong <= most,
        )
    row("memray", memray_shares, PEER_SETUP)
    easier = f"memory_profiler, {len(WITHOUT_QUICK_LOOPS)} of the {len(CASES)} cells"
    row(easier, line_profiler_shares, PEER_SETUP, cases=WITHOUT_QUICK_LOOPS)
    results.row("ipython_memory_usage, ipyexperiments", *["Cannot"] * (len(SHAPES) + 1))
