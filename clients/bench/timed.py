"""The tasks on a table of keyed events with times and attributes: what comes next, and when."""

import math
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from reverie.clients.bench.files import read_table, tables_in, tenths
from reverie.clients.bench.steps import Call, Dream, Measure, Observe, Script, Step, Task
from reverie.substrate import END, Events, InvalidInput, Scores, Token
from reverie.substrate.compiled import Array
from reverie.substrate.results import PERCENTILES

DAY_SECONDS = 86_400.0
_DEADLINE_PARTS, _BANDS = 40, 10
_NEVER = (math.inf, math.inf)


def in_tenths(events: Events, forecast_from: int | None = None) -> Generator[Step, Any, Scores]:
    parts = []
    for span in tenths(len(events)):
        if span.stop > span.start:
            parts.append(
                (yield Observe(events[span], forecast_from is not None and span.stop > forecast_from))
            )
            yield Dream()
    return Scores.join(parts)


def key_hashes(events: Events) -> Array:
    return np.zeros(len(events), np.uint64) if events.keys is None else events.keys.hashes


def next_event(events: Events, random: Random) -> Script:
    scores = yield from in_tenths(events)
    hits = np.delete(scores.hit, np.unique(key_hashes(events), return_index=True)[1])
    yield Measure("accuracy", "percent", hits.sum(), len(hits))


def true_waits(events: Events) -> tuple[Array, Array]:
    """For each event, the seconds to its key's next and to its last. NaN at that last, and at END."""
    assert events.times is not None
    places = np.flatnonzero(~events.tokens.ends)
    places = places[np.argsort(key_hashes(events)[places], kind="stable")]
    keys, times = key_hashes(events)[places], events.times[places]
    goes_on = np.flatnonzero(keys[1:] == keys[:-1])
    lasts = np.searchsorted(keys, keys[goes_on], side="right") - 1
    waits, remaining = np.full((2, len(events)), np.nan)
    waits[places[goes_on]] = times[goes_on + 1] - times[goes_on]
    remaining[places[goes_on]] = times[lasts] - times[goes_on]
    return waits, remaining


def pinball_loss(forecasts: Array, truths: Array) -> Array:
    """For each row of PERCENTILES, the mean over them."""
    misses, shares = truths[:, None] - forecasts, np.array(PERCENTILES) / 100
    return np.asarray(np.maximum(shares * misses, (shares - 1) * misses).mean(axis=1))


def forecasts(events: Events, random: Random) -> Script:
    real = np.flatnonzero(~events.tokens.ends)
    half = int(real[len(real) // 2])
    scores = yield from in_tenths(events, forecast_from=half)
    given = scores.next_seconds, scores.remaining_seconds
    for name, seconds, truths in zip(("wait", "remaining"), given, true_waits(events), strict=True):
        counted = half + np.flatnonzero(~np.isnan(truths[half:]))
        # No answer is 0.
        seconds, truths = (np.nan_to_num(seconds[counted]), truths[counted].astype(np.float32))
        loss = pinball_loss(seconds, truths).sum() / DAY_SECONDS
        yield Measure(f"{name}: loss in days", "days", loss, len(counted))
        inside = (seconds[:, 0] <= truths) & (truths <= seconds[:, -1])
        yield Measure(f"{name}: percent inside", "percent", inside.sum(), len(counted))


def calibration_error(chances: Array, truths: Array) -> float:
    """How far the chances in each tenth of their range are from the share that came true, on average."""
    bands = np.minimum(chances * _BANDS, _BANDS - 1).astype(np.int64)
    return float(np.abs(np.bincount(bands, chances - truths)).sum() / len(chances))


def deadlines(events: Events, random: Random, reach: str) -> Script:
    """Whether each open key ends, or first comes to `reach`, within the upper quartile of keys' durations."""
    assert events.keys is not None and events.times is not None
    goal: Token = reach or END
    first: dict[str, float] = {}
    last: dict[str, float] = {}
    came: dict[str, tuple[int, float]] = {}  # the place and the time at which each key came to the goal
    for at, (key, token, time) in enumerate(
        zip(events.keys, events.tokens, events.times.tolist(), strict=True)
    ):
        if not math.isnan(time):
            last[key] = time
            first.setdefault(key, time)
        if token == goal and key in last:
            came.setdefault(key, (at, last[key]))
    if not came:
        raise InvalidInput(f"no key with a time comes to {goal!r}")
    within = float(np.quantile([last[key] - time for key, time in first.items()], 0.75))
    open_keys, chances, truths = dict[str, None](), list[float](), list[bool]()
    for part in range(1, _DEADLINE_PARTS):
        start, stop = (len(events) * each // _DEADLINE_PARTS for each in (part - 1, part))
        some, now = events[start:stop], np.fmax.reduce(events.times[:stop], initial=-math.inf)
        if now + within > np.nanmax(events.times):
            break
        yield Observe(some)
        yield Dream()
        for key, token in zip(some.keys or (), some.tokens, strict=True):
            open_keys[key] = None
            if token is END:
                del open_keys[key]
        asked = [key for key in open_keys if came.get(key, _NEVER)[0] >= stop]
        if 3 * part > _DEADLINE_PARTS and asked:
            chances.extend((yield Call("chance", (asked, goal, within))))
            truths.extend(came.get(key, _NEVER)[1] <= now + within for key in asked)
    if chances:
        given, true = np.nan_to_num(chances, nan=0.5), np.array(truths)
        yield Measure("Brier score", "F1", ((given - true) ** 2).mean())
        yield Measure("calibration error", "F1", calibration_error(given, true))


def timed_tasks(path: Path) -> list[Task]:
    tasks = []
    for each in tables_in(path):
        events = read_table(each)
        options = {"classes": len(np.unique(events.tokens.hashes))}
        tasks.append(Task(f"timed:{each}", partial(next_event, events), options=options, needs="timed"))
    return tasks


def _cases_in(path: Path) -> Iterator[tuple[Path, Events]]:
    for each in tables_in(path):
        events = read_table(each)
        if events.times is None or events.keys is None:
            raise InvalidInput(f"{each} needs a key and a time for each event, to forecast from")
        yield each, events


def forecasts_tasks(path: Path) -> list[Task]:
    return [
        Task(f"forecasts:{each}", partial(forecasts, events), needs="forecasts")
        for each, events in _cases_in(path)
    ]


def deadlines_tasks(path: Path) -> list[Task]:
    return [
        Task(f"deadlines:{each}", partial(deadlines, events), {"reach": ""}, needs="forecasts")
        for each, events in _cases_in(path)
    ]
