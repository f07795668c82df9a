"""Whether sampling finds the line that allocates: `python -m benchmarks.lines`."""

import itertools
import statistics

from benchmarks.timing import run_parts
from tests.support.kernel import Kernel

SETUP = "import ctypes, time, numpy as np\nMIB = 2**20\nsquare = np.ones((600, 600))"
# Memory that malloc has kept would be filled again with no rise.
CLEAR = "pile = None\nctypes.CDLL(None).malloc_trim(0);"
ALLOCATIONS = {
    "a NumPy array": "np.ones({} * MIB, 'u1')",
    "an operator": "b'x' * ({} * MIB)",
    "a call that holds the GIL": "list(range({} * MIB // 40))",
    "a comprehension": "[str(n) for n in range({} * MIB // 72)]",
}
NEIGHBOURS = (
    "time.sleep(0.03)",
    "square @ square",
    "for j in range(300_000): pass",
    "sum(range(1_000_000))",
)
# Both have the allocation on line 5.
FUNCTION = "pile = []\ndef work():\n {0}\n kept = {1}\n {0}\n return kept\npile = work()"
LOOP = "pile = []\nfor i in range(8):\n {0}\n pile.append({1})\n {0}"
SHAPES = {"200 MiB in a function": (FUNCTION, 200), "8 times 30 MiB in a loop": (LOOP, 30)}


def shares(kernel, cell):
    """Of the cell's growth: how much went to the right line, and how much to wrong ones."""
    kernel.do(CLEAR)
    trace = kernel.trace(cell)
    grown = [(one["line"], one["host"]["delta_bytes"]) for one in trace["lines"] if one["sampled"]]
    right = sum(size for line, size in grown if line == 5)
    wrong = sum(size for line, size in grown if line != 5)
    return right / trace["host"]["delta_bytes"], wrong / trace["host"]["delta_bytes"]


def blame(rounds):
    print("| Where | What allocates | Right line | Wrong line |\n|---|---|---|---|")
    for where, what in itertools.product(SHAPES, ALLOCATIONS):
        shape, size = SHAPES[where]
        cells = [shape.format(other, ALLOCATIONS[what].format(size)) for other in NEIGHBOURS]
        with Kernel() as kernel:
            kernel.do(SETUP)
            runs = [shares(kernel, cell) for cell in cells * max(1, rounds // 4)]
        right, wrong = map(statistics.mean, zip(*runs, strict=True))
        print(f"| {where} | {what} | {right:.0%} | {wrong:.0%} |")


if __name__ == "__main__":
    run_parts(__doc__, blame)
