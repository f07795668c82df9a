"""Runs a page's examples in a real kernel."""

import contextlib
from dataclasses import dataclass

from tests.manual import machines
from tests.manual.pages import GUIDE, README, examples
from tests.support.kernel import Kernel

_LAST_TRACE = "(lambda last: last and last.to_dict())(__import__('jupyter_memmagic').last())"


@dataclass
class Cell:
    """An example that has run: the text under it, and its trace."""

    source: str
    text: str
    trace: dict

    @property
    def findings(self):
        return {finding["code"]: finding for finding in self.trace["findings"]}


class Run:
    """The examples of one page, run in order. After a death, a new kernel goes on."""

    def __init__(self, page, folder):
        self.cells = []
        self.is_for_beginners = page == README or page.parent == GUIDE
        self.page, self._kernels = page, contextlib.ExitStack()
        self._work = folder / "work"
        self._env = machines.environment(page, folder)
        self._env["JUPYTER_MEMMAGIC_DIR"] = str(folder / "journals")

    def __enter__(self):
        with self._kernels:
            self._start_kernel()
            for example in examples(self.page):
                self._run(example)
            self._kernels = self._kernels.pop_all()
        return self

    def __exit__(self, *error):
        self._kernels.close()

    def cell(self, code):
        """Return the last cell that has this code in it."""
        return [cell for cell in self.cells if code in cell.source][-1]

    def _start_kernel(self):
        # A beginner types only what the page shows, so such a page must load the extension.
        load = not self.is_for_beginners
        self.kernel = self._kernels.enter_context(Kernel(self._env, load, self._work))

    def _run(self, example):
        if example.ending == "dies":
            self.kernel.send(example.source)
            self.kernel.wait_for_death()
            self._start_kernel()
            return
        result = self.kernel.run(example.source)
        said = result.traceback or result.stream("stderr")
        assert ("works" if result.ok else "fails") == example.ending, f"{example.source}\n{said}"
        shown = [c.get("text") or c.get("data", {}).get("text/plain") for _, c in result.outputs]
        trace = self.kernel.get(_LAST_TRACE)
        self.cells.append(Cell(example.source, "\n".join(filter(None, shown)), trace))
