import pickle

import numpy as np
import pytest

from reverie.substrate import DamagedFile, Events, Substrate
from reverie.substrate.alerts.units import unit_of
from reverie.substrate.batch import Batch
from reverie.substrate.snapshot import Snapshot

START, HOUR, DAY = 1_700_006_400, 3600, 86_400  # a midnight


def events_of(seconds, tokens=None, keys=None, **attributes):
    count = len(next(iter(attributes.values())))
    times = None if seconds is None else START + seconds
    return Events.of(tokens or ["request"] * count, keys, "app.log", times=times, attributes=attributes)


def fed(events, substrate=None, **flags):
    substrate = substrate or Substrate(memory_mb=8)
    substrate.observe_batch(Batch(events, **flags))
    return substrate


def value_alerts(substrate):
    return [alert for alert in substrate.alerts() if alert.kind == "value"]


def alerts_of(seconds, **columns):
    return value_alerts(fed(events_of(seconds, **columns)))


def requests(length, *slow, rate=10, factor=6, seed=0):
    """Times, and durations of about 50 ms that are `factor` times that in each of the `slow` spans."""
    random = np.random.default_rng(seed)
    seconds = np.sort(random.uniform(0, length, int(length * rate)))
    durations = 0.05 * random.lognormal(0, 0.5, len(seconds))
    for start, end in slow:
        durations[(start <= seconds) & (seconds < end)] *= factor
    return seconds, durations


def readings(days, seed=0):
    """Every five minutes: 80 by day and 20 by night."""
    seconds = np.arange(0, days * DAY, 300.0)
    by_day = (seconds % DAY >= 9 * HOUR) & (seconds % DAY < 18 * HOUR)
    return seconds, np.where(by_day, 80, 20) + np.random.default_rng(seed).uniform(-2, 2, len(seconds))


def test_a_pause_in_each_second_does_not_add_up_to_a_slowdown():
    seconds, durations = requests(100, *((second + 0.9, second + 1.1) for second in range(60, 100)), rate=500)
    assert not alerts_of(seconds, duration_seconds=durations)


@pytest.mark.parametrize("rate", [2, 30, 300])
def test_a_slowdown_opens_within_ten_seconds_and_resolves(rate):
    seconds, durations = requests(200, (100, 130), rate=rate)
    [alert] = alerts_of(seconds, duration_seconds=durations)
    assert 100 < alert.time - START < 110
    assert (alert.start - START, alert.end - START) == pytest.approx((100, 130), abs=5)
    assert alert.count == pytest.approx(30 * rate, rel=0.3)
    words = alert.reason.replace(" of 'request'", "").split()
    assert words[:2] + words[3:7] == ["duration", "is", "ms", "in", "app.log,", "usually"]
    assert (float(words[2]), float(words[7])) == pytest.approx((300, 50), rel=0.3)


CALM = {
    "heavy tail": lambda random, count: 0.01 * (1 + random.pareto(1.1, count)),
    "two modes": lambda random, count: random.choice([0.002, 0.2], count) * random.lognormal(0, 0.3, count),
    "counter": lambda random, count: np.cumsum(random.poisson(np.where(np.arange(count) < 9000, 2, 200))),
    "flag": lambda random, count: random.random(count) < 0.05,
    "extremes": lambda random, count: random.choice([-1.7e308, 0, 5e-324, 1.7e308], count),
}


@pytest.mark.parametrize(("factor", "severity"), [(30, "warning"), (1 / 30, "info")])
def test_only_a_duration_that_rises_is_harm(factor, severity):
    seconds, durations = requests(200, (100, 130), factor=factor)
    [incident] = fed(events_of(seconds, duration_seconds=durations)).incidents()
    assert incident.severity == severity


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (kind, name)
        for kind in CALM
        for name in ("duration", "duration_seconds", "size", "size_bytes", "amount")
        if kind != "counter" or "duration" not in name
    ],
)
def test_steady_noise_and_counters_raise_nothing(kind, name):
    random = np.random.default_rng(1)
    values = CALM[kind](random, 20_000).astype(float)
    substrate = fed(events_of(np.cumsum(random.exponential(0.5, len(values))), **{name: values}))
    assert value_alerts(substrate) == []
    assert pickle.loads(pickle.dumps(substrate)).digest() == substrate.digest()


def test_one_pause_that_holds_up_many_requests_is_no_shift():
    seconds, durations = requests(100, (60, 61.5), rate=300, factor=100)
    assert alerts_of(seconds, duration_seconds=durations) == []


