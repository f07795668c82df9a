"""How much `%%memtrace --deep` and memray's magic slow a cell of 2 s or more."""

import sys

from benchmarks.tools import DEEP, MEMRAY, NO_TOOL
from benchmarks.twins import twins
from benchmarks.workloads import PANDAS, TRAINER

WORKS = (PANDAS, TRAINER)
CONTESTS = ((DEEP, NO_TOOL), (MEMRAY, NO_TOOL), (DEEP, MEMRAY))


def run(results, _options):
    results.table("Slowdown with stacks", "`--deep`", "memray", "`--deep` against memray")
    against = []
    for work in WORKS:
        with twins(work, sys.executable) as pair:
            ratios = [pair.ratio(*contest) for contest in CONTESTS]
        results.row(work.name, *(f"{ratio:.2f}" for ratio in ratios))
        against.append(ratios[-1])
    measured = " and ".join(f"{ratio:.2f}" for ratio in against) + " of its time"
    results.target("`--deep`: no slower than memray's magic", measured, max(against) <= 1)
