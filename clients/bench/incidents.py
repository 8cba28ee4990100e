"""The tasks on incidents: to catch each known fault in some logs, and to keep calm where there is none."""

from collections.abc import Generator
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from reverie.clients.bench.files import check_length, tenths
from reverie.clients.bench.logs import read_logs, read_rates
from reverie.clients.bench.pages import CAUGHT_SECONDS, Record
from reverie.clients.bench.spans import Span, read_spans
from reverie.clients.bench.steps import Call, Dream, Measure, Observe, Script, Step, Task
from reverie.clients.bench.timed import DAY_SECONDS
from reverie.substrate import Alert, Events, InvalidInput

FAULTS_FILE = "incidents.csv"
_TRUE_SECONDS = 10.0  # an alert this soon after a fault's end is not false
_CALM_SECONDS = 3 * DAY_SECONDS
_CHANGE_SECONDS = 15 * 60.0
_LEAD_IN_SHARE = 0.25  # of a calm stream is never changed


def _stream(events: Events) -> Generator[Step, Any, Record]:
    """As in a feed, a log that has ended is not silent. Alerts are read in turn, as old ones are dropped."""
    backwards = np.unique(events.sources.hashes[::-1], return_index=True)[1]
    endings = {len(events) - at: events.source_at(len(events) - 1 - at) for at in backwards.tolist()}
    dreams, start = {span.stop for span in tenths(len(events))}, 0
    record = Record()
    for stop in sorted({*endings, *dreams} - {0}):
        yield Observe(events[start:stop])
        record.take((yield Call("changes", (record.cursor,))))
        if stop in endings:
            yield Call("pause", ([endings[stop]],))
        if stop in dreams:
            yield Dream()
        start = stop
    record.take((yield Call("changes", (record.cursor,))))
    return record


def raised_in(record: Record, span: Span, grace_seconds: float) -> list[Alert]:
    return [alert for alert in record.alerts.values() if span.holds(alert.time, grace_seconds)]


def incidents(events: Events, faults: list[Span], random: Random) -> Script:
    record = yield from _stream(events)
    delays = [
        min(alert.time or 0.0 for alert in caught) - fault.start
        for fault in faults
        if (caught := raised_in(record, fault, CAUGHT_SECONDS))
    ]
    true = {alert.incident for fault in faults for alert in raised_in(record, fault, _TRUE_SECONDS)}
    count = (yield Call("stats")).last_incident_id
    yield Measure(f"faults caught, of {len(faults)}", "number", len(delays))
    yield Measure("longest delay in seconds", "seconds", max(delays, default=0), bool(delays))
    yield Measure("false incidents", "number", count - len(true - {0}))
    yield Measure("incidents", "number", count)
    yield Measure("false pages", "number", len(record.paging() - true))
    yield Measure("pages", "number", len(record.paging()))


def calm(events: Events, random: Random, factor: int) -> Script:
    """Unless `factor` is 1, a random quarter of an hour has that many times its events."""
    assert events.times is not None
    first, last = np.nanmin(events.times), np.nanmax(events.times)
    start = random.uniform(first + _LEAD_IN_SHARE * (last - first), last - _CHANGE_SECONDS)
    change = Span("change", start, start + _CHANGE_SECONDS)
    copies = np.where((change.start <= events.times) & (events.times < change.end), factor, 1)
    check_length(Path(f"factor={factor}"), int(copies.sum()))
    times = np.sort(events.times[~np.isnan(events.times)])
    longest = int(np.argmax(np.diff(times)))

    record = yield from _stream(events[np.repeat(np.arange(len(events)), copies)])
    count = (yield Call("stats")).last_incident_id
    yield Measure("incidents in three days", "number", count * _CALM_SECONDS / (last - first))
    yield Measure("pages in three days", "number", len(record.paging()) * _CALM_SECONDS / (last - first))
    gap = Span("gap", float(np.nextafter(times[longest], np.inf)), times[longest + 1])
    yield Measure("longest gap caught", "number", bool(raised_in(record, gap, CAUGHT_SECONDS)))
    if factor != 1:
        # With no events in it, nothing can be raised until the next one.
        change = change._replace(end=times[np.searchsorted(times, change.end).clip(max=len(times) - 1)])
        yield Measure("change caught", "number", bool(raised_in(record, change, CAUGHT_SECONDS)))


def _require_times(path: Path, events: Events) -> Events:
    times = np.zeros(0) if events.times is None else events.times[~np.isnan(events.times)]
    if not len(times) or times.min() == times.max():
        raise InvalidInput(f"{path} needs events at more than one time")
    return events


def logs_in(folder: Path) -> list[Path]:
    """All its files but lists and notes."""
    files = (each for each in sorted(folder.iterdir()) if each.is_file() and not each.name.startswith("."))
    logs = [
        each for each in files if each.name != FAULTS_FILE and each.stem.upper() not in ("README", "LICENSE")
    ]
    if not logs:
        raise InvalidInput(f"{folder} holds no logs")
    return logs


def incidents_tasks(path: Path) -> list[Task]:
    faults = read_spans((path if path.is_dir() else path.parent) / FAULTS_FILE, "name")
    events = _require_times(path, read_logs(logs_in(path) if path.is_dir() else [path]))
    times = np.asarray(events.times)
    if outside := [f.name for f in faults if f.end < np.nanmin(times) or f.start > np.nanmax(times)]:
        raise InvalidInput(f"{FAULTS_FILE} puts {outside[0]!r} outside the times of {path}")
    return [Task(f"incidents:{path}", partial(incidents, events, faults), needs="substrate")]


def calm_tasks(path: Path) -> list[Task]:
    streams = {
        each: read_rates(each) or read_logs([each]) for each in (logs_in(path) if path.is_dir() else [path])
    }
    return [
        Task(f"calm:{each}", partial(calm, _require_times(each, events)), {"factor": 1}, needs="substrate")
        for each, events in streams.items()
    ]
