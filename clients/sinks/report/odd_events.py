"""The most surprising events of a stream that has no keys to rank."""

from dataclasses import dataclass

import numpy as np

from reverie.clients.sinks.report.odd_keys import Steps, fitted
from reverie.substrate import Events, Scores
from reverie.substrate.oddness.reasons import ODD_BITS
from reverie.substrate.tokens import Token

MAX_ROWS = 12
_CANDIDATES = 200  # from one batch
_LEAD_STEPS, _LEAD_CHARACTERS = 16, 60


@dataclass
class OddEvent:
    token: Token
    surprise: float
    alert: bool
    before: Steps
    source: str
    line: int
    time: float

    @property
    def rank(self) -> tuple[bool, float]:
        return self.alert, self.surprise


class OddEvents:
    """Each token is listed once, where it surprised most. Those that alerted come first."""

    def __init__(self) -> None:
        self.oddest: list[OddEvent] = []

    def add(self, events: Events, scores: Scores) -> None:
        alerted, least = self.oddest[-1].rank if len(self.oddest) == MAX_ROWS else (False, ODD_BITS)
        rising = scores.surprise > least
        places = np.flatnonzero(scores.alert & rising if alerted else scores.alert | rising)
        if not len(places):
            return
        kept, lines = {each.token: each for each in self.oddest}, events.line_numbers
        for at in places[np.lexsort((scores.surprise[places], scores.alert[places]))][::-1][:_CANDIDATES]:
            token, alert, surprise = events.tokens[at], bool(scores.alert[at]), float(scores.surprise[at])
            if token not in kept or (alert, surprise) > kept[token].rank:
                earlier = events[max(at - _LEAD_STEPS, 0) : at + 1]
                lead = list(earlier.tokens[earlier.sources.hashes == earlier.sources.hashes[-1]])[-2::-1]
                before = fitted(lead, _LEAD_CHARACTERS, more=True)[::-1]
                time = np.nan if events.times is None else float(events.times[at])
                kept[token] = OddEvent(
                    token, surprise, alert, before, events.places[at], int(lines[at]), time
                )
        self.oddest = sorted(kept.values(), key=lambda each: each.rank, reverse=True)[:MAX_ROWS]
