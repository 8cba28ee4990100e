"""Finds the keys that began before an export's window, or go on after it.

A key whose first event is "Ship", two days into the window, was cut off if keys wait that long before "Ship"
more often than they really start with it. Real starts are counted among the later half of the keys, less
those that the longest waits explain. Ends are found in the same way, with time running backwards.
"""

from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import Mask
from reverie.clients.sinks.rounds import groups, numbered
from reverie.substrate import Events
from reverie.substrate.compiled import Array

_STRAY_SHARE = 0.0005  # of the times at each end may be strays...
_NEAR = 0.01  # ...if they are further from the rest than this share of its span
_WAIT_MARGIN = 2.0  # a window shows too few of the long waits, as it cuts those off most often
# An export of whole keys has a few odd ones near its edges too. A cut gives many, for the keys open at once.
_MIN_CUT_KEYS, _MIN_CUT_SHARE = 2, 0.1


class Cuts(NamedTuple):
    """Places among the events."""

    starts: Array  # first events that are not their keys' first
    ends: Array  # ENDs that come only because the input stops


def find_cuts(events: Events, fresh: Mask) -> Cuts:
    """`fresh` marks the first event of each key. Without times, the order of the events stands for them."""
    assert events.keys is not None
    is_timed = events.times is not None and not np.isnan(events.times).all()
    times = events.times if events.times is not None and is_timed else np.arange(float(len(events)))
    opens, closes = _window(times)
    keys = numbered(events.keys.hashes)[1].astype(np.int64)
    order = np.sort(keys * len(events) + np.arange(len(events))) % len(events)
    keys, times, is_end, is_first = keys[order], times[order], events.tokens.ends[order], fresh[order]
    tokens = numbered(events.tokens.hashes)[1][order]

    goes_on = (np.diff(keys) == 0) & ~is_first[1:] & ~is_end[:-1]  # from each event to the next
    moves = np.flatnonzero(goes_on & ~is_end[1:] & (np.diff(times) >= 0))
    waits = times[moves + 1] - times[moves]
    is_placed = (times >= opens) & (times <= closes)
    firsts = np.flatnonzero(is_first & ~is_end & is_placed)
    lasts = np.flatnonzero(goes_on & is_placed[:-1] & is_end[1:] & (np.diff(keys, append=-1) != 0)[1:])
    span = closes - opens
    is_late_start = _are_cut(tokens[firsts], times[firsts] - opens, tokens[moves + 1], waits, span)
    is_early_end = _are_cut(tokens[lasts], closes - times[lasts], tokens[moves], waits, span)
    return Cuts(order[firsts[is_late_start]], order[lasts[is_early_end] + 1])


def _window(times: Array) -> tuple[float, float]:
    """The first and the last time, but for strays such as a mistyped year."""
    low, high = np.nanquantile(times, [_STRAY_SHARE, 1 - _STRAY_SHARE], method="nearest")
    near = times[(times >= low - _NEAR * (high - low)) & (times <= high + _NEAR * (high - low))]
    return near.min(), near.max()


def _are_cut(tokens: Array, distances: Array, waiting_tokens: Array, waits: Array, span: float) -> Mask:
    """Of keys that start with `tokens`, so far into the window. `waits` are those seen before any token."""
    is_cut = np.zeros(len(tokens), np.bool_)
    if not (len(tokens) and len(waits) and span > 0):
        return is_cut
    count = int(max(tokens.max(), waiting_tokens.max())) + 1
    middle = np.median(distances)
    cut_later = np.bincount(waiting_tokens, np.clip(_WAIT_MARGIN * waits - middle, 0, span) / span, count)
    started_later = np.bincount(tokens[distances >= middle], minlength=count)
    real_starts = (2 * (started_later - cut_later)).clip(min=0).astype(np.int64)
    # If more waits than it has real starts are this long, a key at this distance was more likely cut off.
    reach, waits_of = np.full(count, -np.inf), groups(waiting_tokens, waits, count)
    for token in np.unique(tokens).tolist():
        if (rank := len(waits_of[token]) - 1 - real_starts[token]) >= 0:
            reach[token] = _WAIT_MARGIN * np.partition(waits_of[token], rank)[rank]
    is_cut = distances <= reach[tokens]
    open_at_once = np.minimum(waits, span).sum() / span
    return is_cut & bool(is_cut.sum() >= max(_MIN_CUT_KEYS, _MIN_CUT_SHARE * open_at_once))
