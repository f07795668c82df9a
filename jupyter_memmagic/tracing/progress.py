"""Tells the journal what only the kernel can see while a cell runs: its line and allocators."""

import time
from collections.abc import Callable

from jupyter_memmagic.recorder.channel import Message
from jupyter_memmagic.records import figures
from jupyter_memmagic.tracing.gpus import find_card
from jupyter_memmagic.tracing.meter import Meter
from jupyter_memmagic.tracing.recorder_link import RecorderLink
from jupyter_memmagic.tracing.recording import Recording
from jupyter_memmagic.tracing.sources import Sources
from jupyter_memmagic.tracing.span import Reading

_INTERVAL_S = 0.24


class Progress:
    def __init__(self, link: RecorderLink, meter: Meter, sources: Sources) -> None:
        self._link, self._meter, self._sources = link, meter, sources
        self._allocators: list[Message] = []
        self._told_at = 0.0

    def tell_if_due(self, recording: Recording, read: Callable[[], Reading]) -> None:
        if time.monotonic() - self._told_at >= _INTERVAL_S:
            self._told_at = time.monotonic()
            self._tell_line(recording)
            self.tell_allocators(read())

    def tell_allocators(self, reading: Reading) -> None:
        items = []
        for key, device in self._meter.devices.items():
            name = key.partition(":")[0]
            in_use = reading.get(figures.gpu_figure(key, name))
            reserved = reading.get(figures.gpu_figure(key, figures.reserved_part(name)))
            if in_use and (in_use.size or (reserved and reserved.size)):
                items.append(
                    {
                        "name": name,
                        "gpu": find_card(device, self._link.cards()),
                        "device_name": device.name or key,
                        "total_bytes": device.total,
                        "shared_with_host": device.shared_with_host,
                        "in_use_bytes": in_use.size,
                        "reserved_bytes": reserved.size if reserved else None,
                    }
                )
        if items != self._allocators:
            self._allocators = items
            self._link.note("allocators", items=items)

    def _tell_line(self, recording: Recording) -> None:
        """The cell's own line that is running, which may lie inside a loop."""
        for place in self._sources.stack(recording.thread)[:1]:
            if self._sources.cell(place.filename):
                self._link.line(recording.number, *self._sources.locate(place.filename, place.line))
