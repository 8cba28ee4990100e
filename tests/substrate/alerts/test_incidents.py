import random

import numpy as np
import pytest
from streams import orders
from traffic import MONDAY, arrivals, between, fed, requests

from reverie.substrate import END, DamagedFile, Events, NotFound, Substrate
from reverie.substrate.snapshot import Snapshot


def shop():
    """Three logs. The application dies for 20 s, and later the database's disk is full."""
    rng, seconds = np.random.default_rng(0), arrivals(60, 240)
    sources, tokens = rng.choice(["web", "app", "db"], len(seconds)), requests(len(seconds))
    dead, full = between(seconds, 100, 120), between(seconds, 180, 190) & (sources == "db")
    tokens[dead & (sources == "web")], tokens[full] = "502", "no space left"
    levels = np.where(full, "ERROR", "INFO")
    events = Events.of(tokens, sources, sources, times=MONDAY + seconds, attributes={"level": levels})
    return events[~(dead & (sources == "app"))]


def observe(substrate, events, **manner):
    columns = {"source": events.source, "times": events.times, "attributes": events.attributes}
    return substrate.observe(events.tokens, events.keys, **columns, **manner)


def test_overlapping_alerts_are_one_incident_across_sources():
    substrate, events = Substrate(memory_mb=16), shop()
    observe(substrate, events)
    dead, full = substrate.incidents()
    assert set(dead.sources) == {"web", "app"} and len(dead.alerts) > 1 and not dead.open
    count = list(events.tokens).count("no space left")
    assert full.summary.startswith(f"new error in db, {count} times: 'no space left', since 00:03:00")
    assert {alert.incident for alert in substrate.alerts()} == {1, 2}
    assert substrate.incidents(after=1) == [full] and substrate.stats().open_incidents == 0


@pytest.mark.parametrize("seed", range(3))
def test_batches_restarts_and_reading_change_nothing(seed):
    rng, events, whole, parts = random.Random(seed), shop(), Substrate(memory_mb=16), Substrate(memory_mb=16)
    observe(whole, events)
    done, cursor, alerts, incidents, seen_open = 0, None, {}, {}, set()
    while done < len(events):
        observe(parts, events[done : (done := done + rng.choice([1, 7, 300]))])
        parts = Substrate.restore(parts.snapshot()) if rng.random() < 0.1 else parts
        changes = parts.changes(cursor)
        cursor = changes.cursor
        alerts |= {alert.id: alert for alert in changes.alerts}
        incidents |= {incident.id: incident for incident in changes.incidents}
        seen_open |= {incident.id for incident in changes.incidents if incident.open}
    assert parts.digest() == whole.digest() and seen_open == {1, 2}
    assert list(alerts.values()) == whole.alerts() and list(incidents.values()) == whole.incidents()


@pytest.mark.parametrize("seed", range(6))
def test_wild_times_and_calls_leave_a_sound_state_whatever_the_batches(seed):
    rng, whole, parts, now = (
        np.random.default_rng(seed),
        Substrate(memory_mb=4),
        Substrate(memory_mb=4),
        MONDAY,
    )
    for _ in range(40):
        count, names = rng.choice([3, 40, 600]), rng.choice(["", "a", "b", "c"], rng.integers(1, 4))
        now += rng.choice([0, 0, 0, 20, -100, 3600, -3600, 3e5])
        times = now + np.cumsum(rng.exponential(rng.choice([0, 0.02, 1, 300]), count))
        now, odd = times[-1], rng.random(count) < rng.choice([0, 0.02])
        times[odd] += rng.choice([np.nan, 1e7, -1e7, -5], odd.sum())
        tokens = rng.integers(rng.choice([1, 4, 400]), size=count).astype(str)
        levels = {"level": np.where(tokens > "7", "error", "info")} if rng.random() < 0.7 else None
        events = Events.of(
            tokens, None, rng.choice(names, count), None, times if rng.random() < 0.9 else None, levels
        )
        manner, cut = {"learn": rng.random() < 0.9, "normal": rng.random() < 0.1}, rng.integers(count)
        observe(whole, events, **manner)
        observe(parts, events[:cut], **manner)
        parts = Substrate.restore(parts.snapshot()) if rng.random() < 0.2 else parts
        observe(parts, events[cut:], **manner)
        call = rng.integers(8)
        for substrate in whole, parts:
            if call < 2:
                substrate.pause(names[:1], lost=call == 0)
            elif call == 2 and substrate.incidents():
                substrate.accept_incident(substrate.incidents()[-1].id)
            elif call == 3:
                substrate.advance(now + 100)
                assert substrate.stats().time != now + 100 or (substrate.stats().due or np.inf) > now + 100
    assert parts.digest() == whole.digest() and parts.incidents() == whole.incidents() != []
    assert all(one.end is None or one.start <= one.end for one in (*whole.alerts(), *whole.incidents()))


