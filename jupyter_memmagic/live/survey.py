"""The machine and its kernels as seen from outside, with no help from any kernel."""

import os
import time
from collections.abc import Mapping
from typing import Any

import psutil

from jupyter_memmagic.probes.children import ChildrenProbe
from jupyter_memmagic.probes.limits import LimitProbe
from jupyter_memmagic.probes.nvml import NvidiaDevice, Nvml
from jupyter_memmagic.probes.process import ProcessMemory, open_process


class _Watched:
    def __init__(self, pid: int) -> None:
        self.process, self.children = open_process(pid), ChildrenProbe(pid)
        self.children_bytes, self.children_read_at = 0, float("-inf")


class HostSurvey:
    def __init__(self) -> None:
        self._limits = LimitProbe(os.getpid())
        self._watched: dict[int, _Watched] = {}

    def read(self, pids: set[int]) -> tuple[dict[str, Any], dict[int, dict[str, Any]]]:
        """The machine's figures, and each living process's."""
        for pid in self._watched.keys() - pids:
            self._watched.pop(pid).process.close()
        kernels = {pid: found for pid in pids if (found := self._read_kernel(pid))}
        ours = sum(
            kernel["resident_bytes"] + kernel["children_bytes"] for kernel in kernels.values()
        )
        # A hub's limit covers the server and all its kernels together.
        limit = self._limits.read(ProcessMemory(psutil.Process().memory_info().rss), ours)
        return {"limit": limit and limit.to_dict(), "swap_total_bytes": swap_total()}, kernels

    def _read_kernel(self, pid: int) -> dict[str, Any] | None:
        try:
            watched = self._watched.get(pid) or self._watched.setdefault(pid, _Watched(pid))
            memory = watched.process.read()
            if time.monotonic() - watched.children_read_at > 2:
                watched.children_bytes = watched.children.read()
                watched.children_read_at = time.monotonic()
        except psutil.Error:
            return None
        if not memory.resident:
            return None
        return {
            "resident_bytes": memory.resident,
            "committed_bytes": memory.committed,
            "swap_bytes": memory.swap,
            "children_bytes": watched.children_bytes,
            "pids": watched.children.pids | {pid},
        }


class GpuSurvey:
    def __init__(self) -> None:
        self._nvml: Nvml | None = None

    def read(self, families: Mapping[str, frozenset[int]]) -> dict[str, Any]:
        """Each GPU, with the bytes of every kernel that the driver lists."""
        self._nvml = self._nvml or Nvml()
        self._nvml.refresh()
        faults = [self._nvml.fault, *(device.fault for device in self._nvml.devices)]
        return {
            "gpus": [_describe(device, families) for device in self._nvml.devices],
            "faults": [fault for fault in faults if fault],
        }


def swap_total() -> int | None:
    try:
        return psutil.swap_memory().total
    except (OSError, RuntimeError):  # Windows without its performance counters.
        return None


def _describe(device: NvidiaDevice, families: Mapping[str, frozenset[int]]) -> dict[str, Any]:
    listed = device.by_pid or {}
    sizes = {name: [listed[pid] for pid in pids & listed.keys()] for name, pids in families.items()}
    return {
        "index": device.index,
        "uuid": device.uuid,
        "name": device.name,
        "total_bytes": device.total,
        "used_bytes": device.used,
        "shared_with_host": device.shared_with_host,
        "kernel_bytes": {
            name: sum(filter(None, own)) for name, own in sizes.items() if own and None not in own
        },
    }
