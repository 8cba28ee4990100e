"""The part that forecasts, and that finds overdue keys."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from reverie.substrate.alerts.notices import OverdueKey
from reverie.substrate.columns import Numbers
from reverie.substrate.compiled import Array, reserve
from reverie.substrate.learner import Learner
from reverie.substrate.meanings import DEADLINE
from reverie.substrate.options import Options
from reverie.substrate.part import Part, Stride
from reverie.substrate.results import Forecast
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import END_ID
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts
from reverie.substrate.timing import precedents, watching
from reverie.substrate.timing.forecasts import Forecaster, Waits
from reverie.substrate.timing.generation import sample_continuation
from reverie.substrate.timing.overdue import Overdue
from reverie.substrate.timing.precedents import KEY_SITUATION, NEVER, SITUATION
from reverie.substrate.timing.questions import Keys
from reverie.substrate.timing.situations import Attributes
from reverie.substrate.timing.timers import HEAD, KEY_TIMING, PLACES, PROFILE, Watch, expire
from reverie.substrate.tokens import Token

_OVERDUE_SHARE = 0.5  # of the key alert budget
_FIRST_ALLOWANCE = 10.0  # overdue keys, before any budget has been earned
_PROFILES_PER_MB, _LEAST_PROFILES, _MAX_PROFILES = 4, 32, 4096
_MAX_CLOCK_SECONDS = 1e12  # far beyond this, adding seconds would not move a timer
_NO_DEADLINES, _NO_SITUATIONS, _NO_PLACES = np.zeros(0), np.zeros(0, SITUATION), np.zeros(0, np.int64)


class Timing(Part):
    """Its timers do nothing until the stream has had a time, and its precedents until it has had a key."""

    def __init__(self, options: Options, stream: Stream, learner: Learner) -> None:
        self._stream, self._learner = stream, learner
        profiles = min(
            max(_PROFILES_PER_MB << (options.scale_mb.bit_length() - 1), _LEAST_PROFILES), _MAX_PROFILES
        )
        self._watch = Watch(
            np.zeros(1, HEAD), reserve(profiles, PROFILE), stream.key_table("key_timing", KEY_TIMING)
        )
        self._head, self._overdue = self._watch.head[0], Overdue(stream, self._watch)
        self._head["clock"], self._head["allowance"] = NEVER, _FIRST_ALLOWANCE
        self._key_budget = _OVERDUE_SHARE * options.key_alert_budget
        self._precedents = precedents.new_precedents(
            precedents.ring_rows(options.scale_mb),
            stream.key_table("key_situations", KEY_SITUATION),
            stream.tables.vocabulary.rows,
        )
        self._forecaster = Forecaster(stream, learner, self._precedents, self._watch)
        self._precedents_head = self._precedents.head[0]
        self.notices: list[OverdueKey] = []

    @property
    def _started(self) -> bool:
        return bool(self._head["clock"] > NEVER)

    def observe(self, stride: Stride) -> None:
        if len(stride.stamps):
            self._run_timers(stride)
        elif (
            stride.events.keys is None
            and not self._precedents_head["started"]
            and END_ID not in stride.rows["token"]
        ):
            return
        given = stride.attributes
        places = np.full(len(given.names), -1) if given.names else _NO_PLACES
        attributes = Attributes(given.hashes, given.numeric, given.values, places)
        if stride.forecast:
            self._record_and_forecast(stride, attributes)
        else:
            inputs = precedents.Inputs(stride.rows, stride.stamps, stride.first, attributes)
            precedents.record(self._precedents, inputs, stride.learn, _NO_SITUATIONS)

    def _run_timers(self, stride: Stride) -> None:
        self._head["learn"], self._head["normal"] = stride.learn, stride.normal
        deadlines = stride.events.attributes.get(DEADLINE)
        deadlines = (
            np.array(deadlines[stride.first :][: len(stride.rows)])
            if isinstance(deadlines, np.ndarray)
            else _NO_DEADLINES
        )
        inputs, done = watching.Inputs(stride.rows, stride.stamps, stride.first, stride.sources, deadlines), 0
        while done < len(stride.stamps):
            timers, stop = self._overdue.timers(), self._overdue.resume(stride, done)
            if stop > done:
                done, overdue = watching.observe(self._watch, timers, inputs, done, stop, self._key_budget)
                self._report(overdue, stride.position + done)

    def _record_and_forecast(self, stride: Stride, attributes: Attributes) -> None:
        """In runs that pass no checkpoint. An event adds two precedents at most."""
        done, scores = 0, stride.scores
        while done < len(stride.rows):
            room = precedents.checkpoints(self._precedents)[2] - 1 - int(self._precedents_head["rows"])
            span = slice(done, done + max(room // 2, 1) if stride.learn else None)
            rows, stamps, first = stride.rows[span], stride.stamps[span], stride.first + done
            situations = np.zeros(len(rows), SITUATION)
            inputs = precedents.Inputs(rows, stamps, first, attributes)
            precedents.record(self._precedents, inputs, stride.learn, situations)
            steps = np.flatnonzero(rows["token"] != END_ID)
            times = stamps["time"][steps] if len(stamps) else np.full(len(steps), np.nan)
            asked = Keys(rows["text"][steps], situations["codes"][steps], times, np.zeros(len(steps)))
            waits, remainders = self._forecaster.questions().seconds(asked)
            scores.remaining_seconds[first : first + len(rows)] = 0.0
            scores.next_seconds[first + steps], scores.remaining_seconds[first + steps] = waits, remainders
            done += len(rows)

    def advance(self, time: float) -> None:
        if self._started:
            self._precedents_head["now"] = time
        if self._started and time >= self._head["clock"]:
            self._head["clock"] = time
            self._report(expire(self._watch, self._overdue.timers()), self._stream.position)

    def _report(self, overdue: int, position: int) -> None:
        if overdue:
            self.notices += self._overdue.notices(overdue, position)

    def next_due(self) -> float | None:
        due = float(self._overdue.timers().earliest[1]) if self._started else math.inf
        return due if due < math.inf else None

    def pause(self, sources: Sequence[str], lost: bool) -> None:
        if self._started:
            self._overdue.pause(sources, lost)

    def forecasts(self, keys: Texts, top_k: int) -> list[Forecast]:
        return list(self._forecaster.forecasts(keys, top_k))

    def waits(self, keys: Texts) -> Waits:
        return self._forecaster.waits(keys)

    def chance(self, keys: Texts, reach: Texts, within_seconds: Numbers) -> Numbers:
        """`reach` holds one token, and `within_seconds` a number for each key, which may be infinite."""
        return self._forecaster.chances(keys, int(reach.hashes[0]), within_seconds)

    def generate(self, context: Texts, length: int, seed: int) -> Sequence[Token]:
        tokens = sample_continuation(self._stream, self._learner, context, length, seed)
        return [self._stream.token(token) for token in tokens]

    def forget(self, keys: Texts) -> None:
        precedents.forget(self._precedents, keys.hashes)
        self._forecaster.start_over()

    def _first_places(self, profiles: Array) -> Array:
        return np.asarray(profiles["token"] >> 1, np.int64)

    def save(self) -> Iterator[Chunk]:
        """Each profile says how far it lay from its first place, which holds in a larger table too."""
        if self._started:
            profiles = self._watch.profiles
            places = np.flatnonzero(profiles["uses"])
            yield from chunks_of("timing", self._watch.head)
            yield from chunks_of(
                "timing_profile_steps", (places - self._first_places(profiles[places])) % len(profiles)
            )
            yield from chunks_of("timing_profiles", profiles[places])
        yield from precedents.save(self._precedents)

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        if reader.has("timing"):
            profiles = self._watch.profiles
            reader.into("timing", self._watch.head)
            require(abs(self._head["clock"]) < _MAX_CLOCK_SECONDS, "clock of timing")
            steps = reader.table("timing_profile_steps", np.int64, len(profiles))
            stored = np.zeros(len(steps), PROFILE)
            reader.into("timing_profiles", stored)
            require(((steps >= 0) & (steps < PLACES)).all(), "places of timing profiles")
            profiles[(self._first_places(stored) + steps) % len(profiles)] = stored
        precedents.load(self._precedents, reader)
