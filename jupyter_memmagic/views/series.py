"""Which of a trace's curves are worth drawing, under which names and colours."""

from typing import NamedTuple

from jupyter_memmagic.records import figures
from jupyter_memmagic.records.curve import Point
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.views import wording

# Each has a contrast of at least 3:1 on both white and near-black.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#3b86d6", "#d9730d", "#2a9d68", "#a371d9", "#858b93"
PHASE_COLOURS = {
    "loading": "#8c6d4f",
    "data": GREY,
    "forward": GREEN,
    "backward": ORANGE,
    "optimizer": PURPLE,
    "step": "#1f9eaa",
    "evaluation": "#e0526b",
    "generation": "#b8960c",
    "checkpoint": "#5c6ee0",
}


class Series(NamedTuple):
    name: str
    colour: str
    points: list[Point]

    @property
    def swing(self) -> int:
        return max(size for _, size in self.points) - min(size for _, size in self.points)


def host_series(trace: Trace) -> list[Series]:
    return _present(
        trace,
        (figures.HOST, "RAM", BLUE),
        (figures.CHILDREN, "children", ORANGE),
        (figures.SWAP, "swap", PURPLE),
        (figures.COMMITTED, "committed", GREY),
    )


def gpu_series(trace: Trace) -> dict[str, list[Series]]:
    """For each GPU in use, its curves from the narrowest figure to the widest."""
    found = {}
    for position, gpu in enumerate(trace.gpus):
        parts = [(a.name, f"{a.name} tensors", GREEN) for a in gpu.allocators]
        parts += [(figures.PROCESS, "this kernel", PURPLE), (figures.DEVICE, "whole device", GREY)]
        if not gpu.shared_with_host:
            parts.append((figures.SHARED, "shared, in RAM", ORANGE))
        named = [(figures.gpu_figure(str(position), p), name, hue) for p, name, hue in parts]
        if wording.is_in_use(gpu) and (series := _present(trace, *named)):
            found[f"GPU {gpu.index}"] = series
    return found


def _present(trace: Trace, *wanted: tuple[str, str, str]) -> list[Series]:
    return [
        Series(name, colour, trace.timeline[figure].points())
        for figure, name, colour in wanted
        if figure in trace.timeline
    ]
