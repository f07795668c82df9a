"""Times a long cell against itself, in two kernels that share one core at the same moment.

A virtual machine's speed changes by tens of per cent within a second, so no two runs in a row are
alike. Twins take turns every few milliseconds, and so meet the same changes.
"""

import contextlib
import math
import os

import psutil

from benchmarks.pythons import bare_kernel
from benchmarks.timing import cpu_seconds

LEAST_S = 2.0
_AIM_S = 2.3


class Twins:
    """`shortest_s` is the CPU time of the quickest run that was counted."""

    def __init__(self, kernels, work):
        self._kernels, self._work = kernels, work
        self._count = self._count_for_the_aim()
        self.shortest_s = math.inf

    def ratio(self, tool, baseline):
        """Return the cell's CPU time under `tool`, over that under `baseline`.

        Two processes differ by a per cent or two for life, so each kernel has each role once.
        """
        first, second = self._long_race(tool, baseline), self._long_race(baseline, tool)
        return math.sqrt(first[0] / first[1] * second[1] / second[0])

    def _long_race(self, *tools):
        while min(seconds := self._race(tools, self._count)) < LEAST_S:
            self._count = math.ceil(self._count * _AIM_S / min(seconds))
        self.shortest_s = min(self.shortest_s, *seconds)
        return seconds

    def _race(self, tools, count):
        pairs = list(zip(self._kernels, tools, strict=True))
        for kernel, tool in pairs:
            kernel.do(tool.start)
            kernel.do(tool.magic + self._work.cell(1))  # A tool's first use imports more.
        seconds = self._run([tool.magic + self._work.cell(count) for tool in tools])
        for kernel, tool in pairs:
            kernel.do(tool.stop)
        return seconds

    def _run(self, cells):
        before = [cpu_seconds(kernel.pid) for kernel in self._kernels]
        requests = [kernel.send(cell) for kernel, cell in zip(self._kernels, cells, strict=True)]
        for kernel, request in zip(self._kernels, requests, strict=True):
            result = kernel.collect(request)
            assert result.ok, result.traceback
        return [cpu_seconds(k.pid) - start for k, start in zip(self._kernels, before, strict=True)]

    def _count_for_the_aim(self):
        count = self._work.probe_count
        seconds = min(min(self._run([self._work.cell(count)] * 2)) for _ in range(3))
        return math.ceil(count * _AIM_S / seconds)


@contextlib.contextmanager
def twins(work, python, core):
    with bare_kernel(work.setup, python) as first, bare_kernel(work.setup, python) as second:
        for kernel in (first, second):
            for thread in psutil.Process(kernel.pid).threads():
                os.sched_setaffinity(thread.id, {core})
        yield Twins((first, second), work)
