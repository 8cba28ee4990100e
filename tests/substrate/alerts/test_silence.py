import numpy as np
import pytest
from traffic import DAY, HOUR, MONDAY, arrivals, between, fed, requests, spans

from reverie.substrate import Substrate

SECONDS = arrivals(10, 600)


def merged(**logs):
    """Feeds several logs in order of time."""
    seconds = np.concatenate(list(logs.values()))
    sources, order = np.repeat(list(logs), [len(log) for log in logs.values()]), np.argsort(seconds)
    return fed(seconds[order], source=sources[order].tolist())


def test_silence_fires_through_advance_when_it_is_due_and_resolves_by_itself():
    substrate = fed(SECONDS)
    wakes = 0
    while not substrate.alerts():
        substrate.advance(substrate.stats().due)
        wakes += 1
    (alert,) = substrate.alerts()
    assert (alert.kind, alert.open, alert.source) == ("silence", True, "web.log")
    assert alert.time == pytest.approx(MONDAY + SECONDS[-1] + 5) and wakes <= 2
    substrate.advance(MONDAY + 700)
    assert "web.log has been silent for 100 s" in substrate.incidents()[0].summary
    assert spans(fed(SECONDS + 700, substrate=substrate)) == [(600, 700)]


@pytest.mark.parametrize("period", [2, 300, DAY])
def test_one_missed_beat_alerts(period):
    beats = np.floor(np.delete(np.arange(60), [40, 41, 42] if period == 2 else 40) * period + 0.3)
    (incident,) = fed(beats, ["beat"] * len(beats)).incidents()
    assert 39 * period <= incident.start - MONDAY <= 40 * period and not incident.open


def test_a_heartbeat_is_missed_among_other_lines():
    beats = np.arange(0, 400, 10.0)
    seconds, tokens = np.append(SECONDS, beats), np.append(requests(len(SECONDS)), ["beat"] * len(beats))
    order = np.argsort(seconds)
    (alert,) = fed(seconds[order], tokens[order]).alerts()
    assert (alert.kind, alert.token, alert.time - MONDAY) == ("silence", "beat", pytest.approx(405))


@pytest.mark.parametrize("share", [0.5, 0.7])
def test_a_token_that_comes_by_chance_on_a_grid_has_no_beat(share):
    tokens = np.where(np.random.default_rng(0).random(5000) < share, "a", "b")
    assert not fed(np.arange(5000) * 10, tokens).incidents()


def test_one_source_is_silent_by_the_time_of_another():
    (alert,) = merged(web=SECONDS, worker=SECONDS[SECONDS < 300] + 0.01).alerts()
    assert alert.source == "worker" and alert.time < MONDAY + 310


def test_among_many_sources_only_the_one_that_stops_is_silent():
    sources = {f"app{number}": arrivals(2, 400, seed=number) for number in range(40)}
    sources["app17"] = sources["app17"][sources["app17"] < 300]
    (alert,) = merged(**sources).alerts()
    assert alert.source == "app17" and alert.time < MONDAY + 330


def test_a_silence_outlasts_a_restart_of_its_reader():
    substrate = merged(web=SECONDS, worker=SECONDS[SECONDS < 300] + 0.01)
    substrate.pause(["web", "worker"])
    substrate = fed(SECONDS + 600, substrate=Substrate.restore(substrate.snapshot()), source="web")
    assert spans(substrate) == [(300, None)]


def test_a_finished_file_is_not_silent():
    substrate = fed(SECONDS, source="old.log")
    substrate.pause(["old.log"])
    fed(SECONDS + 500, substrate=substrate).pause(["web.log"])
    substrate.advance(MONDAY + DAY)
    assert not substrate.alerts()


def test_a_file_that_ends_in_its_trouble_holds_no_incident_open_while_others_go_on():
    substrate = fed(SECONDS)
    fed([600, 600], ["refused"] * 2, substrate, "error.log", attributes={"level": ["error"] * 2})
    substrate.pause(["error.log", "web.log"])
    assert spans(substrate) == [(600, None)]
    assert spans(fed(SECONDS + 600, substrate=substrate)) == [(600, 600)]


