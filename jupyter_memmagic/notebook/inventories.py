"""Whose variables a trace or `mm.holders()` looks at."""

from typing import Any

from jupyter_memmagic.heap.inventory import Inventory
from jupyter_memmagic.notebook.ipython import IPythonShell
from jupyter_memmagic.notebook.output import running_shell

_notebooks: Inventory | None = None


def set_notebook_inventory(inventory: Inventory | None) -> None:
    global _notebooks
    _notebooks = inventory


def inventory_for(caller_globals: dict[str, Any]) -> Inventory:
    """Return the notebook's inventory, or in a script a new one of the caller's module."""
    if _notebooks:
        return _notebooks
    shell = running_shell()
    return Inventory(shell.user_ns, IPythonShell(shell)) if shell else Inventory(caller_globals)
