"""What an incident promises, judged by what the outbox tells. test_notify.py follows it on to the hooks."""

from typing import NamedTuple

import numpy as np
import pytest
from outages import MINUTE, Pager, during, fail, lines, served
from traffic import DAY, HOUR, MONDAY, arrivals

from reverie.substrate import Substrate


def services(incidents):
    return [incident.service for incident in incidents]


def test_a_slow_log_that_dies_after_a_fatal_error_stays_open_until_it_is_back():
    seconds = arrivals(1 / 30, 9 * HOUR)
    slow = lines("backup", seconds[(seconds < 3 * HOUR) | (seconds > 7 * HOUR)], "copied")
    fatal = lines("backup", [3 * HOUR], "out of memory", "fatal")
    pager = Pager(served("web", 0.3, 9 * HOUR), slow, fatal).run(7 * HOUR)
    assert [(each.service, each.severity) for each in pager.open] == [("backup", "critical")]
    assert "ended" not in [each.change for each in pager.heard]
    assert not pager.run().open and len(pager.pages) == 1


def test_one_error_and_then_a_rising_share_of_failures_is_open_at_the_end():
    web = served("web", 5, HOUR)
    fail(web, during(web, 1800), (web.at - 1800) / 3600)
    pager = Pager(web, lines("web", [1800], "pool exhausted", "error")).run(2100)
    for until in range(2400, HOUR + 1, 300):
        assert pager.run(until).open
    assert "critical" in [each.severity for each in pager.open] and len(pager.open) == 1


def test_hours_of_a_few_failures_page_twice_at_most_even_when_they_become_usual():
    web = served("web", 0.5, 12 * HOUR)
    pager = Pager(fail(web, during(web, HOUR), 0.03)).run()
    assert len(pager.pages) <= 2 and pager.harms[-1].lasting


def test_an_errors_page_has_its_trace_id():
    pager = Pager(served("web", 2, HOUR), lines("web", [1800], "pool exhausted", "error")).run()
    ((line,),) = [page.incident.lines for page in pager.pages]
    assert (line.text, line.trace_id) == ("pool exhausted", f"trace-{line.line}")


def test_a_keys_later_errors_do_not_join_its_closed_incident():
    substrate = Substrate(memory_mb=16)
    for token, level, start, count in [
        ("served", "info", 0, 2000),
        ("no cart", "error", 2000, 1),
        ("served", "info", 2001, 7200),
        ("charged twice", "error", 9201, 12),
    ]:
        keys = [f"user-{number % 40 if level == 'info' else 7}" for number in range(count)]
        times = MONDAY + start + np.arange(count)
        substrate.observe([token] * count, keys, times=times, attributes={"level": [level] * count})
    told = [(each.change, each.incident.id, each.incident.sample) for each in substrate.outbox()]
    assert told[:3] == [("opened", 1, "no cart"), ("ended", 1, "no cart"), ("opened", 2, "charged twice")]


@pytest.mark.parametrize("spare_is_of", ["spare", "app"])
def test_an_outage_does_not_hide_behind_a_host_that_is_off(spare_is_of):
    app, spare = served("app", 0.3, 13 * HOUR), served(spare_is_of, 0.2, 2 * HOUR, seed=1)
    spare.instance = "spare-host"
    pager = Pager(fail(app, during(app, 12 * HOUR)), spare).run()
    off, outage = pager.open
    assert off.kind == "silence" and (outage.service, outage.severity) == ("app", "critical")
    assert 0 <= outage.raised - MONDAY - 12 * HOUR < MINUTE


def test_another_services_slow_fault_is_not_dated_back_into_an_old_page():
    web, mail = served("web", 2, 12 * HOUR), served("mail", 0.01, 12 * HOUR, seed=1)
    pager = Pager(fail(web, during(web, 10 * HOUR)), mail[mail.at < 10 * HOUR + 4 * MINUTE]).run()
    assert [each.service for each in pager.harms] == ["web", "mail"]


