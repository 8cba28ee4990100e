"""Says how a feed's logs were read."""

import numpy as np

from reverie.clients.blocks import counted
from reverie.clients.formats.logs.attributes import AttributeNames
from reverie.clients.formats.logs.calendar import Calendar
from reverie.clients.formats.logs.envelopes import CRI, DOCKER, FLUENT, JOURNAL
from reverie.clients.formats.logs.reading import JSON, LOGFMT, SYSLOG, TEXT
from reverie.substrate import Events

_LISTED_NAMES = 8


class LogNotes:
    def __init__(self) -> None:
        self._events = self._timed = 0
        self._styles: set[str] = set()
        self._names: set[str] = set()
        self._left_out: set[str] = set()
        self._orders: set[str | None] = set()
        self._lacks_year = False

    def add(self, events: Events, styles: set[str], calendar: Calendar, names: AttributeNames) -> None:
        self._events += len(events)
        self._timed += 0 if events.times is None else int(np.isfinite(events.times).sum())
        self._styles |= styles
        self._names.update(events.attributes)
        self._left_out |= names.left_out
        self._orders.add(calendar.guessed_order)
        self._lacks_year |= calendar.lacks_year

    def sentences(self) -> list[str]:
        if not self._events:
            return []
        seen = self._styles - {SYSLOG} if JOURNAL in self._styles else self._styles
        styles = ", ".join(style for style in (TEXT, SYSLOG, JSON, LOGFMT) if style in seen) or TEXT
        envelopes = "".join(
            f", inside {envelope}" for envelope in (DOCKER, CRI, FLUENT, JOURNAL) if envelope in seen
        )
        times = "times" if self._timed == self._events else f"times on {counted(self._timed, 'event')}"
        found = _listed(self._names)
        found = [times, *found] if self._timed else [*found, "but no times" if found else "no times"]
        notes = [f"Read as a log ({styles}{envelopes}), with {', '.join(found)}."]
        if self._left_out:
            notes.append(f"A file had too many attributes to keep {', '.join(_listed(self._left_out))}.")
        if self._lacks_year:
            notes.append("Dates with no year were placed in the year before the log was last written.")
        if orders := sorted(filter(None, self._orders)):
            notes.append(f"Dates that could be read in several ways were read {' or '.join(orders)}.")
        return notes


def _listed(names: set[str]) -> list[str]:
    more = len(names) - _LISTED_NAMES
    return sorted(names)[:_LISTED_NAMES] + ([f"and {more} more"] if more > 0 else [])
