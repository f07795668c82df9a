"""`%memreport`."""

from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class

from jupyter_memmagic.notebook.magics.options import Item, Syntax
from jupyter_memmagic.notebook.output import display_both
from jupyter_memmagic.safety import signals

_FILES = ("--html", "--json", "--csv")
_SYNTAX = Syntax(
    "memreport", ("--all", "--no-plot"), ("--sort", "--top", "--against", *_FILES, "-o")
)


@magics_class
class ReportMagics(Magics):
    @line_magic
    @signals.held()
    def memreport(self, line: str) -> None:
        """Show every cell and marked stage side by side, under one timeline.

        Usage::

            %memreport [--sort COLUMN] [--top N | --all] [--no-plot] [--against FILE]
                       [--html FILE] [--json FILE] [--csv FILE] [-o NAME]

        Options:

        --sort COLUMN
            The largest first: delta, rise, peak, committed, swap, workers, gpu, tensors, time
            or findings. The default is cell, the order in which they ran.
        --top N, --all
            How many cells to show; 50 by default. Files always get all.
        --no-plot
            Leave out the timeline, for which matplotlib is imported.
        --against FILE
            Compare with a report that --json saved, such as one from before a restart.
        --html FILE, --json FILE, --csv FILE
            Save it. No file is replaced but an earlier report.
        -o NAME
            Store the ``Report`` in the variable NAME. ``NAME.to_dataframe()`` is the table.

        A cell that you ran again has the figures of the run before in the row below it.

        Example::

            %memreport --sort rise --top 5 --html memory.html
        """
        __tracebackhide__ = True
        _report(self.shell, _SYNTAX.options(line))


def _report(shell: Any, options: dict[str, Item]) -> None:
    __tracebackhide__ = True
    # These would make %load_ext too slow.
    from jupyter_memmagic.notebook.memreport import current_report, report_page
    from jupyter_memmagic.records.report_json import ReportError, read_report
    from jupyter_memmagic.reporting.export import check_targets, export
    from jupyter_memmagic.reporting.reruns import compared
    from jupyter_memmagic.views import html, text
    from jupyter_memmagic.views.memreport.columns import SORT_KEYS
    from jupyter_memmagic.views.memreport.table import CELLS_SHOWN
    from jupyter_memmagic.views.page import Prose

    values = {name: item.text for name, item in options.items()}
    sort, top = values.get("--sort", "cell").lower(), values.get("--top", str(CELLS_SHOWN))
    name = options["-o"].variable if "-o" in options else None
    if sort not in SORT_KEYS:
        raise UsageError(f"--sort takes one of {', '.join(SORT_KEYS)}; not {sort[:40]!r}.")
    if not top.isdecimal() or int(top) < 1:
        raise UsageError(f"{top[:40]!r} is not a number of cells.")
    if "--top" in options and "--all" in options:
        raise UsageError("Give either --top or --all.")
    targets = {option[2:]: values[option] for option in _FILES if option in values}
    try:
        check_targets(targets)
        report = current_report()
        if against := values.get("--against"):
            report = compared(report, read_report(against), against)
        for kind, file in targets.items():
            export(report, kind, file, sort)
    except ReportError as error:
        raise UsageError(str(error)) from None
    if name:
        shell.user_ns[name] = report
    plot = "--no-plot" not in options and hasattr(shell, "kernel")
    page = report_page(report, sort, None if "--all" in options else int(top), plot)
    page += [Prose(f"Saved {file}.", "faint") for file in targets.values()]
    display_both(text.render(page), html.render(page))
