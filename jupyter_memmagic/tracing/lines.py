"""Turns statements, and the lines sampled inside them, into `Line` records."""

import re
from collections.abc import Iterator
from dataclasses import replace

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.trace import Line, caught_bytes, line_movement
from jupyter_memmagic.records.units import MIB
from jupyter_memmagic.records.usage import Usage, largest, movement
from jupyter_memmagic.tracing.evidence import Evidence
from jupyter_memmagic.tracing.gpus import GpuTable
from jupyter_memmagic.tracing.ledger import Share
from jupyter_memmagic.tracing.recording import Recording, Statement, is_line_figure
from jupyter_memmagic.tracing.sources import Place, Sources

_MAX_LINES = 300
# Samples land on these most often, and the growth that they see there is another line's.
_TAKES_NOTHING = re.compile(
    r"(?:await )?(?:(?:\w+\.)?sleep|gc\.collect|[\w.]+\.empty_cache)\([\w. ]*\)\s*(?:#|$)"
)


def build_lines(
    recording: Recording, evidence: Evidence, table: GpuTable, sources: Sources
) -> list[Line]:
    lines = []
    for statement in recording.statements:
        if statement.line is not None:
            lines.append(_statement_line(statement, statement.line, evidence, table))
        sampled = list(_sampled_lines(statement, recording, table, sources))
        if _are_telling(sampled, movement(statement.span.usage(figures.HOST))):
            lines += sampled
    return largest(lines, _MAX_LINES, line_movement)


def _are_telling(sampled: list[Line], whole: int) -> bool:
    """Samples that caught little of what happened would put the lines in a chance order."""
    return caught_bytes(sampled) >= whole / 2 or any(
        movement(line.host) >= whole / 4 or movement(line.gpu) for line in sampled
    )


def _statement_line(statement: Statement, number: int, evidence: Evidence, table: GpuTable) -> Line:
    span = statement.span
    line = Line(number, statement.source, evidence.usage_within(span, figures.HOST))
    allocators = {f: span.usage(f) for f in span.gauges if is_line_figure(f)}
    processes = {
        figure: Usage(
            before,
            after,
            max(before, after, evidence.highest(figure, span.started_at, span.ended_at)),
        )
        for figure, before in statement.gpus_before.items()
        if figure.endswith(f"|{figures.PROCESS}")
        and figure in evidence.figures()
        and (after := statement.gpus_after.get(figure)) is not None
    }
    # The process figure is for libraries whose allocator we cannot read.
    by_allocator, by_process = _with_gpu(line, allocators, table), _with_gpu(line, processes, table)
    if movement(by_allocator.gpu) or not by_process.gpu:
        return by_allocator
    return by_process if movement(by_process.gpu) or not by_allocator.gpu else by_allocator


def _sampled_lines(
    statement: Statement, recording: Recording, table: GpuTable, sources: Sources
) -> Iterator[Line]:
    places = {
        place
        for shares in statement.shares.values()
        for place, share in shares.items()
        if share.most >= MIB
    }
    found: dict[tuple[int, str, int], Line] = {}
    for place in sorted(places):
        line = _sampled_line(place, statement, recording, table, sources)
        if _TAKES_NOTHING.match(line.source):
            continue
        elsewhere = line.cell is not None or (line.function and line.line != statement.line)
        key = (line.cell or 0, line.source, line.line)
        # A comprehension is a frame of its own, on the line of the frame that runs it.
        if (elsewhere or line.line != statement.line) and (
            key not in found or movement(line.host) > movement(found[key].host)
        ):
            found[key] = line
    yield from sorted(
        found.values(), key=lambda line: (bool(line.function), line.cell or 0, line.line)
    )


def _sampled_line(
    place: Place, statement: Statement, recording: Recording, table: GpuTable, sources: Sources
) -> Line:
    usages = {f: _usage(shares[place]) for f, shares in statement.shares.items() if place in shares}
    resting = statement.span.usage(figures.HOST).before_bytes
    number, source = sources.locate(place.filename, place.line)
    cell = sources.cell(place.filename)
    count = cell.execution_count if cell else None
    line = Line(
        number,
        source,
        usages.get(figures.HOST, Usage(resting, resting, resting)),
        sampled=True,
        within=statement.line,
        function=None if place.function.startswith("<") else place.function,
        cell=None if count == recording.subject.execution_count else count,
    )
    return _with_gpu(line, usages, table)


def _usage(share: Share) -> Usage:
    return Usage(share.base, share.base + share.kept, share.base + share.most)


def _with_gpu(line: Line, usages: dict[str, Usage], table: GpuTable) -> Line:
    """The line with the GPU figure that moved most, of those that belong to a known GPU."""
    for figure in sorted(usages, key=lambda figure: -movement(usages[figure])):
        on_gpu = figures.split_gpu_figure(figure)
        if on_gpu and (index := table.index(on_gpu[0])) is not None:
            return replace(line, gpu=usages[figure], gpu_index=index, gpu_source=on_gpu[1])
    return line
