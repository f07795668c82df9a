"""`jupyter memmagic autoload`."""

import argparse
import sys
from pathlib import Path
from typing import Any

# IPython runs it in the kernels of all this user's environments, and some may lack the package.
_STARTUP = """\
# Written by `jupyter memmagic autoload on`. `jupyter memmagic autoload off` removes it.
if hasattr(get_ipython(), "kernel"):
    if __import__("importlib.util").util.find_spec("jupyter_memmagic"):
        get_ipython().extension_manager.load_extension("jupyter_memmagic")
"""


def register(commands: Any) -> None:
    parser = commands.add_parser("autoload", help="load jupyter_memmagic in every new kernel")
    parser.add_argument(
        "state", nargs="?", choices=("on", "off"), help="leave it out to see the current setting"
    )
    parser.set_defaults(perform=_switch)


def _startup_file() -> Path:
    from IPython.paths import get_ipython_dir

    return Path(get_ipython_dir(), "profile_default", "startup", "00-jupyter-memmagic.py")


def _switch(options: argparse.Namespace) -> int:
    path = _startup_file()
    try:
        if options.state == "on":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_STARTUP)
        elif options.state == "off":
            path.unlink(missing_ok=True)
    except OSError as error:
        print(f"Cannot change {path}: {error.strerror}.", file=sys.stderr)
        return 2
    if path.exists():
        print(f"Autoload is on: every new kernel loads jupyter_memmagic, through {path}.")
    else:
        print("Autoload is off: a notebook needs `%load_ext jupyter_memmagic`.")
    return 0
