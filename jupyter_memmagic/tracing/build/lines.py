"""Turns statements, and the lines sampled inside them, into `Line` records."""

import re
from collections.abc import Mapping
from dataclasses import replace

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.trace import Line, caught_bytes, line_movement
from jupyter_memmagic.records.usage import Usage, largest, movement
from jupyter_memmagic.tracing.build.gpus import GpuTable
from jupyter_memmagic.tracing.build.readings import Readings
from jupyter_memmagic.tracing.measure.measurements import Measurements, Statement

_MAX_LINES = 300
# Samples land on these most often, and the growth that they see there is another line's.
_TAKES_NOTHING = re.compile(
    r"(?:await )?(?:(?:\w+\.)?sleep|gc\.collect|[\w.]+\.empty_cache)\([\w. ]*\)\s*(?:#|$)"
)


def build_lines(measured: Measurements, readings: Readings, table: GpuTable) -> list[Line]:
    lines, sampled_figures = [], readings.figures()
    for statement in measured.statements:
        host = statement.usages.get(figures.HOST, Usage())
        if statement.line is not None:
            times = statement.started_at, statement.ended_at
            line = Line(
                statement.line, statement.source, readings.raised(host, figures.HOST, *times)
            )
            processes = {
                figure: readings.raised(Usage(before, after, max(before, after)), figure, *times)
                for figure, before in statement.gpus_before.items()
                if figure.endswith(f"|{figures.PROCESS}")
                and figure in sampled_figures
                and (after := statement.gpus_after.get(figure)) is not None
            }
            lines.append(_with_best_gpu(line, statement.usages, processes, table))
        sampled = _sampled_lines(statement, host, measured.target.execution_count, table)
        if _are_telling(sampled, movement(host)):
            lines += sampled
    return largest(lines, _MAX_LINES, line_movement)


def _are_telling(sampled: list[Line], whole: int) -> bool:
    """Samples that caught little of what happened would put the lines in a chance order."""
    return caught_bytes(sampled) >= whole / 2 or any(
        movement(line.host) >= whole / 4 or movement(line.gpu) for line in sampled
    )


def _with_best_gpu(
    line: Line, allocators: Mapping[str, Usage], processes: Mapping[str, Usage], table: GpuTable
) -> Line:
    """The process figure is for libraries whose allocator we cannot read."""
    by_allocator, by_process = _with_gpu(line, allocators, table), _with_gpu(line, processes, table)
    if movement(by_allocator.gpu) or not by_process.gpu:
        return by_allocator
    return by_process if movement(by_process.gpu) or not by_allocator.gpu else by_allocator


def _sampled_lines(
    statement: Statement, host: Usage, own_cell: int | None, table: GpuTable
) -> list[Line]:
    resting = Usage(host.before_bytes, host.before_bytes, host.before_bytes)
    found: dict[tuple[int, str, int], Line] = {}
    for inner in statement.inner:
        line = Line(
            inner.line,
            inner.source,
            inner.usages.get(figures.HOST, resting),
            sampled=True,
            within=statement.line,
            function=inner.function,
            cell=None if inner.cell == own_cell else inner.cell,
        )
        is_apart = line.cell is not None or line.line != statement.line
        key = (line.cell or 0, line.source, line.line)
        # A comprehension is a frame of its own, on the line of the frame that runs it.
        is_best = key not in found or movement(line.host) > movement(found[key].host)
        if is_apart and is_best and not _TAKES_NOTHING.match(line.source):
            found[key] = _with_gpu(line, inner.usages, table)
    return sorted(found.values(), key=lambda line: (bool(line.function), line.cell or 0, line.line))


def _with_gpu(line: Line, usages: Mapping[str, Usage], table: GpuTable) -> Line:
    """Return the line with the figure that moved most, of those that belong to a known GPU."""
    for figure in sorted(usages, key=lambda figure: -movement(usages[figure])):
        on_gpu = figures.split_gpu_figure(figure)
        if on_gpu and (index := table.index(on_gpu[0])) is not None:
            return replace(line, gpu=usages[figure], gpu_index=index, gpu_source=on_gpu[1])
    return line
