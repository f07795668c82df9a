"""Times a long cell against itself, in two kernels that run at once and keep swapping cores.

Each core of a virtual machine changes its speed by tens of per cent within a second, so no two
runs in a row are alike. Twins meet the same changes. They do not share one core, because tracing
paces itself by the clock, and would do twice the work in a cell that lasts twice as long.
"""

import contextlib
import itertools
import math
import os
import threading
import time

from benchmarks.pythons import bare_kernel
from benchmarks.timing import CORES, cpu_seconds

LEAST_S, _AIM_S = 2.0, 2.3
_SWAP_S = 0.005


class Twins:
    """Of the races that counted, `shortest_s` is the least CPU time of a cell.

    `core_shares` has the slower twin's CPU time over each race's length. It is near 1 only on a
    quiet machine.
    """

    def __init__(self, kernels, work):
        self._kernels, self._work = kernels, work
        self.shortest_s, self.core_shares = math.inf, []
        probe = [work.cell(work.probe_count)] * 2
        probe_s = min(min(self._run(probe)[0]) for _ in range(3))
        self._count = math.ceil(work.probe_count * _AIM_S / probe_s)

    def ratio(self, tool, baseline):
        """Return the cell's CPU time under `tool`, over that under `baseline`.

        Two processes differ by a per cent or two for life, so each kernel has each role once.
        """
        first, second = self._race(tool, baseline), self._race(baseline, tool)
        return math.sqrt(first[0] / first[1] * second[1] / second[0])

    def _race(self, *tools):
        pairs = list(zip(self._kernels, tools, strict=True))
        for kernel, tool in pairs:
            kernel.do(tool.start)
            kernel.do(tool.magic + self._work.cell(1))  # A tool's first use imports more.
            # Or a full collection would fall, by chance, in one twin's run and not in the other's.
            kernel.do("__import__('gc').collect();")
        while True:
            seconds, race_s = self._run([t.magic + self._work.cell(self._count) for t in tools])
            if min(seconds) >= LEAST_S:
                break
            self._count = math.ceil(self._count * _AIM_S / min(seconds))
        for kernel, tool in pairs:
            kernel.do(tool.stop)
        self.shortest_s = min(self.shortest_s, *seconds)
        self.core_shares.append(max(seconds) / race_s)
        return seconds

    def _run(self, cells):
        """Return each kernel's CPU time for its cell, and the time until both had ended."""
        pids = [kernel.pid for kernel in self._kernels]
        with _swapping_cores(pids):
            before, started = list(map(cpu_seconds, pids)), time.monotonic()
            requests = [k.send(cell) for k, cell in zip(self._kernels, cells, strict=True)]
            for kernel, request in zip(self._kernels, requests, strict=True):
                result = kernel.collect(request)
                assert result.ok, result.traceback
            used = [cpu_seconds(pid) - start for pid, start in zip(pids, before, strict=True)]
            return used, time.monotonic() - started


@contextlib.contextmanager
def _swapping_cores(pids):
    """Move the processes' main threads. Their other threads, and our recorder, stay free."""
    done = threading.Event()

    def swap():
        for cores in itertools.cycle((CORES, CORES[::-1])):
            for pid, core in zip(pids, cores, strict=True):
                os.sched_setaffinity(pid, {core})
            if done.wait(_SWAP_S):
                return

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        yield
    finally:
        done.set()
        swapper.join()
        for pid in pids:
            os.sched_setaffinity(pid, CORES)


@contextlib.contextmanager
def twins(work, python):
    with bare_kernel(work.setup, python) as first, bare_kernel(work.setup, python) as second:
        yield Twins((first, second), work)
