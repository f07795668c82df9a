"""Chooses the kernel."""

from typing import Any

from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager

from jupyter_memmagic.cli.run.outcome import Exit, Refusal, tell
from jupyter_memmagic.cli.run.reading import Notebook

_ONLY_PYTHON = "and only Python kernels can be measured"


def choose_kernel(notebook: Notebook, asked: str | None) -> str:
    """Return the kernel that was asked for, else the notebook's own, else the default."""
    installed: dict[str, Any] = KernelSpecManager().get_all_specs()
    name = (asked or notebook.kernel or NATIVE_KERNEL_NAME).lower()
    if name not in installed and not asked:
        if notebook.language and not _is_python(notebook.language):
            raise Refusal(
                Exit.NO_KERNEL, f"The notebook is in {notebook.language}, {_ONLY_PYTHON}."
            )
        # A notebook names the kernel of whoever saved it last.
        if NATIVE_KERNEL_NAME in installed:
            name = NATIVE_KERNEL_NAME
            tell(
                f"The notebook's kernel {notebook.kernel!r} is not installed, so {name!r} runs it."
            )
    if name not in installed:
        others = f"--kernel takes one of: {', '.join(sorted(installed))}"
        remedy = others if installed else "`pip install ipykernel` adds one"
        raise Refusal(Exit.NO_KERNEL, f"No kernel {name!r} is installed; {remedy}.")
    language = installed[name]["spec"].get("language")
    if language and not _is_python(language):
        raise Refusal(Exit.NO_KERNEL, f"Kernel {name!r} runs {language}, {_ONLY_PYTHON}.")
    return name


def _is_python(language: str) -> bool:
    return "python" in language.lower()
