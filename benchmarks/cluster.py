"""What a Dask cluster adds to a cell."""

import functools
import statistics

from benchmarks.timing import interleave, wait_ms
from tests.support.dask_cells import CONNECT
from tests.support.kernel import Kernel

ROUNDS = 41


def median_waits(count):
    with Kernel() as alone, Kernel() as connected:
        connected.do(CONNECT.format(f'n_workers={count}, memory_limit="400MiB"'))
        assert len(connected.trace("pass")["workers"]) == count
        ways = {
            "quiet alone": (alone, "pass"),
            "quiet": (connected, "pass"),
            "traced alone": (alone, "%%memtrace\npass"),
            "traced": (connected, "%%memtrace\npass"),
            "client.run": (connected, "client.run(int);"),
        }
        waits = interleave(ROUNDS, {n: functools.partial(wait_ms, *way) for n, way in ways.items()})
        connected.do("client.close()")
    return {name: statistics.median(values) for name, values in waits.items()}


def run(results, options):
    results.table(
        "Workers", "Added to a traced cell", "In calls of `client.run`", "Added to a quiet cell"
    )
    for count in (2,) if options.quick else (2, 20):
        ms = median_waits(count)
        added, quiet = ms["traced"] - ms["traced alone"], ms["quiet"] - ms["quiet alone"]
        calls = added / (ms["client.run"] - ms["quiet"])
        results.row(count, f"{added:.0f} ms", f"{calls:.1f}", f"{quiet:.1f} ms")
