"""A limit as a journal holds it: a row for what seldom changes, and figures in each sample."""

from jupyter_memmagic.journal.rows import LimitRow, now
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Limit


def limit_row(limit: Limit) -> LimitRow:
    row = LimitRow(type="limit", t=now(), bytes=limit.bytes, source=limit.source, name=limit.name)
    if limit.system:
        row["system"], row["commit_limit_bytes"] = limit.system, limit.commit_limit_bytes
        row["swap_total_bytes"], row["pressure"] = limit.swap_total_bytes, limit.pressure
    return row


def limit_figures(limit: Limit) -> Sizes:
    sizes = {
        figures.LIMIT_USED: limit.used_bytes,
        figures.SYSTEM_COMMITTED: limit.commit_bytes,
        figures.SYSTEM_SWAP: limit.swap_bytes,
    }
    return {figure: size for figure, size in sizes.items() if size is not None}


def restore_limit(row: LimitRow | None, sizes: Sizes) -> Limit | None:
    if not row or not sizes.get(figures.LIMIT_USED):
        return None
    return Limit(
        row["bytes"],
        sizes[figures.LIMIT_USED],
        row["source"],
        row["name"],
        system=row.get("system"),
        commit_bytes=sizes.get(figures.SYSTEM_COMMITTED),
        commit_limit_bytes=row.get("commit_limit_bytes"),
        swap_bytes=sizes.get(figures.SYSTEM_SWAP),
        swap_total_bytes=row.get("swap_total_bytes"),
        pressure=row.get("pressure"),
    )
