"""AMD and Intel GPUs on Linux: the whole device from sysfs, each process from DRM's fdinfo."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterator

from jupyter_memmagic.probes.gpu_device import GpuDevice, Split
from jupyter_memmagic.probes.procfs import read_file, read_number

_VENDORS = {"amdgpu": "amd", "i915": "intel", "xe": "intel"}
# Intel's integrated graphics always has this address.
_INTEL_INTEGRATED = "0000:00:02.0"
_DESCRIPTORS_MAX_AGE_S = 0.5
_SIZE = re.compile(rb"(?m)^drm-(resident|memory)-([\w-]+):\s*(\d+)(?: ([KM])iB)?\s*$")
_UNITS = {b"": 1, b"K": 2**10, b"M": 2**20}
# "Stolen" memory is set aside at boot, so like a card's own it is not the system's RAM.
_DEDICATED = (b"vram", b"local", b"stolen")
_SHARED = (b"gtt", b"system", b"cpu")


class Drm:
    def __init__(self) -> None:
        self.devices: list[GpuDevice] = []
        self._folders: dict[str, str] = {}
        self._by_node: dict[str, GpuDevice] = {}
        self._open: dict[int, list[tuple[str, GpuDevice]]] = {}
        self._listed_at = float("-inf")
        # A container sees all of the host's cards in sysfs, but only its own in /dev.
        for node in sorted(_list("/dev/dri"), key=lambda name: (len(name), name)):
            self._add(node, f"/sys/class/drm/{node}/device")

    def refresh(self, pids: Collection[int], insist: bool) -> None:
        if not self.devices:
            return
        # A descriptor is cheap to read, but finding it means looking at all the others.
        outdated = time.monotonic() - self._listed_at > _DESCRIPTORS_MAX_AGE_S
        if insist or outdated or self._open.keys() != set(pids):
            self._open = {pid: list(self._descriptors(pid)) for pid in sorted(pids)}
            self._listed_at = time.monotonic()
        for device in self.devices:
            if device.vendor == "amd":
                device.take_whole(_read_amd(self._folders[device.uuid], "used"))
            self._read_processes(device)

    def _add(self, node: str, folder: str) -> None:
        about = dict(re.findall(r"(?m)^(\w+)=(.*)$", read_file(f"{folder}/uevent").decode()))
        vendor, address = _VENDORS.get(about.get("DRIVER", "")), about.get("PCI_SLOT_NAME")
        if not vendor or not address:
            return
        uuid = f"PCI-{address}"
        if uuid not in self._folders:
            self._folders[uuid] = folder
            self.devices.append(_describe(uuid, vendor, about.get("PCI_ID", ""), folder))
        self._by_node[f"/dev/dri/{node}"] = next(d for d in self.devices if d.uuid == uuid)

    def _descriptors(self, pid: int) -> Iterator[tuple[str, GpuDevice]]:
        for number in _list(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if device := self._by_node.get(os.readlink(f"/proc/{pid}/fd/{number}")):
                    yield f"/proc/{pid}/fdinfo/{number}", device

    def _read_processes(self, device: GpuDevice) -> None:
        splits: dict[int, Split] = {}
        # A copied or inherited descriptor is the same client, and the same memory.
        clients: set[bytes] = set()
        for pid, descriptors in self._open.items():
            for path in (path for path, opened in descriptors if opened is device):
                content = read_file(path)
                client = re.search(rb"(?m)^drm-client-id:\s*(\d+)", content)
                if split := _read_client(content):
                    if not client or client[1] not in clients:
                        splits[pid] = split.plus(splits.get(pid))
                    clients.update(client.groups() if client else ())
                elif self._still_open(path):
                    device.take_processes(None)
                    device.no_process_reason = "this Linux is too old to give a process's share"
                    return
        device.take_processes(splits)
        device.no_process_reason = None

    def _still_open(self, path: str) -> bool:
        try:
            return os.readlink(path.replace("/fdinfo/", "/fd/")) in self._by_node
        except OSError:
            return False


def _describe(uuid: str, vendor: str, pci_id: str, folder: str) -> GpuDevice:
    device = GpuDevice(0, uuid, "", vendor, lists_all=True)
    if vendor == "amd":
        # The driver gives only an APU a northbridge voltage.
        sensors = (f"{folder}/hwmon/{name}/in1_label" for name in _list(f"{folder}/hwmon"))
        device.shared_with_host = any(read_file(path).startswith(b"vddnb") for path in sensors)
        if capacity := _read_amd(folder, "total"):
            device.take_capacity(*capacity)
    else:
        device.shared_with_host = uuid.endswith(_INTEL_INTEGRATED)
        device.no_device_reason = "Intel's driver gives no figure for the whole device"
    maker, kind = {"amd": "AMD", "intel": "Intel"}[vendor], "integrated " * device.shared_with_host
    product = read_file(f"{folder}/product_name").decode(errors="replace").strip()
    device.name = product or f"{maker} {kind}GPU {pci_id.lower()}".strip()
    return device


def _read_amd(folder: str, figure: str) -> Split | None:
    vram, gtt = (read_number(f"{folder}/mem_info_{region}_{figure}") for region in ("vram", "gtt"))
    return None if vram is None or gtt is None else Split(vram, gtt)


def _read_client(content: bytes) -> Split | None:
    # amdgpu's `drm-memory` is an older name for `drm-resident`, and the later one sorted wins.
    regions = {r: int(size) * _UNITS[unit] for _, r, size, unit in sorted(_SIZE.findall(content))}
    if not regions:
        return None
    return Split(
        sum(size for region, size in regions.items() if region.startswith(_DEDICATED)),
        sum(size for region, size in regions.items() if region.startswith(_SHARED)),
    )


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
