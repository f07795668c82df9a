import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.lab import Server, launch_chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("lab")) as server:
        yield server
