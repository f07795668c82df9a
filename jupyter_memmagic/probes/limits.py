"""Which memory limit binds: the one with the least room left."""

import os
import re
import sys
from collections.abc import Iterator, Mapping

from jupyter_memmagic.probes.cgroup import ControlGroups
from jupyter_memmagic.probes.process import ProcessMemory
from jupyter_memmagic.probes.procfs import read_file, read_number, size_field
from jupyter_memmagic.records.trace import Limit
from jupyter_memmagic.records.units import MIB

_STRICT_OVERCOMMIT = 2


class LimitProbe:
    def __init__(
        self, pid: int, environment: Mapping[str, str] = os.environ, proc: str = "/proc"
    ) -> None:
        self._pid, self._environment, self._proc = pid, environment, proc
        self._groups = ControlGroups(proc)
        self._strict = read_number(f"{proc}/sys/vm/overcommit_memory") == _STRICT_OVERCOMMIT

    def read(self, memory: ProcessMemory, children_bytes: int = 0) -> Limit | None:
        limits = [*self._groups.limits(), *self._resource_limits(memory)]
        if memory.resident is not None:
            limits += self._declared(memory.resident + children_bytes)
        limits += machine_limits(self._proc, self._strict)
        return min(limits, key=lambda limit: limit.bytes - limit.used_bytes, default=None)

    def _declared(self, used: int) -> Iterator[Limit]:
        """Limits that a hub or a scheduler announces, whether or not it enforces them."""
        if size := self._size("MEM_LIMIT", unit=1):
            yield Limit(size, used, "MEM_LIMIT", "JupyterHub limit")
        size = self._size("SLURM_MEM_PER_NODE", unit=MIB)
        if not size:
            cpus = self._size("SLURM_CPUS_ON_NODE", unit=1) or 1
            size = self._size("SLURM_MEM_PER_CPU", unit=MIB) * cpus
        if size:
            yield Limit(size, used, "slurm", "Slurm job limit")

    def _size(self, variable: str, unit: int) -> int:
        text = self._environment.get(variable, "")
        found = re.fullmatch(r"\s*(\d{1,20}(?:\.\d+)?)\s*(?:([KMGT])i?B?)?\s*", text, re.I)
        if not found:
            return 0
        scale = 1024 ** ("KMGT".index(found[2].upper()) + 1) if found[2] else unit
        return int(float(found[1]) * scale)

    def _resource_limits(self, memory: ProcessMemory) -> Iterator[Limit]:
        if sys.platform != "linux":
            return
        import resource

        for kind, used, name in (
            (resource.RLIMIT_AS, memory.address_space, "address-space limit, ulimit -v"),
            (resource.RLIMIT_DATA, memory.committed, "data limit, ulimit -d"),
        ):
            try:
                size = resource.prlimit(self._pid, kind)[0]
            except OSError:
                continue
            if size != resource.RLIM_INFINITY and used is not None:
                yield Limit(size, used, "rlimit", name)


def machine_limits(proc: str = "/proc", strict_overcommit: bool = False) -> Iterator[Limit]:
    """The machine's RAM first, then its commit limit where that is enforced."""
    if sys.platform != "linux":
        import psutil

        machine = psutil.virtual_memory()
        yield Limit(machine.total, machine.total - machine.available, "machine", "this machine")
        return
    meminfo = read_file(f"{proc}/meminfo")
    total, available = size_field(meminfo, b"MemTotal:"), size_field(meminfo, b"MemAvailable:")
    if total is not None and available is not None:
        yield Limit(total, total - available, "machine", "this machine")
    if strict_overcommit:
        size, used = size_field(meminfo, b"CommitLimit:"), size_field(meminfo, b"Committed_AS:")
        if size is not None and used is not None:
            yield Limit(size, used, "commit", "commit limit")
