"""`steady-growth`: memory rises with every iteration, second or re-run."""

import re
import statistics
from collections.abc import Iterator

from jupyter_memmagic.diagnosis.growth import Rise, grown_holder, rises, root_name
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.census import Part
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.units import MIB, format_duration, format_size

CODE = "steady-growth"
# With no holder to point at, a rise must be larger; and larger again if it may be garbage.
_UNHELD_BYTES, _MAYBE_GARBAGE_BYTES = 32 * MIB, 256 * MIB
_JOINS = (
    r"(?:concat|concatenate|concat_tables|[vhd]?stack|cat|array|tensor|DataFrame|join|Sequential)"
)


def find(case: Case) -> Iterator[Finding]:
    told = set()
    for rise in rises(case):
        on_gpu = figures.split_gpu_figure(rise.figure) is not None
        in_workers = rise.figure == figures.CHILDREN
        holder = None if in_workers else grown_holder(case, rise.trend.rise / 5, on_gpu)
        if rise.figure not in told and _is_leak(case, rise, holder):
            told.add(rise.figure)
            yield _describe(case, rise, holder)
    if not told:
        yield from _across_runs(case)


def _is_leak(case: Case, rise: Rise, holder: Part | None) -> bool:
    statement = next(
        (line.source for line in case.trace.lines if line.line == rise.line and not line.depth), ""
    )
    if holder and (holder.bounded or _is_gathered(case, rise, holder)):
        return False
    if rise.iterations is None:
        # One call that builds its result, such as read_csv, rises steadily too.
        is_result = holder and re.match(
            rf"[\w\s,]*\b{re.escape(root_name(holder.name))}\b[\w\s,]*=", statement
        )
        if holder:
            return not is_result and not holder.name.endswith("_")
        in_loop = any(
            line.source in case.looping_lines
            and max(line.host.rise_bytes or 0, (line.gpu and line.gpu.rise_bytes) or 0)
            > rise.trend.rise / 3
            for line in case.trace.lines
        )
        assigns = re.match(r"[\w\s,.]+=[^=]", statement)
        training = rise.duration_s >= 10 and bool(case.heap.after.models) and ".fit(" in statement
        if not (training and case.heap.after.functions == case.heap.before.functions) and (
            assigns or not in_loop
        ):
            return rise.figure != figures.HOST and rise.duration_s >= 10
    if holder or rise.figure != figures.HOST:
        return True
    kept = case.trace.host.delta_bytes or 0
    if rise.iterations is not None and kept < rise.trend.rise / 4 and rise.resident_slope:
        return False  # The cell gave it back itself.
    return rise.trend.rise >= (_MAYBE_GARBAGE_BYTES if rise.objects_grew else _UNHELD_BYTES)


def _is_gathered(case: Case, rise: Rise, holder: Part) -> bool:
    """Pieces that the cell goes on to join were collected on purpose."""
    later = "\n".join(case.trace.source.split("\n")[rise.line or 0 :])
    return bool(re.search(rf"(?m)^\S.*\b{_JOINS}\(\s*\*?{re.escape(holder.name)}\b", later))


def _describe(case: Case, rise: Rise, holder: Part | None) -> Finding:
    slope, where = rise.trend.slope, f" of line {rise.line}" if rise.line else ""
    subject, free = _subject(case, rise.figure)
    each: int | None = int(slope)
    if rise.iterations is None:
        summary = f"{subject} grows by {format_size(slope)} in each second{where}."
        was = case.heap.before.by_name().get(holder.name) if holder else None
        added = (holder.length or 0) - ((was and was.length) or 0) if holder else 0
        each = int(slope * rise.duration_s / added) if added > 0 else None
        left = free is not None and format_duration(free / slope)
    else:
        resident = rise.resident_slope
        apart = (
            f" ({format_size(resident)} resident)" if resident and resident > 1.2 * slope else ""
        )
        summary = f"{subject} grows by {format_size(slope)}{apart} with every iteration{where}."
        left = free is not None and f"{int(free / max(slope, resident or 0)):,} more iterations"
    if holder:
        summary += f" `{holder.name}` keeps it."
    if left:
        summary += f" At this rate the limit is {left} away."
    return Finding(
        CODE,
        summary,
        _advice(rise.figure, holder),
        each,
        holder.name if holder else None,
        rise.line,
    )


def _subject(case: Case, figure: str) -> tuple[str, int | None]:
    if on_gpu := figures.split_gpu_figure(figure):
        gpu = case.trace.gpus[int(on_gpu[0])]
        cached = sum(allocator.cached_bytes or 0 for allocator in gpu.allocators)
        used = gpu.device.after_bytes
        if used is None or on_gpu[1] in ("tensorflow", "jax"):  # They hold the card from the start.
            used, cached = sum(a.in_use.after_bytes or 0 for a in gpu.allocators), 0
        return f"GPU {gpu.index}'s memory", gpu.total_bytes and gpu.total_bytes - used + cached
    free = case.trace.limit.free_bytes if case.trace.limit else None
    return ("The workers' memory" if figure == figures.CHILDREN else "RAM"), free


def _advice(figure: str, holder: Part | None) -> str:
    if figure == figures.CHILDREN:
        return (
            "Look for a cache or list that grows in the workers' code, or have them restart: "
            "`persistent_workers=False`, or `maxtasksperchild` for a pool."
        )
    if holder is None:
        return (
            "No variable holds it now, so it is in a function's own variables or in a library. "
            "Keep less for each step; `%memfree` shows whether it is only garbage."
        )
    if holder.graph_bytes > holder.bytes / 2:
        return f"Put plain numbers in `{holder.name}`, with `.item()`."
    if holder.type == "_lru_cache_wrapper":
        return f"Give the cache a `maxsize`, or empty it with `{holder.name}.cache_clear()`."
    if holder.role == "hooks":
        return "Keep the handle that registering the hook returns, and call its `.remove()`."
    return (
        f"Keep less in `{holder.name}`: a summary of each step, or only the latest few in a "
        "`collections.deque(maxlen=...)`."
    )


def _across_runs(case: Case) -> Iterator[Finding]:
    for position, subject in enumerate(("RAM", "GPU memory")):
        added = [run[position] for run in case.runs]
        if len(added) < 3 or added[-1] < 2 * MIB:
            continue
        holder = grown_holder(case, added[-1] / 2, on_gpu=position == 1, piling=False)
        # The first run makes what the cell needs anyway.
        recent = added[1:][-2:] if holder else added[1:][-4:]
        enough = len(recent) == (2 if holder else 4) and min(recent) >= (2 if holder else 16) * MIB
        if enough and max(recent) <= 3 * min(recent) and not (holder and holder.bounded):
            each = int(statistics.median(recent))
            summary = f"{subject} grows by {format_size(each)} each time this cell is run."
            advice = _advice(figures.HOST, holder)
            if holder:
                summary += f" `{holder.name}` keeps it."
            if holder and holder.role == "output":
                advice = (
                    "End the cell with `;` so that IPython keeps no result, and run `%memfree`."
                )
            elif holder and holder.length is not None and holder.type in ("list", "dict", "set"):
                advice = f"Start the cell with `{holder.name}.clear()`."
            yield Finding(CODE, summary, advice, each, holder.name if holder else None)
