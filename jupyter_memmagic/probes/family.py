"""A process's descendants, and the memory that they add to it."""

import contextlib
import os
import sys
import time
from typing import NamedTuple, Protocol

from jupyter_memmagic.probes.procfs import read_file, read_sizes

# Without /proc, a list of processes costs milliseconds.
_LISTING_SHARE_OF_A_CORE = 0.002


class Weights(NamedTuple):
    """What each descendant adds. Not `exact` where the system cannot tell shared pages."""

    by_pid: dict[int, int]
    exact: bool = True


class Family:
    """Lists descendants. Each process's parent is read once, so a busy machine costs little."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._parents: dict[str, int] = {}
        self._listed: list[int] = []
        self._list_again_at = 0.0

    def members(self, insist: bool = False) -> dict[int, int]:
        """Each living descendant with its resident bytes, less mapped files where known."""
        if sys.platform != "linux":
            return self._members_elsewhere(insist)
        known = self._parents
        self._parents = {
            name: known[name] if name in known else _parent(name)
            for name in os.listdir("/proc")
            if name.isdigit()
        }
        found: dict[int, int] = {}
        generation = {self._pid}
        while generation:
            born = {int(name): up for name, up in self._parents.items() if up in generation}
            for child, parent in born.items():
                pages = _statm(child)
                if pages and not _borrows_memory(pages, _statm(parent)):
                    found[child] = (pages[1] - pages[2]) * os.sysconf("SC_PAGE_SIZE")
            generation = born.keys() - {self._pid}
        return found

    def _members_elsewhere(self, insist: bool) -> dict[int, int]:
        system, started = _system(), time.perf_counter()
        if insist or started >= self._list_again_at:
            self._listed = system.descendants(self._pid)
            cost_s = time.perf_counter() - started
            self._list_again_at = started + min(5.0, cost_s / _LISTING_SHARE_OF_A_CORE)
        return {child: size for child in self._listed if (size := system.added_size(child))}


def anonymous_size(pid: int) -> int:
    pages = _statm(pid) if sys.platform == "linux" else []
    return (pages[1] - pages[2]) * os.sysconf("SC_PAGE_SIZE") if pages else 0


def weigh(pid: int, descendants: list[int]) -> Weights:
    """What the descendants add, each page counted once. Costs about 10 ms a GiB resident."""
    if sys.platform != "linux":
        return Weights({child: _system().added_size(child) for child in descendants}, exact=False)
    parent = _rollup(pid)
    if not parent:
        return _weigh_with_psutil(descendants)
    children = {child: rollup for child in descendants if (rollup := _rollup(child))}
    # Proportional sizes give the children a share of the pages that the parent's resident
    # size already counts, so that share comes off. Kind by kind, because the parent also
    # shares library files with strangers.
    shmem = read_sizes(f"/proc/{pid}/status").get("RssShmem", 0)
    resident = {"Pss": parent["Rss"]}
    if "Pss_Anon" in parent:  # Linux 5.3 and later.
        anonymous = parent["Anonymous"]
        files = parent["Rss"] - anonymous - shmem
        resident = {"Pss_Anon": anonymous, "Pss_Shmem": shmem, "Pss_File": files}
    added = sum(
        max(0, sum(child[kind] for child in children.values()) - max(0, size - parent[kind]))
        for kind, size in resident.items()
    )
    private = {child: r["Private_Clean"] + r["Private_Dirty"] for child, r in children.items()}
    among_children = max(0, added - sum(private.values())) // max(1, len(private))
    return Weights({child: size + among_children for child, size in private.items()})


def _parent(pid: str) -> int:
    after_name = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(after_name[1]) if after_name else 0


def _statm(pid: int) -> list[int]:
    pages = [int(count) for count in read_file(f"/proc/{pid}/statm").split()]
    return pages if pages and pages[0] else []  # A zombie's counts are all zero.


def _borrows_memory(child: list[int], parent: list[int]) -> bool:
    """Return whether a child is between vfork and exec, and shows its parent's memory.

    A true fork starts with fewer file pages, since it does not copy their page tables.
    """
    return bool(parent) and child[0] == parent[0] and child[2] == parent[2] > 0


def _rollup(pid: int) -> dict[str, int]:
    return read_sizes(f"/proc/{pid}/smaps_rollup")


class _System(Protocol):
    def descendants(self, pid: int) -> list[int]: ...
    def added_size(self, pid: int) -> int: ...


class _AnySystem:
    def descendants(self, pid: int) -> list[int]:
        import psutil

        return [child.pid for child in psutil.Process(pid).children(recursive=True)]

    def added_size(self, pid: int) -> int:
        import psutil

        try:
            return psutil.Process(pid).memory_info().rss
        except psutil.Error:
            return 0


def _system() -> _System:
    if sys.platform == "win32":
        from jupyter_memmagic.probes.windows import family

        return family
    if sys.platform == "darwin":
        from jupyter_memmagic.probes import macos

        return macos
    return _AnySystem()


def _weigh_with_psutil(descendants: list[int]) -> Weights:
    import psutil

    sizes = {}
    for child in descendants:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(child)
            try:
                sizes[child] = process.memory_full_info().uss
            except psutil.AccessDenied:
                sizes[child] = process.memory_info().rss
    return Weights(sizes, exact=False)
