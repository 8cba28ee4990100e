"""Holds a feed's events, and has their keys scored with hindsight, for the sinks that list odd keys."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from reverie.clients.blocks import Mask, named_keys
from reverie.clients.sinks.cut_off import find_cuts
from reverie.clients.sinks.reasons import ReasonWriter
from reverie.clients.sinks.rounds import Round
from reverie.substrate import AnySubstrate, Events, Substrate
from reverie.substrate.oddness.hindsight import Hindsight

ROUND_VALUES = 1 << 22  # are held before they are judged: a million events, or fewer with attributes
_VALUES_PER_EVENT = 4  # beside its attributes: token, key, line and time
_MAX_LOOSE_BATCHES = 256  # then they are joined, as a live feed's hold far more than their few events


def local_copy(substrate: AnySubstrate) -> Substrate:
    """The substrate may be in another process."""
    with TemporaryDirectory() as folder:
        substrate.save(Path(folder, "copy"))
        return Substrate.load(Path(folder, "copy"))


class Ranking:
    """It hands `take` each round of verdicts, with the means to word them."""

    def __init__(self, take: Callable[[Round, ReasonWriter], None]) -> None:
        self._take, self._wording = take, ReasonWriter()
        self._hindsight = Hindsight()
        self._events: list[Events] = []
        self._fresh: list[Mask] = []
        self._count = self._loose = 0
        self._attributes: set[str] = set()
        self._is_first, self._has_history = True, False
        self._cut_starts = np.zeros(0, np.uint64)  # the hashes of those keys

    def begin(self, substrate: AnySubstrate, learn: bool) -> None:
        """What the substrate knows from before counts too, and its open keys go on from where they are."""
        if substrate.stats().tokens:
            known = local_copy(substrate)
            self._hindsight, self._has_history = Hindsight(known.oddness, learn), True
            self._wording.learn_tokens([each.token for each in known.templates()])

    def add(self, events: Events, fresh: Mask) -> None:
        """`fresh` marks the first event of each key."""
        keyed = named_keys(events)
        if not keyed.all():
            events, fresh = events[keyed], fresh[keyed]
        self._attributes.update(events.attributes)
        while len(events):
            room = ROUND_VALUES // (_VALUES_PER_EVENT + len(self._attributes)) - self._count
            if room <= 0:
                self._judge(is_last=False)
                self._attributes.update(events.attributes)
                continue
            self._hold(events[:room], fresh[:room])
            events, fresh = events[room:], fresh[room:]

    def _hold(self, events: Events, fresh: Mask) -> None:
        self._events.append(events)
        self._fresh.append(fresh)
        self._count, self._loose = self._count + len(events), self._loose + 1
        if self._loose == _MAX_LOOSE_BATCHES:
            loose, self._loose = slice(-self._loose, None), 0
            self._events[loose] = [Events.join(self._events[loose])]
            self._fresh[loose] = [np.concatenate(self._fresh[loose])]

    def _judge(self, is_last: bool) -> None:
        events, fresh = Events.join(self._events), np.concatenate(self._fresh)
        self._events, self._fresh, self._count, self._loose = [], [], 0, 0
        self._attributes.clear()
        assert events.keys is not None
        cut_ends = self._cut_starts[:0]
        if self._is_first or is_last:
            cuts, kept = find_cuts(events, fresh), np.ones(len(events), np.bool_)
            if self._is_first:
                # The steps of a key that is not seen from its start are neither judged nor counted.
                fresh[cuts.starts], self._cut_starts = False, events.keys.hashes[cuts.starts]
            if is_last and len(cuts.ends):
                kept[cuts.ends], cut_ends = False, events.keys.hashes[cuts.ends]
                events, fresh = events[kept], fresh[kept]
        assert events.keys is not None
        verdicts = self._hindsight.judge(events, events.keys, fresh)
        keys = verdicts.keys.hashes
        cut_start = np.isin(keys, self._cut_starts) & ~verdicts.columns.states["whole"]
        cut_end = np.isin(keys, cut_ends) & ~verdicts.ended
        self._wording.learn(verdicts)
        self._take(
            Round(verdicts, cut_start, cut_end, self._is_first and is_last, self._has_history), self._wording
        )
        self._is_first = False

    def finish(self) -> None:
        if self._count:
            self._judge(is_last=True)
