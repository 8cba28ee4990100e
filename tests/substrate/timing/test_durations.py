"""Forecasts of the next wait and of the remaining time."""

import copy
from functools import partial

import numpy as np
import pytest
from timed_logs import MONDAY, Log, log_of, order

from reverie.substrate import END, Substrate
from reverie.substrate.errors import DamagedFile
from reverie.substrate.snapshot import Snapshot

LEVELS = np.array([0.1, 0.5, 0.9])
HOUR, DAY = 3600, 86_400


def judged(truths, forecasts):
    """The pinball loss and the coverage over the second half."""
    errors = (truths[:, None] - forecasts)[len(truths) // 2 :]
    errors = errors[~np.isnan(truths[len(truths) // 2 :])]
    inside = (errors[:, 0] >= 0) & (errors[:, 2] <= 0)
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(), inside.mean()


def token_percentiles(log, truths):
    """With hindsight, so that it is hard to match."""
    tokens, forecasts = np.array([str(token) for token in log.tokens]), np.zeros((len(truths), 3))
    for token in set(tokens[~np.isnan(truths)]):
        forecasts[tokens == token] = np.nanquantile(truths[tokens == token], LEVELS)
    return forecasts


def loss_ratios(log, **options):
    scores, ratios = log.feed(Substrate(**options), forecast=True), []
    for truths, forecasts in zip(log.truths(), (scores.next_seconds, scores.remaining_seconds), strict=True):
        loss, coverage = judged(truths, forecasts)
        assert 0.7 < coverage < 0.9
        ratios.append(loss / judged(truths, token_percentiles(log, truths))[0])
    return np.array(ratios)


@pytest.mark.parametrize("scale", [1e-5, 1.0, 3e3])
def test_forecasts_are_honest_from_milliseconds_to_months(scale):
    assert (loss_ratios(log_of(partial(order, scale=scale), 1500, 60 * scale)) < 1.05).all()


def test_a_narrow_spread_gets_a_narrow_interval():
    def case(dice, number, time):
        return [("a", 0), ("b", dice.uniform(599, 601)), (END, 0)], {}

    assert (loss_ratios(log_of(case, 1000)) < 1.05).all()


def by_category(dice, number, time):
    rush = dice.random() < 0.4
    return [("a", 0), ("b", dice.uniform(4, 5)), ("c", dice.lognormal(4 if rush else 7, 0.3)), (END, 0)], {
        "rush": str(rush)
    }


def by_number(dice, number, time):
    weight = dice.uniform(70, 80)
    return [("a", 0), ("b", 100 * (weight - 69) * dice.lognormal(0, 0.1)), (END, 0)], {"weight": weight}


def by_hour(dice, number, time):
    until_morning = (8 * HOUR - time) % DAY
    return [
        ("a", 0),
        ("b", dice.exponential(600) + until_morning * (until_morning < 14 * HOUR)),
        (END, 0),
    ], {}


def by_earlier_step(dice, number, time):
    slow = dice.random() < 0.5
    quick = zip("ab", dice.random(2), strict=True)
    return [("xy"[slow], 0), *quick, ("c", dice.lognormal(5 + 2 * slow, 0.2)), (END, 0)], {}


@pytest.mark.parametrize("case", [by_category, by_number, by_hour, by_earlier_step])
def test_what_decides_a_wait_is_found(case):
    waits, remainders = loss_ratios(log_of(case, 3000, 700))
    assert waits < 0.55 and remainders < 0.75


def test_useless_and_unique_attributes_cost_little():
    def case(dice, number, time):
        noise = {f"noise {at}": str(dice.integers(3)) for at in range(40)}
        return order(dice, number, time)[0], noise | {"id": str(number), "huge": 1e300 * dice.normal()}

    assert (loss_ratios(log_of(case, 1500)) < 1.05).all()


def test_long_keys_count_when_too_many_are_open_to_keep_all_their_events():
    def case(dice, number, time):
        return [("a", 0), ("b", dice.uniform(1, 2) * (1500 if dice.random() < 0.3 else 10)), (END, 0)], {}

    log, substrate = log_of(case, 12_000, 1.0), Substrate(memory_mb=4)
    remaining = log.feed(substrate, forecast=True).remaining_seconds
    assert np.median(remaining[[token == "a" for token in log.tokens]][-1000:, 2]) > 1500


def test_a_young_stream_with_more_open_keys_than_precedents_still_shows_whole_keys():
    def case(dice, number, time):
        return [("a", 0), *((step, dice.uniform(300, 1700)) for step in "bcde"), (END, 0)], {}

    log, substrate = log_of(case, 7000, 1.0), Substrate(memory_mb=16)
    log.part(0, np.searchsorted(log.times, MONDAY + 6999)).feed(substrate)
    forecast = substrate.forecast("case-6990")
    assert forecast.path == [*"bcde", END] and forecast.next_seconds[1] == pytest.approx(1000, rel=0.2)
    assert forecast.remaining_seconds[1] == pytest.approx(4000, rel=0.2)


def test_a_lasting_change_is_followed():
    log = log_of(lambda dice, number, time: order(dice, number, time, 1 if number < 1000 else 10), 2500)
    waits = log.feed(Substrate(), forecast=True).next_seconds
    assert waits[[token == "order" for token in log.tokens]][-1, 1] == pytest.approx(1000, rel=0.2)


def test_more_tokens_than_profiles_leave_the_common_ones_right():
    def case(dice, number, time):
        return [(f"rare {number}", 0), ("common", 7), ("done", 500), (END, 0)], {}

    substrate = Substrate(memory_mb=4)
    log_of(case, 1000).feed(substrate)
    waits = substrate.observe(
        ["new", "common"], ["k", "k"], times=[MONDAY + DAY] * 2, forecast=True
    ).next_seconds
    assert waits[:, 1].tolist() == [7, 500]


def test_the_unknown_is_nan_and_a_final_token_leaves_nothing():
    substrate = Substrate()
    assert np.isnan(substrate.observe(["a", "b"], forecast=True).next_seconds).all()
    assert not any("timing" in table for table, _ in substrate.snapshot().chunks)
    scores = log_of(order, 50, 5000).feed(substrate, forecast=True)
    assert np.isnan(scores.next_seconds[[0, -1]]).all()
    assert not scores.remaining_seconds[-2:].any()
    assert (scores.remaining_seconds[-4:-2] >= scores.next_seconds[-4:-2]).all()


def test_an_end_with_a_later_time_is_waited_for_and_one_with_none_is_not():
    for end_time, remaining in (70.0, 70), (np.nan, 10):
        substrate = Substrate()
        for start in MONDAY + 100 * np.arange(20):
            times = start + np.array([0, 10, end_time])
            scores = substrate.observe(["a", "b", END], [str(start)] * 3, times=times, forecast=True)
        assert scores.remaining_seconds[0, 1] == remaining


def spoiled(log, seed):
    dice, times = np.random.default_rng(seed), log.times.copy()
    for at in dice.choice(len(times) // 2, len(times) // 40):
        times[at] = dice.choice(
            [np.nan, 0, 253_402_300_799, times[at] - DAY, times[at] + 400 * DAY, times[at - 1]]
        )
    return log._replace(times=times)


def test_bad_times_do_not_spoil_later_forecasts():
    log = log_of(order, 1500)
    clean, dirty = (each.feed(Substrate(), forecast=True) for each in (log, spoiled(log, 0)))
    for truths, name in zip(log.truths(), ("next_seconds", "remaining_seconds"), strict=True):
        assert judged(truths, getattr(dirty, name))[0] < 1.1 * judged(truths, getattr(clean, name))[0]


@pytest.mark.parametrize("seed", range(3))
def test_splits_copies_and_queries_change_nothing(seed):
    def case(dice, number, time):
        steps, attributes = (by_category, by_number, order)[number % 3](dice, number, time)
        return steps[: 1 if dice.random() < 0.01 else None], attributes

    log, dice = spoiled(log_of(case, 2500, 3.0, seed), seed), np.random.default_rng(seed)
    log.times[:20] = log.times[300:400] = np.nan
    whole, split, parts = Substrate(memory_mb=4), Substrate(memory_mb=4), []
    expected = log.feed(whole, forecast=True)
    cuts = sorted({0, 10, 310, 320, *dice.choice(len(log.tokens), 30).tolist()})
    for start, stop in zip(cuts, [*cuts[1:], None], strict=True):
        tokens, keys, times, attributes = log.part(start, stop)
        given = {
            name: column for name, column in attributes.items() if any(each is not None for each in column)
        }
        part = Log(tokens, keys, None if np.isnan(times).all() else times, given)
        parts.append(part.feed(split, forecast=True).remaining_seconds)
        split.forecast(keys[-1])
        split = copy.copy(split) if dice.random() < 0.3 else split
    np.testing.assert_array_equal(np.concatenate(parts), expected.remaining_seconds)
    assert split.digest() == whole.digest()
    assert split.alerts() == whole.alerts()
    unasked = Substrate(memory_mb=4)
    log.feed(unasked)
    assert unasked.digest() == whole.digest()


def test_scoring_alone_learns_nothing():
    substrate = Substrate()
    log_of(order, 200).feed(substrate)
    slower = log_of(partial(order, scale=50), 500, start=MONDAY + DAY)
    waits = slower.feed(substrate, learn=False, forecast=True).next_seconds
    assert np.nanmax(waits) < 3000


def test_more_memory_keeps_what_was_learned():
    log, small = log_of(by_category, 600), Substrate(memory_mb=4)
    log.part(0, 2000).feed(small)
    large = Substrate.restore(small.snapshot(), memory_mb=64)
    later = [log.part(2000).feed(each, forecast=True).remaining_seconds for each in (small, large)]
    np.testing.assert_allclose(*later, rtol=0.2)


def test_a_forgotten_key_leaves_no_event_behind():
    substrate = Substrate()
    substrate.observe(["a", "b", "a"], ["gone", "gone", "kept"], times=MONDAY + np.arange(3))
    substrate.forget(["gone"])
    (rows,) = [columns for table, columns in substrate.snapshot().chunks if table == "precedents"]
    assert rows["time"][rows["time"] > 0].tolist() == [MONDAY + 2] and len(set(rows["key"]) - {0}) == 1


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("timing", "clock", 1e15),
        ("timing_profile_steps", "value", 99),
        ("precedents_head", "rows", -5),
        ("precedents_head", "rows", 3),
    ],
)
def test_what_kernels_index_with_is_checked_when_loaded(table, column, value):
    substrate = Substrate(memory_mb=4)
    log_of(by_number, 100).part(0, 250).feed(substrate)
    header, chunks = substrate.snapshot()
    chunks = [
        (name, columns | {column: np.full_like(columns[column], value)} if name == table else columns)
        for name, columns in chunks
    ]
    with pytest.raises(DamagedFile):
        Substrate.restore(Snapshot(header, chunks))


def test_a_forecast_does_not_depend_on_which_keys_were_asked_about_before():
    def case(dice, number, time):
        team, size = int(dice.integers(30)), dice.random()
        wait = dice.lognormal(np.log(3000) + team % 7 / 2 + 2 * size, 0.4)
        return [("open", 0), ("close", wait), (END, 0)], {"team": str(team), "size": size}

    first = Substrate()
    log_of(case, 12_000, 30).part(0, 30_000).feed(first)
    second, keys = copy.deepcopy(first), first.open_keys()
    forward, backward = first.forecasts(keys), second.forecasts(keys[::-1])[::-1]
    assert len(keys) > 500
    assert [each.next_seconds for each in forward] == [each.next_seconds for each in backward]
