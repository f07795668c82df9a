"""The kernels that are being recorded on this machine, for a view with no server to ask."""

import contextlib
import time
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

import psutil

from jupyter_memmagic.journal.folder import journal_directory, list_journals
from jupyter_memmagic.journal.reader import JournalError, read_last_row
from jupyter_memmagic.journal.rows import HeaderRow
from jupyter_memmagic.live.updates import KernelUse
from jupyter_memmagic.probes.death import process_table
from jupyter_memmagic.records import figures

# A living recorder writes every second.
_SILENT_AFTER_S = 5.0


def recorded_kernels(read_header: Callable[[Path], HeaderRow]) -> list[KernelUse]:
    """Return the last sample of each living kernel whose journal is still being written."""
    since, kernels = time.time() - _SILENT_AFTER_S, dict[int, KernelUse]()
    for path, _ in takewhile(
        lambda one: one[1].st_mtime > since, list_journals(journal_directory())
    ):
        with contextlib.suppress(JournalError):
            header, last = read_header(path), read_last_row(path, of_type="sample")
            is_here = header["process_table"] == process_table()
            if is_here and last and last["type"] == "sample" and psutil.pid_exists(header["pid"]):
                kernels.setdefault(
                    header["pid"],
                    {
                        "id": header["kernel_id"] or str(header["pid"]),
                        "name": "python",
                        "path": header["notebook"] or f"Process {header['pid']}",
                        "pid": header["pid"],
                        "resident_bytes": last["bytes"].get(figures.HOST),
                        "children_bytes": last["bytes"].get(figures.CHILDREN),
                        "committed_bytes": last["bytes"].get(figures.COMMITTED),
                        "swap_bytes": last["bytes"].get(figures.SWAP),
                    },
                )
    return list(kernels.values())
