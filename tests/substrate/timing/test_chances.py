"""Chances, and forecasts for keys that have been waiting."""

import numpy as np
import pytest
from timed_logs import MONDAY, log_of, order

from reverie.clients.sinks.forecasts import status
from reverie.substrate import END, Substrate

HOUR, DAY = 3600, 86_400


def with_open_key(log, waited=0.0, token="open", start=None, **attributes):
    substrate = Substrate()
    log.feed(substrate)
    start = start or substrate.stats().time
    substrate.observe(
        [token], ["k"], times=[start], attributes={name: [each] for name, each in attributes.items()}
    )
    substrate.advance(start + waited)
    return substrate


def claim(dice, number, time):
    """Most are paid within hours. One that is left lying for days is refused."""
    step = ("pay", dice.uniform(1, 3) * HOUR) if dice.random() < 0.7 else ("refuse", dice.uniform(2, 4) * DAY)
    return [("open", 0), step, (END, 0)], {}


CLAIMS = log_of(claim, 1500, 3001)


def test_chances_follow_the_odds_and_rise_with_the_time_allowed():
    substrate = with_open_key(CLAIMS)
    limits = [0, 2 * HOUR, DAY, 3 * DAY, 9 * DAY, np.inf]
    assert substrate.chance(["k"] * 6, within=limits) == pytest.approx([0, 0.35, 0.7, 0.85, 1, 1], abs=0.1)
    assert substrate.chance(["k"], "refuse") == pytest.approx(0.3, abs=0.08)
    assert substrate.chance(["k"], "refuse", DAY) == substrate.chance(["k"], "never seen") == 0
    assert np.isnan(substrate.chance(["not open"])).all() and np.isnan(Substrate().chance(["k"])).all()


def test_the_wait_so_far_changes_every_part_of_a_forecast():
    substrate = with_open_key(CLAIMS, waited=DAY)
    forecast = substrate.forecast("k")
    assert forecast.waited_seconds == DAY and forecast.usual_seconds[1] < 3 * HOUR
    assert forecast.next_seconds == pytest.approx((2.2 * DAY, 3 * DAY, 3.8 * DAY), rel=0.1)
    assert forecast.predictions[0] == ("refuse", pytest.approx(1, abs=0.02))
    assert (forecast.path, list(forecast.outcomes)) == (["refuse", END], ["refuse"])
    assert substrate.chance(["k"], within=2 * DAY) == pytest.approx(0.5, abs=0.12)


def test_a_key_that_has_outwaited_all_others_is_not_due_in_the_past_nor_sure_to_end_soon():
    substrate = with_open_key(CLAIMS, waited=30 * DAY)
    forecast = substrate.forecast("k")
    assert 30 * DAY < forecast.next_seconds[0] <= forecast.remaining_seconds[0] and status(forecast) == "late"
    assert substrate.chance(["k"], within=DAY) < 0.1


def test_keys_that_never_end_count_against_ending():
    log = log_of(
        lambda dice, number, time: (order(dice, number, time)[0][: 1 if number % 4 else None], {}), 1500
    )
    assert with_open_key(log, token="order").chance(["k"]) == pytest.approx(0.25, abs=0.08)
    assert with_open_key(log, DAY, "order").chance(["k"], within=DAY) < 0.05


def test_a_finished_request_that_gets_no_end_is_not_late():
    def request(dice, number, time):
        return [("get", 0), ("sent", 0.1), ("audit", 0.1)][: 2 + (dice.random() < 0.7)], {}

    log = log_of(request, 500, 1.0)
    states = [status(with_open_key(log, 60, token).forecast("k")) for token in ("get", "sent", "audit")]
    assert states == ["late", "open", "open"]


@pytest.mark.parametrize("kind", ["gold", "plain", "rare"])
def test_an_attribute_that_decides_the_outcome_needs_no_dream(kind):
    def case(dice, number, time):
        own = dice.choice(["gold", "plain", "rare"], p=[0.47, 0.47, 0.06])
        return [("open", 0), ("check", 60), ("sign", 60), (own, 60), (END, 0)], {
            "type": own,
            "n": dice.random(),
        }

    substrate = with_open_key(log_of(case, 500), type=kind)
    assert substrate.forecast("k").outcomes[kind] > 0.9 and substrate.chance(["k"], kind) > 0.9


def test_people_keep_working_hours_and_machines_do_not():
    def case(dice, number, time):
        done, left = time, dice.integers(2, 5)
        while left:
            done += HOUR
            left -= (done - MONDAY) // DAY % 7 < 5 and 9 <= done % DAY // HOUR < 17
        return [("open", 0), ("done", done - time), ("timer", 600), (END, 0)], {}

    log, friday = log_of(case, 400, 3.7 * HOUR), MONDAY + 74 * DAY + 16.5 * HOUR
    log = log.part(0, 1500)
    asked = with_open_key(log, start=friday)
    assert 9 * HOUR <= friday + asked.forecast("k").next_seconds[1] - (MONDAY + 77 * DAY) < 14 * HOUR
    assert asked.chance(["k"], "done", DAY) < 0.2
    assert with_open_key(log, token="done", start=friday + DAY).forecast("k").next_seconds[1] == 600


def test_what_only_tells_new_keys_from_old_does_not_shorten_forecasts():
    def case(dice, number, time):
        return [("open", 0), ("done", dice.uniform(0, 12_000)), (END, 0)], {"serial": float(number)}

    log = log_of(case, 2000)
    substrate = with_open_key(log.part(0, 4500), serial=1600.0)
    assert substrate.forecast("k").remaining_seconds[1] == pytest.approx(6000, rel=0.35)


def test_an_export_of_the_keys_that_ended_lately_does_not_make_old_keys_look_stuck():
    """One key in ten ends each day. The export leaves out those that had ended by day 95."""
    dice = np.random.default_rng(0)
    began = dice.uniform(0, 100 * DAY, 20_000)
    ended = began + dice.exponential(10 * DAY, len(began))
    kept, closed = np.flatnonzero(ended > 95 * DAY), np.flatnonzero((ended > 95 * DAY) & (ended < 100 * DAY))
    rows = [(began[key], "open", key) for key in kept]
    rows += [(ended[key], token, key) for key in closed for token in ("close", END)]
    times, tokens, keys = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
    substrate = Substrate()
    substrate.observe(tokens, list(map(str, keys)), times=MONDAY + np.array(times))
    assert substrate.chance(substrate.open_keys(), within=10 * DAY).mean() == pytest.approx(0.63, abs=0.15)


def test_where_ends_are_given_only_in_hindsight_a_key_that_stays_put_is_over():
    """Half end at "check". As with --open-within, the latest keys have had no END."""

    def case(dice, number, time):
        steps = [("open", 0), ("check", 60), ("pay", 60)][: dice.integers(2, 4)]
        return steps + [(END, 0)] * (number < 700), {}

    substrate = with_open_key(log_of(case, 1000), DAY)
    at_check = [each for each in substrate.forecasts(substrate.open_keys()) if each.last_token == "check"]
    assert len(at_check) > 100 and set(map(status, at_check)) == {"finished"}


def test_without_times_only_the_chance_of_ever_coming_to_a_token_is_known():
    substrate = Substrate()
    steps = [step for number in range(300) for step in ("open", "ab"[number % 3 == 0], END)]
    substrate.observe([*steps, "open"], [str(at // 3) for at in range(901)])
    assert substrate.chance(["300"], "b") == pytest.approx(1 / 3, abs=0.05)
    assert np.isnan(substrate.chance(["300"], "b", within=60)).all()
