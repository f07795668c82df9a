"""Where journals live, and how long."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from jupyter_memmagic.records.units import MIB

MAX_AGE_S = 14 * 24 * 3600
MAX_TOTAL_BYTES = 64 * MIB
# A running recorder writes every second, so a file this fresh is in use.
_IN_USE_S = 60
_NAME = re.compile(r"kernel-\d{8}T\d{6}-(?P<pid>\d+)-[0-9a-f]{8}\.jsonl(?P<draft>\.new)?")


def journal_directory(environment: Mapping[str, str] = os.environ) -> Path:
    if chosen := environment.get("JUPYTER_MEMMAGIC_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    if sys.platform == "win32":
        base = environment.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        base = "~/Library/Application Support"
    else:
        base = environment.get("XDG_STATE_HOME", "")
        base = base if os.path.isabs(base) else "~/.local/state"
    return Path(os.path.expanduser(base), "jupyter_memmagic")


def new_journal_path() -> Path:
    started = time.strftime("%Y%m%dT%H%M%S", time.gmtime())
    return journal_directory() / f"kernel-{started}-{os.getpid()}-{os.urandom(4).hex()}.jsonl"


def list_journals(directory: Path) -> list[tuple[Path, os.stat_result]]:
    """Return the journals in a folder, the most recently written first."""
    found = []
    with contextlib.suppress(OSError):
        for path in directory.iterdir():
            if _NAME.fullmatch(path.name):
                with contextlib.suppress(OSError):
                    found.append((path, path.stat()))
    return sorted(found, key=lambda entry: -entry[1].st_mtime)


def journals_of(directory: Path, pids: Collection[int]) -> list[Path]:
    try:
        names = map(_NAME.fullmatch, os.listdir(directory))
    except OSError:
        return []
    return [directory / n[0] for n in names if n and int(n["pid"]) in pids and not n["draft"]]


def prune(directory: Path) -> None:
    """Delete journals that are too old, and the oldest ones while the folder is too large."""
    total = 0
    for path, status in list_journals(directory):
        total += max(status.st_size, 4096)  # Even an empty file takes a block.
        age = time.time() - status.st_mtime
        if age > MAX_AGE_S or (total > MAX_TOTAL_BYTES and age > _IN_USE_S):
            with contextlib.suppress(OSError):
                path.unlink()
