"""The precedents: a ring of recent events, each with its situation and a link to its key's next event.

They are all that forecasts store. Links only point forward, so a precedent keeps its whole future until it is
overwritten. Where keys outlast the ring, only a random share of them is kept, so that it spans their lives.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import Hash, mix
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    copy_items,
    flag,
    index,
    inline,
    kernel,
    layout,
    reserve,
    signed,
)
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import END_ID, START
from reverie.substrate.stream.texts import EMPTY_HASH
from reverie.substrate.timing import situations
from reverie.substrate.timing.situations import CODES, FEATURES, FIRST_ATTRIBUTE, NAMED_FEATURE, Attributes

NEVER = -1e18  # earlier than any time, yet finite as all that is stored must be
UNKNOWN_HASH, START_HASH = np.uint64(0), np.uint64(START)  # of steps that are not known; of a key's start

_ROWS_PER_MB, _LEAST_ROWS, _MAX_ROWS = 512, 2048, 1 << 17
_SPANNED_SHARE = 0.4  # of the ring, by a long key
_YOUTH_MARGIN = 3.0
_SPAN_STEP, _LONG_KEYS = 0.05, 0.1  # how fast the span of long keys is followed, and their share of all keys
_RUN_EVENTS, _OWN_SHARE = 32, 1 / 16  # a log's own stream is kept in runs, and seldom once there are cases
_LOTS, _THINNING = 1 << 16, 1.5  # a key is given up if its lot is this many times too high to be drawn now
_CHECKPOINT_BITS, _SPARE_DIVISOR = 4, 8

PRECEDENT = layout(
    key="u8",
    token="u8",
    time="f8",  # NEVER if it is not known
    ahead="i4",  # rows to its key's next event, or 0. Below 0, the rows until its key was no longer followed.
    timed_out="?",  # an END with no time of its own: `time` is when it came
    thinned="?",  # its key was no longer followed because its lot had become too high
    lot="u2",  # its key's, which is random: the keys with the lowest are kept
    codes=CODES,
)
SITUATION = layout(codes=CODES)
KEY_SITUATION = layout(
    last_row="i8",  # the number of its last precedent, or 0 if it is not followed
    first_event="i8",
    codes=CODES,
)
HEAD = layout(
    rows="i8",  # the number of the last precedent
    events="i8",  # that were learned
    span="f8",  # about how many events come while a long key is open
    now="f8",
    started="?",
)


class Precedents(Bundle):
    head: Array
    ring: Array
    named: Array
    keys: Array
    vocabulary: Array


class Inputs(NamedTuple):
    """Some events of a stride. `first` is the place of `events[0]` among the attributes' values."""

    events: Array
    stamps: Array  # or empty
    first: int
    attributes: Attributes


def ring_rows(scale_mb: int) -> int:
    return min(max(_ROWS_PER_MB << (scale_mb.bit_length() - 1), _LEAST_ROWS), _MAX_ROWS)


def new_precedents(rows: int, keys: Array, vocabulary: Array) -> Precedents:
    head, named = np.zeros(1, HEAD), np.zeros(FEATURES - FIRST_ATTRIBUTE, NAMED_FEATURE)
    head["now"] = NEVER
    return Precedents(head, reserve(rows, PRECEDENT, in_order=True), named, keys, vocabulary)