@pytest.mark.parametrize("level", ["error", "FATAL", "Critical", "ERR"])
@pytest.mark.parametrize("timed", [True, False])
def test_a_new_error_alerts_in_a_short_log_and_an_old_one_does_not(level, timed):
    tokens = ["start", "known", *["work"] * 80, "known", "new", "warned", "new"]
    levels = [{"known": level, "new": level, "warned": "warning"}.get(token, "info") for token in tokens]
    substrate, times = Substrate(memory_mb=16), MONDAY + np.arange(len(tokens)) if timed else None
    scores = substrate.observe(tokens, times=times, attributes={"level": levels}, lines=range(1, 87))
    (alert,) = substrate.alerts()
    assert np.flatnonzero(scores.alert).tolist() == [83]
    assert (alert.kind, alert.token, alert.line, alert.count) == ("token", "new", 84, 2)


def test_an_error_log_that_starts_with_the_trouble_alerts_and_is_not_missed_after_it():
    substrate = fed(arrivals(10, 100))
    fed(
        100 + np.arange(40) / 100,
        ["refused"] * 40,
        substrate,
        "error.log",
        attributes={"level": ["error"] * 40},
    )
    (incident,) = fed(100.4 + arrivals(10, 600), substrate=substrate).incidents()
    assert (incident.sources, incident.count, incident.open) == (("error.log",), 40, False)


def test_each_odd_key_is_one_incident_and_can_be_forgotten():
    substrate = Substrate()
    substrate.observe(*orders(800))
    for key in "abc":
        substrate.observe(["place", f"odd {key}", "ship", END], [key] * 4)
    assert len(substrate.alerts()) >= 6
    assert [incident.keys for incident in substrate.incidents()] == [("a",), ("b",), ("c",)]
    substrate.forget(["b"])
    assert [incident.keys for incident in Substrate.restore(substrate.snapshot()).incidents()] == [
        ("a",),
        ("c",),
    ]


def test_a_forgotten_key_is_erased_from_an_open_incident():
    substrate = fed(arrivals(10, 100))
    fed([100], ["order-17 failed"], substrate, keys=["order-17"], attributes={"level": ["error"]})
    assert "order-17" in substrate.incidents()[0].summary
    substrate.forget(["order-17"])
    assert substrate.incidents()[0].open and "order-17" not in str(substrate.snapshot().header)


def test_sources_are_named_as_briefly_as_tells_them_apart():
    substrate = None
    for source in "/var/log/a/web.log", "/var/log/b/web.log", "/var/log/db.log":
        substrate = fed(arrivals(10, 100), substrate=substrate, source=source)
    substrate.advance(MONDAY + 1000)
    (incident,) = substrate.incidents()
    assert incident.summary.startswith("a/web.log has") and incident.summary.endswith("in b/web.log, db.log")


def test_budgets_of_nothing_raise_nothing():
    substrate = Substrate(token_alert_budget=0, key_alert_budget=0)
    assert not observe(substrate, shop()).alert.any() and not substrate.alerts()


def test_accepting_an_open_incident_ends_it():
    substrate, events = Substrate(memory_mb=16), shop()
    middle = np.searchsorted(events.times, MONDAY + 115)
    observe(substrate, events[:middle])
    cursor = substrate.changes().cursor
    substrate.accept_incident(1)
    (incident,) = substrate.changes(cursor).incidents
    assert incident.accepted and not incident.open and all(alert.accepted for alert in substrate.alerts())
    with pytest.raises(NotFound):
        substrate.accept_incident(2)


def test_a_flood_of_tokens_and_sources_stays_bounded_and_hides_no_outage():
    rng, substrate, seconds = np.random.default_rng(0), Substrate(memory_mb=4), arrivals(100, 300)
    tokens = np.where(
        rng.random(len(seconds)) < 0.5, requests(len(seconds)), rng.integers(2000, size=len(seconds))
    )
    sources = np.where(
        rng.random(len(seconds)) < 0.9, "web", rng.integers(100, size=len(seconds)).astype(str)
    )
    tokens[between(seconds, 250, 260)] = "500"
    fed(seconds, map(str, tokens), substrate, sources.tolist())
    assert "'500' is" in substrate.incidents()[-1].summary
    assert Substrate.restore(substrate.snapshot()).digest() == substrate.digest()


@pytest.mark.parametrize(
    ("table", "column"),
    [("series", "service"), ("series", "parent"), ("services", "whole"), ("series_head", "last")],
)
def test_rows_that_point_nowhere_are_refused(table, column):
    header, chunks = fed(arrivals(10, 60)).snapshot()
    chunks = [
        (name, part | {column: part[column] + 10**6} if name == table else part) for name, part in chunks
    ]
    with pytest.raises(DamagedFile):
        Substrate.restore(Snapshot(header, chunks))
