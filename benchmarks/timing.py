"""Times cells from inside real kernels."""

import argparse
import compileall
import random

import psutil

from tests.support.kernel import ROOT, Kernel


def interleave(rounds, measures):
    """Runs the measures in a new order each round, so that drift favours none."""
    results = {name: [] for name in measures}
    for _ in range(rounds):
        for name in random.sample(list(measures), len(measures)):
            results[name].append(measures[name]())
    return results


def timed(kernel, code):
    """Seconds inside the kernel for the whole cell, hooks and report included."""
    kernel.do(code)
    return kernel.get("CELL_SECONDS[-2]")


def timing_kernel(setup="pass", load=True):
    kernel = Kernel(load=load, env={"OMP_NUM_THREADS": str(psutil.cpu_count())})
    kernel.do(
        "import time\nCELL_SECONDS = [0]\nshell = get_ipython()\n"
        "def timed_run_cell(*args, run=shell.run_cell, **kwargs):\n"
        "    started = time.perf_counter()\n    result = run(*args, **kwargs)\n"
        "    CELL_SECONDS.append(time.perf_counter() - started)\n    return result\n"
        "shell.run_cell = timed_run_cell\n" + setup
    )
    return kernel


def run_parts(description, *functions):
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    # pip compiles what it installs, but not an editable package.
    compileall.compile_dir(ROOT / "jupyter_memmagic", quiet=1)
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.rounds)
