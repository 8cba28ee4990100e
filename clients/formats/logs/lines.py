"""The lines of one block, and what each holds by itself."""

import numpy as np

from reverie.clients.formats.logs.dates import Calendar
from reverie.clients.formats.logs.envelopes import Unwrapped
from reverie.clients.formats.logs.reading import LineFacts, LineReadings
from reverie.clients.formats.logs.skeleton import Skeletons
from reverie.clients.formats.logs.traces import Role

_FIRST_OF_FORM = LineFacts._fields.index("layout")


class LogLines:
    """Lines of one kind share a skeleton, and so a reading."""

    def __init__(
        self,
        skeletons: Skeletons,
        known: LineReadings,
        calendar: Calendar,
        keys: list[str] | None = None,
        wrapped: Unwrapped | None = None,
    ) -> None:
        self.skeletons, self.kinds, self.keys = skeletons, skeletons.kinds, keys
        self.readings = list(map(known.__getitem__, skeletons.shapes))
        table = np.array([reading.facts for reading in self.readings], np.int32)
        role, level, is_timed, program, time_offset = table.T[:_FIRST_OF_FORM]
        self.roles, self.levels, self.programs = (each.take(self.kinds) for each in (role, level, program))
        places = skeletons.places(time_offset)
        self.times = calendar.read(skeletons.text, places, self.kinds, table[:, _FIRST_OF_FORM:])
        has_time = ~np.isnan(self.times)
        self.timed = has_time | (is_timed > 0).take(self.kinds)
        self.roles[has_time & (self.roles == Role.UNTIMED)] = Role.START
        self.styles = {reading.style for reading in self.readings if reading.message}
        if wrapped:  # an envelope's time has a zone, as a program's own may not
            self.times = np.where(np.isnan(wrapped.times), self.times, wrapped.times)
            self.styles |= wrapped.envelopes

    def __len__(self) -> int:
        return len(self.kinds)
