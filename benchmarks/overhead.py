"""What tracing costs, as ratios within one run: `python -m benchmarks.overhead`."""

import argparse
import itertools
import statistics
import time

import psutil

from benchmarks.timing import interleave, timed, timing_kernel
from tests.support.kernel import LOAD, Kernel
from tests.support.sizes import MIB

SETUP = """
import time
import numpy as np, pandas as pd, torch
table = pd.DataFrame({"key": np.arange(1_000_000) % 5000, "value": np.arange(1_000_000.0)})
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 8))
optimizer, batch = torch.optim.Adam(model.parameters()), torch.randn(256, 256)
"""
WORKLOADS = {
    "tightest loop": "for i in range(20_000_000):\n    pass",
    "tightest while loop": "i = 0\nwhile i < 10_000_000:\n    i += 1",
    "object churn": "for i in range(18):\n    rows = [{'n': n} for n in range(200_000)]\ndel rows",
    "pandas": "for i in range(9):\n    table.sort_values('key').groupby('key').mean()",
    "PyTorch training": (
        "for i in range(320):\n    optimizer.zero_grad()\n"
        "    model(batch).sum().backward()\n    optimizer.step()"
    ),
}


def empty_cell(rounds):
    with (
        timing_kernel(load=False) as plain,
        timing_kernel() as ours,
        timing_kernel("%load_ext memray", load=False) as memray,
    ):
        times = interleave(
            rounds * 3,
            {
                "plain": lambda: timed(plain, "pass"),
                "quiet recording": lambda: timed(ours, "pass"),
                "%%memtrace": lambda: timed(ours, "%%memtrace\npass"),
                "%%memray_flamegraph": lambda: timed(memray, "%%memray_flamegraph\npass"),
            },
        )
    base = statistics.median(times.pop("plain"))
    added = {name: statistics.median(values) - base for name, values in times.items()}
    for name, seconds in added.items():
        print(f"added to an empty cell by {name}: {seconds * 1000:.2f} ms")
    print(f"%%memtrace against memray: {added['%%memtrace'] / added['%%memray_flamegraph']:.3f}")


def slowdown(rounds):
    """One kernel runs both, since two processes differ by more than tracing costs.

    The work is timed inside the cell, between two plain runs, against the machine's drift.
    """
    with timing_kernel(SETUP, load=False) as kernel:

        def work(code, magic=""):
            kernel.do(
                f"{magic}began = time.perf_counter()\n{code}\ntook = time.perf_counter() - began"
            )
            return kernel.get("took")

        for name, code in WORKLOADS.items():
            plain, traced = [work(code), work(code)][1:], []
            for _ in range(rounds):
                kernel.do(LOAD)
                kernel.trace("pass")
                traced.append(work(code, "%%memtrace\n"))
                kernel.do("%unload_ext jupyter_memmagic")
                plain.append(work(code))
            neighbours = list(itertools.pairwise(plain))
            ratios = [t / statistics.mean(pair) for t, pair in zip(traced, neighbours, strict=True)]
            noise = statistics.median(abs(later / earlier - 1) for earlier, later in neighbours)
            print(
                f"{name} ({statistics.median(plain):.2f} s): {statistics.median(ratios):.3f}; "
                f"two plain runs differ by {noise:.1%}"
            )


def large_heaps(rounds):
    """The cell binds a name, so that the last census cannot be reused."""
    for count in (2_000_000, 20_000_000):
        with timing_kernel(f"rows = [(str(n),) for n in range({count // 2})]") as kernel:
            times = interleave(
                rounds,
                {
                    "quiet": lambda: timed(kernel, "marker = [0]"),
                    "traced": lambda: timed(kernel, "%%memtrace\nmarker = [0]"),
                },
            )
        added = statistics.median(times["traced"]) - statistics.median(times["quiet"])
        print(f"added to a cell beside {count:,} objects: {added * 1000:.1f} ms")


def footprint(_rounds):
    with timing_kernel(load=False) as kernel:
        process = psutil.Process(kernel.pid)
        before = process.memory_info().rss
        print(f"loading: {timed(kernel, LOAD) * 1000:.0f} ms")
        print(f"kernel memory, loaded: {(process.memory_info().rss - before) / MIB:.1f} MiB")
        kernel.trace("pass")
        print(f"after a first report: {(process.memory_info().rss - before) / MIB:.1f} MiB")
    with Kernel() as kernel:
        kernel.trace("import time")
        (recorder,) = kernel.recorders()
        for state, act in (
            ("busy", lambda: kernel.trace("end = time.time() + 20\nwhile time.time() < end: pass")),
            ("idle", lambda: time.sleep(20)),
        ):
            used, started = sum(recorder.cpu_times()[:2]), time.monotonic()
            act()
            share = (sum(recorder.cpu_times()[:2]) - used) / (time.monotonic() - started)
            print(f"recorder, {state}: {share:.2%} of a core")
        print(f"recorder memory: {recorder.memory_info().rss / MIB:.1f} MiB")


def main():
    parts = {part.__name__: part for part in (empty_cell, large_heaps, footprint, slowdown)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.rounds)


if __name__ == "__main__":
    main()
