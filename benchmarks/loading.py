"""What each tool costs to load and to keep, and what our recorder takes."""

import functools
import statistics
import time

import psutil

from benchmarks.pythons import bare_kernel
from benchmarks.timing import cpu_seconds, interleave, wait_ms
from benchmarks.tools import OURS, TOOLS
from tests.support.kernel import Kernel, is_running
from tests.support.sizes import MIB

ROUNDS, WATCH_S = 5, 10
# Time for a tool to finish what it starts in the background.
SETTLE_S = 0.5
FIGURES = (
    "ms to load",
    "MiB in the kernel, once loaded",
    "ms for the first measured cell",
    "MiB in the kernel, after that cell",
    "MiB in a process that stays",
)


def load(tool):
    """Return the `FIGURES` of one fresh kernel."""
    with bare_kernel() as kernel:
        process, figures = psutil.Process(kernel.pid), []
        empty_ms = statistics.median(wait_ms(kernel, "pass") for _ in range(5))
        before = process.memory_info().rss
        for cell in (tool.start, tool.magic + "pass"):
            figures.append(wait_ms(kernel, cell) - empty_ms)
            kernel.do("pass")
            time.sleep(SETTLE_S)
            figures.append((process.memory_info().rss - before) / MIB)
        others = filter(is_running, {*kernel.recorders(), *process.children()})
        return [*figures, sum(other.memory_info().rss for other in others) / MIB]


def recorder_shares(seconds):
    """Return the recorder's share of a core while a traced cell runs, and while none does."""
    busy = f"end = time.time() + {seconds}\nwhile time.time() < end: pass"
    with Kernel() as kernel:
        kernel.trace("import time")
        (recorder,), shares = kernel.recorders(), []
        for act in (lambda: kernel.trace(busy), lambda: time.sleep(seconds)):
            used, started = cpu_seconds(recorder.pid), time.monotonic()
            act()
            shares.append((cpu_seconds(recorder.pid) - used) / (time.monotonic() - started))
        return shares


def run(results, options):
    measures = {tool: functools.partial(load, tool) for tool in TOOLS}
    medians = {
        tool: [statistics.median(figure) for figure in zip(*runs, strict=True)]
        for tool, runs in interleave(1 if options.quick else ROUNDS, measures).items()
    }
    results.table("Loading", *(tool.name for tool in TOOLS))
    for title, *figures in zip(FIGURES, *medians.values(), strict=True):
        results.row(title, *(f"{one:.{0 if title.startswith('ms') else 1}f}" for one in figures))

    load_ms, loaded_mib, _, traced_mib, recorder_mib = medians[OURS]
    results.target("Loading: 100 ms", f"{load_ms:.0f} ms", load_ms <= 100)
    results.target(
        "Loading: 5 MiB",
        f"{loaded_mib:.1f} MiB; {traced_mib:.1f} MiB after the first `%%memtrace`",
        loaded_mib <= 5,
    )
    results.target("The recorder: 15 MiB", f"{recorder_mib:.1f} MiB", recorder_mib <= 15)
    busy, idle = recorder_shares(2 if options.quick else WATCH_S)
    results.target(
        "The recorder: 2% of a core while a cell runs, and 0.3% between cells",
        f"{busy:.1%} and {idle:.2%}",
        busy <= 0.02 and idle <= 0.003,
    )
