"""What each tool adds to a cell of 10 ms, against a kernel with nothing loaded."""

import contextlib
import functools
import itertools
import os
import statistics

from benchmarks.pythons import bare_kernel
from benchmarks.timing import CORES, cpu_seconds, differences, interleave, median_and_error, wait_ms
from benchmarks.tools import MEMRAY, NO_TOOL, OTHER_PEERS, OURS, QUIET

CELL_MS = 10
# Each does a fixed amount of work, so time that tracing takes inside the cell shows too.
CELLS = {
    "One call": "total = sum(range({}))",
    "A Python loop": "total = 0\nfor n in range({}):\n    total += n * n",
}
CONTROL = NO_TOOL._replace(name="Control")
TRACED = OURS._replace(name="`%%memtrace`")
CLOSE = (CONTROL, QUIET, TRACED, MEMRAY)
BATCHES, ROUNDS, OTHERS_ROUNDS = 5, 30, 15


def sized_cells():
    """Return the cells, with the counts that take 10 ms here."""
    count, cells = 300_000, {}
    with bare_kernel() as kernel:
        for name, template in CELLS.items():
            code = f"compile({template.format(count)!r}, 'cell', 'exec')"
            timer = f"timeit.repeat(lambda code={code}: exec(code, globals()), number=1, repeat=31)"
            kernel.do("import timeit")
            took_ms = statistics.median(kernel.get(timer)) * 1000
            cells[name] = template.format(round(count * CELL_MS / took_ms))
    return cells


def batch(tools, cells, rounds):
    """Yield (cell, tool), and for each round the ms added to the wait and to the CPU time."""
    with contextlib.ExitStack() as stack:
        kernels = {t: stack.enter_context(bare_kernel(t.start)) for t in (NO_TOOL, *tools)}
        for name, cell in cells.items():
            measures = {t: functools.partial(_once, k, t.magic + cell) for t, k in kernels.items()}
            interleave(2, measures)
            # On one core, the kernels meet the same changes of speed. Our recorder and background
            # thread have started by now, so they stay free.
            for kernel in kernels.values():
                os.sched_setaffinity(kernel.pid, {CORES[-1]})
            runs = {t: _per_round(r) for t, r in interleave(rounds + 1, measures).items()}
            for tool in tools:
                yield (name, tool), list(map(differences, runs[tool], runs[NO_TOOL]))


def _once(kernel, cell):
    return cpu_seconds(kernel.pid) * 1000, wait_ms(kernel, cell)


def _per_round(runs):
    """CPU time runs from one cell's start to the next, to count what a tool leaves for later."""
    clocks, waits = zip(*runs, strict=True)
    return waits[:-1], [later - earlier for earlier, later in itertools.pairwise(clocks)]


def run(results, options):
    cells, waits, cpu = sized_cells(), {}, {}
    # Processes differ a little for life, so the close figures come from several sets of kernels.
    batches = [(CLOSE, ROUNDS)] * (1 if options.quick else BATCHES)
    for tools, rounds in [*batches, (OTHER_PEERS, 3 if options.quick else OTHERS_ROUNDS)]:
        for key, (added_waits, added_cpu) in batch(tools, cells, rounds):
            waits.setdefault(key, []).extend(added_waits)
            cpu.setdefault(key, []).extend(added_cpu)

    columns = [f"{name}: {figure}" for name in cells for figure in ("wait", "CPU")]
    results.table("ms added to a 10 ms cell", *columns)
    for tool in (*CLOSE, *OTHER_PEERS):
        pairs = [(_median(waits[name, tool]), _mean(cpu[name, tool])) for name in cells]
        results.row(tool.name, *itertools.chain(*pairs))

    added = {t: [statistics.median(waits[name, t]) for name in cells] for t in CLOSE}
    shares = [ours / theirs for ours, theirs in zip(added[TRACED], added[MEMRAY], strict=True)]
    results.target(
        "Added by `%%memtrace` to a 10 ms cell: a tenth of what memray's magic adds",
        f"{_both(shares)} of it: {_both(added[TRACED])} ms",
        max(shares) <= 0.1,
    )
    results.target(
        "Added by quiet recording to that cell: 1 ms",
        f"{_both(added[QUIET])} ms",
        max(added[QUIET]) <= 1,
    )


def _median(values):
    return "{:.2f} ±{:.2f}".format(*median_and_error(values))


def _mean(values):
    return f"{statistics.mean(values):.1f} ±{statistics.stdev(values) / len(values) ** 0.5:.1f}"


def _both(values):
    return " and ".join(f"{value:.2f}" for value in values)
