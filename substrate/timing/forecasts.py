"""Puts together the forecasts of some keys."""

import math
from collections.abc import Hashable

import numpy as np

from reverie.substrate.learner import Learner
from reverie.substrate.results import Forecast, Prediction
from reverie.substrate.stream import intake
from reverie.substrate.stream.rows import END_ID
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts, read
from reverie.substrate.timing import learning
from reverie.substrate.timing.ahead import LookAhead
from reverie.substrate.timing.estimator import PERCENTILES
from reverie.substrate.timing.features import FIRST_ATTRIBUTE
from reverie.substrate.timing.paths import FINISHED_CHANCE, MAX_WORK, Prospect, search
from reverie.substrate.timing.state import Tables
from reverie.substrate.tokens import Token

# A search takes hundreds of predictions, so the keys of a large call share them. With each this many
# predictions, keys need be less alike for that.
_WORK_FOR_EACH_LIKENESS = 50_000
_HURRIED_WORK = 128  # for each search, once that is not enough


class _Prospects:
    """The paths and outcomes of keys."""

    def __init__(self, stream: Stream, learner: Learner, tables: Tables | None) -> None:
        self._stream, self._learner, self._tables = stream, learner, tables
        self._found: dict[Hashable, Prospect] = {}
        slots = learner.contents().slots
        names = read(sorted({name for slot in slots for name in slot.attributes}), "source").hashes
        read_places = np.flatnonzero(np.isin(tables.named["name"], names)).tolist() if tables else []
        self._features = [FIRST_ATTRIBUTE + place for place in read_places]
        # If it reads only tokens, equal contexts are sure to give equal results.
        self._work = (
            0 if any(slot.kind in ("attribute", "time") for slot in slots) else _WORK_FOR_EACH_LIKENESS
        )

    def of_staged(self, first_step: tuple[int, float]) -> Prospect:
        event, level = self._stream.tables.staged[0], self._work // _WORK_FOR_EACH_LIKENESS
        window = event["window"].tolist()
        codes = (
            self._tables.keys["codes"][event["key_row"]][self._features].tobytes() if self._tables else b""
        )
        same_step = window[0], first_step[0], first_step[1] >= FINISHED_CHANCE
        same_members = same_step, event["members"]
        likenesses = (
            (same_step, codes, event["counts"], *window),
            (same_members, codes),
            same_members,
            same_step,
        )
        for likeness in likenesses[:level]:
            if likeness in self._found:
                return self._found[likeness]
        max_work = MAX_WORK if level <= len(likenesses) else _HURRIED_WORK
        prospect = search(LookAhead(self._stream, self._learner, max_work, of_key=True), window[0], max_work)
        self._work += prospect.work
        for likeness in likenesses:
            self._found.setdefault(likeness, prospect)
        return prospect


class _Names(dict[int, Token]):
    """Tokens by id, decoded once."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __missing__(self, token_id: int) -> Token:
        return self.setdefault(token_id, self._stream.token(token_id))


def forecast_all(
    stream: Stream, learner: Learner, tables: Tables | None, keys: Texts, top_k: int
) -> list[Forecast]:
    """`tables` is None in a stream with no times."""
    staged, prospects, names = stream.tables.staged, _Prospects(stream, learner, tables), _Names(stream)
    rows, steps = np.full(len(keys), -1), []
    for at, key_hash in enumerate(keys.hashes):
        if not intake.stage_key(stream.tables, key_hash):
            rows[at] = staged[0]["key_row"]
        ranked = learner.predict(staged, top_k)
        steps.append((ranked, prospects.of_staged(ranked[0]) if ranked else Prospect([], [], 0)))

    seconds = np.full((2, len(keys), len(PERCENTILES)), np.nan)
    if tables:
        learning.forecast_keys(tables, rows, *seconds)
    last_tokens = np.where(rows >= 0, stream.tables.contexts["window"][rows, 0], 0).tolist()
    times = np.where(rows >= 0, stream.key_times["last"][rows], np.nan)
    times[~stream.key_times["known"][rows]] = np.nan
    return [
        Forecast(
            key,
            row < 0,
            names[last] if last > END_ID else None,
            None if math.isnan(time) else time,
            tuple(waits),
            tuple(remainders),
            [Prediction(names[token], chance) for token, chance in ranked],
            [names[token] for token in prospect.path],
            {names[token]: chance for token, chance in prospect.outcomes if token > END_ID},
        )
        for key, row, last, time, waits, remainders, (ranked, prospect) in zip(
            keys, rows.tolist(), last_tokens, times.tolist(), *seconds.tolist(), steps, strict=True
        )
    ]
