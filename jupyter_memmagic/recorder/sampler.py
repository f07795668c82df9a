"""All that the recorder measures about one kernel."""

import os
import sys
import time
from dataclasses import replace

from jupyter_memmagic.journal.rows import Death
from jupyter_memmagic.probes.cgroup import ControlGroups
from jupyter_memmagic.probes.children import ChildrenProbe
from jupyter_memmagic.probes.death import how_it_ended, oom_kills
from jupyter_memmagic.probes.limits import LimitProbe, declared_limits, declares_limit
from jupyter_memmagic.probes.process import open_process
from jupyter_memmagic.probes.process_memory import ProcessMemory
from jupyter_memmagic.probes.shm import read_shm
from jupyter_memmagic.recorder.gpu_source import GpuSource
from jupyter_memmagic.recorder.pollers import Poller
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Limit
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.safety import faults

_CHILDREN_INTERVAL_S, _NEIGHBOURS_INTERVAL_S = 0.1, 0.5
_NEIGHBOURS = "neighbours"
_GPU_INTERVAL_S, _UNUSED_GPU_INTERVAL_S = 0.05, 0.5
_LIMIT_MAX_AGE_S = 0.5
_LIMIT_MAX_DRIFT_BYTES = 4 * MIB


class Sampler:
    def __init__(self, pid: int) -> None:
        self.children = ChildrenProbe(pid)
        self.gpus = GpuSource(pid, self.children)
        self._pid = pid
        self._process = open_process(pid)
        self._declared = declared_limits()
        self._limits = LimitProbe(pid, self._declared)
        self._memory = ProcessMemory()
        self._limit: tuple[float, int, Limit | None] = (float("-inf"), 0, None)
        self._children_poller = Poller(
            "Figures for child processes are missing",
            self._read_children,
            lambda sizes: _CHILDREN_INTERVAL_S,
        )
        self._gpu_poller = Poller("GPU figures are missing", self.gpus.read, self._gpu_interval_s)
        self._neighbours_poller = self._watch_neighbours()
        self._busy = self._gpu_late = False
        self._groups = ControlGroups()
        self._kills = (time.monotonic(), oom_kills(self._groups))
        self._kills_before = self._kills[1]
        self.shm_total: int | None = None

    @property
    def neighbours(self) -> int:
        return (
            self._neighbours_poller.latest().get(_NEIGHBOURS, 0) if self._neighbours_poller else 0
        )

    @property
    def children_notice(self) -> str | None:
        return self._children_poller.notice

    def sample(self) -> tuple[Sizes, int | None]:
        """Return the present figures, and the kernel's high-water mark if that has just risen."""
        earlier, memory = self._memory, self._process.read()
        self._memory = memory
        self._pace_children()
        shm = None
        with faults.isolated("Figures for /dev/shm are missing"):
            shm = read_shm()
        self.shm_total = shm.total if shm else None
        sizes = {
            figures.HOST: memory.resident,
            figures.COMMITTED: memory.committed,
            figures.SWAP: memory.swap,
            figures.SHM: shm.used if shm else None,
            **self._children_poller.latest(),
            **({} if self._gpu_is_stuck() else self._gpu_poller.latest()),
        }
        before, now = earlier.resident_peak, memory.resident_peak
        spike = now if before is not None and now is not None and now > before else None
        return {figure: size for figure, size in sizes.items() if size is not None}, spike

    def by_child(self) -> dict[int, Sizes]:
        by_pid = self.children.by_pid
        return {
            pid: {figures.HOST: size, **self.gpus.of_child(pid)} for pid, size in by_pid.items()
        }

    def limit(self, may_read: bool = True) -> Limit | None:
        """Return the limit with the least room left.

        It costs more than all else, so it is read afresh only when old or when memory has moved.
        Once the kernel is dead, a fresh reading would show the room that its death has made.
        """
        if self._memory.resident is None and self._limit[2] is not None:
            return self._limit[2]
        others = self._children_poller.latest().get(figures.CHILDREN, 0) + self.neighbours
        now, size = time.monotonic(), (self._memory.resident or 0) + others
        read_at, size_then, limit = self._limit
        if not may_read:
            return limit and replace(limit, used_bytes=limit.used_bytes + max(0, size - size_then))
        if now - read_at > _LIMIT_MAX_AGE_S or abs(size - size_then) > _LIMIT_MAX_DRIFT_BYTES:
            with faults.isolated("The limit is unknown"):
                fresh = self._limits.read(self._memory, others)
                if limit is None or self._process.read().resident:
                    limit, self._limit = fresh, (now, size, fresh)
                    self._count_kills(now)
        return limit

    def declare(self, variables: dict[str, str]) -> None:
        self._declared.update(variables)
        self._limit = (float("-inf"), *self._limit[1:])

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self._gpu_poller.set_busy(busy and not self.gpus.absent)
        if self._neighbours_poller:
            self._neighbours_poller.set_busy(busy)

    def refresh(self, patience_s: float, insist: bool, children: bool = True) -> None:
        """Have the slow sources read again. Children first: their GPU memory counts too."""
        if children and self.children.may_have_changed():
            self._children_poller.request(insist)
            self._children_poller.wait(time.monotonic() + patience_s)
        if not self.gpus.absent:
            # A driver that has hung costs one wait, not one a statement.
            if self._gpu_is_stuck():
                return
            self._gpu_poller.request(insist)
            answered = self._gpu_poller.wait(time.monotonic() + patience_s)
            self._gpu_late = insist and not answered

    def notices(self) -> list[str]:
        """Return the notices of failed sources, but for `children_notice`."""
        notices = self.gpus.faults()
        if self._gpu_is_stuck():
            notices.append("GPU figures are missing: the GPU's driver is not answering.")
        pollers = (self._gpu_poller, self._neighbours_poller)
        return notices + [poller.notice for poller in pollers if poller and poller.notice]

    def signs_of_death(self) -> Death:
        ending, before, now = how_it_ended(self._pid), self._kills_before, oom_kills(self._groups)
        death = Death(oom_killed=before is not None and now is not None and now > before)
        if isinstance(ending, str):
            death["signal"] = ending
        elif ending:
            death["status"] = ending
        return death

    def kernel_is_alive(self) -> bool:
        if self._memory.resident:
            return True
        if sys.platform != "linux" or os.path.exists("/proc/self/status"):
            return False
        try:
            os.kill(self._pid, 0)
        except OSError:
            return False
        return True

    def _watch_neighbours(self) -> Poller | None:
        if not declares_limit(self._declared):
            return None
        from jupyter_memmagic.probes.neighbours import Neighbours  # psutil costs 2 MiB.

        neighbours = Neighbours(self._pid)
        poller = Poller(
            "Other processes are not counted towards the memory limit",
            lambda insist: {_NEIGHBOURS: neighbours.read(self._declared)},
            lambda sizes: _NEIGHBOURS_INTERVAL_S,
        )
        poller.wait(time.monotonic() + _NEIGHBOURS_INTERVAL_S)
        return poller

    def _count_kills(self, now: float) -> None:
        if now - self._kills[0] > _LIMIT_MAX_AGE_S:
            # The count rises a moment before its victim is gone, so an older one is kept too.
            self._kills_before = self._kills[1]
            self._kills = (now, oom_kills(self._groups))

    def _pace_children(self) -> None:
        """Poll for children often only if there are some: each wake-up holds up other work."""
        self._children_poller.set_busy(self._busy and self.children.may_have_changed())

    def _gpu_interval_s(self, sizes: Sizes) -> float:
        return _UNUSED_GPU_INTERVAL_S if self.gpus.are_unused(sizes) else _GPU_INTERVAL_S

    def _gpu_is_stuck(self) -> bool:
        return self._gpu_late and not self._gpu_poller.wait(deadline=0)

    def _read_children(self, insist: bool) -> Sizes:
        return {
            figures.CHILDREN: self.children.read(insist) if self.children.may_have_changed() else 0
        }
