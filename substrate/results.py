"""What a substrate answers with, whether it is local or remote."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.tokens import Token

SCORE_TYPES = {"surprise": "<f4", "hit": "?", "novel": "?", "fresh": "?", "alert": "?"}


class Prediction(NamedTuple):
    token: Token
    probability: float


@dataclass(frozen=True)
class Evidence:
    """One cell's vote for a predicted token."""

    token: Token
    kind: str  # context, match, bag, skip, copy or relation; or replay, for what followed of late
    template: str  # such as "open $x _ _ _ close → $x"
    count: int  # how often the cell was right in this way...
    total: int  # ...out of this many
    weight: float  # what its connection adds to the token's log-odds


class Predictions(list[Prediction]):
    """The likeliest next tokens, best first."""

    __slots__ = ("evidence", "fresh")

    def __init__(
        self, items: Iterable[Prediction] = (), fresh: bool = False, evidence: Iterable[Evidence] = ()
    ) -> None:
        super().__init__(items)
        self.fresh = fresh  # the key had no context, so this is the prediction for a start
        self.evidence = list(evidence)  # filled by `explain=True`


@dataclass(slots=True, eq=False)
class Scores:
    """One entry for each observed token."""

    surprise: NDArray[np.float32]  # -log2 of the probability that it had before it was seen
    hit: NDArray[np.bool_]  # it was the top prediction
    novel: NDArray[np.bool_]  # it was unknown, so its surprise is that of "something new"
    fresh: NDArray[np.bool_]  # its key had no context: new, closed before, or dropped for space
    alert: NDArray[np.bool_]  # it is worth attention; at END, the verdict on the whole key
    predictions: list[list[Prediction]]  # with `top_k`, what is expected after it; else empty

    def __len__(self) -> int:
        return len(self.surprise)

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in SCORE_TYPES}

    def __getitem__(self, span: slice) -> "Scores":
        """A copy of some of them."""
        columns = {name: column[span].copy() for name, column in self.columns().items()}
        return Scores(**columns, predictions=[list(row) for row in self.predictions[span]])

    @staticmethod
    def unknown(count: int) -> "Scores":
        """Stands for scores that are no longer held."""
        columns = {name: np.zeros(count, dtype) for name, dtype in SCORE_TYPES.items()}
        columns["surprise"][:] = np.nan
        return Scores(**columns, predictions=[])

    @staticmethod
    def join(parts: Sequence["Scores"]) -> "Scores":
        if len(parts) == 1:
            return parts[0]
        predictions = []
        if any(part.predictions for part in parts):
            for part in parts:
                predictions += part.predictions or [[] for _ in range(len(part))]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in SCORE_TYPES}
        return Scores(**columns, predictions=predictions)


@dataclass(frozen=True)
class Alert:
    """An entry in the alert log. Ids start at 1 and rise by one."""

    id: int
    kind: Literal["token", "key", "storm"]
    position: int  # how many tokens the substrate had observed before this one
    key: str
    token: Token  # the odd token; for a key, its most surprising step
    surprise: float
    expected: tuple[Prediction, ...]  # what was likely instead
    reason: str
    source: str  # where the token came from, as told to `observe`; else empty
    line: int  # 0 if not told
    count: int  # how many alerts like it the entry stands for
    accepted: bool


@dataclass(frozen=True)
class Slot:
    """Something that a dream found."""

    kind: str  # skip, copy or relation
    template: str
    gain_bits: float  # what it saved for each token that it was tried on
    detail: str


@dataclass(frozen=True)
class Stats:
    """What a substrate holds."""

    preset: str
    tokens: int  # observed, learned or not
    learned_tokens: int
    dream_ticks: int
    ticks_since_token: int
    rested: bool
    vocabulary: int
    open_keys: int
    cells: int
    cell_capacity: int
    mean_surprise: float
    hit_rate: float
    last_alert_id: int
    token_alerts_ready: bool  # False during warm-up
    key_alerts_ready: bool
    slots: tuple[Slot, ...]
    pid: int  # of the process that holds it
