"""PyTorch's allocations on CUDA, from its allocator's history."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from jupyter_memmagic.probes.frameworks.base import imported
from jupyter_memmagic.tracing.deep.allocation import Allocation
from jupyter_memmagic.tracing.sources import Place, Stack

# For each device. Reading an entry back takes about 1 KiB of RAM.
MAX_ENTRIES = 100_000

_Entry = dict[str, Any]


class CudaHistory:
    """Records PyTorch's allocations, from when the user's code starts CUDA."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self._is_asked = self._is_recording = self._is_over = False

    def start(self) -> None:
        """Ask PyTorch to record. Call it again if PyTorch may have been imported since."""
        if not self._is_asked and (torch := imported("torch")):
            self._is_asked = True
            torch.cuda._lazy_call(self._record)

    def finish(self) -> list[Allocation]:
        was_recording, self._is_recording, self._is_over = self._is_recording, False, True
        if not was_recording:
            return []
        memory = imported("torch").cuda.memory
        try:
            histories = memory._snapshot()["device_traces"]
        finally:
            memory._record_memory_history(None)
        if any(len(entries) >= MAX_ENTRIES for entries in histories):
            self.notices.append(f"Stacks for the GPU cover only its last {MAX_ENTRIES:,} events.")
        return [one for n, entries in enumerate(histories) for one in replay(f"cuda:{n}", entries)]

    def _record(self) -> None:
        """Begin to record. It must not raise, since PyTorch may call it in the user's code."""
        torch = imported("torch")
        try:
            if self._is_over:
                return
            if torch._C._cuda_isHistoryEnabled():
                self.notices.append("Stacks for the GPU are missing: your code records them.")
                return
            torch.cuda.memory._record_memory_history(
                "all", context="alloc", stacks="python", max_entries=MAX_ENTRIES
            )
            self._is_recording = True
        except RuntimeError as error:  # Only the native allocator keeps a history.
            self.notices.append(f"Stacks for the GPU are missing: {str(error).splitlines()[0]}")


def replay(device: str, entries: Sequence[_Entry]) -> Iterator[Allocation]:
    """Yield the blocks alive at the peak and at the end. Older ones only move the peak."""
    signs = {"alloc": 1, "free_requested": -1}
    events = [entry for entry in entries if entry["action"] in signs]
    levels = list(accumulate(signs[entry["action"]] * entry["size"] for entry in events))
    peak = levels.index(max(levels)) if levels else 0
    alive: dict[int, _Entry] = {}
    for position, entry in enumerate(events):
        if entry["action"] == "alloc":
            alive[entry["addr"]] = entry
        else:
            alive.pop(entry["addr"], None)
        if position == peak:
            yield from (Allocation(device, _stack(e), peak_bytes=e["size"]) for e in alive.values())
    yield from (Allocation(device, _stack(e), kept_bytes=e["size"]) for e in alive.values())


def _stack(entry: _Entry) -> Stack:
    frames = reversed(entry.get("frames", ()))
    return tuple(Place(frame["filename"], frame["line"], frame["name"]) for frame in frames)
