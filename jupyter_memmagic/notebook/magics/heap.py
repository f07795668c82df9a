"""`%memwho` and `%memfree`."""

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.notebook import output
from jupyter_memmagic.notebook.ipython import IPythonShell
from jupyter_memmagic.notebook.magics.options import Syntax
from jupyter_memmagic.safety import faults
from jupyter_memmagic.tracing.measure.imports import ImportLedger
from jupyter_memmagic.tracing.tracer import Tracer


@magics_class
class HeapMagics(Magics):
    def __init__(
        self,
        shell: InteractiveShell,
        ipython: IPythonShell,
        tracer: Tracer,
        inventory: Inventory,
        imports: ImportLedger,
    ) -> None:
        super().__init__(shell)
        self._ipython, self._resident = ipython, tracer.resident
        self._inventory, self._imports = inventory, imports

    @no_var_expand
    @line_magic
    def memwho(self, line: str) -> None:
        """Show who holds memory, including what %whos cannot see.

        Usage::

            %memwho        all of RAM by its use, and the largest holders
            %memwho NAME   one holder: its parts, what else refers to it, smaller dtypes

        NAME is a variable or something stored in one, such as ``stopper.scores`` or ``Out[4]``.
        """
        expression, refusal = line.strip(), None
        with faults.contained():
            from jupyter_memmagic.heap.accounts import take_accounts
            from jupyter_memmagic.heap.breakdown import NoSuchHolder, break_down

            try:
                if expression and not expression.startswith("#"):
                    output.show(break_down(self._inventory, expression))
                else:
                    output.show(
                        take_accounts(self._inventory, self._resident(), self._imports.bytes)
                    )
            except NoSuchHolder as error:
                refusal = str(error)
        # Raised out here, so that no frame that holds the user's objects goes with it.
        if refusal:
            raise UsageError(refusal)

    @line_magic
    def memfree(self, line: str) -> None:
        """Release memory that your variables do not reach. No variable is deleted.

        Usage::

            %memfree [--dry-run]

        It empties the output cache, forgets the last error, collects cycles, and has PyTorch,
        CuPy, Arrow and malloc return their free memory. ``Out``, ``_`` and ``%debug`` are lost.
        ``--dry-run`` only says what would be returned.
        """
        dry_run = Syntax("memfree", ("--dry-run",)).options(line)
        with faults.contained():
            from jupyter_memmagic.heap.release import foresee, release

            if dry_run:
                output.show(foresee(self._inventory, self._resident()))
            else:
                output.show(release(self._inventory, self._ipython, self._resident))