def test_a_log_whose_past_had_no_times_is_judged_once_they_begin():
    substrate = Substrate()
    substrate.observe(requests(50_000), source="web.log")
    tokens = requests(len(SECONDS))
    tokens[between(SECONDS, 100, 130) & (tokens == "login")] = "500"
    ((start, end),) = spans(fed(SECONDS, tokens, substrate))
    assert (start, end) == pytest.approx((100, 130), abs=3)


@pytest.mark.parametrize(("lost", "resumed"), [(False, 600), (True, 600 + HOUR)])
def test_downtime_and_its_backlog_are_not_silence_but_a_later_stop_is(lost, resumed):
    substrate = fed(SECONDS)
    substrate.pause(["web.log"], lost=lost)
    substrate.advance(MONDAY + 600 + HOUR)
    seconds = resumed + arrivals(10, 900 + HOUR - resumed)
    for part in np.array_split(seconds, 200):
        fed(part, substrate=substrate).advance(MONDAY + max(part[-1], 600 + HOUR))
    assert not substrate.incidents()
    substrate.advance(MONDAY + 910 + HOUR)
    assert spans(substrate) == [(900 + HOUR, None)]


def test_sources_that_are_sent_in_turns_are_not_silent():
    substrate = None
    for turn in range(20):
        for source in "web", "worker":
            substrate = fed(60 * turn + arrivals(10, 60, turn), substrate=substrate, source=source)
    assert not substrate.incidents()


def _changed(at, by):
    seconds = SECONDS.copy()
    seconds[at] += by
    return seconds


@pytest.mark.parametrize(
    "seconds",
    [
        _changed(SECONDS > 300, -HOUR),
        _changed(3000, 365 * DAY),
        _changed(3000, -365 * DAY),
        _changed(0, 365 * DAY),
        _changed(slice(None), np.random.default_rng(0).exponential(2, len(SECONDS))),
        np.concatenate([SECONDS[:4000], SECONDS[100:1000], SECONDS[4000:]]),
    ],
    ids=["autumn", "future", "past", "first", "late", "repeated"],
)
def test_a_clock_that_misbehaves_is_no_incident_and_hides_none(seconds):
    substrate = fed(seconds)
    assert not substrate.incidents()
    assert len(fed(SECONDS + seconds[-1] + 60, substrate=substrate).incidents()) == 1


def test_an_hour_lost_on_another_day_is_an_outage_and_is_not_learned():
    seconds = arrivals(2, 3 * HOUR)
    lost = between(seconds, 600, 600 + HOUR) | between(seconds, 2 * HOUR, 2 * HOUR + 60)
    assert spans(fed(seconds[~lost]), 60) == [(10, 70), (120, 121)]


def test_a_paused_instance_stays_so_while_another_goes_on():
    seconds = np.concatenate([SECONDS[SECONDS < 300], SECONDS - 0.01])
    sources = np.repeat(["a.log", "b.log"], [len(seconds) - len(SECONDS), len(SECONDS)])
    substrate, order = Substrate(), np.argsort(seconds)
    for part in np.split(order, [np.flatnonzero(sources[order] == "a.log")[-1] + 1]):
        fed(
            seconds[part],
            None,
            substrate,
            sources[part].tolist(),
            attributes={"service": ["web"] * len(part)},
        )
        substrate.pause(["a.log"])
    assert not substrate.incidents()


@pytest.mark.parametrize("advances", [False, True])
def test_a_pause_of_every_source_ends_by_itself(advances):
    substrate = merged(web=SECONDS, worker=SECONDS + 0.01)
    substrate.pause(["*"], lost=True)
    assert not fed(SECONDS[SECONDS < 200] + 600, substrate=substrate, source="web").incidents()
    if advances:
        substrate.advance(MONDAY + 800)
    fed(SECONDS[between(SECONDS, 200, 210 if advances else 260)] + 600, substrate=substrate, source="web")
    assert spans(substrate) == [(600, None)]
