import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from sites import feed, orders, outage, serve

from reverie.clients.location import Location

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Of stored substrates."""
    location = Location(tmp_path_factory.mktemp("data"))
    feed(location, "web", outage())
    feed(location, "orders", orders())
    with serve(location) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
