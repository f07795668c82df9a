"""Traces with known figures, and the report's table as words."""

import re

from jupyter_memmagic.records.curve import Curve
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.records.usage import Usage
from jupyter_memmagic.reporting.reruns import with_reruns
from jupyter_memmagic.reporting.steps import build_report
from jupyter_memmagic.views import text
from jupyter_memmagic.views.memreport.table import table_page
from tests.support.sizes import MIB


def usage(before, after, peak, exact=True):
    return Usage(before * MIB, after * MIB, peak * MIB, exact)


def curve(*sizes):
    return Curve.of((step / (len(sizes) - 1), size * MIB) for step, size in enumerate(sizes))


def cell(count, source="x = 1", rise=0, **fields):
    host = usage(100, 100, 100 + rise)
    kind = "block" if "label" in fields else "cell"
    return Trace(
        **{"host": host, "elapsed_s": 1.0, "kind": kind, **fields},
        execution_count=count,
        source=source,
    )


def report_of(*traces):
    return with_reruns(build_report(list(traces)))


def rows(report, **options):
    lines = text.render(table_page(report, **options)).splitlines()
    return [re.sub(" +", " ", line).strip() for line in lines]
