"""The report under a traced cell: a few lines, a small plot, and the rest behind a fold."""

from collections.abc import Iterator

from jupyter_memmagic.records.trace import Allocator, Gpu, Trace
from jupyter_memmagic.records.units import MIB, format_duration, format_size
from jupyter_memmagic.records.usage import Usage, movement
from jupyter_memmagic.views import wording
from jupyter_memmagic.views.details import details
from jupyter_memmagic.views.holders import change_table, finding_note, legend
from jupyter_memmagic.views.lines import line_table, notable_lines, stage_table
from jupyter_memmagic.views.page import Block, Fold, Prose, Row, Table, Text, shorten
from jupyter_memmagic.views.svg import sparkline

_LINES_SHOWN = 6
_STAGES_SHOWN = 8
_VARIABLES_SHOWN = 4
_WORTH_A_ROW_BYTES = 4 * MIB
_STATUS_WORDS = {"ok": "", "error": ", failed", "interrupted": ", interrupted"}


def report(trace: Trace) -> list[Block]:
    blocks: list[Block] = []
    if trace.label:
        blocks.append(Table([[Text(shorten(trace.label, 80), "strong")]]))
    blocks += _overview(trace, list(_headline_rows(trace)))
    blocks += map(finding_note, trace.findings)
    blocks += [Prose(notice, "warning") for notice in trace.notices]
    return [*blocks, Fold([Text("details", "faint")], details(trace))]


def brief_report(trace: Trace) -> list[Block]:
    summary = _ram_row(trace)
    others = [("children", trace.children)]
    for gpu in filter(wording.is_in_use, trace.gpus):
        others += [(f"GPU {gpu.index} {a.name}", a.in_use) for a in gpu.allocators] or [
            (f"GPU {gpu.index}", gpu.process or gpu.device)
        ]
    summary[3:3] = [
        Text(" ".join(filter(None, [name, wording.change(usage), wording.peak(usage, True)])))
        for name, usage in others
        if wording.moved(usage, _WORTH_A_ROW_BYTES)
    ]
    inside = [*_overview(trace, list(_headline_rows(trace))[1:]), *details(trace)]
    notices = [Prose(notice, "warning") for notice in trace.notices]
    return [Fold(summary, inside, essential=True), *map(finding_note, trace.findings), *notices]


def _overview(trace: Trace, headline: list[Row]) -> list[Block]:
    floor = max([MIB, *(abs(holder.delta_bytes or 0) / 50 for holder in trace.variables)])
    variables = [h for h in trace.variables[:_VARIABLES_SHOWN] if abs(h.delta_bytes or 0) >= floor]
    tables = [
        Table(headline, right=(1,)),
        stage_table(trace.stages, _STAGES_SHOWN),
        line_table(notable_lines(trace.lines, _LINES_SHOWN)),
        change_table(variables),
    ]
    blocks: list[Block] = [table for table in tables if table.rows]
    if picture := sparkline(trace):
        blocks.insert(1 if headline else 0, picture)
    figures = (text.content for table in tables[:-1] for row in table.rows for text in row)
    if any(content.startswith(("~+", "~-", "peak ~")) for content in figures):
        blocks.append(Table([[Text("~ sampled, so a briefer peak can be missed", "faint")]]))
    return blocks + legend(variables)


def _headline_rows(trace: Trace) -> Iterator[Row]:
    yield _ram_row(trace)
    if (trace.children.peak_bytes or 0) >= _WORTH_A_ROW_BYTES:
        state = wording.now(trace.children.after_bytes) if trace.children.after_bytes else "ended"
        yield usage_row("Children", trace.children, f"{state} (worker processes)")
    untouched = (trace.committed.delta_bytes or 0) - max(0, trace.host.delta_bytes or 0)
    if untouched > max(48 * MIB, movement(trace.host) / 2):
        state = wording.now(trace.committed.after_bytes)
        yield usage_row("Committed", trace.committed, f"{state} (promised; in RAM once written to)")
    if wording.moved(trace.swap, _WORTH_A_ROW_BYTES):
        yield usage_row("Swap", trace.swap, wording.now(trace.swap.after_bytes))
    if wording.moved(trace.shm, _WORTH_A_ROW_BYTES):
        state = wording.now(trace.shm.after_bytes, trace.shm_total_bytes)
        yield usage_row("/dev/shm", trace.shm, state)
    for gpu in filter(wording.is_in_use, trace.gpus):
        yield from gpu_rows(gpu)


def _ram_row(trace: Trace) -> Row:
    row = usage_row("RAM", trace.host, wording.against_limit(trace.host.after_bytes, trace.limit))
    row[-1] = Text(
        "   ".join(filter(None, [row[-1].content, format_duration(trace.elapsed_s)]))
        + _STATUS_WORDS[trace.status],
        "faint",
    )
    return row


def gpu_rows(gpu: Gpu) -> Iterator[Row]:
    name = f"GPU {gpu.index}"
    if gpu.device.after_bytes is None:
        shared = ", shares RAM with the host" if gpu.shared_with_host else ""
        yield [Text(name, "strong"), Text(""), Text(""), Text(gpu.name + shared, "faint")]
    else:
        state = wording.now(gpu.device.after_bytes, gpu.total_bytes)
        yield usage_row(name, gpu.device, f"{state} (whole {gpu.name})")
    if gpu.process:
        yield usage_row("  this kernel", gpu.process, wording.now(gpu.process.after_bytes))
    yield from map(allocator_row, gpu.allocators)


def allocator_row(allocator: Allocator) -> Row:
    state = f"now {wording.size(allocator.in_use.after_bytes)} in tensors"
    if allocator.cached_bytes:
        state += f", {format_size(allocator.cached_bytes)} cached"
    return usage_row(f"  {allocator.name}", allocator.in_use, state)


def usage_row(name: str, usage: Usage, state: str) -> Row:
    return [
        Text(name, "plain" if name.startswith(" ") else "strong"),
        Text(
            wording.change(usage, still="no change"), "strong" if wording.moved(usage) else "plain"
        ),
        Text(wording.peak(usage, only_if_higher=name != "RAM")),
        Text(state, "faint"),
    ]
