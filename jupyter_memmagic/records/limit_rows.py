"""A limit as a journal holds it: a row for what seldom changes, and figures in each sample."""

from typing import Any

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.figures import Sizes
from jupyter_memmagic.records.trace import Limit

_MACHINE = {"system": str, "commit_limit_bytes": int, "swap_total_bytes": int, "pressure": str}


def limit_row(limit: Limit) -> dict[str, Any]:
    keys = ["bytes", "source", "name", *(_MACHINE if limit.system else ())]
    return {key: getattr(limit, key) for key in keys}


def limit_figures(limit: Limit) -> Sizes:
    sizes = {
        figures.LIMIT_USED: limit.used_bytes,
        figures.SYSTEM_COMMITTED: limit.commit_bytes,
        figures.SYSTEM_SWAP: limit.swap_bytes,
    }
    return {figure: size for figure, size in sizes.items() if size is not None}


def restore_limit(row: dict[str, Any] | None, sizes: Sizes) -> Limit | None:
    if not row or not sizes.get(figures.LIMIT_USED):
        return None
    return Limit(
        row["bytes"],
        sizes[figures.LIMIT_USED],
        row["source"],
        row["name"],
        commit_bytes=sizes.get(figures.SYSTEM_COMMITTED),
        swap_bytes=sizes.get(figures.SYSTEM_SWAP),
        **{key: optional(row, key, kind) for key, kind in _MACHINE.items()},
    )


def optional(row: dict[str, Any], key: str, kind: type) -> Any:
    """A key that older journals lack, and that the reader therefore has not checked."""
    value = row.get(key)
    sound = type(value) is kind and (not isinstance(value, int) or 0 <= value < 2**62)
    return value if sound else None
