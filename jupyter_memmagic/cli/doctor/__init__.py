"""`jupyter memmagic doctor`."""

import argparse
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "doctor", help="check the installation, and test what can be measured"
    )
    parser.set_defaults(perform=_run_doctor)


def _run_doctor(options: argparse.Namespace) -> int:
    from jupyter_memmagic.cli.doctor.report import print_report

    return 0 if print_report() else 1
