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


class GpuTable:
    """NVML's cards, then any device that only a framework knows."""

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
            self.unknown[f"gpus[{position}].device"] = shared or "the driver did not answer"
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
            )
        )

    def _add_allocator(self, key: str, device: FrameworkDevice, cards: list[Message]) -> None:
        name = key.partition(":")[0]
        in_use = self._evidence.usage(figures.gpu_figure(key, name))
        reserved = self._evidence.usage(figures.gpu_figure(key, figures.reserved_part(name)))
        if not in_use.peak_bytes and not reserved.peak_bytes:
            return
        card = find_card(device, cards) or f"{device.kind}:{device.ordinal}"
        if card not in self._positions:
            self._add_framework_device(card, device, numbered_by_nvml=bool(cards))
        position = self._positions[key] = self._positions[card]
        gpu = self.gpus[position]
        allocators = [*gpu.allocators, Allocator(name, in_use, reserved)]
        self.gpus[position] = replace(gpu, allocators=allocators)

    def _add_framework_device(
        self, card: str, device: FrameworkDevice, numbered_by_nvml: bool
    ) -> None:
        position = self._positions[card] = len(self.gpus)
        if device.kind != "cuda":
            reason = "only its framework reports on this kind of GPU"
        elif numbered_by_nvml:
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
                shared_with_host=device.kind == "mps",
            )
        )


def find_card(device: FrameworkDevice, cards: list[Message]) -> str | None:
    """The UUID under which NVML knows a framework's device."""
    if device.kind != "cuda" or not cards:
        return None
    uuid = device.uuid or uuid_from_driver(device.ordinal)
    return (uuid and match_uuid(uuid, cards)) or guess_uuid(device.ordinal, cards, os.environ)
