"""Prints the doctor's sections as plain text that is fit for a public bug report."""

import os
import re
from collections.abc import Iterable

from jupyter_memmagic.cli.doctor import installation, self_test, sources


def print_report() -> bool:
    """Print every section, and return whether no self-test failed."""
    _print("Versions", installation.versions())
    _print("Extensions", installation.extensions())
    host = self_test.try_host()
    gpu = self_test.try_gpu(host)
    # NVML tells whether it sees a process only once the process has used the GPU.
    if trace := gpu.trace or host.trace:
        _print("Figures", [*sources.host_figures(host.trace or trace), *sources.gpu_figures(trace)])
        _print("Faults", [("Notice", notice) for notice in trace["notices"]])
    _print("Self-test", [("RAM", host.verdict), ("GPU", gpu.verdict)])
    return not (host.failed or gpu.failed)


def _print(title: str, rows: Iterable[tuple[str, str]]) -> None:
    if lines := [f"  {name:<22} {_without_home(text)}" for name, text in rows]:
        print(title, *lines, "", sep="\n", flush=True)


def _without_home(text: str) -> str:
    """Replace the home folder with `~`, since its path has the user's name."""
    home = os.path.expanduser("~").rstrip("/\\")
    return re.sub(re.escape(home) + r"(?![\w.-])", "~", text) if len(home) > 3 else text
