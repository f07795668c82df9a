"""Puts each framework's allocator on the card that it really uses."""

import os
from dataclasses import replace

from jupyter_memmagic.probes.cuda_devices import guess_uuid, match_uuid, uuid_from_driver
from jupyter_memmagic.probes.frameworks.base import FrameworkDevice
from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.trace import Allocator, Gpu
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.tracing.evidence import Evidence

_VENDORS = {"cuda": "nvidia", "rocm": "amd", "xpu": "intel"}


class GpuTable:
    """The recorder's GPUs, then any device that only a framework knows."""

    def __init__(
        self, evidence: Evidence, cards: list[Message], devices: dict[str, FrameworkDevice]
    ) -> None:
        self.gpus: list[Gpu] = []
        self.unknown: dict[str, str] = {}
        self._evidence = evidence
        self._positions: dict[str, int] = {}
        for card in cards:
            self._add_card(card)
        for key, device in devices.items():
            self._add_allocator(key, device, cards)

    def index(self, key: str) -> int | None:
        return self.gpus[self._positions[key]].index if key in self._positions else None

    def timeline_name(self, figure: str) -> str | None:
        """In a timeline a GPU goes by its position in `Trace.gpus`."""
        on_gpu = figures.split_gpu_figure(figure)
        if on_gpu is None:
            return figure
        position = self._positions.get(on_gpu[0])
        return None if position is None else figures.gpu_figure(str(position), on_gpu[1])

    def _add_card(self, card: Message) -> None:
        uuid, position = card["uuid"], len(self.gpus)
        device = self._evidence.usage(figures.gpu_figure(uuid, figures.DEVICE))
        process = self._evidence.usage(figures.gpu_figure(uuid, figures.PROCESS))
        if device.after_bytes is None:
            shared = "it shares the host's RAM" if card["shared_with_host"] else None
            reason = card.get("no_device_reason") or shared or "the driver did not answer"
            self.unknown[f"gpus[{position}].device"] = reason
        if process.after_bytes is None:
            reason = card["no_process_reason"] or "the driver did not answer"
            self.unknown[f"gpus[{position}].process"] = reason
        self._positions[uuid] = position
        self.gpus.append(
            Gpu(
                index=card["index"],
                uuid=uuid,
                name=card["name"],
                total_bytes=card["total_bytes"],
                device=device,
                process=None if process.after_bytes is None else process,
                shared_with_host=card["shared_with_host"],
                shared=self._known(uuid, figures.SHARED),
                device_shared=self._known(uuid, figures.DEVICE_SHARED),
                shared_total_bytes=card.get("shared_total_bytes"),
            )
        )

    def _known(self, uuid: str, part: str) -> Usage | None:
        usage = self._evidence.usage(figures.gpu_figure(uuid, part))
        return None if usage.after_bytes is None else usage

    def _add_allocator(self, key: str, device: FrameworkDevice, cards: list[Message]) -> None:
        name = key.partition(":")[0]
        in_use = self._evidence.usage(figures.gpu_figure(key, name))
        reserved = self._evidence.usage(figures.gpu_figure(key, figures.reserved_part(name)))
        if not in_use.peak_bytes and not reserved.peak_bytes:
            return
        card = find_card(device, cards) or f"{device.kind}:{device.ordinal}"
        if card not in self._positions:
            self._add_framework_device(card, device, has_rivals=bool(_of_vendor(device, cards)))
        position = self._positions[key] = self._positions[card]
        gpu = self.gpus[position]
        allocators = [*gpu.allocators, Allocator(name, in_use, reserved)]
        gpu = replace(gpu, allocators=allocators)
        if device.shared_with_host:  # What Metal has handed to the process is all in one pool.
            gpu = replace(gpu, shared=reserved)
        elif gpu.uuid and gpu.uuid.startswith("PCI-"):  # Only a framework knows the model.
            total = gpu.total_bytes or (None if gpu.shared_with_host else device.total)
            gpu = replace(gpu, name=device.name or gpu.name, total_bytes=total)
        self.gpus[position] = gpu

    def _add_framework_device(self, card: str, device: FrameworkDevice, has_rivals: bool) -> None:
        position = self._positions[card] = len(self.gpus)
        if device.kind != "cuda":
            reason = "only its framework reports on this kind of GPU"
            reason = f"it is not certain which card {card} is" if has_rivals else reason
        elif has_rivals:
            reason = f"it is not certain which card {card} is; set CUDA_DEVICE_ORDER=PCI_BUS_ID"
        else:
            reason = "the NVIDIA driver's monitoring library did not answer"
        self.unknown[f"gpus[{position}].device"] = reason
        self.unknown[f"gpus[{position}].process"] = reason
        taken = {gpu.index for gpu in self.gpus}
        self.gpus.append(
            Gpu(
                index=max(taken) + 1 if device.ordinal in taken else device.ordinal,
                uuid=device.uuid,
                name=f"{device.name} ({card})" if device.name else card,
                total_bytes=device.total,
                device=Usage(),
                shared_with_host=device.shared_with_host,
            )
        )


def find_card(device: FrameworkDevice, cards: list[Message]) -> str | None:
    """The id under which the recorder knows a framework's device."""
    cards = _of_vendor(device, cards)
    if not cards:
        return None
    if cards[0]["uuid"].startswith(("GPU-", "MIG-")):
        uuid = device.uuid or uuid_from_driver(device.ordinal)
        return (uuid and match_uuid(uuid, cards)) or guess_uuid(device.ordinal, cards, os.environ)
    if device.address and cards[0]["uuid"].startswith("PCI-"):
        cards = [card for card in cards if card["uuid"] == f"PCI-{device.address}"]
    elif len(cards) > 1:
        cards = [card for card in cards if card["name"] == device.name]
    return str(cards[0]["uuid"]) if len(cards) == 1 else None


def _of_vendor(device: FrameworkDevice, cards: list[Message]) -> list[Message]:
    return [card for card in cards if card["vendor"] == _VENDORS.get(device.kind)]
