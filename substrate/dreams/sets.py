"""Learns sets of tokens that play a role wherever they stand, so that slots can attend to the latest of them.

A stretch is a key's events from one anchor token to the next. Two signs show a role among fillers:

- Its tokens *tell* what follows the anchor, as a cue does.
- Its tokens are *regular*: each stretch has the same number of them, however long it is. That finds
  operands, which tell nothing one at a time.

A set is only an offer. Discovery and the search for tables decide whether it is of use.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from reverie.substrate.compiled import Array, layout
from reverie.substrate.dreams import stretches
from reverie.substrate.dreams.dream import SEARCH_FIELDS, STEP_WORK, Search
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.dreams.stretches import Stretches
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.templates import parts_of_set
from reverie.substrate.stream.rows import END_ID, SET_DEPTH, SETS, WINDOW
from reverie.substrate.stream.stream import Stream

_EVENTS = 1 << 15  # the newest
_ANCHORS = 4
_LEAST_STRETCHES = 32
_LEAST_SIGHTINGS = 3
_IN_DOUBT_BITS = 0.7
_TELLING_DEVIATIONS, _LEAST_EXCESS = 4.5, 4
_REGULAR_SHARE = 0.85  # of the stretches
_FIXED_SHARE = 0.8  # a token that is in this many of them is no operand

# `offered` has a bit for each set that is new this round.
_STATE = layout(**SEARCH_FIELDS, anchor="i8", offered="i8")
_ANCHOR_LIST = layout(tokens=("u4", _ANCHORS))


def _pairs(firsts: Array, seconds: Array) -> tuple[Array, Array, Array]:
    """The distinct pairs of two columns of numbers, and how often each comes."""
    pairs, counts = np.unique(firsts.astype(np.int64) << 32 | seconds, return_counts=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, counts


def choose_anchors(before: Array, tokens: Array, surprises: Array) -> list[int]:
    """The tokens whose followers are in doubt, yet least like the stream's by chi-squared. Then END."""
    anchors, followers, counts = _pairs(before, tokens)
    names, numbers = np.unique(anchors, return_inverse=True)
    totals = np.bincount(numbers, counts)
    expected = totals[numbers] * np.bincount(tokens)[followers] / len(tokens)
    merit = np.bincount(numbers, counts * (counts - 1) / expected) - totals
    in_doubt = np.bincount(before, surprises > _IN_DOUBT_BITS)[names] / totals
    merit *= (names > END_ID) * (totals >= _LEAST_STRETCHES) * (in_doubt > 0.25)
    best = np.argsort(-merit, kind="stable")[: _ANCHORS - 1]
    return [*names[best[merit[best] > 0]].tolist(), END_ID]


def telling_tokens(found: Stretches) -> Array:
    """Marks those that go with one answer, if the latest of them foretells it far better than the model."""
    names, answers = np.unique(found.answers, return_inverse=True)
    owners, present, _ = _pairs(found.owners, found.codes)
    codes, followers, counts = _pairs(present, answers[owners])
    share = np.bincount(answers)[followers] / len(answers)
    expected = np.bincount(present)[codes] * share
    is_telling = counts - expected > np.maximum(
        _TELLING_DEVIATIONS * np.sqrt(expected * (1 - share)), _LEAST_EXCESS
    )
    members = np.zeros(len(found.tokens), np.bool_)
    members[codes[is_telling]] = True
    chosen = np.flatnonzero(members[found.codes])
    owners, firsts = np.unique(found.owners[chosen], return_index=True)
    latest, most = chosen[firsts], np.zeros(len(members), np.int64)
    codes, _, counts = _pairs(found.codes[latest], answers[owners])
    np.maximum.at(most, codes, counts)
    misses = len(answers) - most.sum() + np.count_nonzero(members)
    distances = latest - found.owners.searchsorted(owners)
    is_better = len(names) > 1 and 2 * misses < np.count_nonzero(found.surprises > _IN_DOUBT_BITS)
    is_in_window = _is_steady(
        np.where(distances < WINDOW - 1, distances, WINDOW + owners)
    )  # a skip slot will do
    return members if is_better and not is_in_window else members & False


