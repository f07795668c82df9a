"""`%memwho` and `%memfree`."""

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.options import flags
from jupyter_memmagic.tracing.tracer import Tracer


@magics_class
class HeapMagics(Magics):
    def __init__(self, shell: InteractiveShell, tracer: Tracer) -> None:
        super().__init__(shell)
        self._tracer = tracer

    @no_var_expand
    @line_magic
    def memwho(self, line: str) -> None:
        """Show who holds memory, including what %whos cannot see.

        Usage::

            %memwho        all of RAM by its use, and the largest holders
            %memwho NAME   one holder: its parts, what else refers to it, smaller dtypes

        NAME is a variable or something stored in one, such as ``stopper.scores`` or ``Out[4]``.
        """
        from jupyter_memmagic.heap.accounts import take_accounts
        from jupyter_memmagic.heap.breakdown import NoSuchHolder, break_down

        tracer, expression = self._tracer, line.strip()
        if not expression or expression.startswith("#"):
            output.show(take_accounts(tracer.inventory, tracer.resident(), tracer.imports.bytes))
            return
        try:
            output.show(break_down(tracer.inventory, expression))
            return
        except NoSuchHolder as error:
            message = str(error)
        # Raised out here, so that no frame that holds the user's objects goes with it.
        raise UsageError(message)

    @line_magic
    def memfree(self, line: str) -> None:
        """Release memory that your variables do not reach. No variable is deleted.

        Usage::

            %memfree [--dry-run]

        It empties the output cache, forgets the last error, collects cycles, and has PyTorch,
        CuPy, Arrow and malloc return their free memory. ``Out``, ``_`` and ``%debug`` are lost.
        ``--dry-run`` only says what would be returned.
        """
        from jupyter_memmagic.heap.release import foresee, release

        tracer = self._tracer
        if flags("memfree", line, "--dry-run"):
            output.show(foresee(tracer.inventory, tracer.resident()))
        else:
            output.show(release(tracer.inventory, tracer.resident))
