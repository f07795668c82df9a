"""All the machine's GPUs: NVML's cards first, then those that only the system knows."""

import os
import sys
from collections.abc import Collection, Sequence
from typing import Protocol

from jupyter_memmagic.probes.gpu_device import GpuDevice
from jupyter_memmagic.probes.nvml import Nvml


class _Source(Protocol):
    devices: list[GpuDevice]

    def refresh(self, pids: Collection[int], insist: bool) -> None: ...


class Gpus:
    """Reads every GPU. It loads NVML, so it belongs in a process other than the kernel."""

    def __init__(self) -> None:
        self._nvml = Nvml()
        self._system = _open_system(self._nvml.devices)
        others = self._system.devices if self._system else []
        first = max((card.index + 1 for card in self._nvml.devices), default=0)
        for index, device in enumerate(others, first):
            device.index = index
        self.devices: list[GpuDevice] = [*self._nvml.devices, *others]

    def refresh(self, pids: Collection[int], insist: bool = False) -> None:
        """Read each GPU again. The lists of processes will cover `pids` at least."""
        self._nvml.refresh(insist)
        if self._system:
            self._system.refresh(pids, insist)

    def faults(self) -> list[str]:
        faults = [self._nvml.fault, *(device.fault for device in self.devices)]
        return [fault for fault in faults if fault]


def _open_system(cards: Sequence[GpuDevice]) -> _Source | None:
    if sys.platform == "win32":
        from jupyter_memmagic.probes.windows.gpus import WindowsGpus

        return WindowsGpus(cards)
    if sys.platform == "linux" and os.path.isdir("/dev/dri"):
        from jupyter_memmagic.probes.drm import Drm

        return Drm()
    return None
