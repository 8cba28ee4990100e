import re
import subprocess
import time
from urllib.parse import urlencode

import numpy as np
import pytest
from cases import DAY, START, by_time, cases, observe
from feeds import REVERIE
from sites import BAD, Site, feed, outage

from reverie.clients.location import Recipe, open_hosted
from reverie.clients.ui.access import SubstrateAccess
from reverie.clients.ui.feeds import FeedWatch
from reverie.substrate import Events


def test_the_command_prints_an_address_that_needs_no_token_and_never_shows_it(site):
    command = [REVERIE, "ui", "--port", "0", "--data-dir", site.location.data_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            own = Site(site.location, process.stdout.readline().strip())
            path, cookie = own.session()
            assert own.address.startswith("http://127.0.0.1:")
            assert own.token not in own.address + cookie
            assert "orders" in own.ask(path, Cookie=cookie).text
        finally:
            process.terminate()


def test_it_needs_the_token(site):
    path, _ = site.session()
    for refused in site.ask(path), site.ask("/?link=%C3%A9"), site.ask("/", "POST", "token=wrong"):
        assert refused.status == 401
        assert path not in refused.text
    assert site.ask(f"{path}accept?name=web&id=1", "POST").status == 401
    assert site.ask(path, Authorization=f"Bearer {site.token}").status == 200


@pytest.mark.parametrize(
    ("asked", "landing"),
    [
        ("/", ""),
        ("/incident?name=web&id=1", "incident?name=web&id=1"),
        ("/an-earlier-run/keys?name=web", "keys?name=web"),
        ("/accept?name=web&id=1", ""),
    ],
)
def test_signing_in_leads_to_the_page_that_was_asked_for(site, asked, landing):
    answer = site.ask(asked, "POST", urlencode({"token": site.token}))
    assert answer.headers["location"] == site.session()[0] + landing


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "same-site"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"},
        {"Host": "a.test"},
    ],
)
@pytest.mark.parametrize("verb", ["accept", "undo"])
def test_another_site_cannot_change_or_read_anything(site, headers, verb):
    path, cookie = site.session()
    assert site.ask(f"{path}{verb}?name=web&id=1", "POST", Cookie=cookie, **headers).status in (400, 403)
    assert site.ask(f"{path}{verb}?name=web&id=1", Cookie=cookie).status == 405
    assert site.ask(f"{path}overview?name=web", Cookie=cookie, **headers).status in (400, 401, 403)


def test_users_text_stays_text(site):
    feed(site.location, "marked-up", outage(source=BAD))
    for page in "overview", "incident", "confirm", "service", "templates", "key":
        shown = site.page(page, name="marked-up", id=1, service=BAD, key=BAD, search=BAD)
        assert any(BAD in text for text in shown.texts), page
        assert "img" not in shown.tags
        assert "://" not in shown.html


@pytest.mark.parametrize(
    "page", ["overview", "incident", "confirm", "service", "templates", "keys", "key", "dreams"]
)
def test_every_page_says_that_nothing_feeds_it(site, page):
    assert "Nothing is feeding" in site.page(page, name="web", id=1, service="web.log").html


def test_a_service_has_the_figures_of_its_log(site):
    events, texts = outage(), site.page("overview", name="web", span="week").texts
    failing = np.mean([token == BAD for token in events.tokens])
    rate, failures = (next(text for text in texts if text.endswith(unit)) for unit in (" a second", "%"))
    assert float(rate.split()[0]) == pytest.approx(len(events) / np.ptp(events.times), rel=0.05)
    assert float(failures[:-1]) == pytest.approx(100 * failing, rel=0.05)


def test_lists_of_keys_are_paged_and_counted(site):
    def listed(part, first):
        html = site.page("keys", name="orders", **{part: first}).html
        return {row.split('"')[0] for row in html.split(f'id="{part}-case-')[1:]}

    assert listed("odd", 0) | listed("odd", 25) == {str(number) for number in range(400, 430)}
    assert listed("overdue", 0) | listed("overdue", 25) >= {str(number) for number in range(430, 460)}
    assert len(listed("latest", 10**9)) == 11
    assert {"1 to 25 of 30", "1 to 25 of 61"} <= set(site.page("keys", name="orders").texts)


