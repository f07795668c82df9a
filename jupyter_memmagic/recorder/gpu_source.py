"""Turns the GPUs' lists of processes into figures for the kernel and its children."""

from jupyter_memmagic.probes.children import ChildrenProbe
from jupyter_memmagic.probes.cuda_devices import may_use_nvidia
from jupyter_memmagic.probes.gpu_device import GpuDevice
from jupyter_memmagic.probes.gpus import Gpus
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.gpu import Card

_UNLISTED = (
    "the driver does not list this kernel: it has not used the GPU, "
    "or it runs in a container or WSL"
)
_UNSIZED = "the driver lists this kernel without its size, as it does under WSL and Windows"


class GpuSource:
    def __init__(self, pid: int, children: ChildrenProbe) -> None:
        self._pid, self._children = pid, children
        self._gpus: Gpus | None = None
        self._seen_in_list = False
        # For each id that the driver has listed, whether it is surely another program's.
        self._is_stranger: dict[int, bool] = {}

    @property
    def absent(self) -> bool:
        return self._gpus is not None and not self._gpus.devices

    def read(self, insist: bool) -> Sizes:
        self._gpus = self._gpus or Gpus()
        family = self._children.pids | {self._pid}
        self._gpus.refresh(family, insist)
        sizes = {}
        for device in self._gpus.devices:
            parts = {figures.DEVICE: device.used, figures.DEVICE_SHARED: device.shared_used}
            self._note_strangers(device, family)
            for part, size in (parts | self._ours(device, family)).items():
                if size is not None:
                    sizes[figures.gpu_figure(device.uuid, part)] = size
        return sizes

    def is_trusted(self, figure: str) -> bool:
        """Return whether a figure can be believed.

        Absence from NVML's lists means zero only once the driver has listed us. Until then its
        process ids may belong to the host of a container.
        """
        if self._seen_in_list or not figure.endswith(figures.OURS):
            return True
        return any(d.lists_all and f"|{d.uuid}|" in figure for d in self._devices())

    def are_unused(self, sizes: Sizes) -> bool:
        """Whether the kernel is known to hold nothing on any GPU, as on most laptops."""
        ours = (
            sizes.get(figures.gpu_figure(device.uuid, part)) if device.lists_all else None
            for device in self._devices()
            for part in (figures.PROCESS, figures.SHARED)
        )
        return all(size == 0 for size in ours)

    def of_child(self, pid: int) -> Sizes:
        """Return what one process had on each GPU at the latest reading."""
        sizes = ((device.uuid, (device.by_pid or {}).get(pid)) for device in self._devices())
        return {figures.gpu_figure(uuid, figures.PROCESS): size for uuid, size in sizes if size}

    def describe(self, with_shares: bool = True) -> list[Card]:
        """Return the cards. The journal leaves out the shares, which change all the time."""
        cards = [self._describe(device) for device in self._devices()]
        for card, device in zip(cards, self._devices() if with_shares else (), strict=False):
            sizes = [(pid, size) for pid, size in (device.by_pid or {}).items() if size]
            card["others_bytes"] = sum(size for pid, size in sizes if self._is_stranger.get(pid))
            card["children_bytes"] = sum(size for pid, size in sizes if pid in self._children.pids)
        return cards

    def faults(self) -> list[str]:
        return self._gpus.faults() if self._gpus else []

    def _devices(self) -> list[GpuDevice]:
        return self._gpus.devices if self._gpus else []

    def _note_strangers(self, device: GpuDevice, family: frozenset[int]) -> None:
        """Note which listed processes are other programs'.

        In a container no id is ours. But what came before we loaded the driver is not us.
        """
        listed = () if self._seen_in_list or device.lists_all else device.by_pid or ()
        if new := [pid for pid in listed if pid not in self._is_stranger]:
            self._is_stranger |= dict.fromkeys(new, not any(map(may_use_nvidia, family)))

    def _ours(self, device: GpuDevice, family: frozenset[int]) -> dict[str, int]:
        if device.by_pid is None:
            return {}
        ours = [size for pid, size in device.by_pid.items() if pid in family]
        if None in ours:
            device.no_process_reason = _UNSIZED
            return {}
        self._seen_in_list |= bool(ours) and not device.lists_all
        device.no_process_reason = None
        parts = {figures.PROCESS: sum(filter(None, ours))}
        if device.shared_by_pid is not None:
            parts[figures.SHARED] = sum(device.shared_by_pid.get(pid) or 0 for pid in family)
        return parts

    def _describe(self, device: GpuDevice) -> Card:
        unlisted = None if self._seen_in_list or device.lists_all else _UNLISTED
        return {**device.describe(), "no_process_reason": device.no_process_reason or unlisted}
