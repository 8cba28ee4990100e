"""Makes attributes of a table's other times: how long each event's work took, and when its key is due."""

from copy import deepcopy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.blocks import NO_ORDER, Integers, Mask
from reverie.clients.formats.dates import DAY_SECONDS
from reverie.clients.formats.tables.layout import LIFECYCLE, Layout
from reverie.clients.formats.tables.rows import Rows, equals
from reverie.clients.formats.tables.times import SECOND, TimeReader
from reverie.substrate.columns import Numbers
from reverie.substrate.errors import InvalidInput
from reverie.substrate.meanings import DEADLINE, DURATION

_MAX_STARTED = 200_000
_TIME_OF_DAY = r"\d:\d|\d{8}[T_ -]?\d{4}"


def seconds(order: Integers) -> Numbers:
    """To the microsecond, so that a time in a file is the very float that a program would pass."""
    return np.where(order == NO_ORDER, np.nan, (order + 500) // 1000 / 1e6)


def seconds_between(start: Integers, end: Integers) -> Numbers:
    """NaN where either is missing, or the end comes first."""
    return np.where((start == NO_ORDER) | (end < start), np.nan, (end - start) / SECOND)


class OtherTimes:
    """`times` reads the events' own. All columns share what any shows about the order of day and month."""

    def __init__(self, times: TimeReader) -> None:
        self._times = times
        self._blank = deepcopy(times)
        self._readers: dict[str, TimeReader] = {}
        self._started: dict[tuple[str, str], int] = {}  # when each step began, by its key and activity
        self.has_paired = False
        self.joined_starts = 0

    @property
    def misread(self) -> bool:
        """Whether days were read month-first before a later one showed that they are not."""
        has_assumed = any(reader.assumed for reader in (self._times, *self._readers.values()))
        return has_assumed and self._times.date_order == "day-first"

    def attributes(self, rows: Rows, layout: Layout, order: Integers | None) -> dict[str, Numbers]:
        found = {}
        if layout.deadline:
            found[DEADLINE] = self._deadlines(rows, layout.deadline)
        if layout.work and order is not None:
            start, end = (order if name in layout.time else self._read(rows, name) for name in layout.work)
            found[DURATION] = seconds_between(start, end)
        elif layout.pairs_steps and order is not None:
            durations = seconds_between(self._starts(rows, order), order)
            if not np.isnan(durations).all():
                found[DURATION], self.has_paired = durations, True
        return found

    def are_events(self, rows: Rows, layout: Layout) -> Mask:
        """All but the starts of steps, for which their completes stand."""
        if not (layout.joins_steps and layout.pairs_steps and LIFECYCLE in rows.others):
            return np.ones(len(rows.lines), np.bool_)
        is_start = equals(pc.ascii_lower(rows.others[LIFECYCLE]), "start")
        self.joined_starts += int(is_start.sum())
        return ~is_start

    def _starts(self, rows: Rows, order: Integers) -> Integers:
        """For each row that completes a step, the time of the row that started it."""
        activities, phases, starts = rows.tokens, rows.others.get(LIFECYCLE), np.full(len(order), NO_ORDER)
        if phases is None:  # the token ends with it
            activities, phases = pc.extract_regex(activities, r"(?s)(?P<a>.*?) ?(?P<b>\S*)$").flatten()
        is_start, is_end = (equals(pc.ascii_lower(phases), each) for each in ("start", "complete"))
        at = np.flatnonzero((is_start | is_end) & bool(self._started or is_start.any()))
        steps = zip(rows.keys.take(at).to_pylist(), activities.take(at).to_pylist(), strict=True)
        for row, step in zip(at.tolist(), steps, strict=True):
            if is_start[row]:
                self._started[step] = order[row]
            else:
                starts[row] = self._started.pop(step, NO_ORDER)
        if len(self._started) > _MAX_STARTED:
            self._started = dict(list(self._started.items())[-_MAX_STARTED // 2 :])
        return starts

    def settle(self, layout: Layout) -> None:
        """Refuses deadlines whose meaning stayed open."""
        if reader := self._readers.get(layout.deadline):
            reader.date_order = self._times.date_order
            if problem := reader.doubt or reader.problem:
                raise InvalidInput(
                    f"--deadline {layout.deadline}: {str(problem).partition(': correct it')[0]}"
                )
            if not reader.real:
                raise InvalidInput(
                    f"--deadline needs dates or epoch times, and {layout.deadline} has other numbers"
                )

    def _deadlines(self, rows: Rows, name: str) -> Numbers:
        """What is due on a day is in time until that day is over."""
        due, reader = seconds(self._read(rows, name)), self._readers[name]
        if not reader.numeric and name in rows.others:
            due += DAY_SECONDS * ~np.asarray(pc.match_substring_regex(rows.others[name], _TIME_OF_DAY))
        return due if reader.real else np.full(len(due), np.nan)

    def _read(self, rows: Rows, name: str) -> Integers:
        if name not in self._readers:
            self._readers[name] = deepcopy(self._blank)
            self._readers[name].lenient = True
        reader = self._readers[name]
        reader.date_order = self._times.date_order
        order = reader.read(rows.others.get(name, pa.repeat("", len(rows.lines))), rows.lines)
        self._times.date_order = reader.date_order
        return order
