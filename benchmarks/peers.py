"""Side by side with other tools: `python -m benchmarks.peers`. `make bench` installs them."""

import contextlib
import functools
import os
import random
import statistics

import psutil

from benchmarks.timing import interleave, run_parts, timed, timing_kernel
from benchmarks.tools import CONTROL, MEMRAY, OURS, TOOLS
from benchmarks.workloads import KNOWN_PEAKS, PEAK_SETUP, TIMED, WORKERS
from tests.support.kernel import ROOT, is_running
from tests.support.sizes import MIB


def kernel_with_peers(setup="pass"):
    """The peers have a folder of their own, since one of them would shadow our NVML binding."""
    folder = os.fspath(ROOT / "build" / "peers")
    return timing_kernel(f"import sys\nsys.path.append({folder!r})\n{setup}", load=False)


@contextlib.contextmanager
def kernel_for_each(tools, setup="pass"):
    with contextlib.ExitStack() as stack:
        kernels = {tool: stack.enter_context(kernel_with_peers(setup)) for tool in tools}
        for tool, kernel in kernels.items():
            kernel.do(tool.start)
        yield kernels


def print_row(title, cells):
    print(f"| {title} | {' | '.join(cells)} |")


def print_heading(title, tools):
    print()
    print_row(title, [tool.name for tool in tools])
    print("|---" * (len(tools) + 1) + "|")


def accuracy(rounds):
    def read(tool, kernel, name):
        magic = (name == WORKERS and tool.magic_for_workers) or tool.magic
        return tool.read_rise(kernel, kernel.do(magic + KNOWN_PEAKS[name][0]))

    print_heading("Peak in MiB", TOOLS)
    with kernel_for_each(TOOLS, PEAK_SETUP) as kernels:
        for name, (_, truth) in KNOWN_PEAKS.items():
            measures = {t: functools.partial(read, t, k, name) for t, k in kernels.items()}
            rises = interleave(max(3, rounds // 4), measures).values()
            print_row(f"{name}: {truth}", [f"{statistics.median(rise):.0f}" for rise in rises])


def empty_cell(rounds):
    plain, quiet = CONTROL._replace(name="plain"), OURS._replace(name="quiet recording", magic="")
    tools = (CONTROL, quiet, *TOOLS)
    with kernel_for_each((plain, *tools)) as kernels:
        measures = {t: functools.partial(timed, k, f"{t.magic}pass") for t, k in kernels.items()}
        times = {t: statistics.median(s) for t, s in interleave(rounds * 5, measures).items()}
    added = {tool: times[tool] - times[plain] for tool in tools}
    print_heading("Empty cell", tools)
    print_row("ms added", [f"{seconds * 1000:.2f}" for seconds in added.values()])
    print_row("against memray", [f"{seconds / added[MEMRAY]:.3f}" for seconds in added.values()])


def slowdown(rounds, tools=(CONTROL, *TOOLS)):
    """One kernel runs all the tools in turn, since two processes differ by more than most cost.

    The work is timed inside the cell, between two plain runs, against the machine's drift.
    """

    def work(kernel, code, tool=CONTROL):
        kernel.do(tool.start)
        kernel.do(f"{tool.magic}pass")
        kernel.do(f"{tool.magic}began = time.perf_counter()\n{code}\ntook = time.perf_counter()")
        kernel.do(tool.stop)
        return kernel.get("took - began")

    print_heading("Slowdown", tools)
    for name, (setup, code) in TIMED.items():
        ratios = {tool: [] for tool in tools}
        with kernel_with_peers(setup) as kernel:
            _, earlier = work(kernel, code), work(kernel, code)
            for _ in range(rounds):
                for tool in random.sample(tools, len(tools)):
                    seconds, later = work(kernel, code, tool), work(kernel, code)
                    ratios[tool].append(2 * seconds / (earlier + later))
                    earlier = later
        print_row(f"{name} ({earlier:.1f} s)", map(_median_and_error, ratios.values()))


def own_slowdown(rounds):
    """A few per cent are lost in the noise of one run, so ours alone gets many more."""
    slowdown(rounds * 8, (CONTROL, OURS))


def _median_and_error(values):
    """The error is the median's standard error, by resampling."""
    medians = [statistics.median(random.choices(values, k=len(values))) for _ in range(1000)]
    return f"{statistics.median(values):.3f} ±{statistics.stdev(medians):.3f}"


def own_memory(rounds):
    def load(tool):
        with kernel_with_peers() as kernel:
            process = psutil.Process(kernel.pid)
            before = process.memory_info().rss
            loading_s = timed(kernel, tool.start)
            kernel.do(f"{tool.magic}pass")
            helpers = filter(is_running, [*kernel.recorders(), *process.children()])
            in_helpers = sum(helper.memory_info().rss for helper in helpers)
            return loading_s * 1000, (process.memory_info().rss - before) / MIB, in_helpers / MIB

    loads = interleave(max(3, rounds // 3), {t: functools.partial(load, t) for t in TOOLS})
    print_heading("The tool itself", TOOLS)
    for part, title in enumerate(("ms to load", "MiB in the kernel", "MiB in a lasting helper")):
        medians = (statistics.median(run[part] for run in runs) for runs in loads.values())
        print_row(title, [f"{median:.1f}" for median in medians])


if __name__ == "__main__":
    run_parts(__doc__, accuracy, empty_cell, own_memory, slowdown, own_slowdown)
