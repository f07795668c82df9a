"""The machine and its kernels as seen from outside, with no help from any kernel."""

import os
import sys
import time
from collections.abc import Mapping
from typing import NamedTuple, cast

import psutil

from jupyter_memmagic.live.updates import CardUse, LimitUse
from jupyter_memmagic.probes.children import ChildrenProbe
from jupyter_memmagic.probes.gpu_device import GpuDevice
from jupyter_memmagic.probes.gpus import Gpus
from jupyter_memmagic.probes.limits import LimitProbe, declared_limits, declares_limit
from jupyter_memmagic.probes.neighbours import Neighbours
from jupyter_memmagic.probes.process import open_process
from jupyter_memmagic.probes.process_memory import ProcessMemory

_FAMILIES_MAX_AGE_S = 2.0


class KernelFamily(NamedTuple):
    """A kernel's own memory, what its children add, and the ids of them all."""

    memory: ProcessMemory
    children_bytes: int
    pids: frozenset[int]


class _Watched:
    """The open probes of one kernel, and the last reading of its children."""

    def __init__(self, pid: int) -> None:
        self.pid, self.process, self.children = pid, open_process(pid), ChildrenProbe(pid)
        self.children_bytes, self.children_read_at = 0, float("-inf")


class HostSurvey:
    """Reads the machine's limit and the RAM of each kernel."""

    def __init__(self) -> None:
        self._limits = LimitProbe(os.getpid())
        self._watched: dict[int, _Watched] = {}
        self._neighbours = Neighbours(os.getpid(), own_children=True)
        self._neighbours_bytes, self._neighbours_read_at = 0, float("-inf")

    def read(self, pids: set[int]) -> tuple[LimitUse | None, dict[int, KernelFamily]]:
        """Return the limit, and each living process's figures."""
        for pid in self._watched.keys() - pids:
            self._watched.pop(pid).process.close()
        kernels = {pid: found for pid in pids if (found := self._read_kernel(pid))}
        declared, now = declared_limits(), time.monotonic()
        if declares_limit(declared) and now - self._neighbours_read_at > _FAMILIES_MAX_AGE_S:
            self._neighbours_bytes, self._neighbours_read_at = self._neighbours.read(declared), now
        own = ProcessMemory(psutil.Process().memory_info().rss)
        limit = self._limits.read(own, self._neighbours_bytes)
        return cast(LimitUse, limit.to_dict()) if limit else None, kernels

    def _read_kernel(self, pid: int) -> KernelFamily | None:
        try:
            watched = self._watch(pid)
            memory = watched.process.read()
            if time.monotonic() - watched.children_read_at > _FAMILIES_MAX_AGE_S:
                watched.children_bytes = watched.children.read()
                watched.children_read_at = time.monotonic()
        except (psutil.Error, OSError):
            return None
        pids = watched.children.pids | {watched.pid}
        return KernelFamily(memory, watched.children_bytes, pids) if memory.resident else None

    def _watch(self, pid: int) -> _Watched:
        watched = self._watched.get(pid)
        # A launcher that has only just started has nobody behind it yet, so we look again.
        real = watched.pid if watched and watched.pid != pid else _behind_launcher(pid)
        if watched is None or watched.pid != real:
            if watched:
                watched.process.close()
            watched = self._watched[pid] = _Watched(real)
        return watched


class GpuSurvey:
    """Reads each GPU, and each kernel's part of it. The drivers are loaded on first use."""

    def __init__(self) -> None:
        self._gpus: Gpus | None = None

    def read(self, families: Mapping[str, frozenset[int]]) -> tuple[list[CardUse], list[str]]:
        """Return each GPU with the bytes of every kernel that its driver lists, and any faults."""
        self._gpus = self._gpus or Gpus()
        self._gpus.refresh(frozenset[int]().union(*families.values()))
        return [_describe(device, families) for device in self._gpus.devices], self._gpus.faults()


def swap_total() -> int | None:
    """Return the size of swap on Linux. On other systems it comes with the limit."""
    try:
        return psutil.swap_memory().total if sys.platform == "linux" else None
    except (OSError, RuntimeError):
        return None


def _behind_launcher(pid: int) -> int:
    """Return the real kernel's id. On Windows, a virtual environment starts it through a stub."""
    if sys.platform == "win32":
        from jupyter_memmagic.probes.windows.family import behind_launcher

        return behind_launcher(pid)
    return pid


def _describe(device: GpuDevice, families: Mapping[str, frozenset[int]]) -> CardUse:
    def by_kernel(listed: Mapping[int, int | None] | None) -> dict[str, int]:
        if listed is None:
            return {}
        sizes = {name: [listed[p] for p in pids & listed.keys()] for name, pids in families.items()}
        return {
            name: sum(filter(None, own))
            for name, own in sizes.items()
            if (own or device.lists_all) and None not in own
        }

    return {
        **device.describe(),
        "used_bytes": device.used,
        "shared_used_bytes": device.shared_used,
        "kernel_bytes": by_kernel(device.by_pid),
        "kernel_shared_bytes": by_kernel(device.shared_by_pid),
    }
