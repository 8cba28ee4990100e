"""Counts, from the events themselves, how often other keys did what an odd key did.

A finding has counts too, but they are of a context that it does not name, and come from tables that drop rare
entries. These can be checked against the input.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from reverie.clients.sinks.rounds import Round, groups, joint, numbered, places_in
from reverie.substrate.compiled import Array
from reverie.substrate.oddness.reasons import KeyReason
from reverie.substrate.stream.texts import END_HASH, Texts, read

_NO_STEPS = KeyReason.ODD_ATTRIBUTE, KeyReason.LONG_WAIT, KeyReason.RARE_STEPS
_PLAINLY_RARE = 0.02  # a step that is this rare after the last token alone needs no longer context

Context = Literal["", "last", "last two", "all"]  # the steps before; the last is in any order
_CONTEXTS: tuple[Context, ...] = ("last", "last two", "last two", "all")


class Recount(NamedTuple):
    alike: int = 0
    total: int = 0
    context: Context = ""
    before_last: int = 0  # the hash of the token before the last; 0 if there was none
    occasion: Literal["", "again", "for the first time"] = ""  # only such steps are counted as alike
    usual_seconds: float = np.nan  # the median of all keys' waits there


def recount(judged: Round, rows: Array) -> list[Recount | None]:
    """For keys that have findings. One whose start is not in the round gets None."""
    states, counter = judged.verdicts.columns.states, _Counter(judged)
    own = rows[judged.verdicts.steps_before[rows] == 0]
    reasons, found = states["reason"][own], dict[int, Recount]()
    is_step, is_first = ~np.isin(reasons, _NO_STEPS), states["step"][own] == 0
    for chosen, count in (
        (is_step & is_first, counter.starts),
        (is_step & ~is_first, counter.steps),
        ((reasons == KeyReason.ODD_ATTRIBUTE) & ~states["numeric"][own], counter.categories),
        (reasons == KeyReason.LONG_WAIT, counter.waits),
        (reasons == KeyReason.RARE_STEPS, counter.sets),
    ):
        if chosen.any():
            found.update(count(own[chosen]))
    return [found.get(row) for row in rows.tolist()]


Found = Iterator[tuple[int, Recount]]


class _Counter:
    def __init__(self, judged: Round) -> None:
        self._round, self._states = judged, judged.verdicts.columns.states

    def _places(self, rows: Array) -> Array:
        """Of their findings."""
        places: Array = self._round.firsts[rows] + self._states["step"][rows]
        return places

    def _others(self, values: Array, rows: Array, wanted: Array) -> Array:
        """For each of the rows, how many events of other rows have the value that it wants."""
        own = np.zeros(len(self._round.firsts), values.dtype)
        own[rows] = wanted
        is_own = values == self._round.spread(own)
        others: Array = _occurrences(values, wanted) - np.add.reduceat(is_own, self._round.firsts)[rows]
        return others

    def starts(self, rows: Array) -> Found:
        firsts = self._round.tokens[self._round.firsts]
        return _plain(rows, _occurrences(firsts, firsts[rows]) - 1, np.full(len(rows), len(firsts) - 1))

    def sets(self, rows: Array) -> Found:
        judged = self._round
        is_member = ~judged.is_again & (judged.tokens != END_HASH)
        sets = np.add.reduceat(judged.tokens * is_member, judged.firsts)
        finished = sets[judged.verdicts.ended | judged.cut_end]
        return _plain(rows, _occurrences(finished, sets[rows]) - 1, np.full(len(rows), len(finished) - 1))

    def categories(self, rows: Array) -> Found:
        judged, attributes = self._round, self._round.verdicts.events.attributes
        for name, hashed in zip(attributes, read(list(attributes), "source").hashes, strict=True):
            own, values = rows[self._states["about"][rows] == hashed], attributes[name]
            if len(own) and isinstance(values, Texts):
                hashes, at = judged.column(values.hashes), self._places(own)
                pairs, filled = joint(judged.tokens, hashes), judged.tokens * (hashes != END_HASH)
                yield from _plain(own, *(self._others(each, own, each[at]) for each in (pairs, filled)))

    def waits(self, rows: Array) -> Found:
        judged = self._round
        pairs = joint(judged.previous(judged.tokens, 0), judged.tokens)
        gaps = judged.times - judged.previous(judged.times, np.nan)
        seconds = np.where(gaps >= 0, np.fmax(gaps - np.fmax(judged.work, 0), 0), np.nan)
        wanted, numbers = numbered(pairs[self._places(rows)])
        waits = groups(places_in(pairs[seconds >= 0], wanted), seconds[seconds >= 0], len(wanted))
        medians = [float(np.median(each)) if len(each) else np.nan for each in waits]
        return ((row, Recount(usual_seconds=medians[at])) for row, at in zip(rows, numbers, strict=True))

    def steps(self, rows: Array) -> Found:
        """In the context in which the step was found odd, or after the last token alone if that shows it."""
        judged, states, at = self._round, self._states[rows], self._places(rows) - 1
        tokens, before = judged.tokens, judged.previous(judged.tokens, 0)
        following, again = np.roll(tokens, -1), np.roll(judged.is_again, -1)
        following[judged.lasts], again[judged.lasts] = END_HASH * judged.cut_end, False
        sums = np.cumsum(tokens)
        last_two, everything = joint(before, tokens), sums - judged.spread((sums - tokens)[judged.firsts])

        def count(values: Array) -> Array:
            return self._others(values, rows, values[at])

        pairs, triples = joint(tokens, following), joint(last_two, following)
        alike = np.array([*map(count, (pairs, triples, triples + again, joint(everything, following)))])
        total = np.array([*map(count, (tokens, last_two, everything))])[[0, 1, 1, 2]]
        # The finding's own counts tell which context it came from.
        misfit = abs(np.log((alike + 1) / (states["alike"] + 1))) + abs(
            np.log((total + 1) / (states["total"] + 1))
        )
        views, each = np.where(misfit[2] <= misfit[3], 2, 3), np.arange(len(rows))
        share = (alike + 0.5) / (total + 1)
        views[(views == 2) & (share[1] <= 2 * share[2])] = 1
        usual = self._others(pairs, rows, joint(tokens[at], states["usual"]))
        views[(share[0] <= np.maximum(share[views, each], _PLAINLY_RARE)) & (2 * usual >= total[0])] = 0
        columns = rows, views, alike[views, each], total[views, each], before[at], again[at]
        for row, view, times, chances, token, is_again in zip(
            *(one.tolist() for one in columns), strict=True
        ):
            found = Recount(times, chances, _CONTEXTS[view], token)
            if view == 2:
                found = found._replace(occasion="again" if is_again else "for the first time")
            yield row, found


def _occurrences(values: Array, wanted: Array) -> Array:
    return np.bincount(places_in(values, wanted), minlength=len(wanted))[places_in(wanted, wanted)]


def _plain(rows: Array, alike: Array, total: Array) -> Found:
    return zip(rows.tolist(), map(Recount, alike.tolist(), total.tolist()), strict=True)
