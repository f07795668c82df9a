"""NVIDIA GPUs through NVML: each device's memory, and who uses it.

Never load this in a kernel: whether forks can still use CUDA afterwards is disputed.
"""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jupyter_memmagic.probes.gpu_device import GpuDevice

# Process lists hold a driver-wide lock for milliseconds, which stalls the work on the GPU.
_PROCESS_LIST_SHARE = 0.005
_PROCESS_LIST_MIN_INTERVAL_S = 0.1
_PROCESS_LIST_MAX_AGE_S = 2.0


@dataclass
class NvidiaDevice(GpuDevice):
    handle: Any = field(default=None, repr=False)
    memory_version: int | None = None
    listed_at: float = float("-inf")
    used_when_listed: int | None = None


class Nvml:
    """Reads NVIDIA's cards. With no driver, `devices` is empty and `fault` is None."""

    def __init__(self) -> None:
        self.devices: list[NvidiaDevice] = []
        self.fault: str | None = None
        self._list_cost_s = 0.0
        if not _library_may_exist():
            return
        try:
            import pynvml
        except ImportError:
            self.fault = "GPU figures are missing: the nvidia-ml-py package is not installed."
            return
        self._api = pynvml
        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
        except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
            return
        except pynvml.NVMLError as error:
            self.fault = f"GPU figures are missing: the NVIDIA driver answered “{error}”."
            return
        for index in range(count):
            try:
                self.devices += self._open(index)
            except pynvml.NVMLError_NoPermission:
                continue  # Schedulers hide other jobs' cards in this way.
            except pynvml.NVMLError as error:
                self.fault = f"GPU {index} is missing: the NVIDIA driver answered “{error}”."

    def refresh(self, insist: bool = False) -> None:
        """Read each device, and its process list if that is due or `insist` finds it outdated."""
        for device in self.devices:
            self._read_memory(device)
            if device.lists_all:  # The system has a better list.
                continue
            age = time.monotonic() - device.listed_at
            pause = max(_PROCESS_LIST_MIN_INTERVAL_S, self._list_cost_s / _PROCESS_LIST_SHARE)
            outdated = device.used is None or device.used != device.used_when_listed
            if age > max(pause, _PROCESS_LIST_MAX_AGE_S) or (outdated and (insist or age > pause)):
                self._read_processes(device)

    def _open(self, index: int) -> Iterator[NvidiaDevice]:
        api = self._api
        parent = api.nvmlDeviceGetHandleByIndex(index)
        for handle in self._mig_instances(parent) or [parent]:
            uuid, name = _text(api.nvmlDeviceGetUUID(handle)), _text(api.nvmlDeviceGetName(handle))
            yield NvidiaDevice(index, uuid, name, handle=handle, memory_version=api.nvmlMemory_v2)

    def _mig_instances(self, parent: Any) -> list[Any]:
        """Return the parts of a partitioned card, which answers only privileged users itself."""
        api = self._api
        try:
            if api.nvmlDeviceGetMigMode(parent)[0] != api.NVML_DEVICE_MIG_ENABLE:
                return []
            slots = api.nvmlDeviceGetMaxMigDeviceCount(parent)
        except api.NVMLError:
            return []
        instances = []
        for slot in range(slots):
            try:
                instances.append(api.nvmlDeviceGetMigDeviceHandleByIndex(parent, slot))
            except api.NVMLError:
                continue  # An empty slot.
        return instances

    def _read_memory(self, device: NvidiaDevice) -> None:
        api = self._api
        try:
            # Version 2 leaves out the driver's own reservation, as nvidia-smi does.
            memory = api.nvmlDeviceGetMemoryInfo(device.handle, device.memory_version)
        except (api.NVMLError_FunctionNotFound, api.NVMLError_NotSupported):
            if device.memory_version is not None and device.total is None:
                device.memory_version = None
                self._read_memory(device)
            else:
                device.used, device.shared_with_host = None, device.total is None
        except api.NVMLError as error:
            device.used = None
            device.fault = f"GPU {device.index} cannot be read: the driver answered “{error}”."
        else:
            device.fault, device.shared_with_host = None, not memory.total
            if memory.total:
                device.total, device.used = memory.total, memory.used

    def _read_processes(self, device: NvidiaDevice) -> None:
        started = time.monotonic()
        try:
            processes = self._list(device, "Compute")
        except self._api.NVMLError as error:
            device.by_pid = None
            device.no_process_reason = f"asked for its processes, the driver answered “{error}”"
        else:
            try:
                graphics = self._list(device, "Graphics")
            except self._api.NVMLError:
                graphics = {}
            # A process in both lists has the same bytes in each.
            device.by_pid, device.no_process_reason = graphics | processes, None
        device.shared_by_pid = device.by_pid if device.shared_with_host else None
        device.listed_at, device.used_when_listed = time.monotonic(), device.used
        self._list_cost_s = (device.listed_at - started) * len(self.devices)

    def _list(self, device: NvidiaDevice, kind: str) -> dict[int, int | None]:
        # The unversioned names raise an error that is no NVMLError on drivers without _v3.
        name = f"nvmlDeviceGet{kind}RunningProcesses"
        try:
            processes = getattr(self._api, f"{name}_v3")(device.handle)
        except self._api.NVMLError_FunctionNotFound:
            processes = getattr(self._api, f"{name}_v2")(device.handle)
        # Some drivers list a container's processes with zero bytes.
        return {process.pid: process.usedGpuMemory or None for process in processes}


def _library_may_exist() -> bool:
    """Look for the driver's library. Without it, importing pynvml would waste 5 MiB."""
    if sys.platform != "linux":
        # Where pynvml looks.
        places = ("WINDIR", "System32"), ("ProgramFiles", "NVIDIA Corporation/NVSMI")
        paths = (os.path.join(os.environ.get(base, ""), rest, "nvml.dll") for base, rest in places)
        return sys.platform == "win32" and any(map(os.path.exists, paths))
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return False
    return True


def _text(value: str | bytes) -> str:
    """Decode the bytes that older releases of pynvml return."""
    return value.decode() if isinstance(value, bytes) else value
