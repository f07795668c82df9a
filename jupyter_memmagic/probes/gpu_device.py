"""A GPU as any source of readings describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from jupyter_memmagic.records.gpu import Card

VENDORS = {0x10DE: "nvidia", 0x1002: "amd", 0x8086: "intel"}


class Split(NamedTuple):
    """Bytes in a GPU's own memory, and in the host's RAM."""

    dedicated: int
    shared: int

    def plus(self, other: "Split | None") -> "Split":
        dedicated, shared = other or (0, 0)
        return Split(self.dedicated + dedicated, self.shared + shared)


@dataclass
class GpuDevice:
    """A GPU's latest figures. The `shared` ones are bytes of the host's RAM.

    For a card they come on top of the others. A GPU that is `shared_with_host` works in RAM, so
    its `total`, `used` and `by_pid` include them.
    """

    index: int
    uuid: str
    name: str
    vendor: str = "nvidia"
    total: int | None = None
    used: int | None = None
    shared_with_host: bool = False
    # None for the whole list or for one process where the driver will not say.
    by_pid: Mapping[int, int | None] | None = None
    shared_total: int | None = None
    shared_used: int | None = None
    shared_by_pid: Mapping[int, int | None] | None = None
    # Whether a process that is not listed is sure to hold nothing.
    lists_all: bool = False
    fault: str | None = None
    no_device_reason: str | None = None
    no_process_reason: str | None = None

    def take_capacity(self, dedicated: int, shared: int) -> None:
        self.total, self.shared_total = self._own(Split(dedicated, shared)), shared

    def take_whole(self, whole: Split | None) -> None:
        self.used, self.shared_used = (self._own(whole), whole.shared) if whole else (None, None)

    def take_processes(self, splits: Mapping[int, Split] | None) -> None:
        if splits is None:
            self.by_pid = self.shared_by_pid = None
        else:
            self.by_pid = {pid: self._own(split) for pid, split in splits.items()}
            self.shared_by_pid = {pid: split.shared for pid, split in splits.items()}

    def describe(self) -> Card:
        return {
            "index": self.index,
            "uuid": self.uuid,
            "name": self.name,
            "vendor": self.vendor,
            "total_bytes": self.total,
            "shared_with_host": self.shared_with_host,
            "shared_total_bytes": self.shared_total,
            "no_device_reason": self.no_device_reason,
            "no_process_reason": self.no_process_reason,
        }

    def _own(self, split: Split) -> int:
        return split.dedicated + split.shared * self.shared_with_host
