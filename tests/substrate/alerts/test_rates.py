import itertools

import numpy as np
import pytest
from traffic import DAY, HOUR, MONDAY, arrivals, between, fed, requests, spans

from reverie.substrate import Substrate


@pytest.mark.parametrize(("rate", "seconds"), [(40, HOUR), (1, DAY), (1 / HOUR, 200 * DAY)])
def test_calm_traffic_has_no_incident_even_with_rounded_times(rate, seconds):
    assert fed(np.floor(arrivals(rate, seconds, step=seconds / 100))).incidents() == []


def test_bursty_traffic_keeps_to_the_budget():
    rng, visits = np.random.default_rng(0), arrivals(0.05, 6 * DAY)
    sizes = rng.geometric(1 / 6, len(visits))
    assert len(fed(np.sort(np.repeat(visits, sizes) + rng.exponential(2, sizes.sum()))).incidents()) <= 2


@pytest.mark.parametrize(
    ("fault", "unit"),
    [
        *itertools.product(["errors", "surge", "slump", "stop", "gone"], [1, 40]),
        *itertools.product(["errors", "surge", "stop", "gone"], [40 * HOUR]),
    ],
)
def test_a_fault_is_one_incident_at_any_time_scale(fault, unit):
    seconds = arrivals(lambda at: np.where(between(at, 120, 150) & (fault == "surge"), 240, 40), 240)
    tokens, inside = requests(len(seconds)), between(seconds, 120, 150)
    chance = np.random.default_rng(1).random(len(seconds))
    tokens[inside & (chance < 0.14) & (fault == "errors")] = "500"
    lost = inside & {"slump": chance < 0.9, "stop": True, "gone": tokens == "post"}.get(fault, False)
    substrate = fed(seconds[~lost] * unit, tokens[~lost])
    lasting = unit > HOUR  # seven weeks of it, whose end may be a change too
    (start, end), *others = spans(substrate, unit)
    assert len(others) <= lasting
    assert abs(start - 120) <= 2 and substrate.incidents()[0].lasting == lasting
    assert lasting or abs(end - 150) <= (8 if fault == "slump" else 2)
    first = substrate.alerts()[0]
    assert 120 <= (first.time - MONDAY) / unit <= 131
    assert first.kind == ("silence" if fault in ("stop", "gone") else "rate") or fault == "slump"


def test_an_incident_has_true_counts_a_summary_and_a_history():
    seconds = arrivals(40, 300)
    tokens, inside = requests(len(seconds)), between(seconds, 200, 230)
    tokens[inside & (np.arange(len(seconds)) % 8 > 0)] = "500"
    substrate = fed(seconds, tokens, lines=np.arange(len(seconds)) + 1)
    (incident,), alert = substrate.incidents(), substrate.alerts()[0]
    assert incident.summary.startswith("'500' is 87% of web.log, usually 0.")
    assert incident.summary.endswith("since 00:03:20 UTC")
    assert (incident.severity, incident.sample, incident.sources) == ("critical", "500", ("web.log",))
    assert abs(incident.count - (tokens[inside] == "500").sum()) <= 1
    assert tokens[alert.line - 1] == "500" and alert.incident == incident.id
    assert alert.history[0].value < alert.history[0].high < max(point.value for point in alert.history)


def test_a_share_needs_no_times_and_its_count_is_exact_while_it_is_open():
    substrate = Substrate()
    substrate.observe(np.where(np.random.default_rng(0).random(100_000) < 0.005, "500", "200"))
    assert not substrate.incidents()
    substrate.observe(["502"] * 5000)
    rise = next(alert for alert in substrate.alerts() if alert.kind == "rate")
    assert (rise.open, rise.count, rise.start) == (True, 5000, None)
    assert rise.reason == "'502' is 100% of the stream, and is new"
    assert substrate.incidents()[-1].severity == "warning"
    substrate.observe(["200"] * 2000)
    assert substrate.alerts(rise.id - 1)[0].count == 5000 and not substrate.stats().open_incidents


