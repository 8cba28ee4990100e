"""Holds a feed's events, and has their keys scored with hindsight, for the sinks that list odd keys."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from reverie.clients.blocks import Mask, named_keys
from reverie.clients.sinks.reasons import ReasonWriter
from reverie.substrate import AnySubstrate, Events, Scores, Substrate
from reverie.substrate.oddness.hindsight import Hindsight, Verdicts

ROUND_VALUES = 1 << 22  # are held before they are judged: a million events, or fewer with attributes
_VALUES_PER_EVENT = 4  # beside its attributes: token, key, line and time
_MAX_LOOSE_BATCHES = 256  # then they are joined, as a live feed's hold far more than their few events


class Ranking:
    """It hands `take` the verdicts of each round, with the means to word them."""

    def __init__(self, take: Callable[[Verdicts, ReasonWriter], None]) -> None:
        self._take, self._wording = take, ReasonWriter()
        self._hindsight = Hindsight()
        self._events: list[Events] = []
        self._fresh: list[Mask] = []
        self._count = self._loose = 0
        self._attributes: set[str] = set()

    def begin(self, substrate: AnySubstrate, learn: bool) -> None:
        """What the substrate knows from before counts too, and its open keys go on from where they are."""
        if substrate.stats().tokens:
            with TemporaryDirectory() as folder:  # it may be in another process
                substrate.save(Path(folder, "copy"))
                known = Substrate.load(Path(folder, "copy"))
            self._hindsight = Hindsight(known.oddness, learn)
            self._wording.learn_tokens([each.token for each in known.templates()])

    def add(self, events: Events, scores: Scores) -> None:
        keyed, fresh = named_keys(events), scores.fresh
        if not keyed.all():
            events, fresh = events[keyed], fresh[keyed]
        self._attributes.update(events.attributes)
        while len(events):
            room = max(ROUND_VALUES // (_VALUES_PER_EVENT + len(self._attributes)) - self._count, 1)
            self._hold(events[:room], fresh[:room])
            if len(events) >= room:
                self._judge()
            events, fresh = events[room:], fresh[room:]

    def _hold(self, events: Events, fresh: Mask) -> None:
        self._events.append(events)
        self._fresh.append(fresh)
        self._count, self._loose = self._count + len(events), self._loose + 1
        if self._loose == _MAX_LOOSE_BATCHES:
            loose, self._loose = slice(-self._loose, None), 0
            self._events[loose] = [Events.join(self._events[loose])]
            self._fresh[loose] = [np.concatenate(self._fresh[loose])]

    def _judge(self) -> None:
        events, fresh = Events.join(self._events), np.concatenate(self._fresh)
        self._events, self._fresh, self._count, self._loose = [], [], 0, 0
        self._attributes.clear()
        assert events.keys is not None
        verdicts = self._hindsight.judge(events, events.keys, fresh)
        self._wording.learn(verdicts)
        self._take(verdicts, self._wording)

    def finish(self) -> None:
        if self._count:
            self._judge()
