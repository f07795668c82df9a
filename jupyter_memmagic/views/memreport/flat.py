"""The report as plain rows, for a spreadsheet or a data frame."""

import csv
import io
from collections.abc import Iterator
from importlib import import_module
from operator import attrgetter
from typing import Any

from jupyter_memmagic.records.report import Report, Step
from jupyter_memmagic.views.memreport.columns import in_order
from jupyter_memmagic.views.page import printable_lines

_SIZE, _TEXT, _SECONDS, _FLAG = "Int64", "string", "Float64", "boolean"
# Each column's attribute of a step, and its type in pandas.
_FIELDS = {
    "kind": ("kind", _TEXT),
    "execution_count": ("execution_count", _SIZE),
    "position": ("position", _SIZE),
    "cell_id": ("cell_id", _TEXT),
    "name": ("name", _TEXT),
    "status": ("status", _TEXT),
    "elapsed_s": ("elapsed_s", _SECONDS),
    "delta_bytes": ("host.delta_bytes", _SIZE),
    "rise_bytes": ("host.rise_bytes", _SIZE),
    "peak_bytes": ("host.peak_bytes", _SIZE),
    "peak_exact": ("host.peak_exact", _FLAG),
    "total_peak_bytes": ("total_peak_bytes", _SIZE),
    "committed_delta_bytes": ("committed.delta_bytes", _SIZE),
    "committed_after_bytes": ("committed.after_bytes", _SIZE),
    "swap_peak_bytes": ("swap.peak_bytes", _SIZE),
    "workers_peak_bytes": ("workers.peak_bytes", _SIZE),
    "gpu_peak_bytes": ("gpu.peak_bytes", _SIZE),
    "tensors_peak_bytes": ("tensors.peak_bytes", _SIZE),
}
_COMPARED = ("execution_count", "elapsed_s", "delta_bytes", "rise_bytes", "peak_bytes")
_TYPES = {
    **{name: kind for name, (_, kind) in _FIELDS.items()},
    **{f"earlier_{name}": _FIELDS[name][1] for name in _COMPARED},
    "findings": _TEXT,
    "source": _TEXT,
}
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def as_csv(report: Report, sort: str = "cell") -> str:
    # All text is quoted, as a spreadsheet that splits at semicolons would find a formula after one.
    writer = csv.writer(content := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_TYPES)
    for row in _rows(report, sort):
        writer.writerow(_as_text(value) if isinstance(value, str) else value for value in row)
    return content.getvalue()


def as_data_frame(report: Report) -> Any:
    try:
        pandas = import_module("pandas")
    except ModuleNotFoundError as error:
        raise ImportError(
            "A DataFrame needs pandas. Install it with `%pip install pandas`."
        ) from error
    rows = [list(map(_encodable, row)) for row in _rows(report, "cell")]
    return pandas.DataFrame(rows, columns=list(_TYPES), dtype=object).astype(_TYPES)


def _rows(report: Report, sort: str) -> Iterator[list[Any]]:
    for step in in_order(report.steps, sort):
        for one in (step, *step.parts):
            yield [
                *(_value(one, name) for name in _FIELDS),
                *(one.earlier and _value(one.earlier, name) for name in _COMPARED),
                " ".join(finding.code for finding in one.findings),
                one.source,
            ]


def _value(step: Step, name: str) -> Any:
    return attrgetter(_FIELDS[name][0])(step)


def _encodable(value: Any) -> Any:
    """Replace lone surrogates, which Arrow refuses in pandas' text."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _as_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    text = "\n".join(printable_lines(text))
    return "'" + text if text.lstrip().startswith(_FORMULA_SIGNS) else text
