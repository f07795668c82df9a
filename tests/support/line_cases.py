"""Cells in which one known line allocates, between two that do something else."""

import itertools

SETUP = """import ctypes, importlib, pathlib, sys, time, numpy as np
MIB, square = 2**20, np.ones((300, 300))
product = square @ square
sys.path.insert(0, '.')"""
# Memory that malloc has kept would be filled again with no rise.
CLEAR = "pile = None\nctypes.CDLL(None).malloc_trim(0);"
ALLOCATIONS = (
    "np.ones({} * MIB, 'u1')",
    "b'x' * ({} * MIB)",
    "list(range({} * MIB // 40))",
    "[str(n) for n in range({} * MIB // 72)]",
)
NEIGHBOURS = (
    "time.sleep(0.01)",
    "np.dot(square, square, out=product)",
    "for j in range(300_000): pass",
    "sum(range(300_000))",
)
# Each has its body at `{0}`, with that indentation, and takes so many MiB on each pass.
SHAPES = {
    "A loop": ("pile = []\nfor i in range(4):\n{0}", 1, 30),
    "A function": ("pile = []\ndef work():\n{0}\nwork()", 1, 120),
    "A method in a loop": (
        "pile = []\nclass A:\n def work(self):\n{0}\nfor i in range(4): A().work()",
        2,
        30,
    ),
    "A generator": (
        "pile = []\ndef work():\n for i in range(4):\n{0}\n  yield\nlist(work());",
        2,
        30,
    ),
    "A callback": (
        "pile = []\ndef key(n):\n{0}\n return n\n__import__('heapq').nlargest(2, range(4), key);",
        1,
        30,
    ),
    "A module": ("from __main__ import *\ndef work(pile):\n for i in range(4):\n{0}", 2, 30),
}
_numbers = itertools.count()


def prepare(kernel, where, allocation, neighbour):
    """Return the cell to run, its line that allocates, and the path of its module if it has one."""
    shape, depth, size = SHAPES[where]
    culprit = f"pile.append({allocation.format(size)})"
    code = shape.format("\n".join(" " * depth + line for line in (neighbour, culprit, neighbour)))
    kernel.do(CLEAR)  # Before the import, or the module would keep the last pile for good.
    if where != "A module":
        return code, culprit, None
    path = kernel.cwd / f"own_{next(_numbers)}.py"
    path.write_text(code)
    kernel.do(f"importlib.invalidate_caches()\nimport {path.stem}")
    return f"pile = []\n{path.stem}.work(pile)", culprit, str(path)


def shares(kernel, where, allocation, neighbour):
    """Of the cell's growth: how much went to the right line, and how much to its neighbours."""
    code, culprit, _ = prepare(kernel, where, allocation, neighbour)
    trace = kernel.trace(code)
    return [
        sum(one["host"]["delta_bytes"] for one in trace["lines"] if one["source"] == source)
        / trace["host"]["delta_bytes"]
        for source in (culprit, neighbour)
    ]
