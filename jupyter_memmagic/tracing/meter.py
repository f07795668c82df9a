"""Reads the figures that this process can see of itself."""

import os
import sys

from jupyter_memmagic.probes.frameworks import all_frameworks
from jupyter_memmagic.probes.frameworks.base import Framework, FrameworkDevice
from jupyter_memmagic.probes.limits import LimitProbe
from jupyter_memmagic.probes.process import ProcessMemory, open_process
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.trace import Limit
from jupyter_memmagic.tracing.span import Level, Reading


class Meter:
    """Allocator figures are named by a key into `devices`, such as `torch:cuda:0`."""

    def __init__(self) -> None:
        self.devices: dict[str, FrameworkDevice] = {}
        self.faults: dict[str, str] = {}
        self._process = open_process(os.getpid())
        self._limits = LimitProbe(os.getpid())
        self._memory = ProcessMemory()
        self._frameworks = all_frameworks()
        self._allocators: dict[str, Reading] = {
            framework.name: {} for framework in self._frameworks
        }

    def read(self) -> Reading:
        reading = self._read_host()
        for framework in self._frameworks:
            if framework.name in sys.modules and framework.name not in self.faults:
                reading |= self._read_allocators(framework)
        return reading

    @property
    def latest(self) -> ProcessMemory:
        """As of the last `read`."""
        return self._memory

    def reset_host_peak(self) -> Reading:
        """Returns the figures that were reset."""
        if not self._process.reset_peak():
            return {}
        # Memory may have moved since the last reading, and then the lower of the two is right:
        # a mark that fell must not pass for someone else's reset, nor a rise go unseen.
        resident, mark = self._memory.resident, self._process.read().resident_peak
        if resident is None or mark is None:
            return {}
        return {figures.HOST: Level(resident, min(resident, mark))}

    def reset_allocator_peaks(self) -> None:
        for framework in self._frameworks:
            try:
                framework.reset_peaks()
            except Exception as error:
                self._break(framework, error)

    def limit(self, children_bytes: int) -> Limit | None:
        return self._limits.read(self._memory, children_bytes)

    def forgive(self) -> None:
        """Give the frameworks that failed another chance."""
        self.faults.clear()

    def close(self) -> None:
        self._process.close()

    def _read_host(self) -> Reading:
        memory = self._memory = self._process.read()
        sizes = (
            (figures.HOST, memory.resident, memory.resident_peak),
            (figures.COMMITTED, memory.committed, memory.committed_peak),
            (figures.SWAP, memory.swap, None),
        )
        return {figure: Level(size, mark) for figure, size, mark in sizes if size is not None}

    def _read_allocators(self, framework: Framework) -> Reading:
        # A device that is silent now, as CuPy's are on other threads, keeps its last figures.
        known = self._allocators[framework.name]
        try:
            allocators = framework.read()
        except Exception as error:
            self._break(framework, error)
            return {}
        for allocator in allocators:
            key = f"{framework.name}:{allocator.device.kind}:{allocator.device.ordinal}"
            self.devices[key] = allocator.device
            in_use = Level(allocator.in_use, allocator.in_use_peak)
            known[figures.gpu_figure(key, framework.name)] = in_use
            if allocator.reserved is not None:
                reserved = Level(allocator.reserved, allocator.reserved_peak)
                known[figures.gpu_figure(key, figures.reserved_part(framework.name))] = reserved
        return known

    def _break(self, framework: Framework, error: Exception) -> None:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        self.faults[framework.name] = f"GPU figures from {framework.name} are missing ({cause})."
