"""The functions of `import jupyter_memmagic as mm`."""

import os
import sys
from typing import TYPE_CHECKING

from jupyter_memmagic.heap.inventory import ASKED_BUDGET_S, Inventory
from jupyter_memmagic.heap.walk import Walk
from jupyter_memmagic.live.crashes import find_crashes
from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.block import Block
from jupyter_memmagic.notebook.options import Options
from jupyter_memmagic.records.failure import Crash, Explanation
from jupyter_memmagic.records.holder import Holder
from jupyter_memmagic.records.holdings import list_holders
from jupyter_memmagic.records.trace import Trace
from jupyter_memmagic.tracing import current

if TYPE_CHECKING:
    from jupyter_memmagic.records.report import Report


def last() -> Trace | None:
    """The newest finished trace, or None. With the extension loaded, every cell has one."""
    tracer = current.get()
    return tracer.history.last() if tracer else None


def history() -> list[Trace]:
    """Every trace kept, oldest first."""
    tracer = current.get()
    return tracer.history.traces() if tracer else []


def report(path: str | os.PathLike[str] | None = None) -> "Report":
    """All cells so far side by side; or with a `path`, a report that `--json` saved.

    A file that cannot be read as one raises ValueError.
    """
    from jupyter_memmagic.notebook.memreport import current_report
    from jupyter_memmagic.records.report_json import read_report

    return current_report() if path is None else read_report(path)


def trace(label: str | None = None, *, quiet: bool = False, reset_peaks: bool = True) -> Block:
    """Trace a `with` block, in a notebook or a plain script, and show its report.

        with mm.trace("load") as loading:
            table = pd.read_csv("sales.csv")
        loading.host.peak_bytes

    `quiet` shows nothing. `reset_peaks=False` leaves alone the peak counters that your own
    code may read; more peaks are then sampled.
    """
    if label is not None and not isinstance(label, str):
        raise TypeError('mm.trace() takes a text label, as in `with mm.trace("load"):`.')
    return Block(label, Options(quiet=quiet), reset_peaks)


def mark(name: str) -> None:
    """Name the stage that ends here in the running trace. With none running, do nothing."""
    if not isinstance(name, str):
        raise TypeError('mm.mark() takes a text name, as in `mm.mark("compiled")`.')
    if tracer := current.get():
        with output.contained():
            tracer.mark(name)


def holders() -> list[Holder]:
    """Who holds memory now, largest first: variables, and what `%whos` cannot see."""
    tracer, shell = current.get(), output.running_shell()
    if tracer and tracer.inventory.shell:
        inventory = tracer.inventory
    else:
        inventory = Inventory(shell.user_ns if shell else sys._getframe(1).f_globals, shell)
    return list_holders(Walk(ASKED_BUDGET_S).run(inventory.roots()), inventory.cells)


def explain(error_or_text: BaseException | str) -> Explanation | None:
    """Explain an out-of-memory error, or its pasted text. None if it is not about memory.

    Text of more than a million characters is refused with a ValueError.
    """
    from jupyter_memmagic.notebook.explaining import explain_error, explain_text

    if isinstance(error_or_text, BaseException):
        return explain_error(current.get(), error_or_text)
    if not isinstance(error_or_text, str):
        raise TypeError("mm.explain() takes an exception, or its text as a str.")
    return explain_text(current.get(), error_or_text)


def crashes() -> list[Crash]:
    """Kernels that died, of any notebook, newest first."""
    found, skipped = find_crashes()
    for message in skipped:
        print(message, file=sys.stderr)
    return found