def test_among_hundreds_of_metrics_each_fault_has_its_own_page():
    rng, minutes, count = np.random.default_rng(0), 330, 200
    values, faults = rng.normal(50, 1, (minutes, count)), range(150, 300, 25)
    for metric, minute in enumerate(faults):
        values[minute : minute + 30, metric] *= 10  # each lasts until the next has begun
    substrate = Substrate()
    substrate.observe(
        [f"metric_{number}" for number in range(count)] * minutes,
        times=MONDAY + np.repeat(np.arange(minutes) * MINUTE, count),
        source="metrics",
        attributes={"value": values.ravel()},
    )
    ended = [each.incident for each in substrate.outbox() if each.change == "ended" and each.incident.raised]
    assert [each.sample for each in ended] == [f"metric_{number}" for number in range(len(faults))]


@pytest.mark.parametrize("skew", [DAY, -DAY, np.nan])
def test_errors_with_wrong_dates_swallow_no_outage_and_end_today(skew):
    web, wrong = served("web", 2, HOUR), lines("db", [1200, 1200.1], "bad block", "error")
    wrong.skew = skew
    pager = Pager(fail(web, during(web, 2400, 2700)), served("db", 2, HOUR, seed=1), wrong).run()
    assert services(pager.harms) == ["db", "web"] and not pager.open
    assert all(MONDAY < each.start <= each.end < MONDAY + HOUR for each in pager.harms)


def test_the_faults_of_an_untimed_log_after_a_timed_one_are_told_apart():
    untimed = served("old", 5, 3 * HOUR, seed=1)
    fail(untimed, during(untimed, 4000, 4100) | during(untimed, 9000, 9100))
    untimed.at, untimed.skew = untimed.at + HOUR, np.nan
    web = served("web", 2, HOUR)
    pager = Pager(fail(web, during(web, HOUR - MINUTE)), untimed).run()
    assert [(each.suspects, each.open) for each in pager.harms] == [
        (("web",), True),
        *[(("old",), False)] * 2,
    ]


@pytest.mark.parametrize("accepted_at", [2000, 4300])
def test_accepting_a_past_slowdown_neither_hides_nor_holds_a_worse_one(accepted_at):
    web = served("web", 3, 2 * HOUR)
    web.duration_seconds[during(web, 1200, 1500)] *= 4
    web.duration_seconds[during(web, 4000, 4600)] *= 250
    web.duration_seconds[during(web, 6000, 6300)] *= 4
    pager = Pager(web).run(accepted_at)
    pager.substrate.accept_incident(pager.harms[0].id)
    (worse,) = pager.run(4600).open
    assert worse.start == pytest.approx(MONDAY + 4000, abs=30) and not worse.accepted
    assert not pager.run().open and len(pager.pages) == 2  # the third is like the one that was accepted


@pytest.mark.parametrize("accepted", [False, True])
def test_a_total_outage_after_hours_of_a_few_failures_is_critical_soon(accepted):
    web = served("web", 1, 7 * HOUR)
    fail(fail(web, during(web, HOUR, 6.5 * HOUR), 0.03), during(web, 6.5 * HOUR))
    pager = Pager(web).run(6 * HOUR)
    assert {each.severity for each in pager.open} == {"warning"}
    for incident in pager.open * accepted:
        pager.substrate.accept_incident(incident.id)
    assert "critical" in [each.severity for each in pager.run(6.5 * HOUR + 10 * MINUTE).open]


@pytest.mark.parametrize("is_undone", [False, True])
def test_what_was_accepted_does_not_come_back_inside_another_outage(is_undone):
    web, db = served("web", 2, HOUR), served("db", 2, 2000, seed=1)
    fail(fail(web, during(web, 1200, 2400), 0.2), during(web, 2400), 0.2 if is_undone else 1)
    pager = Pager(web, db).run(1800)
    pager.substrate.accept_incident(1)
    assert services(pager.run(2400).open) == ["db"]
    if is_undone:
        pager.substrate.undo_accept(1)
    assert services(pager.run(2410 if is_undone else 3000).open) == ["db", "web"]


def test_an_accepted_silence_may_go_on_but_a_later_and_longer_one_pages():
    db = served("db", 1, 4 * HOUR, seed=1)
    pager = Pager(served("web", 1, 4 * HOUR), db[~during(db, 1200, HOUR) & ~during(db, 3 * HOUR)]).run(1300)
    pager.substrate.accept_incident(1)
    assert len(pager.run(3 * HOUR).pages) == 1 and services(pager.run().open) == ["db"]


