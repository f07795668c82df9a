"""How fresh the sidebar is, and what polls and badges cost."""

import itertools
import json
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from jupyter_memmagic.journal.writer import Journal
from jupyter_memmagic.live.feed import parse_cursor, update_since
from jupyter_memmagic.records.usage import Usage
from tests.support.lab import LabPage, Server, launch_chromium
from tests.support.live_view import GROW_UNDER_THE_GIL, LOAD, wait_for_changes

WATCH = """async () => {
    const figure = document.querySelector('[data-metric=kernel-resident]'), times = [];
    const observer = new MutationObserver(() => times.push(performance.now() / 1000));
    observer.observe(figure, {attributeFilter: ['data-bytes']});
    await new Promise(done => setTimeout(done, 20000));
    return times;
}"""


SCROLL = """async () => {
    const pane = jupyterapp.shell.currentWidget.content.outerNode;
    const frame = () => new Promise(requestAnimationFrame);
    let badges = 0;
    for (const direction of [1, -1]) {
        for (let step = 0; step < 60; step++) {
            pane.scrollTop += direction * pane.scrollHeight / 60;
            await frame();
        }
        badges = Math.max(badges, pane.querySelectorAll('.memmagic-badge').length);
    }
    return badges;
}"""
# Jupyter builds cells in idle moments, and scrolling costs more with each that it has built.
ALL_BUILT = "jupyterapp.shell.currentWidget.content.widgets.every(cell => !cell.isPlaceholder())"
SCROLLED_CELLS, ROUNDS = 300, 2


def scroll_cost(lab):
    """Return the CPU seconds of the page's thread for one way down and up, and the badges met."""
    session = lab.context.new_cdp_session(lab.page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent():
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(one["value"] for one in metrics if one["name"] == "TaskDuration")

    before = spent()
    badges = lab.page.evaluate(SCROLL)
    return spent() - before, badges


def scrolling(folder):
    cells = [f"x{n} = b'x' * {n % 3} * 2**20\nlen(x{n})" for n in range(SCROLLED_CELLS - 1)]
    costs = {True: [], False: []}
    with Server(folder / "scroll") as server, sync_playwright() as playwright:
        server.write_notebook("long.ipynb", LOAD, *cells)
        with LabPage(launch_chromium(playwright), server, "long.ipynb") as lab:
            lab.command("notebook:run-all-cells")
            lab.page.wait_for_function(ALL_BUILT, timeout=600_000)
            lab.page.evaluate(SCROLL)
            # In this order a drift over time favours neither.
            for turn, shown in enumerate((True, False, False, True) * ROUNDS):
                if turn % 2:
                    lab.command("memmagic:toggle-badges")
                    lab.page.wait_for_timeout(1000)
                seconds, badges = scroll_cost(lab)
                assert badges == SCROLLED_CELLS * shown
                costs[shown].append(seconds)
    ratios = sorted(on / off for on, off in zip(costs[True], costs[False], strict=True))
    return f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"


def freshness(folder):
    with Server(folder) as server, sync_playwright() as playwright:
        server.write_notebook("gil.ipynb", LOAD + "\n%memwatch", GROW_UNDER_THE_GIL)
        with LabPage(launch_chromium(playwright), server, "gil.ipynb") as lab:
            lab.run(0)
            lab.run(1, wait=False)
            wait_for_changes(lab.sidebar)
            gaps = [b - a for a, b in itertools.pairwise(lab.page.evaluate(WATCH))]
            (server.root / "stop").touch()
    return f"{statistics.median(gaps):.2f} s; at most {max(gaps):.2f} s"


def simulate(path, hours, cells):
    journal, steps = (
        Journal(path, {"type": "header", "format": 1, "t": 0, "pid": 1}),
        int(hours * 36_000),
    )
    for step in range(steps):
        sizes = dict.fromkeys(("host", "committed", "children"), 10**9 + step * 7919 % 10**8)
        journal.write({"type": "sample", "t": step / 10, "bytes": sizes})
        if step % (steps // cells) == 0:
            row = {"t": step / 10, "id": step}
            journal.write({"type": "begin", **row, "source": "model.fit(x, y)\n" * 10})
            journal.write({"type": "end", **row, "status": "ok", "host": Usage(1, 2, 3).to_dict()})
    return journal


def measure(path, cursor, repeats):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        size = len(json.dumps(update_since(path, cursor)))
        seconds.append(time.perf_counter() - started)
    return f"{size:,} bytes in {statistics.median(seconds) * 1000:.2f} ms"


def poll_cost(folder):
    for hours, cells in ((0.5, 200), (24, 10_000)):
        path = folder / f"{cells}.jsonl"
        journal = simulate(path, hours, cells)
        cursor = parse_cursor(update_since(path, None)["cursor"])
        journal.write({"type": "sample", "t": hours * 3600, "bytes": {"host": 10**9}})
        age = f"a simulated {hours} hours and {cells:,} cells"
        yield f"A poll after {age}", measure(path, cursor, 200)
        yield f"The first request after {age}", measure(path, None, 3)


def run(results, _options):
    results.table("The sidebar", "Result")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        results.row("Time between updates while the kernel holds the GIL", freshness(folder))
        for row in poll_cost(folder):
            results.row(*row)
        title = f"CPU time of scrolling {SCROLLED_CELLS} cells, with badges over without"
        results.row(title, scrolling(folder))
