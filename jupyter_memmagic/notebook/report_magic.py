"""`%memreport`."""

from IPython.core.magic import Magics, line_magic, magics_class


@magics_class
class ReportMagics(Magics):
    @line_magic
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
        from jupyter_memmagic.notebook.memreport import run_magic  # Too slow for %load_ext.

        run_magic(self.shell, line)
