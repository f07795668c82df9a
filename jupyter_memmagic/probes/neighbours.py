"""The other processes under a limit that a hub or a scheduler has declared.

Such a limit covers a Jupyter server, or a job, with all that it starts. Those processes are the
ones that have inherited the variables.
"""

import contextlib
from collections.abc import Mapping
from itertools import takewhile

import psutil

from jupyter_memmagic.probes.children import ChildrenProbe


class Neighbours:
    """Reads the memory of those processes. With `own_children`, our descendants count too."""

    def __init__(self, pid: int, own_children: bool = False) -> None:
        self._pid, self._own_children = pid, own_children
        self._families: dict[int, ChildrenProbe] = {}

    def read(self, declared: Mapping[str, str]) -> int:
        """Return the bytes of the ancestors that share the limit, and of their other families."""
        size, branches = 0, []
        with contextlib.suppress(psutil.Error):
            ours = psutil.Process(self._pid)
            ancestors = list(takewhile(lambda up: _shares(up, declared), ours.parents()))
            size = sum(map(_resident, ancestors))
            parents = [*ancestors, ours] if self._own_children else ancestors
            branches = [c for up in parents for c in up.children() if c not in (*ancestors, ours)]
        families = self._families
        self._families = {b.pid: families.get(b.pid) or ChildrenProbe(b.pid) for b in branches}
        return size + sum(_resident(b) + self._families[b.pid].read() for b in branches)


def _shares(process: psutil.Process, declared: Mapping[str, str]) -> bool:
    try:
        environment = process.environ()
    except psutil.Error:
        return False
    return all(environment.get(name) == value for name, value in declared.items() if value)


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0
