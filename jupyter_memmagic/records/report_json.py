"""Reads a report that this or any earlier release saved."""

import json
import os
from typing import Any

from jupyter_memmagic.records.curve import Curve
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.report import FORMAT, TYPE, USAGES, Deletable, Report, Step
from jupyter_memmagic.records.trace import Limit
from jupyter_memmagic.records.usage import Usage

_NUMBER = (int, float)
_KINDS = ("cell", "stage", "block")
_STATUSES = ("ok", "error", "interrupted", "died")


class ReportError(ValueError):
    """A report cannot be read or written. The message says why."""


def read_report(path: str | os.PathLike[str]) -> Report:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return parse_report(file.read())
    except OSError as error:
        raise ReportError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from None
    except ReportError as error:
        raise ReportError(f"Cannot read {os.fspath(path)}: {error}.") from None


def parse_report(content: str | bytes) -> Report:
    """Return the report in JSON text. Unknown keys are skipped, and absent figures are None."""
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError):
        raise ReportError("it is not JSON, or is cut short") from None
    if not isinstance(stored, dict) or stored.get("type") != TYPE:
        raise ReportError("it is not a report that --json wrote")
    if _need(stored, "format", int) > FORMAT:
        raise ReportError("a newer jupyter_memmagic wrote it; upgrade to read it")
    limit = _get(stored, "limit", dict)
    return Report(
        notebook=_get(stored, "notebook", str),
        against=_get(stored, "against", str),
        limit=None if limit is None else _limit(limit),
        notes=_list(stored, "notes", str),
        steps=[_step(step) for step in _list(stored, "steps", dict)],
        deletable=[_deletable(one) for one in _list(stored, "deletable", dict)],
    )


def _deletable(stored: dict[str, Any]) -> Deletable:
    count, size = _need(stored, "execution_count", int), _need(stored, "bytes", int)
    accuracy = _get(stored, "accuracy", str) or "exact"
    return Deletable(count, _list(stored, "names", str), size, accuracy)


def _step(stored: dict[str, Any]) -> Step:
    if stored.get("kind") not in _KINDS or stored.get("status") not in _STATUSES:
        raise ReportError("a step's `kind` or `status` is damaged")
    earlier, curves = _get(stored, "earlier", dict), _get(stored, "timeline", dict) or {}
    numbers = ("execution_count", "position", "total_peak_bytes", "peak_line")
    figures = {key: _get(stored, key, int) for key in numbers}
    figures |= {key: _usage(_get(stored, key, dict) or {}) for key in USAGES}
    return Step(
        kind=stored["kind"],
        cell_id=_get(stored, "cell_id", str),
        name=_get(stored, "name", str),
        source=_get(stored, "source", str) or "",
        status=stored["status"],
        error=_get(stored, "error", str),
        traced=bool(_get(stored, "traced", bool)),
        elapsed_s=_get(stored, "elapsed_s", *_NUMBER),
        findings=[_finding(finding) for finding in _list(stored, "findings", dict)],
        timeline={figure: _curve(_need(curves, figure, dict)) for figure in curves},
        parts=[_step(part) for part in _list(stored, "parts", dict)],
        earlier=None if earlier is None else _step(earlier),
        **figures,
    )


def _usage(stored: dict[str, Any]) -> Usage:
    before, after, peak = (_get(stored, f"{key}_bytes", int) for key in ("before", "after", "peak"))
    return Usage(before, after, peak, bool(_get(stored, "peak_exact", bool)))


def _finding(stored: dict[str, Any]) -> Finding:
    code, summary, advice = (_need(stored, key, str) for key in ("code", "summary", "advice"))
    size, line = _get(stored, "bytes", int), _get(stored, "line", int)
    fix, saving = _get(stored, "fix", str), _get(stored, "saving_bytes", int)
    return Finding(code, summary, advice, size, _get(stored, "holder", str), line, fix, saving)


def _limit(stored: dict[str, Any]) -> Limit:
    size, used = _need(stored, "bytes", int), _need(stored, "used_bytes", int)
    return Limit(size, used, _need(stored, "source", str), _need(stored, "name", str))


def _curve(stored: dict[str, Any]) -> Curve:
    times, sizes = _list(stored, "times_s", *_NUMBER), _list(stored, "bytes", int)
    if not times or len(times) != len(sizes):
        raise ReportError("its `timeline` is damaged")
    return Curve.of(zip(times, sizes, strict=True))


def _list(stored: dict[str, Any], key: str, *kinds: type) -> list[Any]:
    return [_checked(item, key, kinds) for item in _get(stored, key, list) or []]


def _get(stored: dict[str, Any], key: str, *kinds: type) -> Any:
    return None if stored.get(key) is None else _need(stored, key, *kinds)


def _need(stored: dict[str, Any], key: str, *kinds: type) -> Any:
    return _checked(stored.get(key), key, kinds)


def _checked(value: Any, key: str, kinds: tuple[type, ...]) -> Any:
    # The bound also rules out NaN and infinity, which Python's JSON admits.
    if type(value) not in kinds or (type(value) in _NUMBER and not abs(value) < 2**62):
        raise ReportError(f"its `{key}` is damaged")
    return value
