"""Finds what rose steadily, and the holder that grew."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from jupyter_memmagic.diagnosis.trend import Trend, resample, steady_rise
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.case import BLOCKS, HEAP, Case, Loop, Stretch
from jupyter_memmagic.records.census import Part
from jupyter_memmagic.records.curve import Point
from jupyter_memmagic.records.holder import CPU
from jupyter_memmagic.records.holdings import growth, narrow
from jupyter_memmagic.records.units import MIB

_IN_USE_BYTES = 4 * MIB
# Resident memory creeps for harmless reasons, so it must rise by more.
_RESIDENT_BYTES = 16 * MIB
_MANY_OBJECTS = 10_000
_SHORTEST_STRETCH_S = 0.5


class Rise(NamedTuple):
    """`figure` is `host`, `children` or a GPU's. Without `iterations`, the slope is a second's."""

    figure: str
    line: int | None
    trend: Trend
    duration_s: float
    iterations: int | None = None
    resident_slope: float | None = None
    objects_grew: bool = False


def rises(case: Case) -> list[Rise]:
    """By iteration where the loop is the cell's own, else over time. The largest first."""
    found = [rise for loop in case.loops for rise in _in_loop(case, loop)]
    for stretch in case.stretches:
        duration_s = stretch.until_s - stretch.from_s
        # A loop with enough iterations has had its verdict.
        if duration_s < _SHORTEST_STRETCH_S or any(
            _was_followed(one, stretch) for one in case.loops
        ):
            continue
        curves = {name: curve.points() for name, curve in case.trace.timeline.items()}
        curves[HEAP] = list(case.heap.curve)
        sampled = {
            f: resample(points, stretch.from_s, stretch.until_s) for f, points in curves.items()
        }
        found += _judge(sampled, stretch.line, duration_s, iterations=None)
    return sorted(found, key=lambda rise: -rise.trend.rise)


def grown_holder(
    case: Case, at_least: float, on_gpu: bool = False, piling: bool = True
) -> Part | None:
    """With `piling`, what gained items during the cell; else whatever is larger than before."""
    earlier = case.heap.before.by_name()
    roots = [r for r in case.heap.after.roots.values() if not on_gpu or r.sizes.keys() - {CPU}]
    # A list that is filled afresh on each run of the cell ends no larger than it was.
    rebuilt = {name for name in case.heap.rebound if name in earlier and piling}
    earlier = {n: p for n, p in earlier.items() if root_name(n) not in rebuilt}

    def gain(part: Part) -> int:
        return growth(part, earlier)

    for root in sorted(roots, key=gain, reverse=True):
        if gain(root) < at_least:
            break
        part = narrow(root, gain)
        # The collection is the holder, not the latest of its items.
        trail = [p for p in root.descendants() if part.name.startswith(p.name) and gain(p) > 0]
        was_longer = (
            p
            for p in trail
            if (p.length or 0) >= _length(earlier.get(p.name)) + (3 if piling else 1)
        )
        piled = next(was_longer, None) or (
            part if part.graph_nodes or part.role == "hooks" else None
        )
        if piled or part.name in earlier or root.role == "output":
            return piled or part
    return None


def root_name(expression: str) -> str:
    return expression.partition(".")[0].partition("[")[0]


def _length(part: Part | None) -> int:
    return (part.length or 0) if part else 0


def _was_followed(loop: Loop, stretch: Stretch) -> bool:
    first_s, last_s = loop.samples[0].time_s, loop.samples[-1].time_s
    covers = last_s - first_s > (stretch.until_s - stretch.from_s) / 2
    return stretch.from_s <= first_s <= stretch.until_s and len(loop.samples) >= 5 and covers


def _in_loop(case: Case, loop: Loop) -> Iterator[Rise]:
    series: dict[str, list[Point]] = {}
    for sample in loop.samples:
        for figure, size in sample.sizes.items():
            series.setdefault(figure, []).append((sample.iteration, size))
    if children := case.trace.timeline.get(figures.CHILDREN):
        points = children.points()
        series[figures.CHILDREN] = [
            (
                sample.iteration,
                next((size for t, size in reversed(points) if t <= sample.time_s), 0),
            )
            for sample in loop.samples
        ]
    duration_s = loop.samples[-1].time_s - loop.samples[0].time_s
    yield from _judge(series, loop.line, duration_s, loop.samples[-1].iteration)


def _judge(
    series: dict[str, list[Point]], line: int | None, duration_s: float, iterations: int | None
) -> Iterator[Rise]:
    def trend(figure: str, at_least: int) -> Trend | None:
        return steady_rise(series.get(figure, []), at_least)

    resident = trend(figures.HOST, _RESIDENT_BYTES)
    # Filling an array made earlier raises resident memory, but commits none.
    committed = figures.COMMITTED not in series or trend(figures.COMMITTED, _RESIDENT_BYTES // 2)
    in_use = trend(HEAP, _IN_USE_BYTES)
    blocks = [count for _, count in series.get(BLOCKS, [])]
    # Objects that pile up, however unevenly, may be cycles that await collection.
    # The count may start with an earlier cell's garbage, and stops when it gets too slow.
    piled = (n - low for n, low in zip(blocks, itertools.accumulate(blocks, min), strict=True))
    cut_short = len(blocks) < len(series.get(figures.HOST, []))
    objects_grew = bool(blocks) and (cut_short or max(piled) > _MANY_OBJECTS)
    # malloc does not see Python's small objects.
    if (
        resident
        and committed
        and (not in_use or (objects_grew and in_use.rise < resident.rise / 2))
    ):
        yield Rise(figures.HOST, line, resident, duration_s, iterations, None, objects_grew)
    elif in_use:
        slope = resident.slope if resident else None
        yield Rise(figures.HOST, line, in_use, duration_s, iterations, slope, objects_grew)
    for figure in series:
        allocator = figures.is_tensors(figure)
        if allocator or figure == figures.CHILDREN:
            found = trend(figure, _IN_USE_BYTES if allocator else 2 * _RESIDENT_BYTES)
            if found:
                yield Rise(figure, line, found, duration_s, iterations)