def test_a_slow_fifth_is_found_although_the_median_stays():
    seconds, durations = requests(300, rate=30)
    durations[(seconds > 200) & (np.arange(len(seconds)) % 5 == 0)] *= 30
    [alert] = alerts_of(seconds, duration_seconds=durations)
    assert "often reaches" in alert.reason
    assert 200 < alert.time - START < 215


def test_a_source_has_not_slowed_because_its_slow_token_is_commoner():
    seconds, durations = requests(400)
    slow = np.random.default_rng(0).random(len(seconds)) < np.where(seconds < 300, 0.1, 0.9)
    tokens = np.where(slow, "report", "page").tolist()
    assert alerts_of(seconds, tokens=tokens, duration_seconds=durations * np.where(slow, 20, 1)) == []


def test_a_source_speaks_for_tokens_that_are_too_rare_to_judge():
    seconds, durations = requests(200, (150, 180))
    [alert] = alerts_of(
        seconds, tokens=[f"page {at % 500}" for at in range(len(seconds))], duration_seconds=durations
    )
    assert alert.time - START < 160


def test_a_number_below_zero_shifts_in_a_stream_with_no_times():
    celsius = np.random.default_rng(0).normal(-18, 0.3, 1000)
    celsius[600:700] += 7
    [alert] = alerts_of(None, celsius=celsius)
    assert (600 < alert.position < 650, alert.open) == (True, False)
    assert alerts_of(None, worker_id=celsius) == []


def test_a_cases_amount_counts_once():
    amounts = np.random.default_rng(0).uniform(900, 1100, 400).repeat(np.where(np.arange(400) == 300, 40, 1))
    keys = np.arange(400).repeat(np.where(np.arange(400) == 300, 40, 1))
    amounts[keys == 300] = 50_000
    seconds = np.arange(len(keys)) * 60.0
    assert alerts_of(seconds, keys=keys.astype(str).tolist(), amount=amounts) == []
    assert len(alerts_of(seconds, amount=amounts)) == 1


def test_a_lasting_change_becomes_usual_and_its_undoing_is_no_news():
    seconds, durations = requests(14 * HOUR, (HOUR, 12 * HOUR), rate=0.3)
    [incident] = fed(events_of(seconds, duration_seconds=durations)).incidents()
    assert incident.lasting and incident.end - START == pytest.approx(9 * HOUR, abs=900)


