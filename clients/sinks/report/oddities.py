"""Finds the oddest keys of a stream, and the step at which each went wrong, in bounded memory.

Everything surprises a substrate that has just started, and nothing does so by much. So a step that was still
new when it came is judged afterwards, by how often its token followed the one before it in the whole stream.
"""

import heapq
import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from reverie.substrate import Events
from reverie.substrate.results import Scores
from reverie.substrate.tokens import END, Token

NEW_TIMES = 3  # a step is new the first so many times
PASSAGE_STEPS = 64  # a longer key is looked at in passages
LEAD_STEPS = 16  # of the passage before, kept as context
MAX_PASSAGES = 2000  # the first so many are kept, and so many of the oddest after them
MAX_OPEN_STEPS = 500_000
MAX_PAIRS = 300_000

# Token, surprise, alert, source, line, and for a new step the hashes of its pair and of the token before.
Step = tuple[Token, float, bool, str, int, tuple[int, int] | None]


@dataclass(slots=True, eq=False)
class Passage:
    key: str
    whole: bool  # it begins where its key does
    steps: list[Step] = field(default_factory=list)
    lead: int = 0  # steps that are only context
    peak: float = 0.0  # the largest surprise
    alerted: bool = False
    earlier: "Passage | None" = None  # the oddest passage of the same key so far


@dataclass(frozen=True)
class Oddity:
    passage: Passage
    at: int  # the step that went wrong
    bits: float

    @property
    def rank(self) -> tuple[bool, float]:
        return self.passage.alerted, self.bits


class Oddities:
    def __init__(self) -> None:
        self.open: OrderedDict[str, Passage] = OrderedDict()
        self.open_steps = 0
        self.pairs: dict[int, int] = {}  # how often a token followed another, by the hash of both
        self.followed: dict[int, int] = {}  # how often any token followed one
        self.first: list[Passage] = []
        self.oddest: list[tuple[tuple[bool, float], int, Passage]] = []  # a heap
        self.offered = 0
        self.hindsight = True

    def add(self, events: Events, scores: Scores) -> None:
        keys = repeat("") if events.keys is None else events.keys
        numbers = np.nan_to_num(scores.surprise), scores.alert, scores.fresh, events.line_numbers
        pairs, followed, source = self.pairs, self.followed, events.source_at(0)
        rows = zip(keys, events.tokens, *(each.tolist() for each in numbers), strict=False)
        self.open_steps += len(scores)
        for key, token, surprise, alert, fresh, line in rows:
            passage = self.open.get(key)
            if passage is None:
                passage = self.open[key] = Passage(key, fresh)
            steps, new = passage.steps, None
            if steps or fresh:
                before = hash(steps[-1][0]) if steps else 0
                pair = hash((before, token))
                times = pairs.get(pair, 0)
                if times or len(pairs) < MAX_PAIRS:
                    pairs[pair] = times + 1
                    followed[before] = followed.get(before, 0) + 1
                    new = (pair, before) if times < NEW_TIMES else None
            steps.append((token, surprise, alert, source, line, new))
            if surprise > passage.peak:
                passage.peak = surprise
            if alert:
                passage.alerted = True
            if token is END:
                self.close(self.open.pop(key))
            elif len(steps) - passage.lead >= PASSAGE_STEPS or (alert and not key):
                self.carry_on(passage)
        while self.open_steps > MAX_OPEN_STEPS:
            self.close(self.open.popitem(last=False)[1])

    def carry_on(self, passage: Passage) -> None:
        lead = passage.steps[-LEAD_STEPS:]
        following = self.open[passage.key] = Passage(passage.key, False, lead, len(lead))
        self.open_steps += len(lead)
        if passage.key:
            following.earlier = self.settle(passage)
        else:  # a stream with no keys has many moments to offer, and a key only its worst
            self.close(passage)

    def settle(self, passage: Passage) -> Passage:
        """The odder of a passage and its key's earlier one, with the alerts of both."""
        earlier, passage.earlier = passage.earlier, None
        if earlier is None:
            return passage
        dropped, kept = sorted((earlier, passage), key=lambda each: self.judge(each).bits)
        kept.alerted |= dropped.alerted
        self.open_steps -= len(dropped.steps)
        return kept

    def close(self, passage: Passage) -> None:
        passage = self.settle(passage)
        self.open_steps -= len(passage.steps)
        self.offered += 1
        if len(self.first) < MAX_PASSAGES:
            self.first.append(passage)
        elif len(self.oddest) < MAX_PASSAGES:
            heapq.heappush(self.oddest, (self.judge(passage).rank, self.offered, passage))
        elif (passage.alerted, passage.peak) > self.oddest[0][0]:
            heapq.heappushpop(self.oddest, (self.judge(passage).rank, self.offered, passage))

    def judge(self, passage: Passage) -> Oddity:
        own = passage.steps[passage.lead :]
        bits = [
            math.log2(self.followed[new[1]] / self.pairs[new[0]]) if new and self.hindsight else surprise
            for _, surprise, _, _, _, new in own
        ]
        # An alert at END is about the whole key, but one before it names the step.
        alerts = [at for at, step in enumerate(own) if step[2] and step[0] is not END]
        at = max(alerts or range(len(own)), key=bits.__getitem__, default=None)
        return Oddity(passage, 0, 0.0) if at is None else Oddity(passage, passage.lead + at, bits[at])

    def passages(self) -> Iterator[Passage]:
        yield from self.first
        yield from (passage for _, _, passage in self.oddest)
        yield from map(self.settle, self.open.values())

    def ranked(self) -> list[Oddity]:
        """Those that alerted, then the rest, each by its least likely step. Call it once, at the end."""
        return sorted(map(self.judge, self.passages()), key=lambda oddity: oddity.rank, reverse=True)
