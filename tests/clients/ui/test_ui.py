import os
import shutil
import subprocess
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from cases import DAY, START, by_time, cases, observe
from feeds import REVERIE
from pages import Page
from playwright.sync_api import expect, sync_playwright

from reverie.clients.location import Location, Recipe, open_hosted
from reverie.substrate import Events

BAD = "<img src=x onerror=alert(1)>5xx"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class Site(NamedTuple):
    location: Location
    address: str
    process: subprocess.Popen

    def ask(self, path, method="GET", body=None, **headers):
        connection = HTTPConnection(urlsplit(self.address).netloc)
        connection.request(
            method, path, body, {name.replace("_", "-"): value for name, value in headers.items()}
        )
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def session(self):
        headers = self.ask(f"/?{urlsplit(self.address).query}").headers
        return headers["location"], headers["set-cookie"].split(";")[0]

    def page(self, page, **query):
        path, cookie = self.session()
        return Page(self.ask(f"{path}{page}?{urlencode(query)}", Cookie=cookie).text)


def feed(location, name, events):
    with open_hosted(location, name, Recipe()) as opened:
        observe(opened.substrate, events)


def outage():
    rng = np.random.default_rng(0)
    seconds = np.cumsum(rng.exponential(0.1, 9000))
    failing = rng.random(9000) < np.where((seconds > 600) & (seconds < 660), 0.9, 0.005)
    return Events.of(np.where(failing, BAD, "2xx"), source="web.log", times=START + seconds)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    location = Location(tmp_path_factory.mktemp("data"))
    feed(location, "web", outage())
    stuck = cases([["open", "close"], ["open"]], 400, ended=False)
    stuck.times[:] = START + 9 * DAY
    feed(location, "orders", by_time(Events.join([cases([["open", "pay", "close"]] * 300), stuck])))
    command = [REVERIE, "ui", "--port", "0", "--data-dir", location.data_dir]
    environment = {name: value for name, value in os.environ.items() if name != "REVERIE_TOKEN"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        yield Site(location, process.stdout.readline().strip(), process)
        process.terminate()


def test_it_needs_the_token_and_never_shows_it(site):
    token, (path, cookie) = (site.location.data_dir / "token").read_text().strip(), site.session()
    assert site.address.startswith("http://127.0.0.1:")
    assert token not in site.address + cookie
    for refused in site.ask(path), site.ask("/?link=%C3%A9"), site.ask("/", "POST", "token=wrong"):
        assert refused.status == 401
        assert path not in refused.text
    assert site.ask("/", "POST", urlencode({"token": token})).status == 303
    assert site.ask(path, Authorization=f"Bearer {token}").status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": "a.test"},
    ],
)
def test_another_site_cannot_accept_an_incident(site, headers):
    path, cookie = site.session()
    assert site.ask(f"{path}accept?name=web&id=1", "POST", Cookie=cookie, **headers).status in (400, 403)
    assert site.ask(f"{path}accept?name=web&id=1", Cookie=cookie).status == 405


@pytest.mark.parametrize("page", ["overview", "incident", "templates"])
def test_users_text_stays_text(site, page):
    shown = site.page(page, name="web", id=1)
    assert any(BAD in text for text in shown.texts)
    assert "img" not in shown.tags
    assert "://" not in shown.html


def test_it_shows_odd_and_overdue_keys_and_what_comes_next(site):
    odd, overdue = site.page("keys", name="orders").html.split("Overdue keys")
    assert any(text.startswith('missing step: no "pay"') for text in Page(odd).texts)
    assert "case-401" in overdue
    texts = site.page("key", name="orders", key="case-401").texts
    assert texts[texts.index("Next step") + 2] == "pay"
    assert "not open" in site.page("key", name="orders", key="case-1").html


@pytest.mark.parametrize(
    ("page", "query", "words"),
    [
        ("overview", {"name": "missing"}, "there is no substrate"),
        ("overview", {"name": "../token"}, "nothing to show"),
        ("incident", {"name": "web", "id": 99}, "no incident 99"),
        ("templates", {"name": "web", "first": "-1"}, "whole number"),
        ("templates", {"name": "web", "search": "absent"}, "None of the 2 templates"),
        ("keys", {"name": "web"}, "--key-pattern"),
        ("dreams", {"name": "web"}, "Nothing found"),
    ],
)
def test_where_there_is_nothing_it_says_why(site, page, query, words):
    assert words in site.page(page, **query).html


def test_a_follower_is_read_through_its_owner(site):
    with open_hosted(site.location, "followed", Recipe(), share=True) as opened:
        opened.substrate.observe(["a", "b"] * 600)
        assert "1,200" in site.page("overview", name="followed").texts
        opened.substrate.observe(["c"], ["k"])
        assert "1,201" in site.page("overview", name="followed").texts
        assert "c" in site.page("key", name="followed", key="k").texts


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_it_updates_searches_accepts_and_says_when_it_is_cut_off(site):
    feed(site.location, "browsed", outage())
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: requests.append(urlsplit(request.url).netloc))
        page.goto(site.address)
        page.get_by_text("browsed").click()
        expect(page.locator(".tiles")).to_contain_text("9,000")
        feed(site.location, "browsed", Events.of(["3xx"]))
        expect(page.locator(".tiles")).to_contain_text("9,001")
        page.get_by_text("Incident 1").click()
        expect(page.locator("svg polygon").first).to_be_attached()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("button", name="Accept").click()
        expect(page.locator("#live")).to_contain_text("accepted")
        page.get_by_role("link", name="Templates").click()
        page.get_by_role("searchbox").fill("3XX")
        expect(page.locator("tbody tr")).to_have_count(1)
        page.context.set_offline(True)
        expect(page.get_by_role("status")).to_contain_text("Disconnected")
        browser.close()
    assert set(requests) == {urlsplit(site.address).netloc}
