"""A Dask cluster in the sidebar."""

import pytest
from playwright.sync_api import expect

from tests.support.dask_cells import CONNECT, KILL_FIRST
from tests.support.kernel import wait_until
from tests.support.lab import LabPage
from tests.support.live_view import LOAD, figure


@pytest.mark.slow
def test_the_total_and_a_killed_worker(browser, server):
    connect = CONNECT.format('n_workers=2, memory_limit="600MiB"')
    hold = "%%memtrace\nkept = on(second, make, 200)"
    cells = [LOAD + "\n%memwatch", connect, hold, "%%memtrace\n" + KILL_FIRST, "client.close()"]
    server.write_notebook("dask.ipynb", *cells)
    with LabPage(browser, server, "dask.ipynb") as lab:
        section = lab.sidebar.get_by_label("Dask")
        lab.run(0)
        lab.run(1)
        expect(section).to_contain_text("2 workers")
        expect(section).to_contain_text("of 1.2 GiB")
        start = figure(section, "cluster")
        lab.run(2)
        wait_until(lambda: 180 < figure(section, "cluster") - start < 300)
        lab.run(3)
        expect(section.locator("[data-worker='killed']")).to_contain_text("cell [4]")
        lab.run(4)
        expect(section).to_have_count(0)
        assert lab.errors == []
