"""The classic architecture: a small pool of context cells, slot cells, connections and replay.

It is kept plain for study and comparison. The `default` engine is the one for real streams.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from random import Random

import numpy as np
from pydantic import Field

from reverie.substrate.arithmetic import log2
from reverie.substrate.classic.cells import (
    MAX_CELLS,
    SPAN,
    WILDCARD,
    Cells,
    Preferences,
    Template,
    favourite,
    reinforce,
    templates_of,
)
from reverie.substrate.compiled import Array, kernel, layout
from reverie.substrate.learner import Contents
from reverie.substrate.options import Options
from reverie.substrate.results import Evidence
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import END_ID, EXPECTED, START, UNKNOWN
from reverie.substrate.stream.stream import Stream

Occurrences = list[tuple[int, int]]  # where a window came in the stream, and the token after it

TRUST = 0.9  # the share of the remaining probability that a matching cell gives out

_CLOCK = layout(tick="i8", last_token_tick="i8")


class ClassicOptions(Options):
    cells: int = Field(64, ge=1, le=MAX_CELLS)
    slot_cells: int = Field(16, ge=0, le=MAX_CELLS)
    replay_tokens: int = Field(256, ge=1, le=16_384)
    learning_rate: float = Field(0.25, ge=1e-6, le=1)
    replay_learning_rate: float = Field(0.05, ge=1e-6, le=1)
    rest_ticks: int = Field(1000, ge=0, le=1_000_000)  # it is rested this long after its last token
    context_template_eviction: bool = False
    context_template_consolidation: bool = True
    weighted_consolidation: bool = False  # refresh a cell in proportion to its count in the buffer
    selective_replay: bool = False  # replay only what a context cell has claimed
    evict_by_worth: bool = False  # instead of by last match
    worth_decay: float = Field(0.9995, ge=0, le=1)  # for each token


def rows_of(events: Array) -> list[tuple[Template, int]]:
    return list(zip(map(tuple, events["window"][:, :SPAN].tolist()), events["token"].tolist(), strict=True))


@kernel
def fill_surprise(events: Array, probabilities: Array) -> None:
    """Surprise is stored, so it needs the logarithm that is the same on every processor."""
    for at in range(len(events)):
        events[at].surprise = 0.0 - log2(probabilities[at])


def ranked(chances: Preferences, count: int) -> list[tuple[int, float]]:
    return sorted(chances.items(), key=lambda item: -item[1])[:count]


class ClassicLearner:
    def __init__(self, options: ClassicOptions, stream: Stream) -> None:
        self.options, self.stream = options, stream
        self.tick = self.last_token_tick = 0
        self.cells = Cells(options.cells)

    def vote(self, window: Template, known: int) -> tuple[Preferences, float]:
        """The most specific cell speaks first. Also returns the chance of any other token, or a new one."""
        chances: Preferences = {}
        remaining = 1.0
        for preferences in self.cells.matching(window):
            if not (total := math.fsum(preferences.values())):
                continue  # its tokens have left the vocabulary
            scale = TRUST * remaining / total
            for token, strength in preferences.items():
                chances[token] = chances.get(token, 0.0) + scale * strength
            remaining *= 1 - TRUST
        return chances, remaining / (known + 1)

    def observe(self, events: Array, learn: bool) -> None:
        rows, novel = rows_of(events), events["novel"].tolist()
        known = self.stream.token_ids - END_ID - (sum(novel) if learn else 0)
        # For `record`. The replay buffer's places are below zero, and this batch's from zero up.
        history: defaultdict[Template, Occurrences] = defaultdict(list)
        if learn and self.options.evict_by_worth:
            earlier = rows_of(self.stream.recent(self.options.replay_tokens))
            for at, (window, token) in enumerate(earlier, -len(earlier)):
                history[window].append((at, token))
        probabilities, expected = [], []
        for at, (window, token) in enumerate(rows):
            chances, floor = self.vote(window, known)
            probabilities.append(chances.get(token, 0.0) + floor)
            best = [(other, chance + floor) for other, chance in ranked(chances, EXPECTED)]
            expected.append(best + [(UNKNOWN, 0.0)] * (EXPECTED - len(best)))
            if learn:
                known += novel[at]
                history[window].append((at, token))
                self.learn(window, token, history[window])
        fill_surprise(events, np.array(probabilities))
        events["expected"], events["chances"] = np.reshape(expected, (-1, EXPECTED, 2)).transpose(2, 0, 1)
        events["hit"] = (events["expected"][:, 0] == events["token"]) & ~events["novel"]

    def learn(self, window: Template, token: int, occurrences: Occurrences) -> None:
        cells, options = self.cells, self.options
        self.tick = self.last_token_tick = self.tick + 1
        # A match at any one position counts as use.
        cells.last_match_tick[np.equal(cells.templates.T, window).any(axis=1)] = self.tick
        if options.evict_by_worth:
            cells.worth *= options.worth_decay
            if window in cells.places:
                cells.worth[cells.places[window]] += 1 if favourite(cells.contexts[window]) == token else -1
        if UNKNOWN not in window:
            _, slot, connection = templates_of(window)
            if window not in cells.places:
                self.claim(window, self.record(occurrences) if options.evict_by_worth else 0)
            if len(cells.slots) < options.slot_cells:
                cells.slots.setdefault(slot, {})
            cells.connections.setdefault(connection, {})
        for preferences in cells.matching(window):
            reinforce(preferences, token, options.learning_rate)

    def record(self, occurrences: Occurrences) -> int:
        """Right less wrong guesses over the replay buffer, each guess being what came the time before."""
        oldest = occurrences[-1][0] - self.options.replay_tokens
        followers = [token for at, token in occurrences if at >= oldest]
        return sum(1 if guess == token else -1 for guess, token in pairwise(followers))

    def claim(self, window: Template, worth: int) -> None:
        """Give a new template a free cell, or one that the eviction policy gives up."""
        cells, options = self.cells, self.options
        if len(cells.places) < options.cells:
            cells.put(len(cells.places), window, self.tick, worth)
        elif options.context_template_eviction:
            place = int((cells.worth if options.evict_by_worth else cells.last_match_tick).argmin())
            if not options.evict_by_worth or cells.worth[place] <= worth:
                cells.put(place, window, self.tick, worth)

    @property
    def ticks_to_rest(self) -> int:
        return max(0, self.last_token_tick + self.options.rest_ticks - self.tick) if self.tick else 0

    @property
    def rested(self) -> bool:
        return not self.ticks_to_rest

    def excite(self, ticks: int) -> int:
        ticks, cells, options = min(ticks, self.ticks_to_rest), self.cells, self.options
        buffer = [row for row in rows_of(self.stream.recent(options.replay_tokens)) if row[1] != UNKNOWN]
        counts = Counter(cells.places[window] for window, _ in buffer if window in cells.places)
        rehearsed = np.array(list(counts), int)
        shares = np.array(list(counts.values())) / max(counts.values(), default=1)
        if options.selective_replay:
            buffer = [row for row in buffer if row[0] in cells.places]
        for _ in range(ticks):
            self.tick += 1
            if not buffer:
                continue  # nothing to replay, so nothing to consolidate
            # The chance of a row rises in a straight line from the oldest to the newest.
            draw = Random(options.seed << 64 | self.tick).random()
            window, token = buffer[int(math.sqrt(draw) * len(buffer))]
            for preferences in cells.matching(window):
                reinforce(preferences, token, options.replay_learning_rate)
            if options.context_template_consolidation:
                lag = self.tick - cells.last_match_tick[rehearsed]
                kept = 1 - shares if options.weighted_consolidation else 0
                cells.last_match_tick[rehearsed] = self.tick - lag * kept
        return ticks

    def predict(self, events: Array, top_k: int) -> list[tuple[int, float]]:
        [(window, _)] = rows_of(events[:1])
        chances, floor = self.vote(window, self.stream.token_ids - END_ID)
        return [(token, chance + floor) for token, chance in ranked(chances, top_k)]

    def explain(self, events: Array, tokens: list[int]) -> list[Evidence]:
        """Cells hold strengths and not counts, so a count here is a share of 100."""
        [(window, _)] = rows_of(events[:1])
        evidence = []
        for (kind, pool), template in zip(self.cells.pools.items(), templates_of(window), strict=True):
            preferences = pool.get(template, {})
            for token in filter(preferences.__contains__, tokens):
                text = " ".join(map(self.name, reversed(template))).removeprefix("_ _ _ ")
                share = round(100 * preferences[token] / (sum(preferences.values()) or 1))
                said = self.stream.token(token)
                evidence.append(Evidence(said, kind, f"{text} → {said}", share, 100, 0.0))
        return evidence

    def name(self, token: int) -> str:
        return {WILDCARD: "_", START: "^"}.get(token) or str(self.stream.token(token))

    def contents(self) -> Contents:
        return Contents(len(self.cells.contexts), self.options.cells)

    def renumber(self, new_ids: Array) -> None:
        self.cells.renumber(new_ids)

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("classic_clock", np.array([(self.tick, self.last_token_tick)], _CLOCK))
        yield from self.cells.save()

    def load(self, reader: Reader) -> None:
        clock = np.zeros(1, _CLOCK)
        reader.into("classic_clock", clock)
        self.tick, self.last_token_tick = clock.item(0)
        require(0 <= self.last_token_tick <= self.tick < 1 << 62, "clock")
        self.cells.load(reader, self.stream.token_ids)
