"""Writes one kernel's journal: private, capped in size, and never a cause of failure."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

from jupyter_memmagic.journal.digest import Digest
from jupyter_memmagic.journal.folder import prune
from jupyter_memmagic.journal.reader import JournalError, read_digest
from jupyter_memmagic.journal.rows import HeaderRow, Row
from jupyter_memmagic.records.units import MIB

MAX_BYTES = 4 * MIB
_RETRY_AFTER_S = 10.0
_REPLACE_TRIES = 20
_PRIVATE_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class Journal:
    """Appends rows to the file.

    `fault` says why nothing is being written. Rows are then kept, and writing is tried again.
    """

    def __init__(self, path: Path, header: HeaderRow, max_bytes: int = MAX_BYTES) -> None:
        self.fault: str | None = None
        self._path, self._max_bytes = path, max_bytes
        self._digest = Digest(header)
        self._descriptor: int | None = None
        self._size = 0
        self._tried_at = 0.0
        with contextlib.suppress(JournalError):  # Keep what an earlier recorder wrote.
            self._digest = read_digest(path)
        self._rewrite()

    def write(self, row: Row) -> None:
        if row["type"] == "begin" and row["id"] in self._digest.cells:
            return  # An earlier recorder wrote it.
        self._digest.add(row)
        if self._descriptor is None:
            if time.monotonic() - self._tried_at > _RETRY_AFTER_S:
                self._rewrite()
            return
        line = encode(row)
        try:
            if self._size + len(line) > self._max_bytes or not os.fstat(self._descriptor).st_nlink:
                self._rewrite()
            else:
                self._append(self._descriptor, line)
        except OSError as error:
            self._fail(error)

    def _rewrite(self) -> None:
        """Replace the file with its digest in one step, so that readers see old or new."""
        self._close()
        self._tried_at = time.monotonic()
        self._digest.header["revision"] = os.urandom(4).hex()
        draft = self._path.with_name(self._path.name + ".new")
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            prune(self._path.parent)
            draft.unlink(missing_ok=True)
            self._descriptor, self._size = os.open(draft, _PRIVATE_FILE, 0o600), 0
            self._append(self._descriptor, b"".join(map(encode, self._digest.rows())))
            self._close()  # Windows cannot rename an open file.
            _replace(draft, self._path)
            flags = _PRIVATE_FILE & ~(os.O_CREAT | os.O_EXCL) | os.O_APPEND
            self._descriptor, self.fault = os.open(self._path, flags), None
        except OSError as error:
            self._fail(error)
            with contextlib.suppress(OSError):
                draft.unlink()

    def _append(self, descriptor: int, content: bytes) -> None:
        self._size += len(content)
        while content:
            content = content[os.write(descriptor, content) :]

    def _fail(self, error: OSError) -> None:
        self._close()
        self._tried_at = time.monotonic()
        self.fault = (
            f"No journal is being kept in {self._path.parent} ({error.strerror}), "
            "so the sidebar and crash reports cannot follow this kernel. "
            "Set JUPYTER_MEMMAGIC_DIR to a folder that you can write to."
        )

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)


def encode(row: Row) -> bytes:
    return json.dumps(row, separators=(",", ":")).encode() + b"\n"


def _replace(draft: Path, path: Path) -> None:
    """Rename the draft. Windows refuses while the sidebar has the file open, so try again there."""
    for _ in range(_REPLACE_TRIES if sys.platform == "win32" else 0):
        with contextlib.suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(0.01)
    return os.replace(draft, path)
