"""How each tool is switched on, put on a cell, and read. Each runs with its defaults."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tests.support.kernel import LOAD
from tests.support.sizes import MIB


class Tool(NamedTuple):
    name: str
    start: str = "pass"
    stop: str = "pass"
    magic: str = ""
    # The tool's own option for following child processes, where it needs one.
    magic_for_workers: str = ""
    # From the kernel and a cell's result: how many MiB above its start the tool says it peaked.
    read_rise: Callable | None = None


def _ours(kernel, _result):
    trace = kernel.last()
    return (trace["host"]["rise_bytes"] + trace["children"]["rise_bytes"]) / MIB


def _memray(kernel, _result):
    page = max(kernel.cwd.glob("memray-results/*/*.html"), key=lambda path: path.stat().st_mtime)
    number, unit = re.search(r"Peak memory usage: ([\d.]+) (\w+)", page.read_text()).groups()
    return float(number) * 1000 ** ["Bytes", "kB", "MB", "GB"].index(unit) / MIB


def _printed(pattern):
    """The sum of the figures in the tool's printed line."""

    def read(_kernel, result):
        figures = re.search(pattern, result.stream().replace(",", "")).groups()
        return sum(map(float, figures))

    return read


CONTROL = Tool("no tool (control)")
OURS = Tool(
    "jupyter_memmagic", LOAD, "%unload_ext jupyter_memmagic", "%%memtrace\n", read_rise=_ours
)
MEMRAY = Tool(
    "memray",
    start="%load_ext memray",
    magic="%%memray_flamegraph\n",
    magic_for_workers="%%memray_flamegraph --follow-fork\n",
    read_rise=_memray,
)
TOOLS = (
    OURS,
    MEMRAY,
    Tool(
        "memory_profiler",
        start="%load_ext memory_profiler",
        magic="%%memit\n",
        magic_for_workers="%%memit -c\n",
        read_rise=_printed(r"increment: (-?[\d.]+) MiB"),
    ),
    Tool(
        "ipython_memory_usage",
        start="%load_ext ipython_memory_usage\n%imu_start",
        stop="%imu_stop",
        read_rise=_printed(r"used (-?[\d.]+) MiB RAM.*peaked ([\d.]+) MiB"),
    ),
    Tool(
        "ipyexperiments",
        start="from ipyexperiments import IPyExperimentsCPU\n"
        "experiment = IPyExperimentsCPU(exp_enable=False)",
        stop="experiment.cl.stop()",
        read_rise=_printed(r"CPU: +(-?\d+) +(\d+) "),
    ),
)
