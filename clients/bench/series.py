"""The task of alerting early in a series' labelled windows, scored as in the Numenta Anomaly Benchmark."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from reverie.clients.bench.files import read_table, tables_in
from reverie.clients.bench.spans import read_spans
from reverie.clients.bench.steps import Call, Measure, Restart, Script, Task
from reverie.clients.bench.timed import in_tenths
from reverie.substrate import Events, InvalidInput

WINDOWS_FILE = "windows.csv"
_PROBATION_SHARE, _MAX_PROBATION_ROWS = 0.15, 750  # alerts this early are ignored
_FALSE_ALERT_COST = 0.11
_STEEPNESS = 5.0
_FAR_WIDTHS = 3.0  # past a window, where a false alert costs in full


def _curve(place: float) -> float:
    """Nearly 1 at -1, 0 at 0, and nearly -1 from 1 on."""
    return 2 / (1 + math.exp(_STEEPNESS * place)) - 1


def earnings(alerts: Sequence[int], windows: Sequence[range], rows: int) -> tuple[list[float], list[float]]:
    """What each window that was caught earns, up to 2, and what each false alert does. Alerts are rows."""
    alerts = [row for row in alerts if row >= min(int(_PROBATION_SHARE * rows), _MAX_PROBATION_ROWS)]
    caught, false = [], []
    for window in windows:
        if inside := [row for row in alerts if row in window]:
            caught.append(1 + _curve((min(inside) - window.stop) / len(window)) / _curve(-1))
    for row in alerts:
        if not any(row in window for window in windows):
            last = max((w for w in windows if w.stop <= row), key=lambda w: w.stop, default=None)
            widths = (row - last[-1]) / len(last) if last else math.inf
            false.append(_FALSE_ALERT_COST * (_curve(widths) if widths <= _FAR_WIDTHS else -1))
    return caught, false


def series(labelled: list[tuple[Events, list[range]]], random: Random) -> Script:
    total, false_alerts = 0.0, 0
    for number, (events, windows) in enumerate(labelled):
        if number:
            yield Restart()
        yield from in_tenths(events)
        alerts = yield Call("alerts")
        caught, false = earnings([a.position for a in alerts if a.kind == "value"], windows, len(events))
        total, false_alerts = total + sum(caught) + sum(false), false_alerts + len(false)
        yield Measure("percent of windows caught", "percent", len(caught), len(windows))
    yield Measure("false alerts", "number", false_alerts)
    yield Measure("score", "number", 100 * total, 2 * sum(len(windows) for _, windows in labelled))


def series_tasks(path: Path) -> list[Task]:
    paths = [each for each in tables_in(path) if each.name != WINDOWS_FILE]
    listing = (path if path.is_dir() else path.parent) / WINDOWS_FILE
    spans, labelled = read_spans(listing, "file"), []
    if absent := [span.name for span in spans if not listing.with_name(Path(span.name).name).exists()]:
        raise InvalidInput(f"{listing} names {absent[0]}, which is not beside it")
    for each in paths:
        events, windows = read_table(each), []
        if events.times is None or not events.attributes:
            raise InvalidInput(f"{each} needs a time and a number in each row")
        for span in (span for span in spans if Path(span.name).name == each.name):
            rows = np.flatnonzero((span.start <= events.times) & (events.times <= span.end))
            if not len(rows):
                raise InvalidInput(f"{listing} has a window in which {each.name} has no rows")
            windows.append(range(rows[0], rows[-1] + 1))
        labelled.append((events, windows))
    return [Task(f"series:{path}", partial(series, labelled), needs="substrate")]
