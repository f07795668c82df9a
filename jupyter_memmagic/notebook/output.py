"""Shows reports, and keeps our own failures away from the user's code."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from jupyter_memmagic.notebook.options import Options
from jupyter_memmagic.records.base import Record, load_views
from jupyter_memmagic.records.trace import Trace

_told: set[str] = set()


def running_shell() -> Any:
    """IPython's shell or None, without importing IPython into a plain script."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


@contextlib.contextmanager
def contained(*also: type[BaseException]) -> Iterator[None]:
    """A fault of ours costs one notice, however often it recurs."""
    try:
        yield
    except also:
        return
    except Exception as error:
        notice = f"memmagic could not measure this ({type(error).__name__}: {error})."
        if notice not in _told:
            _told.add(notice)
            print(notice, file=sys.stderr)


def deliver(shell: Any, trace: Trace, options: Options, visible: Trace | None = None) -> None:
    """`visible` is the trace less the findings that have been shown already."""
    if options.output:
        shell.user_ns[options.output] = trace
    if options.quiet:
        return
    if shell is None:
        print(trace, file=sys.stderr)  # A script's standard output may be its product.
        return
    show(visible or trace)
    if options.plot:
        _show_figure(shell, trace)


def show(record: Record) -> None:
    _display(*load_views().as_text_and_html(record))


def show_brief(trace: Trace) -> None:
    _display(*load_views().as_brief(trace))


def _display(text: str, html: str) -> None:
    from IPython.display import publish_display_data

    publish_display_data({"text/plain": text, "text/html": html})


def _show_figure(shell: Any, trace: Trace) -> None:
    from IPython.display import display

    if hasattr(shell, "kernel"):
        display(trace.plot())
    else:
        print('A terminal shows no figure. Save it with mm.last().plot().savefig("memory.png").')