def checkpoints(precedents: Precedents) -> tuple[int, int, int]:
    """Forecasts use the rows after the first number and up to the second, until there are the third.

    So what is worked out from them lasts for a while, and yet does not depend on when it was asked for.
    """
    rows, size = int(precedents.head["rows"][0]), len(precedents.ring)
    step = min(1 << max(rows.bit_length() - 1 - _CHECKPOINT_BITS, 0), size // _SPARE_DIVISOR)
    last = rows - rows % step
    return max(last - size + size // _SPARE_DIVISOR, 0), last, last + step


@inline
def _lot(number: int) -> int:
    return signed(mix(index(number)) >> index(48))


@inline
def _drawn_lots(head: Record, size: int) -> float:
    if head.rows <= size or not head.span:
        return float(_LOTS)
    # While long keys are about as old as the stream, longer ones have yet to end.
    span = head.span * (1 + _YOUTH_MARGIN * min(head.span / head.events, 1.0) ** 3)
    return float(_LOTS * min(_SPANNED_SHARE * size / span, 1.0))


@inline
def _link(precedents: Precedents, key: Record, sign: int) -> None:
    """Tell a key's last precedent that the next row is its next event or, with -1, that none will be."""
    ring, ahead = precedents.ring, precedents.head[0].rows + 1 - key.last_row
    if key.last_row and 0 < ahead <= len(ring):
        ring[index(key.last_row & (len(ring) - 1))].ahead = sign * ahead
    key.last_row = 0


@inline
def _add(
    precedents: Precedents, key: Record, event: Record, token: Hash, time: float, timed_out: bool
) -> None:
    head, ring = precedents.head[0], precedents.ring
    _link(precedents, key, signed(1))
    head.rows = key.last_row = head.rows + 1
    row = ring[index(head.rows & (len(ring) - 1))]
    row.key, row.token, row.time, row.ahead, row.timed_out = event.key, token, time, 0, timed_out
    row.thinned, row.lot = False, 0 if event.own_stream else _lot(key.first_event)
    copy_items(row.codes, key.codes)


@inline
def _thin(precedents: Precedents, key: Record) -> None:
    """The keys that were drawn before any had shown how long keys are would flush the ring."""
    head, ring = precedents.head[0], precedents.ring
    if _lot(key.first_event) >= _THINNING * _drawn_lots(head, len(ring)):
        if head.rows - key.last_row < len(ring):
            ring[index(key.last_row & (len(ring) - 1))].thinned = True
        _link(precedents, key, signed(-1))


@inline
def _follow_span(head: Record, span: int) -> None:
    step = _SPAN_STEP * (1.0 if span > head.span else -_LONG_KEYS / (1 - _LONG_KEYS))
    head.span = max(head.span * (1 + step) if head.span else span, 1.0)


@kernel
def record(precedents: Precedents, inputs: Inputs, learn: bool, codes: Array) -> None:
    """`codes` gets each event's situation, unless it is empty."""
    head, size = precedents.head[0], len(precedents.ring)
    for at in range(len(inputs.events)):
        event = inputs.events[index(at)]
        key, ends = precedents.keys[event.key_row], event.token == END_ID
        time = inputs.stamps[index(at)].time if len(inputs.stamps) else math.nan
        # Endless text has nothing to forecast.
        head.started |= ends | (event.key != EMPTY_HASH) | (not math.isnan(time))
        if not head.started:
            continue
        head.events += learn
        if event.fresh:
            key.last_row, key.first_event = 0, head.events
            for feature in range(FEATURES):
                key.codes[feature] = 0

        if not learn:
            _link(precedents, key, signed(-1))
        elif event.fresh or (event.own_stream and event.length % _RUN_EVENTS == 0):
            share = _OWN_SHARE if event.own_stream and head.span else 1.0
            if event.resumed or _lot(head.events) >= share * _drawn_lots(head, size):
                _link(precedents, key, signed(-1))
            elif event.fresh:
                _add(precedents, key, event, START_HASH, NEVER, flag(False))
            elif not key.last_row:
                key.last_row = -size  # followed again, with nothing to link to
        elif key.last_row and not event.own_stream:
            _thin(precedents, key)
        if ends and learn and not event.own_stream:
            _follow_span(head, head.events - key.first_event)

        situations.describe_event(key.codes, event, precedents.vocabulary)
        situations.describe_attributes(
            key.codes, precedents.named, inputs.attributes, inputs.first + at, learn
        )
        timed_out = ends and math.isnan(time)
        if not math.isnan(time):
            stamp, head.now = inputs.stamps[index(at)], time
            situations.describe_time(key.codes, stamp)
            if math.isnan(stamp.gap) and stamp.age != 0:  # a late event says nothing of how long things take
                time = math.nan
        if key.last_row:
            time = head.now if timed_out else NEVER if math.isnan(time) else time
            _add(precedents, key, event, event.text, time, timed_out)
        if len(codes):
            copy_items(codes[index(at)].codes, key.codes)


def forget(precedents: Precedents, key_hashes: Array) -> None:
    used = precedents.ring[: precedents.head["rows"][0] + 1]
    used[np.isin(used["key"], key_hashes)] = np.zeros((), PRECEDENT)


def save(precedents: Precedents) -> Iterator[Chunk]:
    """The oldest row comes first, so that they fit a larger ring too."""
    rows, ring = int(precedents.head["rows"][0]), precedents.ring
    if precedents.head["started"][0]:
        yield from chunks_of("precedents_head", precedents.head)
        yield from chunks_of("precedents_attributes", precedents.named)
        split = rows % len(ring) + 1
        for part in (ring[split:], ring[:split]) if rows >= len(ring) else (ring[1:split],):
            yield from chunks_of("precedents", part)


def load(precedents: Precedents, reader: Reader) -> None:
    if reader.has("precedents_head"):
        head, ring = precedents.head, precedents.ring
        reader.into("precedents_head", head)
        rows = int(head["rows"][0])
        require(0 <= rows < 1 << 60 and 0 <= head["events"][0] < 1 << 60, "counts of precedents")
        reader.into("precedents_attributes", precedents.named)
        stored = reader.table("precedents", PRECEDENT, min(rows, len(ring)))
        ring[np.arange(rows + 1 - len(stored), rows + 1) % len(ring)] = stored