def regular_tokens(found: Stretches) -> Array:
    """Marks those of which nearly every stretch has the same few, if the number of its others varies."""
    lengths, sightings = np.bincount(found.owners, minlength=len(found.answers)), np.bincount(found.codes)
    stretch_counts = np.bincount(_pairs(found.owners, found.codes)[1])
    is_fitted = (sightings >= _LEAST_SIGHTINGS) & (stretch_counts < _FIXED_SHARE * len(lengths))
    nothing = np.zeros(len(sightings), np.bool_)
    if _is_steady(lengths) or not 0 < np.count_nonzero(is_fitted) < len(lengths):
        return nothing
    weights = stretches.fit_weights(found, is_fitted / sightings)
    # A member weighs one over their number in a stretch, and a filler nothing.
    heavy = np.sort(weights[found.codes])[-(len(lengths) // 2) :][0]
    members = weights > heavy / 2
    numbers = np.bincount(found.owners, members[found.codes], len(lengths)).astype(np.int64)
    is_few = 0 < np.bincount(numbers).argmax() <= 2 * SET_DEPTH
    return members if is_few and _is_steady(numbers) and np.count_nonzero(members) > 1 else nothing


def _is_steady(numbers: Array) -> bool:
    return not len(numbers) or bool(np.bincount(numbers).max() >= _REGULAR_SHARE * len(numbers))


class SetSearch(Search):
    def __init__(self, model: Model, stream: Stream, slots: Slots, users: Sequence[Search]) -> None:
        super().__init__(model, stream, _STATE)
        self._slots, self._users = slots, users
        self._anchors = np.zeros(1, _ANCHOR_LIST)

    def step(self) -> int:
        state, replay, anchors = self.state, self.stream.replay, self._anchors["tokens"][0]
        rows = np.arange(max(self.seen - min(_EVENTS, len(replay)), 0), self.seen) % len(replay)
        if not state["stage"]:
            self.start_round()
            chosen = choose_anchors(
                replay["window"][rows, 0], replay["token"][rows], replay["surprise"][rows]
            )
            anchors[:] = END_ID
            anchors[: len(chosen)] = chosen
            state["stage"], state["anchor"], state["offered"] = 1, 0, 0
            return STEP_WORK
        anchor = int(anchors[state["anchor"]])
        found = stretches.find(replay, rows, anchor)
        if len(found.answers) >= _LEAST_STRETCHES and len(found.codes):
            members = telling_tokens(found) if anchor != END_ID else np.zeros(0, np.bool_)
            self._offer(found.tokens[members if members.any() else regular_tokens(found)])
        state["stage"], state["anchor"] = (0, 0) if anchor == END_ID else (1, state["anchor"] + 1)
        return STEP_WORK

    def _offer(self, members: Array) -> None:
        """A few more members join a set that has the others. A new set takes the place of an unused one,
        and so does a new version of it, as a first guess from few events may have had a filler in it."""
        sets, used = (
            self.stream.tables.sets[: self.stream.token_ids],
            int(np.bitwise_or.reduce(self.model.selectors["mask"])),
        )
        shared = [int(np.count_nonzero(sets[members] >> number & 1)) for number in range(SETS)]
        sizes = [int(np.count_nonzero(sets >> number & 1)) for number in range(SETS)]
        number = int(np.argmax(shared))
        is_used = bool(used & parts_of_set(number) or self.state["offered"] >> number & 1)
        if shared[number] == len(members) and (
            is_used or not 0 < sizes[number] - len(members) < len(members) // 4
        ):
            return
        if 4 * shared[number] < 3 * len(members):
            free = [
                each
                for each in range(SETS)
                if not (used & parts_of_set(each) or self.state["offered"] >> each & 1)
            ]
            if not free:
                return
            number, is_used = min(free, key=sizes.__getitem__), False
        if not is_used:
            sets &= ~np.uint8(1 << number)
        sets[members] |= np.uint8(1 << number)
        self.state["offered"] |= 1 << number
        stretches.hold_afresh(self.stream)
        for table in self._slots.tables:
            if any(parts_of_set(number) >> part & 1 for part in table.operands):
                table.disprove()
        self._slots.tables.settled_at = -1
        for user in self._users:
            user.wake()

    def renumber(self, new_ids: Array) -> None:
        anchors = self._anchors["tokens"]
        anchors[:] = np.maximum(new_ids[anchors], END_ID) if self.state["stage"] else 0

    def workspace(self) -> Iterator[tuple[str, Array]]:
        if self.state["stage"]:
            yield "anchors", self._anchors

    def is_sound(self) -> bool:
        anchors = self._anchors["tokens"][0]
        ends = not self.state["stage"] or anchors[-1] == END_ID
        return bool(
            super().is_sound()
            and ends
            and self.state["anchor"] < _ANCHORS
            and anchors.max() < self.stream.token_ids
        )
