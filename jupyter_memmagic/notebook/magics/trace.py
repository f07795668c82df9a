"""`%memtrace`, `%memwatch`, and the settings that `%config MemMagic` shows."""

from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)
from traitlets import Bool, Int, observe

from jupyter_memmagic.notebook.cell_text import cell_options, split_options
from jupyter_memmagic.notebook.hooks import CellHooks
from jupyter_memmagic.notebook.magics.inline import run_traced
from jupyter_memmagic.notebook.magics.options import Syntax
from jupyter_memmagic.safety import signals
from jupyter_memmagic.tracing.history import HISTORY_SIZE
from jupyter_memmagic.tracing.tracer import Tracer


@magics_class
class MemMagic(Magics):
    """Host and GPU memory for every cell."""

    reset_peaks = Bool(
        True,
        help="Let traced code reset the peak counters of the process, PyTorch and TensorFlow. "
        "Turn this off if your own code reads them; more peaks are then sampled.",
    ).tag(config=True)
    follow_lines = Bool(
        True,
        help="Measure the lines inside loops and functions, and the phases of training. "
        "On Python 3.11 that uses sys.settrace.",
    ).tag(config=True)
    history_size = Int(HISTORY_SIZE, min=1, help="How many traces mm.history() keeps.").tag(
        config=True
    )

    def __init__(self, shell: InteractiveShell, tracer: Tracer, hooks: CellHooks) -> None:
        self._shell, self._tracer, self._hooks = shell, tracer, hooks
        super().__init__(shell)

    @observe("reset_peaks", "follow_lines", "history_size")
    def _apply_settings(self, change: object) -> None:
        self._tracer.traces.allow_resets(self.reset_peaks)
        self._tracer.traces.follow_lines(self.follow_lines)
        self._tracer.history.keep(self.history_size)

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def memtrace(
        self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None
    ) -> Any:
        """Show how much host and GPU memory code takes, line by line.

        Usage::

            %%memtrace [OPTIONS]       the cell below this line
            %memtrace [OPTIONS] CODE   one statement
            %memtrace on               one line under every cell
            %memtrace off

        Options:

        --deep
            Show what was alive at the peak and who made it, inside libraries too. For RAM it
            needs memray: ``%pip install memray``.
        --plot
            Add a matplotlib figure of memory over time.
        --quiet
            Show nothing. The trace is still in ``mm.last()``.
        -o NAME
            Store the ``Trace`` in the variable NAME.

        In the report, ``+70 MiB`` is what the code kept and ``peak +453 MiB`` the most that
        it needed at once. A figure after ``~`` is sampled, so a briefer peak can be missed.

        The code runs as it would untraced, but for one thing: the peak counters of the
        process, PyTorch and TensorFlow are reset. ``%config MemMagic.reset_peaks = False``
        leaves them alone.

        Example::

            %%memtrace -o loading
            table = pd.read_csv("sales.csv")
            totals = table.groupby("shop").sum()
        """
        __tracebackhide__ = True
        options, code = split_options(line) if cell is None else (cell_options(line), cell)
        if cell is None and code.partition("#")[0].strip() in ("on", "off"):
            if not line.strip().startswith(("on", "off")):
                raise UsageError("`%memtrace on` and `%memtrace off` take no options.")
            self._hooks.trace_every_cell(code.startswith("on"))
            return None
        if not code.strip():
            raise UsageError("Nothing to trace. Use %memtrace CODE, %%memtrace or %memtrace on.")
        header = "" if cell is None else f"%%memtrace {line}\n"
        return run_traced(self._shell, header, code, options, local_ns)

    @line_magic
    @signals.held()
    def memwatch(self, line: str) -> None:
        """Watch host and GPU memory live.

        Usage::

            %memwatch            the sidebar; in this cell where there is no sidebar
            %memwatch --widget   the ipywidget itself, docked in the sidebar
        """
        docked_widget = bool(Syntax("memwatch", ("--widget",)).options(line))
        from jupyter_memmagic.notebook.widget import watch  # ipywidgets is slow to import.

        watch(docked_widget)
