"""Finds the journal of a running kernel."""

import contextlib
import os
from pathlib import Path

import psutil

from jupyter_memmagic.journal.folder import journal_directory, journals_of
from jupyter_memmagic.journal.reader import JournalError, read_header


def find_journal(kernel_id: str, pids: frozenset[int]) -> Path | None:
    """Return the newest journal of this kernel, which runs as one of these processes.

    A kernel's id survives a restart, so the id alone could find an earlier process's journal.
    """
    found = []
    for directory in {journal_directory(), journal_directory(_environment(min(pids)))}:
        for path in journals_of(directory, pids):
            with contextlib.suppress(JournalError):
                header = read_header(path)
                if header["kernel_id"] == kernel_id:
                    found.append((header["t"], path))
    return max(found)[1] if found else None


def _environment(pid: int) -> dict[str, str]:
    """Return a kernel's environment, which may set its own JUPYTER_MEMMAGIC_DIR."""
    try:
        return psutil.Process(pid).environ()
    except psutil.Error:
        return dict(os.environ)
