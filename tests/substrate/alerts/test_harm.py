"""Harm pages and says where it is. Change does not page."""

import numpy as np
import pytest
from outages import MINUTE, Pager, during, fail, lines, served
from traffic import DAY, HOUR, MONDAY, arrivals, between, fed

from reverie.substrate import END, Substrate


def spoiled(fault, name, value):
    web = served("web", 8, HOUR, instances=6)
    chosen = during(web, 1800, 2400) & (web[name] == value)
    if fault == "slows":
        web.duration_seconds[chosen] *= 10
    if fault == "is refused":
        web.status[chosen] = "403"
    return web[~chosen] if fault == "stops" else fail(web, chosen & (fault == "fails"))


@pytest.mark.parametrize(
    ("name", "value", "fault", "severity"),
    [
        ("route", "/pay", "fails", "critical"),
        ("route", "/cart", "stops", "critical"),
        ("tenant", "tenant-c", "slows", "warning"),
        ("tenant", "tenant-c", "is refused", "critical"),
        ("instance", "web-4", "slows", "warning"),
        ("instance", "web-4", "stops", "critical"),
    ],
)
def test_a_fault_of_one_slice_is_one_page_that_names_it(name, value, fault, severity):
    (incident,) = Pager(spoiled(fault, name, value)).run().harms
    assert (incident.service, incident.where, incident.severity) == ("web", {name: value}, severity)
    assert 1800 < incident.raised - MONDAY < 1800 + 2 * MINUTE
    assert incident.end - MONDAY == pytest.approx(2400, abs=30)


def crawler():
    log = served("web", 20, 600, seed=5)
    log.at, log.status, log.token, log.route, log.tenant = log.at + 1800, "404", "GET 404", None, None
    return log


def guesser():
    log = served("web", 10, 600, seed=5)
    log.at, log.status, log.token, log.route, log.tenant = log.at + 1800, "401", "POST 401", "/login", None
    return log


def crowd():
    log = served("web", 20, 600, seed=5)
    log.at += 1800
    return log


def debugging():
    return lines("web", 1800 + arrivals(40, 600), "cache miss", "debug")


@pytest.mark.parametrize("change", [crawler, guesser, crowd, debugging])
def test_a_harmless_change_is_told_and_pages_nobody(change):
    pager = Pager(served("web", 3, HOUR), change()).run()
    assert pager.heard and not pager.pages


@pytest.mark.parametrize("seed", range(4))
def test_a_surge_of_bursty_traffic_is_told_once_though_earlier_days_were_busier_then(seed):
    start = 3 * DAY + 10 * HOUR
    visits = arrivals(lambda at: np.where(at < 3 * DAY, 0.2, 0.12), start + HOUR, seed)
    seconds = np.repeat(visits, np.where(between(visits, start, start + 900), 12, 2))
    told = [one for one in fed(seconds, ["get"] * len(seconds)).incidents() if one.start > MONDAY + 3 * DAY]
    assert [one.severity for one in told] == ["info"]
    assert told[0].start - MONDAY == pytest.approx(start, abs=120)


def test_a_short_flood_of_a_new_warning_is_told():
    flood = lines("web", 1800 + np.arange(40) / 10, "wrong password", "warning")
    pager = Pager(served("web", 10, HOUR), flood).run()
    assert "rate" in [each.kind for each in pager.substrate.alerts() if each.token == "wrong password"]


def with_background_errors(log, seconds):
    errors = lines("web", arrivals(1 / 120, seconds, seed=3), "cache timed out", "error")
    errors.instance = log.instance[np.searchsorted(log.at, errors.at).clip(max=len(log) - 1)]
    return log, errors


def test_new_pods_inherit_the_known_errors_and_retired_ones_are_not_missed():
    web = served("web", 2, 6 * HOUR, instances=3)
    for deploy in range(1, 4):
        replaced = np.array([int(name[-1]) for name in web.instance]) * 20 + deploy * 1.5 * HOUR < web.at
        web.instance[replaced] = [f"web-{deploy}x{name[-1]}" for name in web.instance[replaced]]
    pager = Pager(*with_background_errors(web, 6 * HOUR)).run()
    assert not [page for page in pager.pages if page.time > MONDAY + HOUR]
    assert sum("has a new instance" in each.summary for each in pager.substrate.incidents()) == 3


def test_a_route_that_vanishes_is_missed_though_floods_of_another_have_crowded_it_out_before():
    web = served("web", 1, 8 * HOUR)
    floods = served("web", lambda at: 20 * (at % HOUR > HOUR - 30), 6 * HOUR, seed=1)
    floods.route, floods.token = "/", "GET /"
    web = web[~(during(web, 7 * HOUR, 7.3 * HOUR) & (web.route == "/pay"))]
    assert [page.incident.where for page in Pager(web, floods).run().pages] == [{"route": "/pay"}]


