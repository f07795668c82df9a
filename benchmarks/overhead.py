"""What tracing costs on large heaps and in long sessions: `python -m benchmarks.overhead`."""

import functools
import json
import statistics
import time

import psutil

from benchmarks.timing import interleave, run_parts, timed, timing_kernel
from tests.support.kernel import Kernel
from tests.support.sizes import MIB

RESTLESS = """%%memtrace
kept, end = [], time.time() + {seconds}
while time.time() < end:
    kept.append(b'x' * 2**17)
    spike = b'x' * (len(kept) * 7919 % 64 * 2**20)
    mm.mark(f'step {{len(kept)}}')
    time.sleep(0.01)
del kept[:]"""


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


def recorder_cost(_rounds):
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


def long_session(_rounds):
    """Both kernels take turns, so that the machine's drift meets them alike."""
    with (
        timing_kernel() as young,
        timing_kernel() as old,
        timing_kernel(load=False) as plain_young,
        timing_kernel(load=False) as plain_old,
    ):
        for kernel, plain, count in ((young, plain_young, 1000), (old, plain_old, 10_000)):
            for number in range(count):
                kernel.do("%%memtrace\n" * (number % 10 == 0) + f"number = {number}")
                plain.do(f"number = {number}")
        for name, magic in (("quiet", ""), ("traced", "%%memtrace\n")):
            cell = magic + "number = 0"
            measures = {kernel: functools.partial(timed, kernel, cell) for kernel in (young, old)}
            times = [statistics.median(s) for s in interleave(200, measures).values()]
            print(f"a {name} cell after 10,000 cells against 1,000: {times[1] / times[0]:.2f}")
        for kernel, plain, count in ((young, plain_young, 1000), (old, plain_old, 10_000)):
            (recorder,), (journal,) = kernel.recorders(), kernel.journals.glob("*.jsonl")
            added = _resident(kernel.pid) - _resident(plain.pid)
            print(
                f"after {count:,} cells: kernel +{added:.1f} MiB, recorder "
                f"{_resident(recorder.pid):.1f} MiB, journal {journal.stat().st_size / MIB:.1f} MiB"
            )


def _resident(pid):
    return psutil.Process(pid).memory_info().rss / MIB


def report_size(_rounds):
    with Kernel() as kernel:
        kernel.do("import time")
        for seconds in (1, 60):
            (report,) = kernel.do(RESTLESS.format(seconds=seconds)).reports
            print(f"the report of a restless {seconds} s cell: {len(json.dumps(report)):,} bytes")


if __name__ == "__main__":
    run_parts(__doc__, large_heaps, recorder_cost, long_session, report_size)
