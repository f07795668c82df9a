"""Times short cells in real kernels, and sums up noisy figures."""

import os
import random
import statistics
import time

CORES = sorted(os.sched_getaffinity(0))[:2]


def interleave(rounds, measures):
    """Run the measures in a new order each round, so that drift favours none."""
    results = {name: [] for name in measures}
    for _ in range(rounds):
        for name in random.sample(list(measures), len(measures)):
            results[name].append(measures[name]())
    return results


def wait_ms(kernel, cell):
    """Return the time from sending the cell until its outputs and its reply have come."""
    started = time.perf_counter()
    kernel.do(cell)
    return (time.perf_counter() - started) * 1000


def cpu_seconds(pid):
    """Return the CPU time of all the process's threads. psutil's moves in steps of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.


def differences(values, baseline):
    return [value - base for value, base in zip(values, baseline, strict=True)]


def median_and_error(values):
    """Return the median, and its standard error by resampling."""
    medians = [statistics.median(random.choices(values, k=len(values))) for _ in range(500)]
    return statistics.median(values), statistics.stdev(medians)
