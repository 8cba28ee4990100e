"""The page as an operator uses it, in Chromium."""

import re
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from sites import BAD, feed, outage, serve

from reverie.clients.location import Location, open_substrate
from reverie.substrate import Events

PHONE = {"width": 390, "height": 800}


@pytest.fixture
def page(browser):
    page, hosts, errors = browser.new_page(viewport=PHONE), set(), []
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert hosts <= {"127.0.0.1", "localhost"}
    assert not errors


@pytest.fixture(params=["stored", "served"])
def shown(request, site):
    """A site, and a name that is free in it."""
    if request.param == "stored":
        yield site, f"browsed-{time.monotonic_ns()}"
    else:
        server, name = request.getfixturevalue("server"), request.getfixturevalue("name")
        with serve(Location(server.data_dir, server.address)) as served:
            yield served, name


def refresh(page):
    """Without the wait for its timer."""
    page.wait_for_load_state()
    page.evaluate("refresh()")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_an_incident_appears_is_accepted_and_is_undone(page, shown):
    (site, name), events = shown, outage()
    calm, failing = np.searchsorted(events.times - events.times[0], [590, 640])
    feed(site.location, name, events[:calm])
    page.goto(site.address)
    page.get_by_text(name).click()
    expect(page.locator("#open")).to_have_text("0 open incidents")
    expect(page.locator("#stopped")).to_contain_text("Its last event is dated 2026-01-01 00:09")

    page.get_by_role("link", name="Last day").focus()
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.services b'))")
    feed(site.location, name, events[calm:failing])
    expect(page.locator("#open")).to_have_text("1 open incident")
    expect(page).to_have_title(re.compile(r"\(1\) "))
    expect(page.get_by_role("link", name="Last day")).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "web.log"
    assert fits(page)

    page.get_by_text(re.compile(r"open for (39|40) s")).click()
    expect(page.locator("#lines")).to_contain_text(BAD)
    expect(page.locator("#lead .seen")).to_be_visible()
    assert fits(page)
    page.get_by_role("link", name="Accept").click()
    expect(page.locator("#silenced")).to_contain_text("usually")
    with open_substrate(site.location, name) as substrate:
        assert not substrate.incidents()[0].accepted

    page.wait_for_load_state()
    page.context.set_offline(True)
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("alert")).to_contain_text("Accepting failed")
    refresh(page)
    expect(page.get_by_role("status")).to_contain_text("Disconnected")
    page.context.set_offline(False)
    refresh(page)
    expect(page.get_by_role("status")).to_be_hidden()

    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#accepted")).to_contain_text("This incident was accepted")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("link", name="Accept")).to_be_visible()
    with open_substrate(site.location, name) as substrate:
        assert not any(alert.accepted for alert in substrate.alerts())


def test_a_refused_acceptance_gives_its_reason_and_the_page_goes_on(page, shown):
    site, name = shown
    feed(site.location, name, outage())
    page.goto(site.address.replace("/?", f"/confirm?name={name}&id=1&"))
    page.evaluate("later(60000)")
    with open_substrate(site.location, name) as substrate:
        substrate.reset()
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("alert")).to_contain_text(
        f"Accepting failed: substrate '{name}' has no incident 1"
    )
    refresh(page)
    expect(page.locator("#problem")).to_contain_text("no incident 1")
    expect(page.get_by_role("status")).to_be_hidden()


def test_a_served_feed_is_seen_to_stop_and_to_come_back(page, server, name):
    with serve(Location(server.data_dir, server.address)) as site:
        feed(site.location, name, outage(time.time() - 7200))
        page.goto(site.address)
        expect(page.get_by_role("link", name=name)).to_contain_text("not being fed")
        page.get_by_text(name).click()
        page.get_by_role("link", name="Dreams").click()
        expect(page.locator("#stopped")).to_contain_text("no event has come for 105 min")
        feed(site.location, name, Events.of(["2xx"], source="web.log", times=[time.time()]))
        refresh(page)
        expect(page.locator("#stopped")).to_have_count(0)


def test_a_search_and_a_scrolled_table_outlast_a_refresh(page, site):
    feed(site.location, "searched", Events.of(["first kind", "second kind", "other"], times=[1e9] * 3))
    page.goto(site.address.replace("/?", "/templates?name=searched&"))
    page.get_by_role("searchbox").fill("KIND")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.locator("#table").evaluate("table => table.scrollLeft = 90")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('tbody bdi'))")
    feed(site.location, "searched", Events.of(["third kind"] * 2, times=[1e9] * 2))
    refresh(page)
    expect(page.locator("tbody bdi")).to_have_text(["third kind", "first kind", "second kind"])
    expect(page.get_by_role("searchbox")).to_have_value("KIND")
    assert page.locator("#table").evaluate("table => table.scrollLeft") == 90
    assert page.evaluate("getSelection().toString()") == "first kind"


def click_elsewhere(page, site, address):
    """In a page of another site, as in a chat."""
    page.goto(site.origin.replace("127.0.0.1", "localhost"))
    page.set_content(f'<a href="{address}">link</a>')
    page.get_by_role("link").click()


def test_a_notifications_link_asks_for_the_token_once(page, site):
    link = f"{site.origin}/incident?name=web&id=1"
    click_elsewhere(page, site, link)
    for token in "wrong", site.token:
        page.get_by_label("Access token").fill(token)
        with page.expect_navigation():
            page.get_by_role("button").click()
    expect(page.locator("#facts")).to_contain_text("Incident 1")
    page.goto(site.origin)
    expect(page.get_by_role("heading", name="Substrates")).to_be_visible()
    click_elsewhere(page, site, link)
    expect(page.locator("#facts")).to_contain_text("Incident 1")


def test_the_printed_address_works_when_it_is_clicked_in_another_page(page, site):
    click_elsewhere(page, site, site.address)
    expect(page.get_by_role("heading", name="Substrates")).to_be_visible()