def test_a_rare_error_pages_each_time_that_it_returns():
    times = [HOUR, 4 * HOUR, 9 * HOUR]
    pager = Pager(served("web", 0.3, 10 * HOUR), lines("web", times, "disk full", "error")).run()
    assert [each.raised - MONDAY for each in pager.harms] == times


def test_a_first_error_pages_even_in_a_busy_services_first_minutes():
    (page,) = Pager(served("web", 20, 200), lines("web", [100], "disk full", "error")).run().pages
    assert page.time == MONDAY + 100


def test_among_background_errors_a_new_kind_pages_and_one_more_does_not():
    logs = with_background_errors(served("web", 0.5, 6 * HOUR), 6 * HOUR)
    pager = Pager(*logs, lines("web", [5 * HOUR], "disk full", "error")).run()
    assert [page.incident.sample for page in pager.pages if page.time > MONDAY + HOUR] == ["disk full"]


@pytest.mark.parametrize("is_bad", [False, True])
def test_an_error_that_a_deploy_rewords_pages_only_if_errors_rise(is_bad):
    web, errors = with_background_errors(served("web", 0.5, 12 * HOUR), 12 * HOUR)
    for log in web, errors:
        log.instance[log.at > 9 * HOUR] = "web-new"
    errors.token[errors.at > 9 * HOUR] = "cache did not answer"
    more = lines("web", 9 * HOUR + arrivals(0.3, 600), "no such column", "error", "web-new")
    pager = Pager(web, errors, *[more] * is_bad).run()
    assert [each.sample for each in pager.harms if each.raised > MONDAY + HOUR] == ["no such column"] * is_bad


@pytest.mark.parametrize("returns", [True, False])
def test_a_routine_line_that_errors_displace_is_missed_only_if_it_stays_away(returns):
    log = lines("api", arrivals(2, 5 * HOUR), "request")
    log.token[::10] = "record read"
    broken = during(log, 2 * HOUR, 3 * HOUR) & (np.arange(len(log)) % 2 == 1)
    log.token[broken], log.level[broken] = "no database", "error"
    log.token[during(log, 2.3 * HOUR, 2.9 * HOUR if returns else np.inf) & (log.token == "record read")] = (
        "request"
    )
    pages = Pager(log).run().pages
    assert [page.incident.kind == "silence" for page in pages] == ([False] if returns else [False, True])


def test_keys_that_meet_an_open_incidents_error_page_no_more():
    substrate, rng = Substrate(), np.random.default_rng(0)
    for number in range(3000):
        is_bad = number > 2600 and rng.random() < 0.3
        tokens = ["new", "charge failed" if is_bad else "paid", "sent"]
        levels = ["info", "error" if is_bad else "info", "info"]
        keys, times = [f"order-{number}"] * 3, MONDAY + number + np.arange(3) / 4
        substrate.observe(tokens, keys, source="shop", times=times, attributes={"level": levels})
        substrate.observe([END], keys[:1])
    assert "key" in [each.kind for each in substrate.alerts()]
    assert [each.service for each in substrate.incidents() if each.raised] == ["shop"]


