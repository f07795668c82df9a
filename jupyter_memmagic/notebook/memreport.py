"""What `%memreport` and `mm.report()` do."""

import argparse
import os
import shlex
from dataclasses import replace
from itertools import takewhile
from typing import Any, NoReturn

from jupyter_memmagic.notebook.options import is_variable_name
from jupyter_memmagic.records.report import Report
from jupyter_memmagic.records.report_json import ReportError, read_report
from jupyter_memmagic.tracing import current
from jupyter_memmagic.views import html, text
from jupyter_memmagic.views.memreport import options as shared
from jupyter_memmagic.views.memreport import table
from jupyter_memmagic.views.memreport.export import check_targets, export
from jupyter_memmagic.views.memreport.reruns import compared, with_reruns
from jupyter_memmagic.views.memreport.tally import tally
from jupyter_memmagic.views.page import Block, Fold, Prose, Text


def current_report() -> Report:
    tracer = current.get()
    report = with_reruns(tally(tracer.history.traces() if tracer else []))
    notebook = os.path.basename(os.environ.get("JPY_SESSION_NAME", ""))
    return replace(report, notebook=notebook if notebook.endswith(".ipynb") else None)


def run_magic(shell: Any, line: str) -> None:
    __tracebackhide__ = True
    from IPython.core.error import UsageError  # Scripts use this module without IPython.
    from IPython.display import publish_display_data

    try:
        options = _parse(line)
        targets = shared.targets(options)
        check_targets(targets)
        report = current_report()
        if options.against:
            report = compared(report, read_report(options.against), options.against)
        for kind, name in targets.items():
            export(report, kind, name, options.sort)
    except ReportError as error:
        raise UsageError(str(error)) from None
    if options.o:
        shell.user_ns[options.o] = report
    page = _page(report, options, plot=not options.no_plot and hasattr(shell, "kernel"))
    page += [Prose(f"Saved {name}.", "faint") for name in targets.values()]
    publish_display_data({"text/plain": text.render(page), "text/html": html.render(page)})


def _page(report: Report, options: argparse.Namespace, plot: bool) -> list[Block]:
    page: list[Block] = [table.headline(report)] if report.steps else []
    if plot and report.steps:
        from jupyter_memmagic.views.memreport.timeline import picture  # Costs the kernel 56 MiB.

        page.append(picture(report))
    top = None if options.all else options.top
    page += table.table_page(report, options.sort, top)
    if findings := table.findings_page(table.shown(report, options.sort, top)):
        page.append(Fold([Text("findings in full", "faint")], findings))
    return page


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ReportError(f"%memreport: {message}. `%memreport?` lists the options.")


def _parse(line: str) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    shared.add_options(parser)
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--top", type=_count, default=table.CELLS_SHOWN)
    extent.add_argument("--all", action="store_true")
    parser.add_argument("--no-plot", action="store_true")
    parser.add_argument("-o", type=_variable)
    # Backslashes are Windows' separators, and a # inside a word is part of a name.
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    try:
        arguments = list(takewhile(lambda word: not word.startswith("#"), words))
    except ValueError:
        parser.error("a quotation mark is not closed")
    return parser.parse_args(arguments)


def _count(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a number of cells")
    return int(word)


def _variable(word: str) -> str:
    if not is_variable_name(word):
        raise argparse.ArgumentTypeError(f"{word!r} is not a variable name")
    return word
