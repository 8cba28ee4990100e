"""What the episodes ask of a detector. It says how far a series is from its usual, and nothing else."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field

from reverie.substrate.alerts.charts import Chart
from reverie.substrate.alerts.entries import Signature, Stored
from reverie.substrate.alerts.series.view import Series, Watched
from reverie.substrate.results import AlertKind, Line, Severity

# It passed; it passed, and hardly went beyond its limit; it passed, and is how the series is; it stays.
Outcome = Literal["passed", "marginal", "habit", "lasting"]


class Trouble(Stored):
    """What a detector notes of one departure from the usual. Times are on the service's clock."""

    series: Signature  # its key
    began: float
    unsure_seconds: float = 0.0  # it may have begun this much sooner, or (below zero) later
    position: int  # about where it began
    usual: float = 0.0
    token: str = ""
    where: dict[str, str] = Field(default_factory=dict)
    marks: dict[str, float] = Field(default_factory=dict)  # the detector's own


class Reading(NamedTuple):
    """How a trouble stands now."""

    kind: AlertKind
    severity: Severity
    reason: str
    size: float  # larger is worse. An acceptance covers troubles of about its own size.
    count: int  # type: ignore[assignment]  # of the events that it covers, or that did not come
    bad_at: float  # when it last showed
    recovered: bool
    excused: bool = False  # it is not worth telling yet, or is usual at this time
    marginal: bool = False  # it has hardly passed its limit
    lasting: bool | None = None  # whether it is the new usual. None: once it has lasted long enough.
    look_at: float | None = None  # nothing will change before this
    levels: tuple[float, float] | None = None  # the usual, and what it is now
    blame: float = 1.0  # how strongly it points to its own service...
    callee: str = ""  # ...or to this one, which it waited for
    part_of: str = (
        ""  # it is told only while an alert of this detector is open in its service, and joins that
    )


class Detector:
    signal: ClassVar[int | None] = None  # the one that it answers, of those in `series/state.py`
    forms_habits: ClassVar[bool] = False  # even its harm is how the series is, if it keeps passing by itself
    size_is_length: ClassVar[bool] = False  # so a trouble that is accepted while open cannot outgrow that

    def claims(self, series: Series) -> bool:
        """Whether that signal of this series is its to answer."""
        return True

    def scan(self, watched: Watched) -> Iterable[Series]:
        """For a detector with no signal: the series to `begin` with. It is asked about every two hours."""
        return ()

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        """None if it is no trouble, or if one of this detector's `others` in the service stands for it."""
        raise NotImplementedError

    def follow(self, series: Series, trouble: Trouble) -> None:
        """Bring the trouble's marks up to date."""

    def read(self, series: Series, trouble: Trouble) -> Reading:
        """It changes nothing."""
        raise NotImplementedError

    def chart(self, series: Series, trouble: Trouble) -> Chart:
        return (), ""

    def lines(self, series: Series, trouble: Trouble) -> list[Line]:
        return [series.line()]

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        """Let the series learn again."""