@pytest.mark.parametrize("skew", [-200, -HOUR, np.nan])
@pytest.mark.parametrize("seconds", [40, 600])
def test_a_log_whose_times_go_wrong_for_a_while_is_not_silent(skew, seconds):
    web = served("web", 0.5, HOUR)
    web.skew[during(web, 1200, 1200 + seconds)] = skew
    assert not Pager(web, served("db", 1, HOUR, seed=1)).run().pages


def test_an_incident_that_ends_because_its_harm_was_accepted_says_so():
    web, debug = served("web", 3, HOUR), lines("web", 1800 + arrivals(30, 600), "cache miss", "debug")
    pager = Pager(fail(web, during(web, 1800)), debug).run(2100)
    alerts = pager.substrate.alerts()
    assert "info" in [each.severity for each in alerts if each.open and each.incident == 1]
    for alert in alerts:
        if alert.severity != "info":
            pager.substrate.accept(alert.id)
    assert [(each.open, each.accepted) for each in pager.listen().harms] == [(False, True)]


@pytest.mark.parametrize("others", [0, 1])
def test_a_log_with_a_third_of_its_lines_late_is_never_silent(others):
    web, rng = served("web", 1, 3 * HOUR), np.random.default_rng(0)
    web.skew = -rng.uniform(60, 300, len(web)) * (rng.random(len(web)) < 1 / 3)
    assert not Pager(web, *[served("db", 1, 3 * HOUR, seed=1)] * others).run().pages


@pytest.mark.parametrize("day", ["2026-09-06", "2026-09-27", "2026-03-29"])
def test_an_outage_of_one_hour_is_not_taken_for_summer_time(day):
    web = served("web", 0.5, 4 * HOUR)
    web.skew = np.datetime64(f"{day}T00:00:00").astype(float) - MONDAY - HOUR
    (outage,) = Pager(web[~during(web, 2 * HOUR, 3 * HOUR)]).run().harms
    assert outage.kind == "silence" and outage.end - outage.start == pytest.approx(HOUR, abs=MINUTE)


@pytest.mark.parametrize("count", [1030])
def test_among_over_a_thousand_sources_every_death_is_told(count):
    seconds, sources = np.divmod(np.arange(60 * count), count)
    seconds, dead = 10 * (seconds + sources / count), np.arange(9, count, 52)
    is_heard = ~np.isin(sources, dead) | (seconds < 400)
    substrate = Substrate()
    names = [f"source{number}" for number in sources[is_heard]]
    substrate.observe(["beat"] * len(names), times=MONDAY + seconds[is_heard], source=names)
    told = {each.incident.id for each in substrate.outbox() if each.incident.severity == "critical"}
    missed = {name for each in substrate.incidents() if each.id in told for name in each.suspects}
    assert missed == {f"source{number}" for number in dead} and len(dead) == 20


@pytest.mark.parametrize("lost", [False, True])
def test_a_service_that_dies_while_its_feed_restarts_is_told(lost):
    web, db = served("web", 2, HOUR), served("db", 2, 1830, seed=1)
    pager = Pager(*(log[~during(log, 1800, 1800 + 60 * lost)] for log in (web, db))).run(1800)
    pager.substrate.pause(["*"])
    pager.restart()
    assert services(pager.run().harms) == services(pager.open) == ["db"]


@pytest.mark.parametrize(("bad", "good"), [(2, 20), (10, 12), (3, 4), (5, 40)])
@pytest.mark.parametrize("kind", ["fails", "dies"])
def test_six_hours_of_flapping_page_three_times_at_most(kind, bad, good):
    web = served("web", 0.5, 11 * HOUR)
    is_bad = during(web, HOUR, 7 * HOUR) & ((web.at - HOUR) / MINUTE % (bad + good) < bad)
    pager = Pager(fail(web, is_bad) if kind == "fails" else web[~is_bad]).run()
    assert 1 <= len(pager.pages) <= 3 and not pager.open
    assert pager.harms[-1].end >= MONDAY + web.at[is_bad][-1] - MINUTE


class Fault(NamedTuple):
    service: str
    kind: str
    start: float
    end: float


_NAMES, _SECONDS, _STEP_SECONDS = ("web", "db", "mail"), 5400, 60
_NOTICE_SECONDS = 90  # every fault here is plain by then


