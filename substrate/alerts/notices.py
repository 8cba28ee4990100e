"""What passes between the log and those who find trouble: notices one way, and acceptances the other."""

from typing import NamedTuple

from reverie.substrate.alerts.entries import Entry, Signature, Stored

_MAX_ACCEPTANCES = 4096
_WORSE = 2.0  # a trouble this many times as large as one that was accepted is not like it


class Notice(NamedTuple):
    """The whole of an alert as it stands. It replaces any open one of the same detector and series."""

    entry: Entry
    position: int  # of the event that decided it; during `advance`, the stream's position
    first_position: int  # about where the trouble began
    window: tuple[float, float] | None = None  # in which it began, on the axis that services share
    hold_seconds: float = 0.0  # for a moment: how long its incident waits for more like it
    is_at_event: bool = False  # that event is one of its hits


class OverdueKey(NamedTuple):
    """A key that has waited too long after a token."""

    position: int
    key: str
    token: str
    token_hash: int
    source: int  # its hash
    waited_seconds: float
    usual_seconds: float
    count: int = 1  # type: ignore[assignment]  # with the others that fell due at the same moment


class Acceptance(Stored):
    detector: str
    series: Signature
    size: float
    alert: int = 0  # its id; 0 for what came in normal history...
    incident: int = 0  # ...and likewise


class Acceptances:
    """They outlast their alerts. Each covers its own series, up to about its own size."""

    def __init__(self) -> None:
        self.all: list[Acceptance] = []

    def add(self, detector: str, series: int, size: float, alert: int = 0, incident: int = 0) -> None:
        if alert or not self.cover(detector, series, _WORSE * size):
            self.all.append(
                Acceptance(detector=detector, series=series, size=size, alert=alert, incident=incident)
            )
            del self.all[:-_MAX_ACCEPTANCES]

    def cover(self, detector: str, series: int, size: float) -> bool:
        return any(
            each.series == series and each.detector == detector and size <= _WORSE * each.size
            for each in self.all
        )

    def undo(self, incident: int) -> None:
        self.all = [each for each in self.all if each.incident != incident]
