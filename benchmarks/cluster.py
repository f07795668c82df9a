"""What a Dask cluster adds to a traced cell: `python -m benchmarks.cluster`."""

import statistics

from benchmarks.timing import interleave, timed, timing_kernel
from tests.support.dask_cells import CONNECT

ROUNDS = 41


def main():
    for count in (2, 20):
        connect = CONNECT.format(f'n_workers={count}, memory_limit="400MiB"')
        with timing_kernel() as alone, timing_kernel(connect) as connected:
            assert len(connected.trace("pass")["workers"]) == count
            times = interleave(
                ROUNDS,
                {
                    "quiet alone": lambda: timed(alone, "pass"),
                    "quiet": lambda: timed(connected, "pass"),
                    "traced alone": lambda: timed(alone, "%%memtrace\npass"),
                    "traced": lambda: timed(connected, "%%memtrace\npass"),
                    "client.run": lambda: timed(connected, "client.run(int);"),
                },
            )
            connected.do("client.close()")
        ms = {name: statistics.median(values) * 1000 for name, values in times.items()}
        added = ms["traced"] - ms["traced alone"]
        print(
            f"{count} workers add {added:.1f} ms to a traced cell "
            f"({added / (ms['client.run'] - ms['quiet']):.1f} times one client.run) "
            f"and {ms['quiet'] - ms['quiet alone']:.2f} ms to a quiet one"
        )


if __name__ == "__main__":
    main()
