"""The `jupyter memmagic` command. Each module here registers one subcommand."""

import argparse
import io
import pkgutil
import sys
from importlib import import_module


def main(arguments: list[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    for stream in (sys.stdout, sys.stderr):
        # A cell's text may hold characters that the terminal's encoding lacks.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    parser = argparse.ArgumentParser(
        prog="jupyter memmagic", description="Measure the memory that notebooks use."
    )
    # A checkout that is not installed has no metadata.
    version = import_module("jupyter_memmagic").__version__
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(dest="command", required=True)
    for module in pkgutil.iter_modules(__path__):
        if module.name != "__main__":
            import_module(f"{__name__}.{module.name}").register(commands)
    options = parser.parse_args(arguments)
    return int(options.perform(options))
