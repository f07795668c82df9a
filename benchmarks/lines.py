"""Whether growth goes to the line that allocates: `python -m benchmarks.lines`.

MEMMAGIC_TEST_PYTHON chooses the kernel's Python.
"""

import itertools
import statistics

from benchmarks.timing import interleave, run_parts, timed, timing_kernel
from tests.support.kernel import Kernel
from tests.support.line_cases import ALLOCATIONS, NEIGHBOURS, SETUP, SHAPES, shares

WORK = {
    "60 µs lines": "def work():\n    for i in range(14_000):\n"
    + "        sum(range(5000))\n" * 3
    + "work()",
    "the tightest loop": "def work():\n    for i in range(130_000_000):\n        pass\nwork()",
    "small functions": "def add(a):\n    return a + 1\n"
    + "n = 0\nfor i in range(24_000_000):\n    n = add(n)",
    "Python-heavy pandas": "for i in range(4500):\n"
    + "    table[table.a > i % 50].b.sum()\n    table.assign(c=i)",
}
TABLE = "import pandas as pd\ntable = pd.DataFrame({'a': range(100), 'b': 1.0})"


def blame(rounds):
    print("| Where | Right line | Wrong line |\n|---|---|---|")
    for where in SHAPES:
        with Kernel() as kernel:
            kernel.do(SETUP)
            cases = list(itertools.product(ALLOCATIONS, NEIGHBOURS)) * max(1, rounds // 16)
            runs = [shares(kernel, where, what, beside) for what, beside in cases]
            right, wrong = map(statistics.mean, zip(*runs, strict=True))
            print(f"| {where} | {right:.0%} | {wrong:.1%} |")


def slowdown(rounds):
    with timing_kernel(TABLE) as kernel:
        for name, code in WORK.items():
            cells = {"plain": code, "control": code, "traced": f"%%memtrace --quiet\n{code}"}
            measures = {key: lambda cell=cell: timed(kernel, cell) for key, cell in cells.items()}
            plain, control, traced = map(min, interleave(rounds, measures).values())
            print(f"{name}, {plain:.1f} s: {traced / plain:.3f} (control {control / plain:.3f})")


if __name__ == "__main__":
    run_parts(__doc__, blame, slowdown)
