"""Memory limits of the control groups, version 1 or 2, that contain this process."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from time import monotonic
from typing import NamedTuple

from jupyter_memmagic.probes.procfs import read_file, read_number
from jupyter_memmagic.records.trace import Limit

# Version 1 spells "no limit" as a number near 2**63.
_UNLIMITED_FROM = 2**62
# Limits seldom change, unlike their use.
_LIMITS_MAX_AGE_S = 2.0
_FILE_CACHES = (b"active", b"inactive")


class _Version(NamedTuple):
    source: str
    limit_file: str
    usage_file: str
    stat_prefix: bytes


_V1 = _Version("cgroup-v1", "memory.limit_in_bytes", "memory.usage_in_bytes", b"total_")
_V2 = _Version("cgroup-v2", "memory.max", "memory.current", b"")


class ControlGroups:
    """The process's own group and every ancestor that it can see."""

    def __init__(self, proc: str = "/proc") -> None:
        self._version, self._directories, path = _locate(proc)
        self._name = _describe(path)
        self._found: list[tuple[str, int]] = []
        self._found_at = float("-inf")

    def limits(self) -> Iterator[Limit]:
        if monotonic() - self._found_at > _LIMITS_MAX_AGE_S:
            self._found, self._found_at = list(self._find_limits()), monotonic()
        for directory, size in self._found:
            yield from self._limit(directory, size)

    def _find_limits(self) -> Iterator[tuple[str, int]]:
        for directory in self._directories:
            size = read_number(f"{directory}/{self._version.limit_file}")
            if size is not None and size < _UNLIMITED_FROM:
                yield directory, size
        if self._version is _V1 and self._directories:
            # Inside a container the ancestors are hidden, but their lowest limit is not.
            top = self._directories[-1]
            if not os.path.exists(f"{top}/release_agent"):  # Only the true root has that file.
                size = _stat(top).get(b"hierarchical_memory_limit")
                if size is not None and size < _UNLIMITED_FROM:
                    yield top, size

    def events(self) -> bytes:
        """The file with our own group's `oom_kill` count."""
        name = "memory.oom_control" if self._version is _V1 else "memory.events"
        return read_file(f"{self._directories[0]}/{name}") if self._directories else b""

    def _limit(self, directory: str, size: int) -> Iterator[Limit]:
        usage = read_number(f"{directory}/{self._version.usage_file}")
        if usage is not None:
            # A file that is read twice becomes active, and is dropped all the same when needed.
            stat, prefix = _stat(directory), self._version.stat_prefix
            reclaimable = sum(stat.get(prefix + age + b"_file", 0) for age in _FILE_CACHES)
            yield Limit(size, max(0, usage - reclaimable), self._version.source, self._name)


def _stat(directory: str) -> dict[bytes, int]:
    fields = re.findall(rb"(?m)^(\w+) (\d+)", read_file(f"{directory}/memory.stat"))
    return {name: int(size) for name, size in fields}


def _locate(proc: str) -> tuple[_Version, list[str], str]:
    version, path = _V2, None
    for line in os.fsdecode(read_file(f"{proc}/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if "memory" in controllers.split(","):
            version, path = _V1, group
            break
        if not controllers:
            path = group
    if path is None:
        return version, [], ""
    # On Colab the group lies outside the mount of `/`, and has a mount with a longer root.
    for root, mount_point in sorted(_mounts(proc, version), key=lambda mount: -len(mount[0])):
        group_path = PurePosixPath(path)
        if group_path.is_relative_to(root) and ".." not in group_path.relative_to(root).parts:
            inside = group_path.relative_to(root)
            return version, [str(mount_point / step) for step in (inside, *inside.parents)], path
    return version, [], path


def _mounts(proc: str, version: _Version) -> Iterator[tuple[str, PurePosixPath]]:
    for line in os.fsdecode(read_file(f"{proc}/self/mountinfo")).splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.split(" ")[0], filesystem.split(" ")[-1].split(",")
        if kind == "cgroup2" if version is _V2 else kind == "cgroup" and "memory" in options:
            root, mount_point = map(_unescape, mount.split(" ")[3:5])
            yield root, PurePosixPath(mount_point)


def _unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text)


def _describe(path: str) -> str:
    if "slurm" in path:
        return "Slurm job limit"
    in_container = path == "/" or re.search("docker|kubepods|containerd|libpod|lxc", path)
    return "container limit" if in_container else "cgroup limit"
