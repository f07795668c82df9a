"""Turns the recorder's figures for each child process into `Process` records."""

from collections.abc import Mapping

from jupyter_memmagic.recorder.messages import ChildItem, Summary
from jupyter_memmagic.records import figures
from jupyter_memmagic.records.process import Process
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.tracing.build.gpus import GpuTable


def build_processes(summary: Summary, names: Mapping[int, str], table: GpuTable) -> list[Process]:
    """Return the child processes. `names` are those that the kernel saw as each one started."""
    return [_process(item, names, table) for item in summary.processes]


def _process(item: ChildItem, names: Mapping[int, str], table: GpuTable) -> Process:
    usages = {
        figure: Usage(item["before"].get(figure, 0), item["after"].get(figure, 0), peak)
        for figure, peak in item["peak"].items()
    }
    largest = table.most_moved({f: Usage(0, 0, peak) for f, peak in item["peak"].items()})
    gpu = (usages[largest.figure], largest.gpu_index) if largest else (None, None)
    return Process(names.get(item["pid"], item["name"]), item["pid"], usages[figures.HOST], *gpu)
