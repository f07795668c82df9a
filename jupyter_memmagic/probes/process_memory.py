"""What every system's reading of one process gives."""

from typing import NamedTuple, Protocol


class ProcessMemory(NamedTuple):
    resident: int | None = None
    resident_peak: int | None = None
    committed: int | None = None
    swap: int | None = None
    address_space: int | None = None
    committed_peak: int | None = None


class ProcessProbe(Protocol):
    def read(self) -> ProcessMemory: ...
    def reset_peak(self) -> bool: ...
    def close(self) -> None: ...
