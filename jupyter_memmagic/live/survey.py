"""The machine and its kernels as seen from outside, with no help from any kernel."""

import os
import sys
import time
from collections.abc import Mapping
from typing import Any

import psutil

from jupyter_memmagic.probes.children import ChildrenProbe
from jupyter_memmagic.probes.gpu_device import GpuDevice
from jupyter_memmagic.probes.gpus import Gpus
from jupyter_memmagic.probes.limits import LimitProbe
from jupyter_memmagic.probes.process import ProcessMemory, open_process


class _Watched:
    def __init__(self, pid: int) -> None:
        self.pid, self.process, self.children = pid, open_process(pid), ChildrenProbe(pid)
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
            watched = self._watch(pid)
            memory = watched.process.read()
            if time.monotonic() - watched.children_read_at > 2:
                watched.children_bytes = watched.children.read()
                watched.children_read_at = time.monotonic()
        except (psutil.Error, OSError):
            return None
        if not memory.resident:
            return None
        return {
            "resident_bytes": memory.resident,
            "committed_bytes": memory.committed,
            "swap_bytes": memory.swap,
            "children_bytes": watched.children_bytes,
            "pids": watched.children.pids | {watched.pid},
        }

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
    def __init__(self) -> None:
        self._gpus: Gpus | None = None

    def read(self, families: Mapping[str, frozenset[int]]) -> dict[str, Any]:
        """Each GPU, with the bytes of every kernel that the driver lists."""
        self._gpus = self._gpus or Gpus()
        self._gpus.refresh(frozenset[int]().union(*families.values()))
        return {
            "gpus": [_describe(device, families) for device in self._gpus.devices],
            "faults": self._gpus.faults(),
        }


def swap_total() -> int | None:
    """Only Linux has a process's swap to set against it; elsewhere the limit has the machine's."""
    try:
        return psutil.swap_memory().total if sys.platform == "linux" else None
    except (OSError, RuntimeError):
        return None


def _behind_launcher(pid: int) -> int:
    if sys.platform == "win32":
        from jupyter_memmagic.probes.windows.family import behind_launcher

        return behind_launcher(pid)
    return pid


def _describe(device: GpuDevice, families: Mapping[str, frozenset[int]]) -> dict[str, Any]:
    def by_kernel(listed: Mapping[int, int | None] | None) -> dict[str, int]:
        if listed is None:
            return {}
        sizes = {name: [listed[p] for p in pids & listed.keys()] for name, pids in families.items()}
        return {
            name: sum(filter(None, own))
            for name, own in sizes.items()
            if (own or device.lists_all) and None not in own
        }

    return device.describe() | {
        "used_bytes": device.used,
        "shared_used_bytes": device.shared_used,
        "kernel_bytes": by_kernel(device.by_pid),
        "kernel_shared_bytes": by_kernel(device.shared_by_pid),
    }
