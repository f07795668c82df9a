"""A cluster as the journal keeps it for the live view: its total and its worst workers."""

from jupyter_memmagic.journal.rows import ClusterItem
from jupyter_memmagic.records.cluster import GONE, Worker, fullness, total_usage
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import total

_WORKERS_SHOWN = 4

SILENT = ClusterItem(count=None, bytes=None, limit_bytes=None, spilled_bytes=None, worst=[])


def live_state(workers: list[Worker], cells: dict[str, int | None]) -> ClusterItem:
    """Return the cluster's journal item, in whole MiB so that an idle one does not change."""
    alive = [worker for worker in workers if worker.status not in GONE]
    dead = [worker for worker in workers if worker.status in ("killed", "lost")]
    worst = [*dead[-2:], *sorted(alive, key=fullness, reverse=True)[:_WORKERS_SHOWN]]
    return {
        "count": len(alive),
        "bytes": _rounded(total_usage(alive).after_bytes),
        "limit_bytes": total(worker.limit_bytes for worker in alive),
        "spilled_bytes": total(worker.spilled_bytes for worker in alive),
        "worst": [
            {
                "address": worker.address,
                "name": worker.name,
                "status": worker.status,
                "bytes": _rounded(worker.host.after_bytes or worker.host.peak_bytes),
                "limit_bytes": worker.limit_bytes,
                "execution_count": cells.get(worker.address),
            }
            for worker in worst
        ],
    }


def _rounded(size: int | None) -> int | None:
    return size and round(size / MIB) * MIB