def test_a_passing_change_alerts_again_and_then_stays_open():
    starts = list(range(600, 4000, 300))
    seconds = arrivals(10, 4200)
    tokens = requests(len(seconds))
    for start in starts:
        tokens[between(seconds, start, start + 20)] = "500"
    found = spans(fed(seconds, tokens))
    assert [start for start, _ in found] == pytest.approx(starts[:3], abs=2) and found[-1][1] is None


def test_a_lasting_change_becomes_usual_and_its_end_is_no_incident():
    substrate = fed(arrivals(lambda at: np.where(between(at, HOUR, 3 * HOUR), 6, 1), 4 * HOUR))
    (incident,) = substrate.incidents()
    assert incident.lasting and incident.end < MONDAY + 2.1 * HOUR


def test_a_scheduled_burst_becomes_a_habit():
    bursts = (np.arange(100, 6 * HOUR, 300)[:, None] + np.arange(100) / 10).ravel()
    seconds = np.concatenate([bursts, others := arrivals(1, 6 * HOUR)])
    order = np.argsort(seconds)
    tokens = np.concatenate([["batch"] * len(bursts), requests(len(others))])
    assert max(start for start, _ in spans(fed(seconds[order], tokens[order]))) < HOUR / 2


@pytest.mark.parametrize(("night", "dreams"), [(0.0, True), (0.004, False)])
def test_nights_and_weekends_are_learned_and_a_missing_morning_is_not(night, dreams):
    def rate(at):
        return np.where(between(at % DAY, 8.5 * HOUR, 17.6 * HOUR) & (at // DAY % 7 < 5), 0.2, night)

    seconds, substrate = arrivals(rate, 24 * DAY, step=60), Substrate(memory_mb=16)
    lost = between(seconds / HOUR, 22 * 24 + 11, 22 * 24 + 11.25) | between(seconds / DAY, 23.34, 23.5)
    for day in np.array_split(seconds[~lost], 24):
        fed(day, ["get"] * len(day), substrate)
        substrate.excite(1 if dreams else 0)
    later = [divmod(end, 24) for start, end in spans(substrate, HOUR) if start > 8 * 24]
    assert later == [(22, 11), (23, 12)]


def test_normal_history_raises_nothing_and_an_accepted_rise_comes_again_quietly():
    seconds = arrivals(10, 300)
    tokens = requests(len(seconds))
    tokens[between(seconds, 200, 220) & (tokens == "post")] = "500"
    assert not fed(seconds, tokens, normal=True).alerts()
    substrate = fed(seconds, tokens)
    substrate.accept_incident(substrate.incidents()[0].id)
    fed(seconds + 300, tokens, substrate)
    assert [one.accepted for one in substrate.incidents()] == [True]


def test_other_token_rules_raise_no_storm():
    seconds, levels = arrivals(10, 600), {"500": "error"}
    tokens = requests(len(seconds))
    attributes = {"level": [levels.get(token, "info") for token in tokens]}
    substrate = fed(seconds, tokens, attributes=attributes)
    before = substrate.stats().last_alert_id
    substrate.start_afresh()
    fed(seconds + 600, tokens + "!", Substrate.restore(substrate.snapshot()), attributes=attributes)
    assert not fed(seconds + 600, tokens + "!", substrate, attributes=attributes).alerts(before)


def test_templates_have_counts_rates_and_times():
    substrate = fed([0, 1, 2, 3, 4], "abaab")
    substrate.observe(["c"], learn=False)
    first, second = substrate.templates()
    assert (first.token, first.count, first.rate_per_second, first.source) == ("a", 3, 2 / 3, "web.log")
    assert (second.token, second.first_time, second.last_time) == ("b", MONDAY + 1, MONDAY + 4)


def test_a_rate_is_that_of_the_latest_minutes_in_which_the_token_came():
    burst = np.linspace(3600, 4200, 714)
    seconds = np.concatenate([np.arange(0.0, 9000, 2), [5.0], burst])
    tokens, order = np.array(["ok"] * 4500 + ["error"] * 715), np.argsort(seconds)
    rates = {each.token: each.rate_per_second for each in fed(seconds[order], tokens[order]).templates()}
    assert rates == pytest.approx({"ok": 0.5, "error": 714 / 600}, rel=0.1)
