"""The rows at the top of a report: one for each kind of memory that matters."""

from collections.abc import Iterable, Iterator

from jupyter_memmagic.records.gpu import Allocator, Gpu
from jupyter_memmagic.records.trace import WINDOWS, Limit, Trace
from jupyter_memmagic.records.units import MIB, format_duration, format_share, format_size
from jupyter_memmagic.records.usage import Usage, movement
from jupyter_memmagic.views import wording
from jupyter_memmagic.views.page import Row, Text

WORTH_A_ROW_BYTES = 4 * MIB
# Every card keeps some buffers in RAM.
_SHARED_BYTES = 128 * MIB
_STATUS_WORDS = {"ok": "", "error": ", failed", "interrupted": ", interrupted"}


def headline_rows(trace: Trace, by_child: Iterable[Row] = ()) -> Iterator[Row]:
    yield ram_row(trace)
    on_gpu = any(process.gpu for process in trace.processes)
    if (trace.children.peak_bytes or 0) >= WORTH_A_ROW_BYTES or on_gpu:
        state = wording.now(trace.children.after_bytes) if trace.children.after_bytes else "ended"
        yield usage_row("Children", trace.children, f"{state} (worker processes)")
        yield from by_child
    untouched = (trace.committed.delta_bytes or 0) - max(0, trace.host.delta_bytes or 0)
    if trace.limit and trace.limit.system == WINDOWS:
        if wording.moved(trace.committed, WORTH_A_ROW_BYTES):
            yield _commit_row(trace.committed, trace.limit)
    elif untouched > max(48 * MIB, movement(trace.host) / 2):
        state = wording.now(trace.committed.after_bytes)
        yield usage_row(
            "Committed", trace.committed, f"{state} (asked for; takes RAM once it is written to)"
        )
    if wording.moved(trace.swap, WORTH_A_ROW_BYTES):
        yield usage_row("Swap", trace.swap, wording.now(trace.swap.after_bytes))
    if trace.limit and trace.limit.pressure in ("warning", "critical"):
        state = ", ".join(
            f"{name.lower()} {text}" for name, text in wording.machine_state(trace.limit)
        )
        yield [Text("This machine", "strong"), Text(""), Text(""), Text(state, "faint")]
    if wording.moved(trace.shm, WORTH_A_ROW_BYTES):
        state = wording.now(trace.shm.after_bytes, trace.shm_total_bytes)
        yield usage_row("/dev/shm", trace.shm, state)
    for gpu in filter(wording.is_in_use, trace.gpus):
        yield from gpu_rows(gpu, trace.limit)


def _commit_row(usage: Usage, limit: Limit) -> Row:
    state = wording.now(usage.after_bytes)
    if limit.commit_bytes and limit.commit_limit_bytes:
        state += f" (system commit {format_share(limit.commit_bytes, limit.commit_limit_bytes)})"
    return usage_row(wording.local_name("Committed", limit), usage, state)


def ram_row(trace: Trace) -> Row:
    parts = (
        wording.against_limit(trace.host.after_bytes, trace.limit),
        format_duration(trace.elapsed_s),
    )
    state = "   ".join(filter(None, parts)) + _STATUS_WORDS[trace.status]
    return usage_row(wording.local_name("RAM", trace.limit), trace.host, state, any_peak=True)


def gpu_rows(gpu: Gpu, limit: Limit | None = None) -> Iterator[Row]:
    name = f"GPU {gpu.index}"
    shared = ", shares RAM with the host" if gpu.shared_with_host else ""
    if gpu.device.after_bytes is None:
        yield [Text(name, "strong"), Text(""), Text(""), Text(gpu.name + shared, "faint")]
    else:
        state = wording.now(gpu.device.after_bytes, gpu.total_bytes)
        yield usage_row(name, gpu.device, f"{state} (whole {gpu.name}{shared})")
    if gpu.process:
        yield usage_row("this kernel", gpu.process, wording.now(gpu.process.after_bytes), depth=1)
    if gpu.shared and gpu.shared_with_host and not gpu.process:
        # Apple's GPU: there is one pool, and the footprint has this part of it already.
        state = wording.now(gpu.shared.after_bytes, limit.bytes if limit else None)
        yield usage_row("this kernel", gpu.shared, f"{state} (part of the footprint)", depth=1)
    elif gpu.shared and not gpu.shared_with_host and (gpu.shared.peak_bytes or 0) >= _SHARED_BYTES:
        state = wording.now(gpu.shared.after_bytes)
        yield usage_row(
            "shared", gpu.shared, f"{state} (in the host's RAM, not on the card)", depth=1
        )
    yield from map(allocator_row, gpu.allocators)


def allocator_row(allocator: Allocator) -> Row:
    state = f"now {wording.size(allocator.in_use.after_bytes)} in tensors"
    if allocator.cached_bytes:
        state += f", {format_size(allocator.cached_bytes)} cached"
    return usage_row(f"{allocator.name}", allocator.in_use, state, depth=1)


def usage_row(name: str, usage: Usage, state: str, depth: int = 0, any_peak: bool = False) -> Row:
    """Return a figure's name, change, peak and present state.

    `depth` indents a part under its whole. `any_peak` shows even a peak that was all kept.
    """
    return [
        Text("  " * depth + name, "plain" if depth else "strong"),
        Text(
            wording.change(usage, still="no change"), "strong" if wording.moved(usage) else "plain"
        ),
        Text(wording.peak(usage, only_if_higher=not any_peak)),
        Text(state, "faint"),
    ]
