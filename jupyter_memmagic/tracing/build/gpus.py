"""Puts each framework's allocator on the card that it really uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jupyter_memmagic.probes.cuda_devices import find_card, of_vendor
from jupyter_memmagic.probes.frameworks.base import FrameworkDevice
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.gpu import Allocator, Card, Gpu, build_gpu
from jupyter_memmagic.records.usage import Usage, movement
from jupyter_memmagic.tracing.build.readings import Readings
from jupyter_memmagic.tracing.measure.measurements import Measurements

_NO_ANSWER = "the driver did not answer"


class GpuFigure(NamedTuple):
    figure: str
    gpu_index: int
    part: str


@dataclass(slots=True)
class _Slot:
    card: Card
    allocators: list[Allocator] = field(default_factory=list)
    # What Metal has handed to the process, which is all in the host's pool.
    shared: Usage | None = None


class GpuTable:
    """The recorder's GPUs, then any device that only a framework knows."""

    def __init__(self, measured: Measurements, readings: Readings, cards: Sequence[Card]) -> None:
        self._readings = readings
        self._slots = [_Slot(card) for card in cards]
        self._positions = {card["uuid"]: position for position, card in enumerate(cards)}
        for key, device in measured.devices.items():
            name = key.partition(":")[0]
            in_use = readings.usage(figures.gpu_figure(key, name))
            reserved = readings.usage(figures.gpu_figure(key, figures.reserved_part(name)))
            if in_use.peak_bytes or reserved.peak_bytes:
                uuid = find_card(device, cards, measured.cuda_environment)
                self._positions[key] = self._position(uuid, device, bool(of_vendor(device, cards)))
                allocator = _with_counts(Allocator(name, in_use, reserved), key, measured)
                _add(self._slots[self._positions[key]], allocator, device)
        self.gpus = [self._gpu(slot) for slot in self._slots]

    def unknown(self) -> dict[str, str]:
        """Return the reason for each figure that is missing."""
        reasons = {}
        for position, (gpu, slot) in enumerate(zip(self.gpus, self._slots, strict=True)):
            if gpu.device.after_bytes is None:
                reason = "it shares the host's RAM" if gpu.shared_with_host else _NO_ANSWER
                reasons[f"gpus[{position}].device"] = slot.card.get("no_device_reason") or reason
            if gpu.process is None:
                reason = slot.card.get("no_process_reason") or _NO_ANSWER
                reasons[f"gpus[{position}].process"] = reason
        return reasons

    def most_moved(self, usages: Mapping[str, Usage]) -> GpuFigure | None:
        """Return the figure that moved most, of those that belong to a known GPU."""
        for figure in sorted(usages, key=lambda figure: -movement(usages[figure])):
            key, part = figures.split_gpu_figure(figure) or ("", "")
            if key in self._positions:
                return GpuFigure(figure, self.gpus[self._positions[key]].index, part)
        return None

    def timeline_name(self, figure: str) -> str | None:
        """Return a figure's name in a timeline, where a GPU goes by its place in `Trace.gpus`."""
        on_gpu = figures.split_gpu_figure(figure)
        if on_gpu is None:
            return figure
        position = self._positions.get(on_gpu[0])
        return None if position is None else figures.gpu_figure(str(position), on_gpu[1])

    def _position(self, uuid: str | None, device: FrameworkDevice, has_rivals: bool) -> int:
        key = uuid or f"{device.kind}:{device.ordinal}"
        if key not in self._positions:
            taken = {slot.card["index"] for slot in self._slots}
            index = max(taken) + 1 if device.ordinal in taken else device.ordinal
            self._positions[key] = len(self._slots)
            self._slots.append(_Slot(_framework_card(index, key, device, has_rivals)))
        return self._positions[key]

    def _gpu(self, slot: _Slot) -> Gpu:
        def usage_of(part: str) -> Usage:
            own = slot.shared if part == figures.SHARED else None
            return own or self._readings.usage(figures.gpu_figure(slot.card["uuid"], part))

        return build_gpu(slot.card, usage_of, slot.allocators)


def _with_counts(allocator: Allocator, key: str, measured: Measurements) -> Allocator:
    before, after = measured.allocators_before.get(key), measured.allocators_after.get(key)
    if after is None:
        return allocator

    def since(count: int | None, earlier: int | None) -> int | None:
        """Return the rise, or 0 if the user's code has reset the count."""
        return None if count is None else max(0, count - (earlier or 0))

    return replace(
        allocator,
        split_bytes=after.split,
        retries=since(after.retries, before.retries if before else 0),
        refusals=since(after.refusals, before.refusals if before else 0),
        preallocates=after.preallocates,
    )


def _add(slot: _Slot, allocator: Allocator, device: FrameworkDevice) -> None:
    slot.allocators.append(allocator)
    card = slot.card
    if device.shared_with_host:
        slot.shared = allocator.reserved
    elif card["uuid"].startswith("PCI-"):  # Only a framework knows the model.
        total = card["total_bytes"] or (None if card.get("shared_with_host") else device.total)
        slot.card = {**card, "name": device.name or card["name"], "total_bytes": total}


def _framework_card(index: int, key: str, device: FrameworkDevice, has_rivals: bool) -> Card:
    if has_rivals:
        advice = "; set CUDA_DEVICE_ORDER=PCI_BUS_ID" if device.kind == "cuda" else ""
        reason = f"it is not certain which card {key} is{advice}"
    elif device.kind == "cuda":
        reason = "the NVIDIA driver's monitoring library did not answer"
    else:
        reason = "only its framework reports on this kind of GPU"
    return Card(
        index=index,
        uuid=device.uuid or "",
        name=f"{device.name} ({key})" if device.name else key,
        total_bytes=device.total,
        shared_with_host=device.shared_with_host,
        no_device_reason=reason,
        no_process_reason=reason,
    )