def random_faults(rng):
    """Some logs, and their faults. These overlap, but no two begin together."""
    logs = {name: served(name, 1, _SECONDS, rng.integers(1000)) for name in _NAMES}
    faults, free_at = [], dict.fromkeys(_NAMES, 0.0)
    for start in np.arange(900, _SECONDS - 1800, 240) + rng.uniform(0, 60):
        name, kind = rng.choice(_NAMES), rng.choice(["fails", "dies", "slows"])
        if start > free_at[name]:
            faults.append(fault := Fault(name, kind, start, start + rng.uniform(150, 700)))
            log, free_at[name] = logs[name], fault.end + 600
            is_bad = during(log, fault.start, fault.end)
            log.duration_seconds[is_bad] *= 30 if kind == "slows" else 1
            logs[name] = log[~is_bad] if kind == "dies" else fail(log, is_bad & (kind == "fails"), 0.6)
    return list(logs.values()), faults


def wrongly_timed(rng):
    log = served("rogue", 0.5, _SECONDS, rng.integers(1000))
    for start in rng.uniform(0, _SECONDS, 8):
        skew = rng.choice([DAY, -DAY, HOUR, -HOUR, -200, np.nan])
        log.skew[during(log, start, start + rng.choice([3, 30, 600]))] = skew
    return log


def assert_the_outbox_tells_all_in_order(pager):
    assert [each.number for each in pager.heard] == list(range(1, len(pager.heard) + 1))
    for incident in pager.substrate.incidents():
        updates = [each for each in pager.heard if each.incident.id == incident.id]
        rises = ["worsened"] * (len({each.incident.severity for each in updates}) - 1)
        assert [each.change for each in updates] == ["opened", *rises, *["ended"] * (not incident.open)]
        told = updates[-1].incident
        assert (told.severity, told.raised, told.end) == (incident.severity, incident.raised, incident.end)
        assert incident.open or told.alerts == incident.alerts


def assert_each_page_shows_real_lines(pager):
    """Only the event that opens an alert gives its trace id. The rest get theirs when a feed quotes them."""
    for page in pager.pages:
        assert 1 <= len(page.incident.lines) <= 5
        for line in page.incident.lines:
            event = pager.events[line.line - 1]
            assert line.source == f"{event.instance}.log" and line.text == event.token
            assert line.trace_id in ("", f"trace-{line.line}")


@pytest.mark.parametrize("seed", range(8))
def test_every_promise_holds_through_random_faults_restarts_and_accepts(seed):
    rng = np.random.default_rng(seed)
    logs, faults = random_faults(rng)
    pager, accepted, undone_at = Pager(*logs, wrongly_timed(rng)), {}, 0
    excused = set()
    for now in range(_STEP_SECONDS, _SECONDS + 1, _STEP_SECONDS):
        pager.run(now)
        if rng.random() < 0.05:
            pager.restart()
        for fault in (each for each in faults if each.start < now < each.end):
            told = [each for each in pager.open if fault.service in each.suspects]
            if fault[:2] in accepted.values():
                excused.add(fault)
            elif now > max(fault.start, undone_at) + _NOTICE_SECONDS:
                assert told, fault
                if rng.random() < 0.1:
                    for incident in told:
                        pager.substrate.accept_incident(incident.id)
                        last = pager.listen().heard[-1]
                        assert (last.change, last.incident.id, last.incident.accepted) == (
                            "ended",
                            incident.id,
                            True,
                        )
                        accepted[incident.id] = fault[:2]
        if accepted and rng.random() < 0.15:
            pager.substrate.undo_accept(accepted.popitem()[0])
            undone_at = now
    assert_the_outbox_tells_all_in_order(pager)
    assert_each_page_shows_real_lines(pager)

    # Each page is for a fault of its own service, whatever times the rogue gave, and ends with one.
    for incident in (each for each in pager.harms if each.suspects != ("rogue",)):
        own = [each for each in faults if each.service == incident.service]
        assert any(each.start <= incident.raised - MONDAY <= each.end + MINUTE for each in own), incident
        if not (incident.open or incident.accepted):
            assert any(abs(incident.end - MONDAY - each.end) < MINUTE for each in own), incident
    # Each fault has a page, unless it was accepted or the like of it is still open.
    for fault in set(faults) - excused:
        own = [each for each in pager.harms if each.service == fault.service]
        is_paged = any(0 <= each.raised - MONDAY - fault.start < _NOTICE_SECONDS for each in own)
        assert is_paged or any(each[:2] == fault[:2] and each.start < fault.start for each in faults), fault
