"""A cluster in a report: its total, and the workers closest to their limits."""

from collections.abc import Iterator

from jupyter_memmagic.records.cluster import GONE, Worker, fullness, total_usage
from jupyter_memmagic.records.units import MIB, format_size
from jupyter_memmagic.records.usage import total
from jupyter_memmagic.views import wording
from jupyter_memmagic.views.page import Block, Row, Table, Text, shorten
from jupyter_memmagic.views.rows import usage_row

_WORST_SHOWN = 3
_ALL_SHOWN = 12
_PLACES = {"host": "inside this kernel", "children": "also shown as Children"}
_STATES = {
    "killed": "killed for memory",
    "lost": "lost during a task",
    "left": "left the cluster",
    "unknown": "did not answer",
    "paused": "paused, nearly full",
}


def cluster_rows(workers: list[Worker]) -> Iterator[Row]:
    if not workers:
        return
    alive = [worker for worker in workers if worker.status not in GONE]
    usage = total_usage(workers)
    remarks = [f"{len(alive)} worker" + "s" * (len(alive) != 1)]
    if silent := sum(worker.status == "unknown" for worker in alive):
        remarks.append(f"{silent} not answering")
    if spilled := total(worker.spilled_bytes for worker in alive):
        remarks.append(f"{format_size(spilled)} spilled to disk")
    if len(places := {worker.counted_in for worker in alive}) == 1 and None not in places:
        remarks.append(_PLACES[str(places.pop())])
    now = wording.now(usage.after_bytes, total(worker.limit_bytes for worker in alive))
    yield usage_row("Dask", usage, f"{now} ({', '.join(remarks)})".lstrip())
    notable = [w for w in workers if w.status != "running" or _moved(w)]
    for worker in _worst(notable, _WORST_SHOWN):
        yield from worker_rows(worker)


def worker_table(workers: list[Worker]) -> list[Block]:
    """Return more workers for the details, if the headline has left some out."""
    if len(workers) <= _WORST_SHOWN:
        return []
    rows = [row for worker in _worst(workers, _ALL_SHOWN) for row in worker_rows(worker)]
    if len(workers) > _ALL_SHOWN:
        rows.append([Text(f"  {len(workers) - _ALL_SHOWN} more", "faint")])
    return [Table(rows, right=(1,))]


def worker_rows(worker: Worker) -> Iterator[Row]:
    name = f"worker {shorten(worker.name, 28)}"
    now = "" if worker.status in GONE else wording.now(worker.host.after_bytes, worker.limit_bytes)
    row = usage_row(
        name, worker.host, ", ".join(filter(None, [now, _STATES.get(worker.status)])), depth=1
    )
    if worker.status in ("killed", "lost"):
        row[-1] = Text(row[-1].content, "warning")
    yield row
    for gpu in worker.gpus:
        if wording.moved(gpu.device, 16 * MIB):
            now = wording.now(gpu.device.after_bytes, gpu.total_bytes)
            yield usage_row(f"GPU {gpu.index}", gpu.device, f"{now} (whole {gpu.name})", depth=2)


def _moved(worker: Worker) -> bool:
    usages = [worker.host, *(gpu.device for gpu in worker.gpus)]
    return any(wording.moved(usage, 4 * MIB) for usage in usages)


def _worst(workers: list[Worker], count: int) -> list[Worker]:
    return sorted(workers, key=fullness, reverse=True)[:count]
