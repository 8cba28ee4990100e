"""Puts together the forecasts of some keys."""

import math
from functools import cache

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.learner import Learner
from reverie.substrate.results import Forecast, Prediction
from reverie.substrate.stream import intake
from reverie.substrate.stream.rows import FIRST_ID, UNKNOWN
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts
from reverie.substrate.timing import learning
from reverie.substrate.timing.estimator import PERCENTILES
from reverie.substrate.timing.prospects import find_prospects
from reverie.substrate.timing.state import REMAINING, TimingTables
from reverie.substrate.tokens import Token


def forecast_all(
    stream: Stream, learner: Learner, tables: TimingTables, keys: Texts, top_k: int
) -> list[Forecast]:
    staged, rows, predictions = stream.tables.staged, np.full(len(keys), -1), []
    staged_rows = staged["key_row"]
    for at, key_hash in enumerate(keys.hashes):
        if not intake.stage_key(stream.tables, key_hash):
            rows[at] = staged_rows[0]
        predictions.append(learner.predict(staged, top_k))

    waits, remainders = np.full((2, len(keys), len(PERCENTILES)), np.nan, np.float32)
    if stream.time is not None:
        learning.forecast_keys(tables, rows, waits, remainders)
    is_open, name = rows >= 0, cache(stream.token)
    times = np.where(is_open & stream.key_times["known"][rows], stream.key_times["last"][rows], np.nan)
    return [
        Forecast(
            key,
            fresh,
            name(last_token) if last_token >= FIRST_ID else None,
            None if math.isnan(time) else time,
            tuple(wait),
            tuple(remaining),
            [Prediction(name(token), chance) for token, chance in ranked],
            list(map(name, prospect.path)),
            {name(token): chance for token, chance in prospect.outcomes if token >= FIRST_ID},
            None if math.isnan(time) else first_time,
            0.0 if math.isnan(time) else max((stream.time or time) - time, 0.0),
        )
        for key, fresh, last_token, time, first_time, wait, remaining, ranked, prospect in zip(
            keys,
            (~is_open).tolist(),
            np.where(is_open, stream.tables.contexts["window"][rows, 0], UNKNOWN).tolist(),
            times.tolist(),
            stream.key_times["first"][rows].tolist(),
            waits.tolist(),
            remainders.tolist(),
            predictions,
            find_prospects(stream, learner, tables, keys.hashes, rows, predictions),
            strict=True,
        )
    ]


def chances(
    stream: Stream, tables: TimingTables, keys: Texts, forecasts: list[Forecast], reach: Token, within: Array
) -> Array:
    """From the remaining times that followed each key's last token, of those longer than its wait so far."""
    found = np.full(len(keys), np.nan)
    for at, (key_hash, forecast) in enumerate(zip(keys.hashes, forecasts, strict=True)):
        if intake.stage_key(stream.tables, key_hash):
            continue
        found[at] = forecast.outcomes.get(reach, float(reach in forecast.path))
        token = tables.keys["token"][stream.tables.staged["key_row"][0]]
        profile = tables.profiles[np.argmax(tables.profiles["token"] == token)]
        durations = profile["estimators"][REMAINING]["durations"]
        left = durations["sample"][: durations["seen"]] - forecast.waited_seconds
        if within[at] < math.inf:
            found[at] *= np.sum((left >= 0) & (left <= within[at])) / (np.sum(left >= 0) + 1)
    return found