@pytest.mark.parametrize("fault", [None, "missing", "reworded", "cut short", "small"])
def test_a_nightly_job_is_learned(fault):
    runs = []
    for day in range(9):
        start, is_bad = day * DAY + 2 * HOUR, day == 7
        rows = 2 if is_bad and fault == "small" else 40
        run = [lines("cron", [start], "started"), lines("cron", start + 1 + np.arange(rows), "copied")]
        last = "done" if day >= 7 and fault == "reworded" else "finished"
        run += [] if is_bad and fault == "cut short" else [lines("cron", [start + 60], last)]
        runs += [] if is_bad and fault == "missing" else run
    pager = Pager(served("web", 0.01, 9 * DAY), *runs).run()
    assert [(each.service, (each.raised - MONDAY) // HOUR) for each in pager.harms] == (
        [("cron", 7 * 24 + 2)] if fault not in (None, "reworded") else []
    )
    pager.substrate.excite(100)
    assert "job" in [slot.kind for slot in pager.substrate.stats().slots]


@pytest.mark.parametrize(("fault", "minutes"), [("shifted", None), ("cut short", 35), ("missing", 65)])
def test_a_job_gets_an_hour_more_when_clocks_go_back_unless_it_started_on_time(fault, minutes):
    sunday = np.datetime64("2026-10-25", "s").astype(float) - MONDAY + 4 * HOUR
    starts = sunday + DAY * np.arange(-8, 1)
    starts[-1] += HOUR * (fault == "shifted")
    first, last = starts[: 9 - (fault == "missing")], starts[: 8 + (fault == "shifted")] + 30 * MINUTE
    web = served("web", 0.05, 9 * DAY)
    web.at += starts[0] - HOUR
    pager = Pager(web, lines("cron", first, "started"), lines("cron", last, "finished")).run()
    delays = [round((each.raised - MONDAY - sunday) / MINUTE) for each in pager.harms]
    assert delays == ([minutes] if minutes else [])


def test_guessed_passwords_just_after_a_rush_page_nobody():
    rush, guesses = served("web", 20, 1800, seed=2), guesser()
    guesses = guesses[::4]
    assert not Pager(served("web", 2, HOUR), rush, guesses).run().pages


def gauges(values, step_seconds, name="value"):
    substrate, (readings, count) = Substrate(), values.shape
    substrate.observe(
        [f"metric_{number}" for number in range(count)] * readings,
        times=MONDAY + np.repeat(np.arange(readings) * step_seconds, count),
        source="metrics",
        attributes={name: values.ravel()},
    )
    return substrate.incidents()


def test_flat_noisy_gauges_raise_nothing():
    assert not gauges(np.random.default_rng(0).normal(21, 0.2, (3 * 1440, 6)), MINUTE)


def test_a_number_that_keeps_climbing_pages():
    hours = np.arange(7 * 288) / 12
    heap = 400 + 6 * np.maximum(hours - 96, 0) + np.random.default_rng(0).uniform(-100, 100, len(hours))
    (page,) = [each for each in gauges(heap[:, None] * 1e6, 300, "heap_bytes") if each.raised]
    assert "climbing" in page.summary and 96 < (page.raised - MONDAY) / HOUR < 96 + 48


@pytest.mark.parametrize("stalls", [False, True])
def test_a_counter_may_be_reset_but_not_stall(stalls):
    steps = np.random.default_rng(0).poisson(600, 1000)
    steps[800:] *= not stalls
    totals = np.cumsum(steps)
    totals[500:] -= totals[499]
    pages = [each for each in gauges(totals[:, None], MINUTE, "value_total") if each.raised]
    assert [(each.start - MONDAY) // MINUTE for each in pages] == [800] * stalls


def test_a_slowness_that_returns_each_monday_is_learned():
    web = served("web", 0.01, 30 * DAY)
    web.duration_seconds *= np.where(web.at // DAY % 7 < 5, 13, 4)
    assert not [page for page in Pager(web).run().pages if page.time > MONDAY + 15 * DAY]


def test_events_that_are_sent_in_batches_are_still_missed_when_they_stop():
    substrate = Substrate()
    for second in range(90):
        for pod in "ab":
            attributes = {"service": ["cart"] * 5, "instance": [pod] * 5}
            substrate.observe(["ok"] * 5, times=MONDAY + second + np.arange(5) / 5, attributes=attributes)
    substrate.advance(MONDAY + 120)
    assert [(each.service, each.kind) for each in substrate.incidents()] == [("cart", "silence")]


def test_a_crowd_of_instances_and_values_keeps_the_cap_and_says_what_is_not_watched():
    rng, count, substrate = np.random.default_rng(0), 200_000, Substrate(memory_mb=16)
    instances = rng.integers(2000, size=count)
    attributes = {
        "service": (instances % 100).astype(str),
        "instance": instances.astype(str),
        "user": rng.integers(1_000_000, size=count).astype(str),
        "level": np.where((instances % 100 == 7) & (np.arange(count) > count - 10_000), "error", "info"),
    }
    substrate.observe(attributes["level"], times=MONDAY + np.arange(count) / 200, attributes=attributes)
    assert substrate.stats().unwatched
    assert (
        sum(sum(column.nbytes for column in part.values()) for _, part in substrate.snapshot().chunks) < 16e6
    )
    assert "7" in [each.service for each in substrate.incidents() if each.open and each.raised]


def test_a_forgotten_key_leaves_no_trace_in_slices_lines_or_the_outbox():
    pager = Pager(spoiled("fails", "tenant", "tenant-c")).run(2100)
    substrate = pager.substrate
    substrate.quote([line._replace(text="failed for tenant-c", quoted=True) for line in pager.open[0].lines])
    assert "tenant-c" in str(substrate.outbox())
    substrate.forget(["tenant-c"])
    assert "tenant-c" not in f"{substrate.outbox()} {substrate.incidents()} {substrate.snapshot().header}"
