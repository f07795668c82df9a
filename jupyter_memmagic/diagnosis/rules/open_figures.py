"""`open-figures`: pyplot keeps every figure until it is closed."""

from collections.abc import Iterator

from jupyter_memmagic.diagnosis.lines import heaviest_line
from jupyter_memmagic.diagnosis.unheld import REUSE_FIGURE
from jupyter_memmagic.records.case import Case
from jupyter_memmagic.records.finding import Finding
from jupyter_memmagic.records.holder import OPEN_FIGURES

_TOO_MANY = 15


def find(case: Case) -> Iterator[Finding]:
    before, after = case.heap.open_figures
    if after >= _TOO_MANY and after > before:
        yield Finding(
            "open-figures",
            f"{after} matplotlib figures were open at the end of this cell, {after - before} of "
            "them new. pyplot keeps each one, with its data, until it is closed.",
            f"Call `plt.close()` after you show or save a figure. {REUSE_FIGURE} To get the "
            "memory back now, run `plt.close('all')` and then `%memfree`.",
            max(0, case.trace.host.delta_bytes or 0) or None,
            OPEN_FIGURES,
            heaviest_line(case.trace),
        )
