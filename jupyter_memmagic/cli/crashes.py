"""`jupyter memmagic crashes`."""

import argparse
import json
import sys
from typing import Any

from jupyter_memmagic.failures.crashes import find_crashes


def register(commands: Any) -> None:
    parser = commands.add_parser("crashes", help="explain why kernels died, the latest first")
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.set_defaults(perform=_list_crashes)


def _list_crashes(options: argparse.Namespace) -> int:
    crashes, skipped = find_crashes()
    for message in skipped:
        print(message, file=sys.stderr)
    if options.json:
        print(json.dumps([crash.to_dict() for crash in crashes]))
    else:
        print("\n\n".join(map(repr, crashes)) or "No crash is on record.")
    return 0
