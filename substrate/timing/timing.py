"""The part that forecasts, and that finds overdue keys."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from reverie.substrate.alerts.notices import Notice
from reverie.substrate.columns import Numbers
from reverie.substrate.learner import Learner
from reverie.substrate.options import Options
from reverie.substrate.part import Part, Stride
from reverie.substrate.results import Forecast
from reverie.substrate.snapshot import Chunk, Reader, require
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts
from reverie.substrate.timing import learning, persistence
from reverie.substrate.timing.features import Attributes
from reverie.substrate.timing.forecasts import chances, forecast_all
from reverie.substrate.timing.generation import sample_continuation
from reverie.substrate.timing.overdue import Overdue
from reverie.substrate.timing.state import KEY_TIMING, NEVER, new_tables
from reverie.substrate.timing.timers import expire
from reverie.substrate.tokens import Token

_OVERDUE_SHARE = 0.5  # of the key alert budget


class Timing(Part):
    """It does nothing, and holds nothing, until the stream has had a time."""

    def __init__(self, options: Options, stream: Stream, learner: Learner) -> None:
        self._stream, self._learner = stream, learner
        keys = stream.key_table("key_timing", KEY_TIMING)
        self._tables = new_tables(options.scale_mb, keys, stream.tables.vocabulary.rows)
        self._head, self._overdue = self._tables.head[0], Overdue(stream, self._tables)
        self._key_budget = _OVERDUE_SHARE * options.key_alert_budget
        self.notices: list[Notice] = []

    @property
    def _started(self) -> bool:
        return bool(self._head["clock"] > NEVER)

    def observe(self, stride: Stride) -> None:
        count, first, given = len(stride.stamps), stride.first, stride.attributes
        if not count:
            return
        self._head["learn"], self._head["normal"] = stride.learn, stride.normal
        attributes = Attributes(given.hashes, given.numeric, given.values, np.full(len(given.names), -1))
        inputs = learning.Inputs(stride.rows, stride.stamps, first, stride.sources, attributes)
        seconds = stride.scores.next_seconds, stride.scores.remaining_seconds
        done = 0
        while done < count:
            timers, stop = self._overdue.timers(), self._overdue.resume(stride, done)
            if stop > done:
                done, overdue = learning.observe(
                    self._tables, timers, inputs, *seconds, done, stop, self._key_budget
                )
                self._report(overdue, stride.position + done)

    def advance(self, time: float) -> None:
        if self._started and time >= self._head["clock"]:
            self._head["clock"], tables = time, self._tables
            self._report(
                expire(self._overdue.timers(), tables.keys, tables.profiles, tables.head),
                self._stream.position,
            )

    def _report(self, overdue: int, position: int) -> None:
        if overdue:
            self.notices += self._overdue.notices(overdue, position)

    def next_due(self) -> float | None:
        due = float(self._overdue.timers().earliest[1]) if self._started else math.inf
        return due if due < math.inf else None

    def pause(self, sources: Sequence[str], lost: bool) -> None:
        if self._started:
            self._overdue.pause(sources, lost)

    def accept(self, subject: int) -> None:
        self._overdue.accept(subject)

    def forecasts(self, keys: Texts, top_k: int) -> list[Forecast]:
        return forecast_all(self._stream, self._learner, self._tables, keys, top_k)

    def chance(self, keys: Texts, reach: Texts, within_seconds: Numbers) -> Numbers:
        """`reach` holds one token, and `within_seconds` a number for each key, which may be infinite."""
        return chances(
            self._stream, self._tables, keys, self.forecasts(keys, 1), next(iter(reach)), within_seconds
        )

    def generate(self, context: Texts, length: int, seed: int) -> Sequence[Token]:
        tokens = sample_continuation(self._stream, self._learner, context, length, seed)
        return [self._stream.token(token) for token in tokens]

    def forget(self, keys: Texts) -> None:
        if self._started:
            samples = self._tables.samples
            samples[np.isin(samples["key"], keys.hashes)] = np.zeros((), samples.dtype)

    def save(self) -> Iterator[Chunk]:
        if self._started:
            yield from persistence.save(self._tables)

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        if reader.has("timing"):
            persistence.load(self._tables, reader)
        require((self._tables.keys["age_seconds"][self._stream.open_rows()] >= 0).all(), "ages of keys")
