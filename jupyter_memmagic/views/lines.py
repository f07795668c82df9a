"""Tables of lines and of stages."""

from collections.abc import Iterator

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.trace import Line, Stage, caught_bytes, line_movement
from jupyter_memmagic.records.units import format_duration, format_share
from jupyter_memmagic.records.usage import largest, movement
from jupyter_memmagic.views import wording
from jupyter_memmagic.views.page import Row, Table, Text, shorten

_SOURCE_WIDTH = 64


def notable_lines(lines: list[Line], count: int, share: float = 0.02) -> list[Line]:
    """The lines that moved memory most, in the order in which they ran."""
    threshold = max([wording.NOISE_BYTES, *(line_movement(line) * share for line in lines)])
    notable = [line for line in lines if line_movement(line) >= threshold]
    return largest(notable, count, line_movement)


def line_table(lines: list[Line]) -> Table:
    named = any(wording.moved(line.gpu) for line in lines)
    return Table([row for line in lines for row in _line_rows(line, named)], right=(2,))


def shortfalls(shown: list[Line], lines: list[Line]) -> Iterator[str]:
    """Says where the sampled lines below a statement are far from adding up to it."""
    for statement in (line for line in shown if not line.sampled):
        caught = caught_bytes([line for line in lines if line.within == statement.line])
        whole = movement(statement.host)
        if 0 < caught < 0.75 * whole and any(line.within == statement.line for line in shown):
            yield f"Samples placed only {format_share(caught, whole)} within line {statement.line}."


def stage_table(stages: list[Stage], count: int) -> Table:
    rows = [_stage_row(stage) for stage in largest(stages, count, lambda s: movement(s.host))]
    if len(stages) > count:
        rows.append([Text(f"{len(stages) - count} more", "faint")])
    return Table(rows, right=(1,))


def _line_rows(line: Line, named: bool) -> Iterator[Row]:
    """A row for RAM and one for the GPU. Where any line has both, each row says which."""
    usages = [("RAM" * named, line.host)]
    if line.gpu and wording.moved(line.gpu):
        source = "kernel" if line.gpu_source == figures.PROCESS else line.gpu_source
        usages = [*usages[: wording.moved(line.host)], (f"GPU {line.gpu_index} {source}", line.gpu)]
    place, code = _place(line), shorten(line.source, _SOURCE_WIDTH)
    for name, usage in usages:
        change = wording.change(usage, sampled=line.sampled)
        peak = wording.peak(usage, only_if_higher=True)
        yield [Text(place, "faint"), Text(name, "faint"), Text(change), Text(peak), Text(code)]
        place = code = ""


def _place(line: Line) -> str:
    place = f"line {line.line}"
    if line.cell is not None:
        place = f"In[{line.cell}] {place}"
    if line.function:
        place += f" in {shorten(line.function, 20)}"
    return "  " * (line.within is not None) + place


def _stage_row(stage: Stage) -> Row:
    state = f"at {format_duration(stage.at_s)}: {wording.size(stage.host.after_bytes)} in RAM"
    if stage.committed.after_bytes is not None:
        state += f", {wording.size(stage.committed.after_bytes)} committed"
    return [
        Text(f"stage {shorten(stage.name, 28)}"),
        Text(wording.change(stage.host, still="no change")),
        Text(wording.peak(stage.host, only_if_higher=True)),
        Text(state, "faint"),
    ]
