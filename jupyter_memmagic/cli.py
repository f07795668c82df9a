"""The `jupyter memmagic` command."""

import argparse
import json
import sys
from importlib.metadata import version

from jupyter_memmagic.live.crashes import find_crashes


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="jupyter memmagic", description="Memory of notebooks.")
    parser.add_argument("--version", action="version", version=version("jupyter_memmagic"))
    commands = parser.add_subparsers(dest="command", required=True)
    crashes = commands.add_parser("crashes", help="say why kernels died, the newest first")
    crashes.add_argument("--json", action="store_true", help="print a JSON list")
    return _crashes(as_json=parser.parse_args(arguments).json)


def _crashes(as_json: bool) -> int:
    crashes, skipped = find_crashes()
    for message in skipped:
        print(message, file=sys.stderr)
    if as_json:
        print(json.dumps([crash.to_dict() for crash in crashes]))
    else:
        text = "\n\n".join(map(repr, crashes)) or "No crash is on record."
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding))
    return 0
