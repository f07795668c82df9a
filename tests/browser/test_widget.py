"""The ipywidget, and reports, in real JupyterLab."""

import contextlib
import shutil
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.kernel import ROOT, wait_until
from tests.support.lab import LabPage, Server
from tests.support.live_view import (
    GROW_UNDER_THE_GIL,
    HOLD,
    LOAD,
    settled_figure,
    wait_for_changes,
    wait_for_rise,
)

IN_A_LAYOUT = "import ipywidgets\nipywidgets.VBox([ipywidgets.Label('top'), mm.MemoryWidget()])"
GROW = "import time\npile = [time.sleep(0.1) or b'x' * 2**20 for _ in range(600)]"


def check_live_docked_and_in_a_cell(lab):
    lab.run(0)
    lab.run(1)
    docked = lab.sidebar.locator(".mm-widget")
    start = settled_figure(docked)
    lab.run(2)
    wait_for_rise(docked, start, 200)
    wait_for_rise(lab.cell(1), start, 200)
    lab.run(3, wait=False)
    wait_for_changes(docked)
    wait_for_changes(lab.cell(1))


def test_the_widget_polls_through_a_held_gil(browser, server):
    cells = LOAD + "\n%memwatch --widget", IN_A_LAYOUT, HOLD, GROW_UNDER_THE_GIL
    server.write_notebook("polled.ipynb", *cells)
    with LabPage(browser, server, "polled.ipynb") as lab:
        check_live_docked_and_in_a_cell(lab)
        (server.root / "stop").touch()


def test_the_widget_is_pushed_to_with_the_server_extension_off(browser, tmp_path):
    with Server(tmp_path, "--ServerApp.jpserver_extensions=jupyter_memmagic=False") as server:
        assert server.request("memmagic/kernels")[0] == 404
        server.write_notebook("pushed.ipynb", LOAD + "\n%memwatch", IN_A_LAYOUT, HOLD, GROW)
        with LabPage(browser, server, "pushed.ipynb") as lab:
            check_live_docked_and_in_a_cell(lab)


@contextlib.contextmanager
def gateway(home):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [
        "--ip=127.0.0.1",
        f"--port={port}",
        "--JupyterWebsocketPersonality.list_kernels=True",
    ]
    env = {"JUPYTER_MEMMAGIC_DIR": str(home / "remote"), "HOME": str(home), "PATH": "/usr/bin"}
    process = subprocess.Popen([sys.executable, "-m", "kernel_gateway", *options], env=env)

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


@pytest.mark.slow
def test_the_widget_through_a_kernel_gateway(browser, tmp_path):
    with gateway(tmp_path) as url, Server(tmp_path, f"--gateway-url={url}") as server:
        server.write_notebook("remote.ipynb", LOAD + "\n%memwatch", IN_A_LAYOUT, HOLD, GROW)
        with LabPage(browser, server, "remote.ipynb") as lab:
            lab.command("memmagic:open")
            expect(lab.sidebar).to_contain_text("runs on another machine")
            check_live_docked_and_in_a_cell(lab)


def test_a_widget_survives_a_reload_and_leaves_a_still(browser, server):
    server.write_notebook("saved.ipynb", "import jupyter_memmagic as mm\nmm.MemoryWidget()")
    with LabPage(browser, server, "saved.ipynb") as lab:
        lab.run(0)
        settled_figure(lab.cell(0))
        expect(lab.cell(0).get_by_text("Run this cell for the live view")).to_be_hidden()
        lab.command("docmanager:save")
        lab.page.reload()
        lab.wait_for_kernel("saved.ipynb")
        settled_figure(lab.cell(0))
    with LabPage(browser, server, "saved.ipynb") as lab:
        expect(lab.cell(0).get_by_text("model not found")).to_be_attached()
        expect(lab.cell(0).get_by_text("model not found")).to_be_hidden()
        expect(lab.cell(0).get_by_text("Run this cell for the live view")).to_be_visible()


def test_a_report_keeps_its_plot_and_fold_in_an_untrusted_notebook(browser, server):
    shutil.copy(ROOT / "demo_notebooks" / "quickstart.ipynb", server.root)
    with LabPage(browser, server, "quickstart.ipynb") as lab:
        assert not lab.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(3).trusted")
        report = lab.page.locator(".memmagic").first
        wait_until(lambda: report.locator("img").evaluate("image => image.naturalWidth"))
        expect(report.locator("div").first).to_have_css("white-space", "pre")
        report.get_by_text("details").click()
        expect(report.get_by_text("RAM (resident)")).to_be_visible()
