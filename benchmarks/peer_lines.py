"""Runs a cell under memray or memory_profiler, and reads what they say of each line.

A benchmark's kernel imports this. Each tool is given more than its magic gives it: memray shows
both its peak and its leaks, and memory_profiler follows the cell itself and all of its functions,
where `%mprun` follows only the functions that one names, and only from a file.
"""

import contextlib
import linecache
import signal
import sys
import tempfile
import textwrap
from collections import Counter
from pathlib import Path

import psutil

MIB = 2**20


class Script:
    """A setup cell, which runs at once, and the cell to measure. They share one file.

    `modules` are the paths of the user's own modules, whose lines count too.
    """

    def __init__(self, setup, cell, modules=()):
        self._folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self._path = self._folder / "cells.py"
        self._path.write_text(f"{setup}\n{cell}\n")
        self._files = [str(self._path), *modules]
        self._cell, self._above = cell, "\n" * setup.count("\n")
        self._setup = compile(setup, self._path, "exec")
        self._names = vars(sys.modules["__main__"])
        exec(self._setup, self._names)

    def _compile(self, first_line, body):
        """Compile a cell whose body keeps its line numbers in the file."""
        return compile(f"{self._above}{first_line}\n{body}", self._path, "exec")

    def under_memray(self):
        """Return the stacks alive at the peak and at the end, and the rise in its plot of RAM.

        Each stack is its size and the text of the user's lines in it, outermost first.
        """
        import memray

        dump, before = self._folder / "memray.bin", _resident()
        # As in its magic. It has no stack for a frame that began before it did.
        self._names["_tracker"] = memray.Tracker(
            dump, file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS
        )
        exec(self._compile("with _tracker:", textwrap.indent(self._cell, "    ")), self._names)
        with memray.FileReader(dump) as reader:
            samples = [one.rss for one in reader.get_memory_snapshots()]
            return {
                "rise": max(samples, default=before) - before,
                "peak": self._stacks(reader.get_high_watermark_allocation_records()),
                "kept": self._stacks(reader.get_leaked_allocation_records()),
            }

    def _stacks(self, records):
        sizes = Counter()
        for record in records:
            frames = reversed(record.stack_trace())
            own = tuple(_text(file, line) for _, file, line in frames if file in self._files)
            sizes[own] += record.size
        return [(size, stack) for stack, size in sizes.items()]

    def under_line_profiler(self, limit_s):
        """Return memory_profiler's increment for each line, and the growth of RAM.

        At the limit the cell is interrupted. As in `%mprun`, what was measured so far counts.
        """
        import memory_profiler

        profiler, code = memory_profiler.LineProfiler(), self._compile("", self._cell)
        profiler.code_map.add(self._setup)
        # With one table for both cells, the line after a call is not charged all of RAM.
        profiler.code_map.add(code, toplevel_code=self._setup)
        tables = {self._files[0]: profiler.code_map[code]}
        for module in self._files[1:]:
            whole = compile(Path(module).read_text(), module, "exec")
            profiler.code_map.add(whole)
            tables[module] = profiler.code_map[whole]

        before, ended = _resident(), False
        # Lightning turns an interrupt into an exit.
        with contextlib.suppress(KeyboardInterrupt, SystemExit), _interrupt_after(limit_s):
            profiler.runctx(code, self._names, self._names)
            ended = True
        increments = [
            (figures[0] * MIB, _text(file, line))
            for file, table in tables.items()
            for line, figures in table.items()
            if line  # Line 0 has all that the process held before.
        ]
        growth = _resident() - before
        return {"increments": increments, "growth": growth, "ended": ended}


def _resident():
    return psutil.Process().memory_info().rss


def _text(file, line):
    return linecache.getline(file, line).strip()


@contextlib.contextmanager
def _interrupt_after(seconds):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
