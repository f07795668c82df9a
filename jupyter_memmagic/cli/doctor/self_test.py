"""Has another process trace a known allocation, and judges what it saw.

In a process of its own, a driver that hangs or crashes costs only one line of the report.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from jupyter_memmagic.cli.doctor.trial import GPU_BYTES, KEPT_BYTES, PASSING_BYTES
from jupyter_memmagic.records.units import format_size

_PATIENCE_S = 120
_TOLERANCE = 0.1
# It runs in another folder, from which a checkout that is not installed would not be found.
_TRIAL = f"""import runpy, sys
sys.path.append(sys.argv[2])
runpy.run_module("{__package__}.trial", run_name="__main__")"""


class Outcome(NamedTuple):
    verdict: str
    failed: bool = False
    trace: dict[str, Any] | None = None


def try_host() -> Outcome:
    trace = _run("host")
    if isinstance(trace, Outcome):
        return trace
    host = trace["host"]
    wanted = [("kept", KEPT_BYTES, host["delta_bytes"])]
    wanted += [("at the peak", KEPT_BYTES + PASSING_BYTES, host["rise_bytes"])]
    if reason := trace["unknown"].get("children"):
        return Outcome(f"FAILED: {reason}", True, trace)
    return _judge(wanted, trace)


def try_gpu(host: Outcome) -> Outcome:
    apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
    if not apple_silicon and not (host.trace and host.trace["gpus"]):
        return Outcome("skipped: no GPU was found")
    trace = _run("gpu")
    if isinstance(trace, Outcome):
        return trace
    wanted = [
        (f"by {allocator['name']}", GPU_BYTES, allocator["in_use"]["delta_bytes"])
        for gpu in trace["gpus"]
        for allocator in gpu["allocators"]
    ]
    # The whole device's figure moves with other programs too, so it is the second choice.
    changes = [
        (gpu["process"]["delta_bytes"], "for this process")
        if gpu["process"]
        else (gpu["device"]["delta_bytes"], "for the whole device")
        for gpu in trace["gpus"]
    ]
    seen, whose = max(changes, key=lambda change: change[0] or 0, default=(None, ""))
    if seen is not None:
        wanted.append((whose, GPU_BYTES, seen))
    return _judge(wanted or [("by anything", GPU_BYTES, None)], trace)


def _judge(wanted: list[tuple[str, int, int | None]], trace: dict[str, Any]) -> Outcome:
    failed = any(seen is None or abs(seen - size) > _TOLERANCE * size for _, size, seen in wanted)
    told = (
        f"{'nothing' if seen is None else format_size(seen)} of {format_size(size)} {what}"
        for what, size, seen in wanted
    )
    return Outcome(f"{'FAILED' if failed else 'passed'}: saw {', '.join(told)}", failed, trace)


def _run(subject: str) -> dict[str, Any] | Outcome:
    """Run the trial of `host` or `gpu`. Return its trace, or the outcome if it gave none."""
    command = [sys.executable, "-c", _TRIAL, subject, str(Path(__file__).parents[3])]
    # The recorder may still be closing its journal, which Windows will then not delete.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = {**os.environ, "JUPYTER_MEMMAGIC_DIR": folder}
        try:
            done = subprocess.run(
                command, capture_output=True, env=environment, cwd=folder, timeout=_PATIENCE_S
            )
        except subprocess.TimeoutExpired:
            return Outcome(f"FAILED: it did not finish in {_PATIENCE_S} s", True)
    try:
        answer: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return Outcome(f"FAILED: {last or f'it ended with status {done.returncode}'}", True)
    return Outcome(f"skipped: {answer['skipped']}") if "skipped" in answer else answer
