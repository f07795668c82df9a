"""Every adapter on Windows, joined to NVML's card where it is one."""

from collections.abc import Collection, Sequence

from jupyter_memmagic.probes.gpu_device import GpuDevice
from jupyter_memmagic.probes.windows.adapters import Adapter, list_adapters


class WindowsGpus:
    """Reads GPUs from Windows' counters.

    `devices` has the adapters that NVML lacks. NVML's cards get the figures that they lack.
    """

    def __init__(self, cards: Sequence[GpuDevice]) -> None:
        self.devices: list[GpuDevice] = []
        self._cards: dict[int, GpuDevice] = {}
        self._others: dict[int, GpuDevice] = {}
        adapters = list_adapters()
        for adapter in adapters:
            self._join(adapter, cards, [a.name for a in adapters].count(adapter.name))
        self._counters = None
        if self._cards or self._others:
            from jupyter_memmagic.probes.windows.counters import CounterError, GpuCounters

            self._error = CounterError
            try:
                self._counters = GpuCounters()
            except CounterError as error:
                self._fail(str(error))

    def refresh(self, pids: Collection[int], insist: bool) -> None:
        if self._counters is None:
            return
        try:
            readings = self._counters.read()
        except self._error as error:
            self._fail(str(error))
            return
        for luid, device in (self._cards | self._others).items():
            users = readings.get(luid, {})
            whole = users.get(None)
            by_pid = {pid: split for pid, split in users.items() if pid is not None}
            if luid in self._others:
                device.take_whole(whole)
            else:  # NVML's own figure is the one that nvidia-smi shows.
                device.shared_used = whole.shared if whole else None
            device.take_processes(by_pid if whole else None)
            reason = None if whole else "Windows' GPU counters do not list this adapter"
            device.no_device_reason = device.no_process_reason = reason

    def _join(self, adapter: Adapter, cards: Sequence[GpuDevice], namesakes: int) -> None:
        """Match an adapter to NVML's card by name, their only common key, or add it as new."""
        if adapter.vendor != "nvidia" or not cards:
            device = GpuDevice(0, f"LUID-{adapter.luid:016x}", adapter.name, adapter.vendor)
            device.shared_with_host = adapter.integrated
            device.take_capacity(adapter.dedicated, adapter.shared)
            device.lists_all, self._others[adapter.luid] = True, device
            self.devices.append(device)
            return
        named = [card for card in cards if card.name == adapter.name]
        # Older drivers leave the maker's name out of one of the two.
        named = named or [card for card in cards if adapter.name.endswith(card.name)]
        if len(named) == namesakes == 1:
            named[0].lists_all, named[0].shared_total = True, adapter.shared
            self._cards[adapter.luid] = named[0]

    def _fail(self, reason: str) -> None:
        for device in self._others.values():
            device.take_whole(None)
        for device in (self._cards | self._others).values():
            device.take_processes(None)
            device.shared_used = None
            device.no_device_reason = device.no_process_reason = reason
