"""What a substrate answers with, whether it is local or remote."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.tokens import Token

# The arrays of `Scores`. The last two are empty unless forecasts were asked for.
SCORE_TYPES = {
    "surprise": "<f4",
    "hit": "?",
    "novel": "?",
    "fresh": "?",
    "alert": "?",
    "key_score": "<f4",
    "key_reason": "u1",
    "next_seconds": "<f4",
    "remaining_seconds": "<f4",
}
FORECAST_SCORES = ("next_seconds", "remaining_seconds")
PERCENTILES = (10, 50, 90)
NO_FORECASTS = np.zeros((0, len(PERCENTILES)), np.float32)

Percentiles = tuple[float, float, float]
Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # from the least
AlertKind = Literal["token", "key", "storm", "rate", "silence", "value", "overdue"]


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
    predictions: Sequence[list[Prediction]]  # with `top_k`, what is expected after it; else empty
    # How odd its key is so far, and at END for good; NaN with no key. Then why, as a `KeyReason`.
    key_score: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    key_reason: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    # With `forecast`, a row of PERCENTILES: the wait for its key's next event, and for its END.
    next_seconds: NDArray[np.float32] = field(default_factory=lambda: NO_FORECASTS)
    remaining_seconds: NDArray[np.float32] = field(default_factory=lambda: NO_FORECASTS)

    def __len__(self) -> int:
        return len(self.surprise)

    def __repr__(self) -> str:
        if not len(self):
            return "<Scores of no tokens>"
        return (
            f"<Scores of {len(self):,} tokens: {self.hit.mean():.1%} predicted,"
            f" {self.surprise.mean():.2f} bits each, {self.novel.sum():,} new, {self.alert.sum():,} alerts>"
        )

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in SCORE_TYPES}

    def __getitem__(self, span: slice) -> "Scores":
        """A copy of some of them."""
        columns = {name: column[span].copy() for name, column in self.columns().items()}
        return Scores(**columns, predictions=[list(row) for row in self.predictions[span]])

    @staticmethod
    def unknown(count: int, forecast: bool = False) -> "Scores":
        """NaN and false throughout: scores that are not held, or not yet worked out."""
        flags, numbers = np.zeros((5, count), np.bool_), np.empty((2, count), np.float32)
        numbers.fill(np.nan)
        waits = remainders = NO_FORECASTS
        if forecast:
            waits, remainders = np.full((2, count, len(PERCENTILES)), np.nan, np.float32)
        hit, novel, fresh, alert, reason = flags[0], flags[1], flags[2], flags[3], flags[4].view(np.uint8)
        return Scores(numbers[0], hit, novel, fresh, alert, [], numbers[1], reason, waits, remainders)

    def shaped(self, top_k: bool, forecast: bool) -> "Scores":
        """With predictions and forecasts just if they are wanted; unknown ones if it had none."""
        shaped = replace(self, predictions=(self.predictions or [[] for _ in self.hit]) if top_k else [])
        if len(self.next_seconds) != len(self) * forecast:
            unknown = Scores.unknown(len(self), forecast)
            shaped.next_seconds, shaped.remaining_seconds = unknown.next_seconds, unknown.remaining_seconds
        return shaped

    @staticmethod
    def join(parts: Sequence["Scores"]) -> "Scores":
        if len(parts) == 1:
            return parts[0]
        wanted = any(part.predictions for part in parts), any(len(part.next_seconds) for part in parts)
        parts = [part.shaped(*wanted) for part in parts]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in SCORE_TYPES}
        return Scores(**columns, predictions=[row for part in parts for row in part.predictions])


@dataclass(frozen=True)
class Forecast:
    """When and how a key will go on. Seconds count from its last event, and are NaN if unknown."""

    key: str
    fresh: bool  # the key is not open, so this is the forecast for a start
    last_token: Token | None
    last_time: float | None
    next_seconds: Percentiles  # until its next event
    remaining_seconds: Percentiles  # until its END
    predictions: list[Prediction]  # its next token
    path: list[Token]  # the likely rest, up to and with END
    outcomes: dict[Token, float]  # the probability of each last token, likeliest first
    first_time: float | None = None  # of its first event
    waited_seconds: float = 0.0  # from its last event to the stream's time
    deadline: float | None = None  # the last `deadline_time` that its events had
    # The wait after such an event, as it was forecast before any time had passed. A longer one is late.
    usual_seconds: Percentiles = (np.nan, np.nan, np.nan)


class Point(NamedTuple):
    """One moment of a series, against its usual range then. All four are finite."""

    time: float  # a position, in a stream with no times
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Alert:
    """An entry in the alert log. Ids start at 1 and rise by one."""

    id: int
    kind: AlertKind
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
    time: float | None = None  # the stream's when it was raised; None in a stream with no times
    incident: int = 0  # its id
    revision: int = 0  # of its last change
    start: float | None = None  # of the trouble, which may be before `time`...
    end: float | None = None  # ...and its end
    open: bool = False  # the trouble goes on
    history: tuple[Point, ...] = ()  # of its series
    unit: str = ""  # of the history
    severity: Severity = "info"
    service: str = ""
    where: dict[str, str] = field(default_factory=dict)  # its slice; empty for a whole service


class Line(NamedTuple):
    """One event that shows an incident."""

    text: str  # its token, until a feed has quoted the raw line
    source: str
    line: int  # 0 if not told
    time: float | None = None
    trace_id: str = ""
    quoted: bool = False  # `text` is the raw line


@dataclass(frozen=True)
class Incident:
    """Alerts that began together, or concern one key. Ids start at 1 and rise by one."""

    id: int
    revision: int  # of its last change
    start: float | None  # None in a stream with no times...
    end: float | None  # ...and this one also while it is open
    open: bool
    first_position: int
    last_position: int
    severity: Severity  # it never falls
    summary: str
    alerts: tuple[int, ...]  # their ids
    count: int  # of the events that it covers
    sources: tuple[str, ...]
    keys: tuple[str, ...]
    sample: str  # one of its lines, masked
    accepted: bool
    lasting: bool  # it did not recover, but has become the usual
    kind: AlertKind = "token"  # of the alert that its summary tells
    raised: float | None = None  # the stream's time when it first became a warning or critical
    service: str = ""  # the one most likely at fault
    suspects: tuple[str, ...] = ()  # the services that are involved, likeliest first
    where: dict[str, str] = field(default_factory=dict)  # the slice that explains it, if one does
    lines: tuple[Line, ...] = ()  # its evidence: up to five


@dataclass(frozen=True)
class Update:
    """An entry of the outbox. Numbers start at 1 and rise by one, so a gap shows how many were dropped."""

    number: int
    change: Literal["opened", "worsened", "ended"]  # one that is only a moment opens, and ends at once
    time: float | None  # the stream's
    incident: Incident  # as it was then, but with the lines that it has now


@dataclass(frozen=True)
class Service:
    """How one service has fared, from its real counts. A measure that it lacks has no points."""

    name: str
    instances: int  # that are at work
    last_time: float | None  # of its last event
    rate: tuple[Point, ...]  # events a second
    failures: tuple[Point, ...]  # the percentage of its requests, or else of its lines, that failed
    duration: tuple[Point, ...]  # a typical one, in seconds


class Cursor(NamedTuple):
    """How far a reader has followed a substrate's alerts and incidents."""

    life: int = 0  # a stored substrate gets a new one when it is made or reset
    revision: int = 0  # rises with each change


