"""Follows keys back through the replay buffer, further than a window shows."""

from typing import NamedTuple

import numpy as np

from reverie.substrate.compiled import Array, Record, copy_items, index, inline, kernel, signed
from reverie.substrate.stream.intake import Tables, hold
from reverie.substrate.stream.rows import END_ID, HELD, UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.strings import find as find_string

_MAX_STRETCHES, _MAX_LENGTH = 1024, 1024
_ITERATIONS = 40


class Stretches(NamedTuple):
    # For each stretch, the event that followed it.
    answers: Array
    surprises: Array
    # For each token in a stretch, latest first: that stretch's number, and its own place in `tokens`.
    owners: Array
    codes: Array
    tokens: Array


@kernel
def _link(replay: Array, rows: Array, latest: Array, before: Array) -> None:
    """For each event, find the one before it in its key, or -1. `latest` is a hash table, all -1."""
    for at in range(len(rows)):
        event, before[at] = replay[index(rows[at])], -1
        place = signed(event.key >> np.uint64(8)) & (len(latest) - 1)
        while latest[place] >= 0 and replay[index(rows[latest[place]])].key != event.key:
            place = (place + 1) & (len(latest) - 1)
        if latest[place] >= 0 and event.length != 0:
            earlier = replay[index(rows[latest[place]])]
            before[at] = latest[place] if earlier.token == event.window[0] else -1
        latest[place] = at


def _links(replay: Array, rows: Array) -> Array:
    before = np.empty(len(rows), np.int32)
    _link(replay, rows, np.full(2 << len(rows).bit_length(), -1, np.int32), before)
    return before


@kernel
def _walk(replay: Array, rows: Array, before: Array, ends: Array, anchor: int, entries: Array) -> int:
    """Write a stretch's number and a token into each row of `entries`. Returns how many were filled."""
    count = 0
    for number in range(len(ends)):
        at, length = signed(before[ends[number]]), 0
        while at >= 0 and length < _MAX_LENGTH and count < len(entries):
            token = replay[index(rows[at])].token
            if token == anchor and length:
                break
            if token > END_ID and token != anchor:
                entries[count, 0], entries[count, 1] = number, token
                count += 1
            at, length = signed(before[at]), length + 1
    return count


def find(replay: Array, rows: Array, anchor: int) -> Stretches:
    """The newest stretches of these events, given oldest first. Those that end with END are whole keys."""
    closing = replay["token"][rows] if anchor == END_ID else replay["window"][rows, 0]
    ends, entries = np.flatnonzero(closing == anchor)[-_MAX_STRETCHES:], np.empty((len(rows), 2), np.int64)
    count = _walk(replay, rows, _links(replay, rows), ends, anchor, entries) if len(ends) else 0
    tokens, codes = np.unique(entries[:count, 1], return_inverse=True)
    last = rows[ends]
    return Stretches(
        replay["token"][last], replay["surprise"][last], entries[:count, 0].copy(), codes, tokens
    )


def fit_weights(found: Stretches, scales: Array) -> Array:
    """Weights of the tokens that make each stretch add up most nearly to 1. Those with no scale stay 0.

    This is least squares by conjugate gradients. Its sums are all taken in order, so that results repeat.
    """
    owners, codes, weights = found.owners, found.codes, np.zeros(len(scales))
    residual = np.bincount(codes).astype(np.float64)
    direction = scales * residual
    first_size = size = (direction * residual).cumsum()[-1]
    for _ in range(_ITERATIONS):
        sums = np.bincount(owners, direction[codes])
        step = size / (sums * sums).cumsum()[-1]
        weights += step * direction
        residual -= step * np.bincount(codes, sums[owners])
        last_size, size = size, (scales * residual * residual).cumsum()[-1]
        if size < 1e-7 * first_size:
            break
        direction = scales * residual + size / last_size * direction
    return weights


@inline
def _hold_window(context: Record, sets: Array) -> None:
    for place in range(HELD):
        context.held[place] = UNKNOWN
    for back in range(WINDOW - 1, -1, -1):
        hold(context.held, signed(context.window[back]), signed(sets[context.window[back]]))


@kernel
def _hold_afresh(tables: Tables, replay: Array, rows: Array, before: Array) -> None:
    for key_row in range(tables.keys.head[0].count):
        _hold_window(tables.contexts[key_row], tables.sets)
    for at in range(len(rows)):
        event = replay[index(rows[at])]
        if before[at] < 0:
            _hold_window(event, tables.sets)
        else:
            copy_items(event.held, replay[index(rows[before[at]])].held)
            hold(event.held, signed(event.window[0]), signed(tables.sets[event.window[0]]))
        key_row = find_string(tables.keys, event.key)
        if key_row >= 0:
            key = tables.contexts[key_row]
            if key.length == event.length + 1 and key.window[0] == event.token:
                copy_items(key.held, event.held)
                hold(key.held, signed(event.token), signed(tables.sets[event.token]))


def hold_afresh(stream: Stream) -> None:
    """After a set has changed, give replayed events and open keys the tokens that they would have held."""
    rows = np.arange(max(stream.learned - len(stream.replay), 0), stream.learned) % len(stream.replay)
    _hold_afresh(stream.tables, stream.replay, rows, _links(stream.replay, rows))
