"""The lines of one block, and what each holds by itself."""

from itertools import chain

import numpy as np

from reverie.clients.blocks import Mask
from reverie.clients.formats.logs.calendar import Calendar
from reverie.clients.formats.logs.envelopes import Unwrapped
from reverie.clients.formats.logs.reading import LineFacts, LineReadings
from reverie.clients.formats.logs.skeleton import Skeletons
from reverie.clients.formats.logs.traces import MAX_TRACE_GAP_SECONDS, Role, settle
from reverie.substrate.tokens import Column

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
        owners: dict[str, Column] | None = None,
    ) -> None:
        self.owners = owners or {}  # the instance and the service of each line, as its envelope names them
        self.skeletons, self.kinds, self.keys = skeletons, skeletons.kinds, keys
        self.readings = list(map(known.__getitem__, skeletons.shapes))
        facts = chain.from_iterable(reading.facts for reading in self.readings)
        table = np.fromiter(facts, np.int32).reshape(len(self.readings), len(LineFacts._fields))
        role, level, is_timed, speaker, header, time_offset = table.T[:_FIRST_OF_FORM]
        self.roles, self.levels = role.take(self.kinds), level.take(self.kinds)
        self._speakers, self._headers = speaker, header
        if zone := next((reading.zone for reading in self.readings if reading.zone), ""):
            calendar.take_zone(zone)
        places = skeletons.places(time_offset)
        self.times = calendar.read(skeletons.text, places, self.kinds, table[:, _FIRST_OF_FORM:])
        has_time = ~np.isnan(self.times)
        self.timed = has_time | (is_timed > 0).take(self.kinds)
        self.roles[has_time & (self.roles == Role.UNTIMED)] = Role.START
        self.styles = {reading.style for reading in self.readings if reading.message}
        if wrapped:  # an envelope's time has a zone, as a program's own may not
            self.times = np.where(np.isnan(wrapped.times), self.times, wrapped.times)
            self.styles |= wrapped.envelopes

    def settle(self, unfinished: bool) -> Mask:
        """Which lines start events. If `unfinished`, more lines may come."""
        if self.roles.max(initial=Role.START) == Role.START:
            return np.ones(len(self), np.bool_)
        speakers, headers = self._speakers.take(self.kinds), self._headers.take(self.kinds)
        gaps = np.diff(self.times, prepend=np.nan)
        apart = (speakers != np.roll(speakers, 1)) | (np.abs(gaps) > MAX_TRACE_GAP_SECONDS)
        apart &= (speakers != 0) & (np.roll(speakers, 1) != 0)
        alike = (headers != 0) & (headers == np.roll(headers, 1))
        alike[0] = False
        self.roles[(self.roles == Role.PADDED) & ~alike] = Role.START
        for owner in self.owners.values():
            apart |= owner.indexes != np.roll(owner.indexes, 1)
        together = alike & (gaps == 0) & (self.times % 1 > 0)
        return settle(self.roles, self.timed, apart, together, unfinished)

    def __len__(self) -> int:
        return len(self.kinds)
