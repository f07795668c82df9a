"""The workers of a cluster."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jupyter_memmagic.records.base import Record
from jupyter_memmagic.records.gpu import Gpu
from jupyter_memmagic.records.usage import Usage, total

WorkerStatus = Literal["running", "paused", "unknown", "killed", "lost", "left"]
GONE = ("killed", "lost", "left")


@dataclass(frozen=True, slots=True, repr=False)
class Worker(Record):
    """One worker of a Dask cluster. `host` is the resident memory of its `process`.

    A worker is `killed` for passing its limit, `lost` if it vanished in the middle of a task,
    and `unknown` if it did not answer. `counted_in` names the figure of the trace, `host` or
    `children`, that includes this worker too.
    """

    address: str
    name: str
    status: WorkerStatus
    host: Usage
    limit_bytes: int | None = None
    spilled_bytes: int | None = None
    gpus: list[Gpu] = field(default_factory=list)
    process: str | None = None
    counted_in: str | None = None


class ClusterOutcome(NamedTuple):
    workers: list[Worker]
    why_unknown: str | None = None


def fullness(worker: Worker) -> tuple[bool, float, int]:
    """Return a key that ranks the dead highest, then by the peak's share of the limit."""
    peak = worker.host.peak_bytes or worker.host.after_bytes or 0
    share = peak / worker.limit_bytes if worker.limit_bytes else 0.0
    return worker.status in ("killed", "lost"), share, peak


def total_usage(workers: list[Worker]) -> Usage:
    """Add up the workers, each process once. There is no peak: theirs came at different times."""
    usages = {worker.process or worker.address: worker.host for worker in workers}.values()
    return Usage(total(u.before_bytes for u in usages), total(u.after_bytes for u in usages))
