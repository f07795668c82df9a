"""Whether a long session makes cells slower, or makes us take ever more memory and disk."""

import contextlib
import functools
import statistics

import psutil

from benchmarks.pythons import bare_kernel
from benchmarks.timing import interleave, wait_ms
from benchmarks.tools import OURS
from tests.support.sizes import MIB

ROUNDS = 200


def _resident(pid):
    return psutil.Process(pid).memory_info().rss / MIB


def _age(kernel, count):
    """Run that many cells, every tenth traced. Return the MiB of kernel, recorder and journal."""
    with bare_kernel() as plain:
        for number in range(count):
            kernel.do(OURS.magic * (number % 10 == 0) + f"number = {number}")
            plain.do(f"number = {number}")
        (recorder,), (journal,) = kernel.recorders(), kernel.journals.glob("*.jsonl")
        added = _resident(kernel.pid) - _resident(plain.pid)
        return added, _resident(recorder.pid), journal.stat().st_size / MIB


def run(results, options):
    counts = (100, 300) if options.quick else (1000, 10_000)
    sizes = "Added to the kernel", "Recorder", "Journal"
    results.table("A session of", *sizes, "A quiet cell", "A traced cell")
    with contextlib.ExitStack() as stack:
        kernels = {count: stack.enter_context(bare_kernel(OURS.start)) for count in counts}
        mib = {count: _age(kernel, count) for count, kernel in kernels.items()}
        cells = "number = 0", OURS.magic + "number = 0"
        measures = {
            (count, cell): functools.partial(wait_ms, kernel, cell)
            for count, kernel in kernels.items()
            for cell in cells
        }
        waits = interleave(ROUNDS, measures)
    for count in counts:
        times = (f"{statistics.median(waits[count, cell]):.1f} ms" for cell in cells)
        results.row(f"{count:,} cells", *(f"{size:.1f} MiB" for size in mib[count]), *times)
