"""An alert as it is stored."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from reverie.substrate.alerts.notices import MAX_HISTORY_POINTS, Notice
from reverie.substrate.alerts.phrases import quoted
from reverie.substrate.mentions import Mentions
from reverie.substrate.results import Alert, Point, Prediction
from reverie.substrate.tokens import END

Signature = Annotated[int, Field(ge=0, lt=1 << 64)]
_EARLY_POINTS = MAX_HISTORY_POINTS // 3  # a long history keeps its start, which shows the usual


class Entry(BaseModel):
    """A token of None is END. The defaults are those of format 1, which had no times."""

    model_config = ConfigDict(allow_inf_nan=False)
    __setattr__ = object.__setattr__  # pydantic's own is many times slower, and checks no value either

    id: int = 0
    kind: Literal["token", "key", "storm", "rate", "silence", "value", "overdue"]
    position: int
    key: str
    token: str | None
    surprise: float = 0.0
    expected: list[tuple[str | None, float]] = Field(default_factory=list)
    reason: str
    source: str
    line: int
    count: int = 1
    accepted: bool = False
    patterns: list[Signature] = Field(default_factory=list)  # what accepting it accepts, of the judge's...
    subject: Signature | None = None  # ...and of a detector's
    log: str = ""  # whose it is, if `source` is only the file that has its line
    time: float | None = None
    start: float | None = None
    end: float | None = None
    open: bool = False
    critical: bool = False
    lasting: bool = False
    incident: int = 0
    revision: int = 0
    history: list[Point] = Field(default_factory=list, max_length=MAX_HISTORY_POINTS)
    unit: str = ""

    @property
    def is_condition(self) -> bool:
        """Whether it lasts for a time. Any other is a moment."""
        return self.subject is not None and self.kind not in ("overdue", "storm")

    @property
    def whose(self) -> str:
        return self.log or self.source

    def update(self, notice: Notice) -> None:
        if notice.reason:
            # The token goes in last, as it may hold anything.
            parts = (
                part.replace("{source}", self.whose or "the stream")
                for part in notice.reason.split("{token}")
            )
            self.reason = quoted(self.token or "").join(parts)
        self.count = max(notice.count, 1) if notice.count or notice.change == "open" else self.count
        self.critical |= notice.critical
        self.unit = notice.unit or self.unit
        if notice.history:
            points = [point for point in self.history if point.time < notice.history[0].time]
            points += notice.history
            del points[_EARLY_POINTS : _EARLY_POINTS + max(len(points) - MAX_HISTORY_POINTS, 0)]
            self.history = points

    def erase(self, mentions: Mentions) -> bool:
        """Take some keys out of its texts, and say whether there were any."""
        before = self.token, self.expected, self.reason, self.source, self.log
        self.token = self.token and mentions.erase(self.token)
        self.expected = [(token and mentions.erase(token), chance) for token, chance in self.expected]
        self.reason, self.source = mentions.erase(self.reason), mentions.erase(self.source)
        self.log = mentions.erase(self.log)
        return before != (self.token, self.expected, self.reason, self.source, self.log)

    def worded(self, short_names: Mapping[str, str]) -> str:
        return self.reason.replace(self.whose, short_names.get(self.whose, self.whose))

    def alert(self, short_names: Mapping[str, str]) -> Alert:
        return Alert(
            id=self.id,
            kind=self.kind,
            position=self.position,
            key=self.key,
            token=END if self.token is None else self.token,
            surprise=self.surprise,
            expected=tuple(
                Prediction(END if token is None else token, chance) for token, chance in self.expected
            ),
            reason=self.worded(short_names),
            source=self.source,
            line=self.line,
            count=self.count,
            accepted=self.accepted,
            time=self.time,
            incident=self.incident,
            revision=self.revision,
            start=self.start,
            end=self.end,
            open=self.open,
            history=tuple(self.history),
            unit=self.unit,
        )
