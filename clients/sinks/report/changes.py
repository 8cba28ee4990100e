"""Finds the tokens that appeared, vanished, or grew or shrank as a share of all events, and when."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_CANDIDATES = 2000  # the commonest tokens are looked at
MIN_EVIDENCE = 20.0  # twice a log-likelihood ratio: chance reaches it in about one token of a thousand
MIN_FURTHER_EVIDENCE = 8.0  # for another turn of a token that has surely changed, of which there are few
MIN_RATIO = 2.0  # a smaller change of share is not worth a manager's time
MIN_SIDE = 0.1  # of the events must lie on each side of a change: a log's ends hold only parts of its cases
MIN_COUNT = 5
CHI_SQUARED_MEDIAN = 0.455  # a median of squared differences is not moved by the change itself

Floats = NDArray[np.float64]


class Turn(NamedTuple):
    kind: Literal["appears", "grows", "shrinks", "stops"]
    period: int  # the first after the change; for "stops", the last with the token
    before: float  # its share of the events
    after: float
    evidence: float


class Change(NamedTuple):
    token: int  # its row in the counts
    turns: list[Turn]


def find_changes(counts: Floats, events: Floats) -> list[Change]:
    """From counts by token and period, and the events of each period. The surest come first."""
    totals = counts.sum(axis=1)
    candidates = np.argsort(-totals, kind="stable")[:MAX_CANDIDATES]
    changes = [
        Change(row, _turns(counts[row], events)) for row in candidates[totals[candidates] >= MIN_COUNT]
    ]
    return sorted((each for each in changes if each.turns), key=_weight, reverse=True)


def _weight(change: Change) -> float:
    return sum(turn.evidence for turn in change.turns)


def _turns(counts: Floats, events: Floats) -> list[Turn]:
    first, last = np.flatnonzero(counts)[[0, -1]]
    active = slice(first, last + 1)
    share, least = counts.sum() / events[active].sum(), MIN_SIDE * events.sum()
    shift = _shift(counts[active], events[active]) if events[active].sum() >= 2 * least else None
    turns = [shift._replace(period=first + shift.period)] if shift else []
    spread = _dispersion(counts[active], events[active])

    def evidence(without: Floats) -> float:
        """That it was not just by chance that the token was not among these events."""
        gain = 2 * counts.sum() * np.log1p(without.sum() / events[active].sum())
        return float(gain / spread) if without.sum() >= least else 0.0

    appears = Turn("appears", first, 0.0, share, evidence(events[:first]))
    stops = Turn("stops", last, share, 0.0, evidence(events[last + 1 :]))
    turns = [appears, *turns, stops]
    if max(turn.evidence for turn in turns) < MIN_EVIDENCE:
        return []
    return [turn for turn in turns if turn.evidence >= MIN_FURTHER_EVIDENCE]


def _shift(counts: Floats, events: Floats) -> Turn | None:
    """The best way to cut the periods in two, each with a share of its own, if that is sure and large."""
    had, seen = np.cumsum(counts)[:-1], np.cumsum(events)[:-1]
    cuts = np.flatnonzero(np.minimum(seen, events.sum() - seen) >= MIN_SIDE * events.sum())
    if not len(cuts):
        return None
    sides = np.array([had[cuts], counts.sum() - had[cuts]])
    shares = sides / np.array([seen[cuts], events.sum() - seen[cuts]])
    gains = 2 * (sides * np.log(shares * events.sum() / counts.sum())).sum(axis=0)
    best = gains.argmax()
    before, after = shares[:, best]
    evidence = gains[best] / _dispersion(counts, events)
    high = slice(cuts[best] + 1, None) if after > before else slice(cuts[best] + 1)
    lasts = np.median(counts[high] - np.sqrt(before * after) * events[high]) >= 0  # it is no mere burst
    if not lasts or max(before, after) < MIN_RATIO * min(before, after):
        return None
    return Turn("grows" if after > before else "shrinks", cuts[best] + 1, before, after, evidence)


def _dispersion(counts: Floats, events: Floats) -> float:
    """How many times more a share varies between neighbouring periods than chance would make it."""
    counts, events = counts[events > 0], events[events > 0]
    both, part = counts[1:] + counts[:-1], events[1:] / (events[1:] + events[:-1])
    some = both > 0
    squares = (counts[1:] - both * part)[some] ** 2 / (both * part * (1 - part))[some]
    return max(float(np.median(squares)) / CHI_SQUARED_MEDIAN, 1.0) if some.any() else 1.0
