"""Answers the endpoint's questions on worker threads, so the server's loop never waits."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from jupyter_memmagic.journal.reader import JournalError, Position
from jupyter_memmagic.live.feed import update_since
from jupyter_memmagic.live.finder import find_journal
from jupyter_memmagic.live.survey import GpuSurvey, HostSurvey, KernelFamily, swap_total
from jupyter_memmagic.live.updates import PROTOCOL, CardUse, KernelUse, LimitUse, Update
from jupyter_memmagic.probes.process_memory import ProcessMemory
from jupyter_memmagic.safety import faults

_Result = TypeVar("_Result")
_Host = tuple[LimitUse | None, int | None, dict[int, KernelFamily]]
_Gpus = tuple[list[CardUse], list[str]]

_HOST_MAX_AGE_S = 0.2
_GPU_MAX_AGE_S = 0.5
_GPU_PATIENCE_S = 0.15
_GPU_GIVE_UP_S = 10.0
_FIND_AGAIN_S = 0.5


class KernelInfo(NamedTuple):
    """A kernel as the server lists it. `pid` is None for one on another machine."""

    id: str
    name: str
    path: str | None
    pid: int | None


class _SharedReading(Generic[_Result]):
    """A reading that all requests share, taken by at most one thread at a time.

    The thread is a daemon, not an executor's: a hung driver must not keep the server alive.
    """

    def __init__(self, max_age_s: float) -> None:
        self.latest: _Result | None = None
        self.started_at = float("-inf")
        self._max_age_s = max_age_s
        self._future: Future[_Result] | None = None

    def refresh(self, read: Callable[[], _Result]) -> "asyncio.Future[_Result]":
        outdated = time.monotonic() - self.started_at > self._max_age_s
        if self._future is None or (outdated and self._future.done()):
            self._future, self.started_at = Future(), time.monotonic()
            self._future.set_running_or_notify_cancel()
            threading.Thread(target=self._take, args=(read, self._future), daemon=True).start()
        return asyncio.wrap_future(self._future)

    def _take(self, read: Callable[[], _Result], future: "Future[_Result]") -> None:
        try:
            self.latest = result = read()
        except Exception as error:
            faults.log("A reading of the server failed.", error)
            future.set_exception(error)
        else:
            future.set_result(result)


class Monitor:
    """Builds the endpoint's answers from readings that all requests share."""

    def __init__(self) -> None:
        self._host_survey, self._gpu_survey = HostSurvey(), GpuSurvey()
        self._host: _SharedReading[_Host] = _SharedReading(_HOST_MAX_AGE_S)
        self._gpus: _SharedReading[_Gpus] = _SharedReading(_GPU_MAX_AGE_S)
        self._journals: dict[tuple[str, int | None], tuple[float, Path | None]] = {}

    async def overview(self, kernels: list[KernelInfo]) -> Update:
        limit, swap, measured = await self._host.refresh(lambda: self._read_host(kernels))
        families = {k.id: measured[k.pid].pids for k in kernels if k.pid and k.pid in measured}
        gpus, gpu_faults = await self._read_gpus(families)
        return {
            "protocol": PROTOCOL,
            "now": time.time(),
            "limit": limit,
            "swap_total_bytes": swap,
            "gpus": gpus,
            "faults": gpu_faults,
            "kernels": [_describe(kernel, measured.get(kernel.pid or 0)) for kernel in kernels],
        }

    async def with_journal(
        self, update: Update, kernel: KernelInfo, cursor: Position | None
    ) -> Update:
        path = self._journal_of(kernel)
        try:
            journal = await asyncio.to_thread(update_since, path, cursor) if path else None
        except JournalError as error:
            fault = f"The recording of this kernel cannot be read: {error}."
            return {**update, "journal": None, "journal_fault": fault}
        return {**update, "journal": journal}

    def _journal_of(self, kernel: KernelInfo) -> Path | None:
        return self._journals.get((kernel.id, kernel.pid), (0, None))[1]

    def _read_host(self, kernels: list[KernelInfo]) -> _Host:
        limit, measured = self._host_survey.read({k.pid for k in kernels if k.pid})
        journals, now = {}, time.monotonic()
        for kernel in kernels:
            key = (kernel.id, kernel.pid)
            if key in self._journals and now - self._journals[key][0] < _FIND_AGAIN_S:
                journals[key] = self._journals[key]
            elif kernel.pid and kernel.pid in measured:
                journals[key] = (now, find_journal(kernel.id, measured[kernel.pid].pids))
        self._journals = journals
        return limit, swap_total(), measured

    async def _read_gpus(self, families: dict[str, frozenset[int]]) -> _Gpus:
        """Return the GPUs and any faults. While a driver is slow, its last reading serves."""
        reading = self._gpus.refresh(lambda: self._gpu_survey.read(families))
        waited_s = time.monotonic() - self._gpus.started_at
        await asyncio.wait([reading], timeout=max(0.001, _GPU_PATIENCE_S - waited_s))
        if reading.done():
            error = reading.exception()
            return ([], [f"GPU memory cannot be read: {error!r}"]) if error else reading.result()
        if waited_s > _GPU_GIVE_UP_S:
            return [], ["GPU memory is not shown, because the GPU driver is not answering."]
        return self._gpus.latest or ([], [])


def _describe(kernel: KernelInfo, family: KernelFamily | None) -> KernelUse:
    memory = family.memory if family else ProcessMemory()
    return {
        "id": kernel.id,
        "name": kernel.name,
        "path": kernel.path,
        "pid": kernel.pid,
        "resident_bytes": memory.resident,
        "children_bytes": family.children_bytes if family else None,
        "committed_bytes": memory.committed,
        "swap_bytes": memory.swap,
    }
