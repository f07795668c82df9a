"""One of the kernel's child processes."""

from dataclasses import dataclass

from jupyter_memmagic.records.base import Record
from jupyter_memmagic.records.usage import Usage


@dataclass(frozen=True, slots=True, repr=False)
class Process(Record):
    """A child process and its memory.

    `host` is the RAM that it adds, so pages that it shares with the kernel are left out. `gpu` is
    what the driver lists for it on GPU `gpu_index`, the one where it has most.
    """

    name: str
    pid: int
    host: Usage
    gpu: Usage | None = None
    gpu_index: int | None = None
