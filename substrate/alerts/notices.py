"""What a detector tells the alert log: that something is wrong, that it goes on, or that it is over."""

from typing import Literal, NamedTuple, Protocol

from reverie.substrate.results import Point

__all__ = ["MAX_HISTORY_POINTS", "Change", "Detector", "Notice", "Point"]

MAX_HISTORY_POINTS = 60  # enough for a small chart

Change = Literal["open", "grow", "resolve"]


class Notice(NamedTuple):
    """Each notice states the whole of its alert, and replaces the one before."""

    change: Change
    kind: Literal["rate", "silence", "value", "overdue", "token"]
    subject: int  # a 64-bit hash of what is watched. A kind has at most one open alert for each subject.
    position: int  # of the event that decided it; during `advance`, the stream's position
    reason: str = ""  # a clause that stands alone, with {source} or {token} in it. Empty keeps the last.
    since: float | None = None  # when the trouble began; on `resolve`, when it ended. None is now.
    count: int = 0  # type: ignore[assignment]  # the events that it covers so far
    source: int = 0  # its hash
    token: str = ""
    key: str = ""
    line: int = 0
    history: tuple[Point, ...] = ()  # earlier points that it leaves out are kept
    unit: str = ""  # of the history
    lasting: bool = False  # on `resolve`: it did not recover, but has become the usual
    time: float | None = None  # when it was decided. None is the deciding event's time.
    critical: bool = False  # much of a source's work is failing or has stopped
    first_position: int | None = None  # about where the trouble began. None is `position`.


class Detector(Protocol):
    notices: list[Notice]  # the log empties this after each stride and each `advance`

    def accept(self, subject: int) -> None:
        """Take what this subject does now, or did during its alert, as fine. The log has closed the alert."""
