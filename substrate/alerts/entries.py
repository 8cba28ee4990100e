"""An alert as it is stored."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from reverie.substrate.mentions import Mentions
from reverie.substrate.results import Alert, AlertKind, Line, Point, Prediction, Severity
from reverie.substrate.tokens import END

MAX_LINES = 5
Signature = Annotated[int, Field(ge=0, lt=1 << 64)]
Texts = TypeVar("Texts")


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    __setattr__ = object.__setattr__  # pydantic's own is many times slower, and checks no value either


def erased(value: Texts, mentions: Mentions) -> Texts:
    """With some keys taken out of all the texts in it."""
    result: Any = value
    if isinstance(value, str):
        result = mentions.erase_value(value)
    elif isinstance(value, dict):
        result = {name: erased(item, mentions) for name, item in value.items()}
    elif isinstance(value, list | tuple):
        items = [erased(item, mentions) for item in value]
        result = type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return result  # type: ignore[no-any-return]


class Entry(Stored):
    """A token of None is END."""

    id: int = 0
    kind: AlertKind
    position: int
    key: str = ""
    token: str | None
    surprise: float = 0.0
    expected: list[tuple[str | None, float]] = Field(default_factory=list)
    reason: str
    source: str = ""  # the file that has its line
    line: int = 0
    log: str = ""  # whose line that is, if not the file's own
    count: int = 1
    accepted: bool = False
    patterns: list[Signature] = Field(default_factory=list)  # what accepting it accepts, of the judge's...
    detector: str = ""  # ...or else of this detector's
    series: Signature = 0
    size: float = 0.0
    time: float | None = None
    start: float | None = None
    end: float | None = None
    open: bool = False
    severity: Severity = "info"
    lasting: bool = False
    is_symptom: bool = False  # it is part of any open harm of its service
    service: str = ""
    where: dict[str, str] = Field(default_factory=dict)
    blame: float = 1.0
    callee: str = ""
    lines: list[Line] = Field(default_factory=list, max_length=MAX_LINES)
    incident: int = 0
    revision: int = 0
    history: list[Point] = Field(default_factory=list, max_length=100)
    unit: str = ""

    @property
    def is_moment(self) -> bool:
        """Any other lasts for a time, and has an episode."""
        return not self.detector or self.kind == "overdue"

    @property
    def whose(self) -> str:
        return self.log or self.source

    def update(self, news: "Entry") -> None:
        """Take the figures of a later notice. Its first lines stay, as a feed may have quoted them."""
        for name in (
            "reason",
            "count",
            "size",
            "severity",
            "where",
            "blame",
            "callee",
            "history",
            "unit",
            "lasting",
        ):
            setattr(self, name, getattr(news, name))
        known = {(line.source, line.line, line.time) for line in self.lines}
        self.lines = [*self.lines, *(each for each in news.lines if each[1:4] not in known)][:MAX_LINES]

    def erase(self, mentions: Mentions) -> bool:
        """Take some keys out of its texts, and say whether there were any."""
        names = "token", "expected", "reason", "source", "log", "service", "where", "callee", "lines"
        before = [getattr(self, name) for name in names]
        for name, value in zip(names, before, strict=True):
            setattr(self, name, erased(value, mentions))
        return before != [getattr(self, name) for name in names]

    def alert(self) -> Alert:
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
            reason=self.reason,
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
            severity=self.severity,
            service=self.service,
            where=dict(self.where),
        )
