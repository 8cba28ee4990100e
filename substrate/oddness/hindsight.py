"""Scores each key against all the others, later ones included. A substrate knows only the earlier."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reverie.substrate.compiled import Array, layout
from reverie.substrate.compiler.bundles import members
from reverie.substrate.events import Events
from reverie.substrate.oddness import scoring
from reverie.substrate.oddness.counts import new_counts, place, used
from reverie.substrate.oddness.oddness import Oddness
from reverie.substrate.oddness.steps import KEY_STATE
from reverie.substrate.part import AttributeTable
from reverie.substrate.stream import clock
from reverie.substrate.stream.rows import EVENT
from reverie.substrate.stream.texts import Texts

MAX_OPEN_KEYS = 1 << 20  # are carried from one round to the next; the steps of any others go unjudged
_SCALE_MB = 2048  # gives the counts 28 MB
_CHUNK_EVENTS = 1 << 13  # are staged at a time
_COUNT, _JUDGE, _LEAVE_OUT = np.array([1]), np.array([0]), np.array([-1, 0, 1])


PLACE = layout(source="u8", line="i8", time="f8")  # of a finding; 0, 0 and NaN where not known


class KeyColumns(NamedTuple):
    hashes: Array
    states: Array  # KEY_STATE, after its last event
    times: Array  # KEY_TIMES
    places: Array

    @staticmethod
    def blank(hashes: Array) -> "KeyColumns":
        places = np.zeros(len(hashes), PLACE)
        places["time"] = np.nan
        return KeyColumns(
            hashes, np.zeros(len(hashes), KEY_STATE), np.zeros(len(hashes), clock.KEY_TIMES), places
        )


@dataclass(slots=True, eq=False)
class Verdicts:
    """One for each key of a round, and one more each time that it starts again after its END."""

    events: Events
    order: Array  # the places of the events, key by key
    bounds: Array  # verdict `i` is of `order[bounds[i] : bounds[i + 1]]`
    keys: Texts
    columns: KeyColumns

    @property
    def ended(self) -> Array:
        return self.events.tokens.ends[self.order[self.bounds[1:] - 1]]  # type: ignore[no-any-return]

    @property
    def steps_before(self) -> Array:
        """How many events each key had had before this round."""
        return self.columns.states["length"] - np.diff(self.bounds)  # type: ignore[no-any-return]


class Hindsight:
    """Takes a stream in rounds. Each key is judged by all other keys' events up to the end of its round.

    It starts from what `known` has counted. With `learn=False` that is all that keys are judged by.
    """

    def __init__(self, known: Oddness | None = None, learn: bool = True) -> None:
        rows = [used(table) for table in members(known.counts).values()] if known else []
        self._counts = new_counts(max(_SCALE_MB, known.scale_mb if known else 0))
        for table, own in zip(members(self._counts).values(), rows, strict=False):
            place(table, own)
        self._learn = learn or not any(map(len, rows))
        self._open = KeyColumns.blank(np.zeros(0, np.uint64))
        if known:
            hashes, states, times = known.open_keys()
            self._open = KeyColumns.blank(hashes)._replace(states=states, times=times)
        self._clock = np.zeros(1, clock.CLOCK)

    def judge(self, events: Events, keys: Texts, fresh: Array) -> Verdicts:
        """One round, of at least one event. `fresh` is as in their scores."""
        numbers = keys.column().indexes.astype(np.int64)
        order = np.sort(numbers * len(events) + np.arange(len(events))) % len(events)  # a quick stable sort
        first_of_key = np.diff(numbers[order], prepend=-1) != 0
        starts = np.flatnonzero(first_of_key | np.roll(events.tokens.ends[order], 1))
        firsts, bounds = order[starts], np.append(starts, len(events))
        verdicts = Verdicts(events, order, bounds, keys[firsts], KeyColumns.blank(keys.hashes[firsts]))
        starting = np.zeros(len(events), np.bool_)
        starting[firsts] = fresh[firsts]
        # A substrate that had no room for a key takes it for a new one.
        starting[firsts[self._resume(verdicts.columns, np.flatnonzero(first_of_key[starts]))]] = False
        stamps = self._stamps(verdicts, starting)
        for changes in (_COUNT, _LEAVE_OUT) if self._learn else (_JUDGE,):
            self._score(verdicts, starting, stamps, changes)
        _place_findings(verdicts, stamps)
        staying = ~verdicts.ended
        both = (
            np.concatenate([old, new[staying]]) for old, new in zip(self._open, verdicts.columns, strict=True)
        )
        self._open = KeyColumns(*(column[-MAX_OPEN_KEYS:] for column in both))
        return verdicts

    def _resume(self, columns: KeyColumns, candidates: Array) -> Array:
        """Move the keys that were open into their rows, and return those."""
        _, held, found = np.intersect1d(self._open.hashes, columns.hashes[candidates], True, True)
        for new, old in zip(columns, self._open, strict=True):
            new[candidates[found]] = old[held]
        self._open = KeyColumns(*(np.delete(column, held) for column in self._open))
        return candidates[found]

    def _stamps(self, verdicts: Verdicts, fresh: Array) -> Array:
        events, key_times = verdicts.events, verdicts.columns.times
        if events.times is None:
            return np.zeros(0, clock.STAMP)
        key_rows = np.empty(len(events), np.uint32)
        key_rows[verdicts.order] = np.repeat(np.arange(len(key_times)), np.diff(verdicts.bounds))
        stamps, staged = np.zeros(len(events), clock.STAMP), np.zeros(_CHUNK_EVENTS, EVENT)
        for start in range(0, len(events), _CHUNK_EVENTS):
            span, rows = slice(start, start + _CHUNK_EVENTS), staged[: len(events) - start]
            rows["key_row"], rows["fresh"] = key_rows[span], fresh[span]
            clock.stamp(self._clock, key_times, rows, np.array(events.times[span]), stamps[span])
        return stamps

    def _score(self, verdicts: Verdicts, fresh: Array, stamps: Array, changes: Array) -> None:
        """A few whole keys at a time. The states are kept from the turn that changes no count, if any."""
        bounds, cuts = verdicts.bounds, np.arange(0, len(verdicts.order) + _CHUNK_EVENTS, _CHUNK_EVENTS)
        cuts = np.unique(np.minimum(np.searchsorted(bounds, cuts), len(bounds) - 1)).tolist()
        for low, high in pairwise(cuts):
            places = verdicts.order[bounds[low] : bounds[high]]
            events, rows = verdicts.events[places], np.zeros(len(places), EVENT)
            key_rows = np.repeat(np.arange(high - low), np.diff(bounds[low : high + 1]))
            rows["text"], rows["fresh"], rows["key_row"] = events.tokens.hashes, fresh[places], key_rows
            table, states = (
                AttributeTable.of(events),
                np.tile(verdicts.columns.states[low:high], (len(changes), 1)),
            )
            own_stamps = scoring.without_work(stamps[places], events, 0) if len(stamps) else stamps
            attributes = table.hashes, table.numeric, table.values
            unused = np.empty(len(rows), np.float32), np.empty(len(rows), np.uint8)
            scoring.score(self._counts, states, changes, rows, own_stamps, attributes, 0, *unused)
            if 0 in changes:
                verdicts.columns.states[low:high] = states[list(changes).index(0)]


def _place_findings(verdicts: Verdicts, stamps: Array) -> None:
    steps, events = verdicts.columns.states["step"] - verdicts.steps_before, verdicts.events
    own = np.flatnonzero(steps >= 0)  # the others came in an earlier round
    at, places = verdicts.order[verdicts.bounds[own] + steps[own]], verdicts.columns.places
    places["source"][own], places["line"][own] = events.places.hashes[at], events.line_numbers[at]
    places["time"][own] = stamps["time"][at] if len(stamps) else np.nan
