"""All that the kernel measured of one trace, once it has closed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from jupyter_memmagic.probes.frameworks.base import AllocatorReading, FrameworkDevice
from jupyter_memmagic.records.case import HeapChange, Loop, Text
from jupyter_memmagic.records.cluster import ClusterOutcome
from jupyter_memmagic.records.curve import Point
from jupyter_memmagic.records.holder import Holder
from jupyter_memmagic.records.stack import AllocationStack, Frame, Layer
from jupyter_memmagic.records.trace import Limit, Stage, Status, TraceKind
from jupyter_memmagic.records.usage import Usage

if TYPE_CHECKING:
    from jupyter_memmagic.tracing.lines.tree import InnerLine
    from jupyter_memmagic.tracing.phases.tally import MeasuredPhase

MAX_STAGES = 500


class Target(NamedTuple):
    """What is traced. `detailed` means by line and with resets; otherwise it is quiet."""

    kind: TraceKind
    source: str = ""
    label: str | None = None
    execution_count: int | None = None
    cell_id: str | None = None
    detailed: bool = True
    reset_peaks: bool = True
    deep: bool = False

    def within(self, cell: "Target | None") -> "Target":
        """Return the same, as a part of that cell."""
        if cell is None:
            return self
        return self._replace(execution_count=cell.execution_count, cell_id=cell.cell_id)


class Spike(NamedTuple):
    """A peak that a high-water mark revealed, some time between two readings."""

    figure: str
    since: float
    until: float
    high: int


class Statement(NamedTuple):
    """A top-level statement; with no `line`, a whole block that has no statement marks.

    `gpus_before` and `gpus_after` are the recorder's GPU figures.
    """

    line: int | None
    source: str
    started_at: float
    ended_at: float
    usages: Mapping[str, Usage]
    gpus_before: Mapping[str, int]
    gpus_after: Mapping[str, int]
    inner: Sequence["InnerLine"] = ()


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Measurements:
    """One closed trace's readings. Times are on the monotonic clock, which the recorder shares.

    An allocator's figures are named by a key into `devices`, such as `torch:cuda:0`.
    """

    target: Target
    status: Status
    started_at: float
    ended_at: float
    usages: Mapping[str, Usage]
    curves: Mapping[str, Sequence[Point]]
    spikes: Sequence[Spike] = ()
    statements: Sequence[Statement] = ()
    loops: Sequence[Loop] = ()
    stages: Sequence[Stage] = ()
    marks_dropped: bool = False
    # Why `lines` or `phases` were not followed.
    not_followed: Mapping[str, str] = field(default_factory=dict)
    phases: Sequence["MeasuredPhase"] = ()
    peak_frames: Sequence[Frame] = ()
    stacks: Sequence[AllocationStack] = ()
    layers: Sequence[Layer] = ()
    process_names: Mapping[int, str] = field(default_factory=dict)
    devices: Mapping[str, FrameworkDevice] = field(default_factory=dict)
    allocators_before: Mapping[str, AllocatorReading] = field(default_factory=dict)
    allocators_after: Mapping[str, AllocatorReading] = field(default_factory=dict)
    # The variables that decide which card a device number means.
    cuda_environment: Mapping[str, str] = field(default_factory=dict)
    limit: Limit | None = None
    cluster: ClusterOutcome | None = None
    heap: HeapChange | None = None
    texts: Sequence[Text] = ()
    variables: Sequence[Holder] = ()
    notices: Sequence[str] = ()
