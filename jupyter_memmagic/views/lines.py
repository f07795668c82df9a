"""Tables of lines and of stages."""

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.trace import Line, Stage, line_movement
from jupyter_memmagic.records.units import format_duration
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
    on_gpu = any(wording.moved(line.gpu) for line in lines)
    return Table([_line_row(line, on_gpu) for line in lines], right=(1,))


def stage_table(stages: list[Stage], count: int) -> Table:
    rows = [_stage_row(stage) for stage in largest(stages, count, lambda s: movement(s.host))]
    if len(stages) > count:
        rows.append([Text(f"{len(stages) - count} more", "faint")])
    return Table(rows, right=(1,))


def _line_row(line: Line, on_gpu: bool) -> Row:
    change = wording.change(line.host, sampled=line.sampled)
    peak = wording.peak(line.host, only_if_higher=True)
    if on_gpu and (change or peak):
        change = f"RAM {change}".strip()
    source = shorten(line.source, _SOURCE_WIDTH)
    return [Text(_place(line), "faint"), Text(change), Text(peak), Text(_gpu(line)), Text(source)]


def _place(line: Line) -> str:
    place = f"line {line.line}"
    if line.cell is not None:
        place = f"In[{line.cell}] {place}"
    if line.function:
        place += f" in {shorten(line.function, 20)}"
    return "  " * (line.within is not None) + place


def _gpu(line: Line) -> str:
    if line.gpu is None or not wording.moved(line.gpu):
        return ""
    source = "kernel" if line.gpu_source == figures.PROCESS else line.gpu_source
    change = wording.change(line.gpu, sampled=line.sampled)
    peak = wording.peak(line.gpu, only_if_higher=True)
    return " ".join(filter(None, [f"GPU {line.gpu_index} {source}", change, peak]))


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
