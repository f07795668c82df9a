"""From readings to a trace, with a made-up clock and probes."""

import sys
import types

import pytest

from jupyter_memmagic.probes.frameworks.base import AllocatorReading, Framework, FrameworkDevice
from jupyter_memmagic.probes.process_memory import ProcessMemory
from jupyter_memmagic.recorder.messages import Summary
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.tracing.build.trace import build_case
from jupyter_memmagic.tracing.measure.measurements import Measurements, Target
from jupyter_memmagic.tracing.measure.meter import Meter
from jupyter_memmagic.tracing.measure.open_traces import OpenTraces
from jupyter_memmagic.tracing.sources import Sources
from tests.support.sizes import GIB, MIB

CARD = {"index": 3, "uuid": "GPU-a", "name": "T4", "vendor": "nvidia", "total_bytes": 16 * GIB}


class Process:
    """Sizes are in MiB, and each change takes a second."""

    def __init__(self):
        self.now, self.size, self.mark = 0.0, 100, 100

    def go_through(self, *sizes):
        self.now, self.size, self.mark = self.now + 1, sizes[-1], max(self.mark, *sizes)

    def read(self):
        return ProcessMemory(self.size * MIB, self.mark * MIB)

    def reset_peak(self):
        self.mark = self.size
        return True


def in_mib(usage):
    return usage.delta_bytes // MIB, usage.rise_bytes // MIB, usage.peak_exact


@pytest.fixture
def process():
    return Process()


@pytest.fixture
def traces(process):
    traces = OpenTraces(Meter(process, []), Sources(), lambda: process.now)
    traces.follow_lines(False)  # This file would count as the user's.
    return traces


def close(traces, trace, **summary):
    traces.end_statement(trace, {})
    traces.close(trace)
    return build_case(trace.freeze("ok"), Summary(**summary)).trace


def test_each_statement_gets_its_own_peak(process, traces):
    opened = traces.open(1, Target("cell", execution_count=7), {})
    for line, sizes in ((2, (500, 150)), (3, (190, 120))):
        traces.begin_statement(opened, line, "work()", {})
        process.go_through(*sizes)
    trace = close(traces, opened)
    assert (trace.kind, trace.execution_count, trace.elapsed_s) == ("cell", 7, 2)
    assert in_mib(trace.host) == (20, 400, True)
    assert [in_mib(line.host) for line in trace.lines] == [(50, 400, True), (-30, 40, True)]
    assert max(trace.timeline["host"].points(), key=lambda point: point[1]) == (0.5, 500 * MIB)


def test_an_inner_traces_reset_does_not_lose_the_outer_peak(process, traces):
    outer = traces.open(1, Target("cell"), {})
    process.go_through(400, 100)
    inner = traces.open(2, Target("block"), {})
    process.go_through(130, 100)
    assert in_mib(close(traces, inner).host) == (0, 30, True)
    assert in_mib(close(traces, outer).host) == (0, 300, True)


def test_a_quiet_cell_takes_a_hidden_peak_from_the_recorder(process, traces):
    process.go_through(900, 100)
    opened = traces.open(1, Target("cell", detailed=False), {})
    process.go_through(300, 100)
    trace = close(traces, opened, curves={"host": [(1.5, 290 * MIB), (9, 800 * MIB)]})
    assert (in_mib(trace.host), process.mark) == ((0, 190, False), 900)


def test_a_missing_summary_makes_its_figures_unknown_with_the_reason(process, traces):
    trace = close(traces, traces.open(1, Target("cell"), {}), fault="the recorder stopped")
    assert (trace.children, trace.unknown["children"]) == (Usage(), "the recorder stopped")
    assert (trace.host.delta_bytes, len(trace.notices)) == (0, 1)


@pytest.mark.notices("Figures from broken are missing")
def test_a_probe_that_raises_loses_only_its_own_figures(process, monkeypatch):
    class Broken(Framework):
        name = "broken"

    class Sound(Framework):
        name = "sound"

        def read(self):
            return [AllocatorReading(FrameworkDevice("cuda", 0), 5)]

    for name in ("broken", "sound"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    meter = Meter(process, [Broken(), Sound()])
    assert list(meter.read()) == list(meter.read()) == ["host", "gpu|sound:cuda:0|sound"]
    assert len(meter.notices()) == 1


def test_an_allocator_is_put_on_its_card_and_the_same_values_give_the_same_trace():
    figure = "gpu|torch:cuda:0|torch"
    measured = Measurements(
        Target("statement"),
        "ok",
        10,
        11,
        usages={figure: Usage(0, GIB, 2 * GIB, True)},
        curves={figure: [(10, 0), (11, GIB)]},
        devices={"torch:cuda:0": FrameworkDevice("cuda", 0, uuid="a")},
    )
    summary = Summary(before={"gpu|GPU-a|device": 1}, after={"gpu|GPU-a|device": 2}, cards=[CARD])
    trace = build_case(measured, summary).trace
    (gpu,) = trace.gpus
    assert (gpu.index, gpu.device.delta_bytes, gpu.allocators[0].in_use.rise_bytes) == (
        3,
        1,
        2 * GIB,
    )
    assert list(trace.timeline) == ["gpu|0|torch"]
    assert build_case(measured, summary).trace == trace