def test_a_nightly_slowdown_is_learned():
    slow = [
        (day * DAY + hour * HOUR, day * DAY + hour * HOUR + 900) for day, hour in enumerate([3, 3, 3, 3, 15])
    ]
    seconds, durations = requests(5 * DAY, *slow, rate=0.1)
    assert [(a.time - START) // DAY for a in alerts_of(seconds, duration_seconds=durations)] == [0, 1, 4]


@pytest.mark.parametrize("accepted_after", [1150, 1900])
def test_what_was_accepted_alerts_no_more(accepted_after):
    seconds, durations = requests(400, (100, 130), (300, 330))
    events = events_of(seconds, duration_seconds=durations)
    substrate = fed(events[:accepted_after])
    substrate.accept(value_alerts(substrate)[0].id)
    assert len(value_alerts(fed(events[accepted_after:], substrate))) == 1


def test_normal_history_raises_nothing_and_excuses_its_like():
    seconds, durations = requests(400, (100, 130), (300, 330))
    events = events_of(seconds, duration_seconds=durations)
    assert value_alerts(fed(events[2000:], fed(events[:2000], normal=True))) == []


def test_without_learning_a_change_alerts_and_never_becomes_usual():
    seconds, durations = requests(2000, (300, 2000), rate=3)
    events = events_of(seconds, duration_seconds=durations)
    [alert] = value_alerts(fed(events[600:], fed(events[:600]), learn=False))
    assert alert.open


def test_an_alert_resolves_when_its_values_stop():
    seconds, durations = requests(120, (100, 120))
    substrate = fed(events_of(seconds, duration_seconds=durations))
    assert value_alerts(substrate)[0].open
    substrate.observe(["tick"] * 1000, times=START + 120.0 + np.arange(1000) / 10, source="app.log")
    assert value_alerts(substrate)[0].end - START == pytest.approx(120, abs=1)


def test_a_gauge_is_judged_by_its_time_of_day():
    seconds, values = readings(10)
    values[(seconds // HOUR >= 8 * 24 + 11) & (seconds // HOUR < 8 * 24 + 14)] -= 60
    [alert] = [a for a in alerts_of(seconds, load=values) if a.time - START > 4 * DAY]
    assert alert.time - START == 8 * DAY + 11 * HOUR
    assert alert.reason.endswith("at this time of day")
    assert alert.end - alert.start == pytest.approx(3 * HOUR, abs=900)


def test_a_gauges_wild_reading_does_not_hide_a_smaller_one():
    seconds, values = readings(10)
    values[[1500, 2500]] = 5000, 300
    late = [alert for alert in alerts_of(seconds, load=values) if alert.position > 1000]
    assert [(alert.position, alert.open) for alert in late] == [(1500, False), (2500, False)]
    assert "is 5,000 in app.log" in late[0].reason


def test_a_gauges_weekends_are_learned_in_its_first_weeks():
    seconds, values = readings(50)
    values[(seconds // DAY % 7 >= 5) & (values > 50)] -= 55
    assert [alert for alert in alerts_of(seconds, load=values) if alert.time - START > 15 * DAY] == []


def test_series_in_use_keep_their_rows_in_a_flood_of_others():
    seconds, levels = requests(900, (800, 850), rate=20)
    tokens = ["steady" if at % 4 == 0 else f"once {at}" for at in range(len(seconds))]
    [alert] = alerts_of(seconds, tokens=tokens, level=levels)
    assert alert.token == "steady"


def troubled_stream(seed):
    random = np.random.default_rng(seed)
    seconds, durations = requests(3 * HOUR, (1000, 1200), (3000, 3100), (5000, 9000), rate=0.4, seed=seed)
    durations[(seconds > 3050) & (seconds < 4000)] = np.nan
    gauge_seconds = np.arange(0, 3 * HOUR, 30.0)
    load = random.normal(50, 1, len(gauge_seconds)) + 40 * (gauge_seconds // 300 == 20)
    tokens = random.choice(["a", "b", "c"], len(seconds)).tolist()
    gauge = events_of(gauge_seconds, ["load"] * len(load), load=load)
    events = Events.join([events_of(seconds, tokens, duration_seconds=durations), gauge])
    return events[np.argsort(events.times)]


@pytest.mark.parametrize("seed", range(3))
def test_results_do_not_depend_on_batches_or_restarts(seed):
    events, random = troubled_stream(seed), np.random.default_rng(seed)
    whole, split = fed(events), Substrate(memory_mb=8)
    assert len(value_alerts(whole)) >= 4
    for number, places in enumerate(
        np.split(np.arange(len(events)), np.sort(random.choice(len(events), 60)))
    ):
        split = fed(events[places], pickle.loads(pickle.dumps(split)) if number % 4 == 0 else split)
    assert (split.alerts(), split.digest()) == (whole.alerts(), whole.digest())


def test_an_open_alert_goes_on_in_more_memory():
    seconds, durations = requests(200, (100, 130))
    events = events_of(seconds, duration_seconds=durations)
    grown = Substrate.restore(fed(events[:1150]).snapshot(), memory_mb=32)
    assert value_alerts(fed(events[1150:], grown)) == value_alerts(fed(events))


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("series", "measure", 99),
        ("series", "number", 1000),
        ("numbers", "sampled", -1),
        ("numbers", "hour", 24),
    ],
)
def test_damaged_state_is_refused(table, column, value):
    header, chunks = fed(troubled_stream(0)).snapshot()
    damaged = [
        (name, columns | {column: np.full_like(columns[column], value)} if name == table else columns)
        for name, columns in chunks
    ]
    with pytest.raises(DamagedFile):
        Substrate.restore(Snapshot(header, damaged))


@pytest.mark.parametrize(
    ("name", "numbers", "texts"),
    [
        ("duration_seconds", (1.2345, 0.00052), ("1.23 s", "520 µs")),
        ("upstreamTimeMs", (310.4, 0), ("310 ms", "0 s")),
        ("body_bytes", (21_345, 667), ("21.3 kB", "667 B")),
        ("requests_per_sec", (12_345.6, 0.5), ("12,300", "0.5")),
        ("volts", (230.04, 230.01), ("230.04", "230.01")),
    ],
)
def test_numbers_are_written_in_their_units(name, numbers, texts):
    assert unit_of(name).texts(*numbers) == texts
