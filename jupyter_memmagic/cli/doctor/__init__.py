"""`jupyter memmagic doctor`."""

import argparse
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("doctor", help="say what can be measured here, and test it")
    parser.set_defaults(perform=_examine)


def _examine(options: argparse.Namespace) -> int:
    from jupyter_memmagic.cli.doctor.report import print_report

    return 0 if print_report() else 1