def test_a_stuck_key_is_overdue_behind_any_number_of_quieter_ones(site):
    done = cases([["open", "pay", "close"]] * 300)
    done.times[np.arange(len(done)) % 4 > 1] += 30 * DAY
    patient, stuck = cases([["open", "pay"]] * 21_000, 1000, 1, False), cases([["open"]], 50_000, 0, False)
    patient.times += 35 * DAY
    stuck.times += 40 * DAY
    feed(site.location, "crowd", by_time(Events.join([done, patient, stuck])))
    assert re.findall('id="overdue-(case-.*?)"', site.page("keys", name="crowd").html) == ["case-50000"]


def test_a_key_has_its_dates_and_what_comes_next(site):
    texts = site.page("key", name="orders", key="case-430").texts
    assert texts[texts.index("first step") - 1] == "2026-01-10 00:00:00"
    assert texts[texts.index("Next step") + 2] == "pay"
    assert "very likely finished" not in texts
    assert "very likely finished" in site.page("key", name="orders", key="case-460").texts
    assert "not open" in site.page("key", name="orders", key="case-1").html


def test_keys_that_will_miss_their_deadlines_are_listed(site):
    due_days = {200: 6, 201: 18, 202: 202.1 / 24}
    late = cases([["open"]] * 3, 200, ended=False, deadline_time=lambda n, _: START + due_days[n] * DAY)
    feed(site.location, "due", Events.join([cases([["open", "pay", "close"]] * 100), late]))
    html = site.page("keys", name="due").html
    assert re.findall('id="(at_risk|missed)-case-(.*?)"', html) == [("at_risk", "202"), ("missed", "200")]
    assert "past its deadline" in site.page("key", name="due", key="case-200").html


@pytest.mark.parametrize(
    ("page", "query", "words"),
    [
        ("overview", {"name": "missing"}, "there is no substrate"),
        ("overview", {"name": "../token"}, "nothing to show"),
        ("overview", {"name": "web", "span": "year"}, "one of hour, day, week"),
        ("service", {"name": "web", "service": "absent"}, "there is no service"),
        ("incident", {"name": "web", "id": 99}, "no incident 99"),
        ("templates", {"name": "web", "first": "-1"}, "whole number"),
        ("templates", {"name": "web", "search": "absent"}, "None of the 2 templates"),
        ("templates", {"name": "web", "search": "x" * 4001}, "at most 4,000 characters"),
        ("keys", {"name": "web"}, "--key-pattern"),
        ("dreams", {"name": "web"}, "Nothing found"),
    ],
)
def test_where_there_is_nothing_it_says_why(site, page, query, words):
    assert words in site.page(page, **query).html


def test_a_follower_is_read_through_its_owner(site):
    with open_hosted(site.location, "followed", Recipe(), share=True) as opened:
        assert "No event has come yet." in site.page("overview", name="followed").texts
        opened.substrate.observe(["a", "b"] * 600)
        assert "1,200" in site.page("overview", name="followed").texts
        opened.substrate.observe(["c"], ["k"])
        shown = site.page("overview", name="followed")
        assert "1,201" in shown.texts
        assert 'id="stopped"' not in shown.html
        assert "c" in site.page("key", name="followed", key="k").texts


@pytest.mark.parametrize(
    ("gap", "hours_ahead", "calm", "dead"),
    [(0.5, 0, 15, 25), (0.5, -7, 15, 25), (0.5, 9, 15, 25), (60, 0, 150, 300), (3600, 0, 9000, DAY)],
)
def test_a_feed_is_dead_after_a_long_pause_for_it_whatever_its_zone(site, gap, hours_ahead, calm, dead):
    name, now = f"paced-{gap}{hours_ahead}".replace(".", ""), [time.time()]
    events = Events.of(["a"] * 900, times=now[0] + 3600 * hours_ahead - gap * np.arange(900)[::-1])
    watch = FeedWatch(SubstrateAccess(site.location), lambda: now[0])
    with open_hosted(site.location, name, Recipe(), share=True) as (substrate, _):
        observe(substrate, events[:-1])
        stats = substrate.stats()
        observe(substrate, events[-1:])
        watch.stopped(name, stats)
        for seconds, is_dead in (0, False), (calm, False), (dead - calm, True):
            now[0] += seconds
            assert bool(watch.stopped(name, substrate.stats())) == is_dead
