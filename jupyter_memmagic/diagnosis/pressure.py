"""`near-limit`, `swapping` and `shared-memory-full`, from the last seconds of samples."""

from collections.abc import Iterator, Sequence

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.holder import Finding
from jupyter_memmagic.records.trace import Limit
from jupyter_memmagic.records.units import MIB, format_duration, format_share, format_size

Samples = Sequence[tuple[float, dict[str, int]]]

WINDOW_S = 5.0
_NEAR = 0.9
_SWAPPED_BYTES = 16 * MIB
# Below this share of the limit, a notebook is not what fills it, and has nothing to fix.
_OUR_SHARE = 0.05


def warnings(samples: Samples, limit: Limit | None, shm_total: int | None) -> Iterator[Finding]:
    now = samples[-1][1]
    ours = now.get(figures.HOST, 0) + now.get(figures.CHILDREN, 0)
    if limit and limit.used_bytes >= _NEAR * limit.bytes and ours >= _OUR_SHARE * limit.bytes:
        rate = _rate(samples, figures.HOST) + _rate(samples, figures.CHILDREN)
        yield Finding(
            "near-limit",
            f"Memory is nearly full: {format_share(limit.used_bytes, limit.bytes)} ({limit.name})."
            + _time_left(limit.free_bytes, rate),
            "`%memwho` shows what to delete, `%memfree` releases what you cannot reach, and "
            "`%memguard` stops a cell before it kills the kernel.",
            limit.free_bytes,
        )
    swapped = now.get(figures.SWAP, 0) - min(sizes.get(figures.SWAP, 0) for _, sizes in samples)
    if swapped >= _SWAPPED_BYTES:
        yield Finding(
            "swapping",
            f"RAM is short, so {format_size(now[figures.SWAP])} of this kernel has gone to disk, "
            f"at {format_size(max(0, _rate(samples, figures.SWAP)))} a second. That is very slow.",
            "Use less at once. `%memwho` shows what to delete.",
            now[figures.SWAP],
        )
    used = now.get(figures.SHM, 0)
    if shm_total and used >= _NEAR * shm_total:
        yield Finding(
            "shared-memory-full",
            f"/dev/shm is nearly full: {format_share(used, shm_total)}. Workers that pass data "
            "through it will fail." + _time_left(shm_total - used, _rate(samples, figures.SHM)),
            "Use fewer DataLoader workers, or give the container more: `docker run --shm-size=8g`.",
            shm_total - used,
        )


def _rate(samples: Samples, figure: str) -> float:
    """Bytes a second since the figure was last at its lowest."""
    points = [(time_s, sizes[figure]) for time_s, sizes in samples if figure in sizes]
    if not points:
        return 0.0
    lowest = min(size for _, size in points)
    start = next(point for point in reversed(points) if point[1] <= lowest + MIB)
    return (points[-1][1] - start[1]) / max(points[-1][0] - start[0], 0.05)


def _time_left(free: int, rate: float) -> str:
    if rate < MIB / 4:
        return ""
    return f" At the present rate it runs out in {format_duration(max(0.1, free / rate))}."
