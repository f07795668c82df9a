"""Follows what child processes add, within a budget of processor time."""

import os
import sys
import time

from jupyter_memmagic.probes.family import Family, anonymous_size, weigh
from jupyter_memmagic.probes.procfs import read_file
from jupyter_memmagic.records.units import MIB

# Weighing walks every page, so it gets a share of one core and a reserve for bursts.
_SHARE_OF_A_CORE = 0.005
_RESERVE_S = 0.4
# A cell waits for a weighing only when it is this quick.
_AFFORDABLE_S = 0.15
_WORTH_WEIGHING_BYTES = 8 * MIB
_REWEIGH_AFTER_S = 0.3


class ChildrenProbe:
    """Reads the memory that child processes add.

    An exact count, or weighing, is slow. Between two, a child's resident growth stands in.
    """

    def __init__(self, pid: int) -> None:
        self.pids: frozenset[int] = frozenset()
        self.by_pid: dict[int, int] = {}
        self.exact = True
        # What forked children added without growing: their copies of the parent's pages.
        self.copied = 0
        self._weighed_at = 0.0
        self._newest_pid = self._newest_seen = b""
        self._pid = pid
        self._family = Family(pid)
        self._weights: dict[int, int] = {}
        self._sizes_then: dict[int, int] = {}
        self._credit_s = _RESERVE_S
        self._credited_at = time.monotonic()
        self._cost_s = 0.0

    def read(self, insist: bool = False) -> int:
        newest, sizes = _newest_pid(), self._list(insist)
        if sizes and self._should_weigh(sizes, insist):
            sizes = self._weigh(sizes)
        self._weights = {pid: self._weights[pid] for pid in sizes if pid in self._weights}
        self._sizes_then = {pid: self._sizes_then.get(pid, size) for pid, size in sizes.items()}
        self.pids, self.copied = frozenset(sizes), self.copied if sizes else 0
        # A process is numbered a moment before it is listed, so the number must have held.
        self._newest_pid = newest if newest == self._newest_seen else b""
        self._newest_seen = newest
        self.by_pid = {
            pid: max(0, self._weights.get(pid, 0) + size - self._sizes_then[pid])
            for pid, size in sizes.items()
        }
        return sum(self.by_pid.values())

    def may_have_changed(self) -> bool:
        """False if there were no children, and no process at all has started since."""
        return (
            bool(self.pids) or self._newest_pid in (b"", b"0") or _newest_pid() != self._newest_pid
        )

    def _list(self, insist: bool = False) -> dict[int, int]:
        sizes = self._family.members(insist)
        sizes.pop(os.getpid(), None)  # The recorder, where it could not leave the family.
        return sizes

    def _should_weigh(self, sizes: dict[int, int], insist: bool) -> bool:
        now = time.monotonic()
        earned = (now - self._credited_at) * _SHARE_OF_A_CORE
        self._credit_s, self._credited_at = min(_RESERVE_S, self._credit_s + earned), now
        if insist and self._cost_s < _AFFORDABLE_S:
            return True
        if sizes.keys() != self._weights.keys():
            return self._credit_s > 0
        moved = sum(abs(size - self._sizes_then[pid]) for pid, size in sizes.items())
        # Copy-on-write changes no resident size, so spare credit buys a weighing anyway.
        due = moved > _WORTH_WEIGHING_BYTES or now - self._weighed_at > _REWEIGH_AFTER_S
        return due and self._credit_s >= _RESERVE_S / 2

    def _weigh(self, sizes: dict[int, int]) -> dict[int, int]:
        started = time.thread_time()
        weights = weigh(self._pid, list(sizes))
        after = self._list()
        self._cost_s = time.thread_time() - started
        self._credit_s = max(self._credit_s - self._cost_s, -self._cost_s)
        # A process that came or went meanwhile shifted every share, so the sum is void.
        if after.keys() == sizes.keys():
            self._weights = {pid: weights.by_pid.get(pid, 0) for pid in sizes}
            self._sizes_then = {pid: max(size, after[pid]) for pid, size in sizes.items()}
            self.exact, self._weighed_at = weights.exact, time.monotonic()
            parent = anonymous_size(self._pid)
            self.copied = sum(
                max(0, self._weights[pid] - max(0, size - parent))
                for pid, size in self._sizes_then.items()
                if 0 < 0.8 * parent <= size
            )
        return after


def _newest_pid() -> bytes:
    if sys.platform != "linux":  # Wine has the file too, but there the list of children can be old.
        return b""
    return read_file("/proc/loadavg").strip().rpartition(b" ")[2]
