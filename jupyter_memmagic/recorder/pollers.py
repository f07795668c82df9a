"""Readings that can be slow or hang. Each source has a thread, so the sampling never waits."""

import threading
import time
from collections.abc import Callable
from typing import Any

from jupyter_memmagic.probes.children import ChildrenProbe
from jupyter_memmagic.probes.nvml import NvidiaDevice, Nvml
from jupyter_memmagic.records import figures

Sizes = dict[str, int]

_IDLE_INTERVAL_S = 1.0
_SHARE_OF_A_CORE = 0.004
_STALE_AFTER_S = 10.0


class Poller:
    """Calls `read(insist)` at a pace set by its cost, and keeps the latest result."""

    def __init__(self, read: Callable[[bool], Sizes], busy_interval_s: float) -> None:
        self._busy = False
        self.error: str | None = None
        self._read, self._busy_interval_s = read, busy_interval_s
        self._sizes: Sizes = {}
        self._reading_since: float | None = None
        self._changed = threading.Condition()
        self._requested, self._served = 1, 0
        self._insist = False
        threading.Thread(target=self._run, daemon=True).start()

    def latest(self) -> Sizes:
        since = self._reading_since
        return {} if since and time.monotonic() - since > _STALE_AFTER_S else self._sizes

    def set_busy(self, busy: bool) -> None:
        with self._changed:
            self._busy = busy
            if busy:
                self._changed.notify_all()

    def request(self, insist: bool) -> None:
        with self._changed:
            self._requested += 1
            self._insist |= insist
            self._changed.notify_all()

    def wait(self, deadline: float) -> bool:
        """Whether a reading that began after the last request has come by the deadline."""
        with self._changed:
            return self._changed.wait_for(
                lambda: self._served == self._requested, max(0, deadline - time.monotonic())
            )

    def _run(self) -> None:
        cheapest = 0.0
        while True:
            with self._changed:
                self._wait_for_turn(shortest_pause_s=cheapest / _SHARE_OF_A_CORE)
                serving, insist, self._insist = self._requested, self._insist, False
            self._reading_since, started = time.monotonic(), time.thread_time()
            try:
                self._sizes, self.error = self._read(insist), None
            except Exception as error:
                self._sizes, self.error = {}, f"{type(error).__name__}: {error}"
            self._reading_since = None
            # The sources budget their own costly steps, so the pace follows the usual cost.
            cheapest = min(time.thread_time() - started, 1.2 * cheapest + 1e-5)
            with self._changed:
                self._served = serving
                self._changed.notify_all()

    def _wait_for_turn(self, shortest_pause_s: float) -> None:
        since = time.monotonic()
        while self._served == self._requested:
            interval = self._busy_interval_s if self._busy else _IDLE_INTERVAL_S
            left = since + max(interval, shortest_pause_s) - time.monotonic()
            if left <= 0:
                return
            self._changed.wait(left)


class GpuSource:
    """Turns NVML's process lists into the figure for the kernel and its children."""

    def __init__(self, pid: int, children: ChildrenProbe) -> None:
        self._pid, self._children = pid, children
        self._nvml: Nvml | None = None
        self._seen_in_list = False

    @property
    def absent(self) -> bool:
        return self._nvml is not None and not self._nvml.devices

    def read(self, insist: bool) -> Sizes:
        self._nvml = self._nvml or Nvml()
        self._nvml.refresh(insist)
        family = self._children.pids | {self._pid}
        sizes = {}
        for device in self._nvml.devices:
            if device.used is not None:
                sizes[figures.gpu_figure(device.uuid, figures.DEVICE)] = device.used
            ours = [size for pid, size in (device.by_pid or {}).items() if pid in family]
            if device.by_pid is None:
                continue
            if None in ours:
                device.no_process_reason = "the driver lists this kernel without its size"
                continue
            self._seen_in_list |= bool(ours)
            device.no_process_reason = None
            sizes[figures.gpu_figure(device.uuid, figures.PROCESS)] = sum(filter(None, ours))
        return sizes

    def is_trusted(self, figure: str) -> bool:
        """Absence from a process list means zero only once the driver has listed us.

        Until then its process ids may belong to the host of a container.
        """
        return self._seen_in_list or not figure.endswith(f"|{figures.PROCESS}")

    def describe(self) -> list[dict[str, Any]]:
        return [self._describe(device) for device in (self._nvml.devices if self._nvml else ())]

    def faults(self) -> list[str]:
        if self._nvml is None:
            return []
        faults = [self._nvml.fault, *(device.fault for device in self._nvml.devices)]
        return [fault for fault in faults if fault]

    def _describe(self, device: NvidiaDevice) -> dict[str, Any]:
        unlisted = (
            "the driver does not list this kernel: it has not used the GPU, "
            "or it runs in a container or WSL"
        )
        return {
            "index": device.index,
            "uuid": device.uuid,
            "name": device.name,
            "total_bytes": device.total,
            "shared_with_host": device.shared_with_host,
            "no_process_reason": device.no_process_reason
            or (None if self._seen_in_list else unlisted),
        }