@dataclass(frozen=True)
class Changes:
    """What opened, grew, ended or was accepted since a cursor, each as it is now."""

    cursor: Cursor
    alerts: list[Alert]
    incidents: list[Incident]
    last_alert_id: int
    last_update: int = 0  # the number of the outbox's last entry


@dataclass(frozen=True)
class LearnedToken:
    """One token of the vocabulary: for a log, a template."""

    token: str
    count: int
    rate_per_second: float | None = None  # in the ten minutes up to its last; if rarer, from first to last
    first_time: float | None = None
    last_time: float | None = None
    source: str = ""  # where it was last seen


@dataclass(frozen=True)
class Slot:
    """Something that a dream found."""

    kind: str  # skip, copy, relation, attribute or time
    template: str
    gain_bits: float  # what it saved for each token that it was tried on
    detail: str
    attributes: tuple[str, ...] = ()  # those that it reads
    examples: tuple[str, ...] = ()  # of the facts that a relation inferred
    rule: str = ""  # what it says, in the user's words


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
    time: float | None = None  # of the latest event or `advance`
    due: float | None = None  # the earliest time at which `advance` could raise or end an alert
    key_capacity: int = 0  # how many keys can be open at once
    dropped_keys: int = 0  # that had to make room for others, and so got no verdict
    last_incident_id: int = 0
    open_incidents: int = 0
    retired_slots: tuple[Slot, ...] = ()
    unwatched: tuple[str, ...] = ()  # what did not fit the memory, each as a sentence
