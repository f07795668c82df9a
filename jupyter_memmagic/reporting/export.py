"""Writes a report to files. Each is written whole or not at all, and over no other data."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jupyter_memmagic.records.report import TYPE, Report
from jupyter_memmagic.records.report_json import ReportError
from jupyter_memmagic.views.memreport.document import OPENING, as_document
from jupyter_memmagic.views.memreport.flat import as_csv


class _Format(NamedTuple):
    render: Callable[[Report, str], str]
    # How a file of ours begins.
    opening: str


def _as_json(report: Report, sort: str) -> str:
    return json.dumps(report.to_dict()) + "\n"


FORMATS = {
    "html": _Format(as_document, re.escape(OPENING).replace("\\\n", r"\s*")),
    "json": _Format(_as_json, rf'\s*{{\s*"type":\s*"{TYPE}"'),
    "csv": _Format(as_csv, '"kind","execution_count","position","cell_id",'),
}


def check_targets(targets: dict[str, str]) -> None:
    """Raise ReportError if one of these paths, given by format, cannot be written.

    It is called first, so that a long run does not end in a report that cannot be saved.
    """
    paths = [_checked(name) for name in targets.values()]
    if len(set(paths)) < len(paths):
        raise ReportError("Each format needs a file of its own. Give them different names.")


def export(report: Report, kind: str, name: str, sort: str = "cell") -> None:
    """Save the report in one of the `FORMATS`. Raises ReportError."""
    path, content = _checked(name), FORMATS[kind].render(report, sort).encode()
    draft = path.with_name(f".memmagic-{os.urandom(4).hex()}.new")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise ReportError(f"Cannot write {name}: {error.strerror}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _checked(name: str) -> Path:
    """Return the path to write, or raise ReportError. A link is followed, so it stays a link."""
    try:
        path = Path(os.path.realpath(os.path.expanduser(name)))
        obstacle = _obstacle(path)
    except (OSError, ValueError) as error:
        obstacle = getattr(error, "strerror", None) or str(error)
    if obstacle:
        raise ReportError(f"Cannot write {name}: {obstacle}.")
    return path


def _obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if not path.parent.is_dir():
        return "its folder does not exist"
    if path.exists() and not (path.is_file() and _is_replaceable(path)):
        return "it exists and is not an earlier report. Choose another name"
    if not all(os.access(one, os.W_OK) for one in (path.parent, path) if one.exists()):
        return "permission is denied"
    return None


def _is_replaceable(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(200)
    return not start or any(re.match(known.opening, start) for known in FORMATS.values())
