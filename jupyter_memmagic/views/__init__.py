"""Turns records into text, HTML, SVG or a matplotlib figure."""

from typing import TYPE_CHECKING, Any

from jupyter_memmagic.records.base import Record
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.views import html, text
from jupyter_memmagic.views.catalogue import describe
from jupyter_memmagic.views.trace import brief_page

if TYPE_CHECKING:
    from jupyter_memmagic.records.report import Report


def as_text(record: Record) -> str:
    return text.render(describe(record))


def as_html(record: Record) -> str:
    return html.render(describe(record))


def as_text_and_html(record: Record) -> tuple[str, str]:
    page = describe(record)
    return text.render(page), html.render(page)


def as_brief(trace: Trace) -> tuple[str, str]:
    """Text and HTML for the one line under every cell."""
    page = brief_page(trace)
    return text.render(page), html.render(page)


def as_figure(trace: Trace) -> Any:
    from jupyter_memmagic.views.figure import draw  # Costs the kernel 56 MiB, so only if asked.

    return draw(trace)


def as_timeline(report: "Report") -> Any:
    from jupyter_memmagic.views.memreport.timeline import draw

    return draw(report)


def as_data_frame(report: "Report") -> Any:
    from jupyter_memmagic.views.memreport import flat

    return flat.as_data_frame(report)
