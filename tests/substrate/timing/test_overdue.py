"""Open keys that have waited far longer than is normal."""

import copy

import numpy as np
import pytest
from timed_logs import MONDAY, log_of, order

from reverie.substrate import END, Substrate

DAY = 86_400


def overdue(substrate):
    return [alert for alert in substrate.alerts() if alert.kind == "overdue"]


def keys_of(substrate):
    return [alert.key for alert in overdue(substrate)]


def waiting(key="stuck", source="", **options):
    """A substrate that knows orders, which are packed after about 100 s, and has one that waits for that."""
    substrate = Substrate(**options)
    log_of(order, 300).feed(substrate, source=source)
    start = substrate.stats().time
    substrate.observe(["order"], [key], times=[start], source=source)
    return substrate, start


def test_a_key_falls_due_with_no_further_event_and_only_once():
    substrate, start = waiting()
    due = substrate._timing.next_due()
    assert start + 400 < due < start + 1500 and substrate.stats().due <= due
    substrate.advance(due - 1)
    assert not overdue(substrate)
    substrate.advance(due)
    substrate.advance(due + DAY)
    (alert,) = overdue(substrate)
    assert (alert.key, alert.token, alert.time) == ("stuck", "order", due)
    assert "after 'order'" in alert.reason and substrate._timing.next_due() is None


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_stuck_keys_are_found_as_other_events_pass_and_no_others(scale):
    def case(dice, number, time):
        return order(dice, number, time, scale)[0][: 2 if number in (400, 700, 701) else None], {}

    substrate = Substrate()
    log_of(case, 1000, 60 * scale).feed(substrate)
    assert sorted(keys_of(substrate)) == ["case-400", "case-700", "case-701"]


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_keep_to_the_budget(seed):
    def case(dice, number, time):
        return [*zip("abcdef", 10 * dice.pareto(1.2, 6), strict=True), (END, 0)], {}

    substrate = Substrate()
    log_of(case, 4000, 5, seed).feed(substrate)
    assert sum(alert.count for alert in overdue(substrate)) <= 4000 * substrate.options["key_alert_budget"]


@pytest.mark.parametrize("kept_open", [range(2500, 3000), [2700]])
def test_where_many_end_at_once_a_key_is_overdue_only_while_others_get_their_end(kept_open):
    def case(dice, number, time):
        steps = [("apply", 0), ("decline", 30), ("file", 3 + dice.random())][: 2 + number % 2]
        return steps + [(END, 0)] * (number not in kept_open), {}

    substrate = Substrate()
    log_of(case, 3000, 20).feed(substrate)
    assert keys_of(substrate)[0] == f"case-{kept_open[0]}"
    assert len(keys_of(substrate)) <= 2


@pytest.mark.parametrize("seconds_apart", [0.001, 1, 30])
def test_finished_requests_that_await_their_time_out_are_not_overdue(seconds_apart):
    def request(dice, number, time):
        steps = [("get", 0), ("sent", dice.exponential(0.05)), ("audit", dice.exponential(0.05))]
        return steps[: 2 if dice.random() < 0.3 else 3], {}

    substrate = Substrate()
    log_of(request, 8000, seconds_apart).feed(substrate)
    substrate.advance(substrate.stats().time + DAY)
    assert not overdue(substrate)


def test_an_outage_counts_every_key_and_does_not_become_normal():
    substrate, start = waiting("first")
    keys = [f"held {number}" for number in range(499)]
    substrate.observe(["order"] * 499, keys, times=[start] * 499)
    substrate.advance(start + DAY)
    assert sum(alert.count for alert in overdue(substrate)) == 500
    assert len({alert.incident for alert in overdue(substrate)}) == 1
    substrate.observe(["pack"] * 500 + [END] * 500, ["first", *keys] * 2, times=[start + DAY] * 1000)
    substrate.observe(["order"], ["next"], times=[start + DAY])
    substrate.advance(start + 1.1 * DAY)
    assert sum(alert.count for alert in overdue(substrate)) == 501


def test_a_lasting_slowdown_becomes_normal():
    substrate = Substrate()
    log = log_of(lambda dice, number, time: order(dice, number, time, 1 if number < 500 else 30), 6000, 200)
    log.part(0, 12_000).feed(substrate)
    early = sum(alert.count for alert in overdue(substrate))
    log.part(12_000).feed(substrate)
    assert sum(alert.count for alert in overdue(substrate)) == early > 0


def test_an_accepted_wait_is_fine_from_then_on():
    substrate, start = waiting()
    substrate.advance(start + 5000)
    substrate.accept(overdue(substrate)[0].id)
    substrate.observe(["order"], ["second"], times=[start + 5000])
    substrate.advance(start + 11_000)
    assert keys_of(substrate) == ["stuck"]


@pytest.mark.parametrize(
    "arguments", [{"key": ""}, {"key": "app.log", "source": "app.log"}, {"key_alert_budget": 0}]
)
def test_what_is_never_overdue(arguments):
    substrate, start = waiting(**arguments)
    substrate.advance(start + DAY)
    assert not overdue(substrate)


@pytest.mark.parametrize("lost", [False, True])
def test_a_paused_source_waits_for_its_next_event(lost):
    substrate, start = waiting(source="a.log")
    substrate.pause(["a.log"], lost)
    substrate.advance(start + DAY)
    substrate = copy.copy(substrate)
    substrate.observe(["other"], times=[start + DAY], source="b.log")
    substrate.observe(["note"], times=[start + 1], source="a.log")  # its backlog
    substrate.advance(start + DAY + 100)
    assert not overdue(substrate)
    substrate.advance(start + 2 * DAY)
    assert keys_of(substrate) == ([] if lost else ["stuck"])


@pytest.mark.parametrize("wrong", [0, 253_402_300_799, MONDAY - DAY, MONDAY + 365 * DAY, np.nan])
def test_one_wrong_time_neither_raises_nor_hides_one(wrong):
    substrate, start = waiting()
    substrate.observe(["note", "note"], ["x", "y"], times=[wrong, start + 1])
    assert not overdue(substrate)
    substrate.advance(start + DAY)
    assert keys_of(substrate) == ["stuck"]


def test_the_first_weekend_of_an_office_is_no_outage():
    def case(dice, number, time):
        done = time + dice.uniform(1, 5) * 3600
        return [
            ("ask", 0),
            ("answer", done - time + 2 * DAY * ((done - MONDAY) // DAY % 7 > 4)),
            (END, 0),
        ], {}

    substrate = Substrate()
    log_of(case, 500, 3600).feed(substrate)
    assert not overdue(substrate)


def test_the_keys_that_a_baseline_left_open_are_not_overdue_while_another_input_is_scored():
    substrate, start = waiting(source="baseline.csv")
    substrate.observe(["order"], ["scored"], times=[start + 1], source="new.csv", learn=False)
    substrate.advance(start + DAY)
    assert keys_of(substrate) == ["scored"]


def test_a_forgotten_key_is_not_overdue():
    substrate, start = waiting()
    substrate.forget(["stuck"])
    substrate.advance(start + DAY)
    assert not overdue(substrate)
