"""How each tool is switched on, put on a cell, and read. Each runs with its defaults."""

import re
from collections.abc import Callable
from typing import NamedTuple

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


def newest_flame_graph(kernel):
    return max(kernel.cwd.glob("memray-results/*/*.html"), key=lambda path: path.stat().st_mtime)


def _memray(kernel, _result):
    page = newest_flame_graph(kernel).read_text()
    number, unit = re.search(r"Peak memory usage: ([\d.]+) (\w+)", page).groups()
    return float(number) * 1000 ** ["Bytes", "kB", "MB", "GB"].index(unit) / MIB


def _printed(pattern):
    """Return a reader that sums the figures in the tool's printed line."""

    def read(_kernel, result):
        figures = re.search(pattern, result.stream().replace(",", "")).groups()
        return sum(map(float, figures))

    return read


NO_TOOL = Tool("No tool")
OURS = Tool(
    "jupyter_memmagic",
    start="%load_ext jupyter_memmagic",
    stop="%unload_ext jupyter_memmagic",
    magic="%%memtrace\n",
    read_rise=_ours,
)
QUIET = OURS._replace(name="Quiet recording", magic="")
DEEP = OURS._replace(name="`--deep`", magic="%%memtrace --deep\n")
MEMRAY = Tool(
    "memray",
    start="%load_ext memray",
    magic="%%memray_flamegraph\n",
    magic_for_workers="%%memray_flamegraph --follow-fork\n",
    read_rise=_memray,
)
MEMORY_PROFILER = Tool(
    "memory_profiler",
    start="%load_ext memory_profiler",
    magic="%%memit\n",
    magic_for_workers="%%memit -c\n",
    read_rise=_printed(r"increment: (-?[\d.]+) MiB"),
)
OTHER_PEERS = (
    MEMORY_PROFILER,
    Tool(
        "ipython_memory_usage",
        start="%load_ext ipython_memory_usage\n%imu_start",
        read_rise=_printed(r"used (-?[\d.]+) MiB RAM.*peaked ([\d.]+) MiB"),
    ),
    Tool(
        "ipyexperiments",
        start="from ipyexperiments import IPyExperimentsCPU\n"
        "experiment = IPyExperimentsCPU(exp_enable=False)",
        read_rise=_printed(r"CPU: +(-?\d+) +(\d+) "),
    ),
)
TOOLS = (OURS, MEMRAY, *OTHER_PEERS)
