"""The lines of one block, and what each holds by itself."""

import numpy as np

from reverie.clients.formats.logs.envelopes import JOURNAL, Unwrapped
from reverie.clients.formats.logs.reading import LineFacts, LineReadings
from reverie.clients.formats.logs.skeleton import flatten
from reverie.clients.formats.logs.times import Calendar, DateLayout
from reverie.clients.formats.logs.traces import Role
from reverie.clients.formats.text import distinct

_FIRST_OF_FORM = LineFacts._fields.index("layout")


class LogLines:
    """Lines of one kind share a skeleton, and so a reading."""

    def __init__(
        self, text: bytes, wrapped: Unwrapped | None, known: LineReadings, calendar: Calendar
    ) -> None:
        self.text, self.skeletons = text, flatten(text)
        shapes, self.kinds = distinct(self.skeletons.lines)
        self.readings = list(map(known.__getitem__, shapes))
        table = np.array([reading.facts for reading in self.readings], np.int32)
        facts = LineFacts(*table.T.take(self.kinds, axis=1))
        self.roles, self.levels, self.programs = map(np.asarray, (facts.role, facts.level, facts.program))

        places = self.skeletons.places(np.asarray(facts.time_offset))
        self.times = calendar.read(text, places, table[:, _FIRST_OF_FORM:].take(self.kinds, axis=0))
        has_time = ~np.isnan(self.times)
        self.timed = np.logical_or(has_time, facts.is_timed)
        self.roles[has_time & (self.roles == Role.UNTIMED)] = Role.START
        self.styles = {reading.style for reading in self.readings}
        if wrapped:
            outer = _envelope_times(wrapped)  # which have a zone, as a program's own may not
            self.times = np.where(np.isnan(outer), self.times, outer)
            self.styles |= {line.envelope for line in wrapped.lines}

    def __len__(self) -> int:
        return len(self.kinds)


def _envelope_times(wrapped: Unwrapped) -> np.ndarray:
    times = [line.time if line.time.isascii() else "" for line in wrapped.lines]
    lengths = np.fromiter(map(len, times), np.int32, len(times)) + 1
    forms = np.zeros((len(times), 3), np.int32)
    in_journal = np.array([line.envelope == JOURNAL for line in wrapped.lines])
    forms[:, 0] = np.where(in_journal, DateLayout.EPOCH, DateLayout.NUMBERS)
    places = np.cumsum(lengths, dtype=np.int32) - lengths
    return Calendar(None).read("\n".join([*times, ""]).encode(), places, forms)
