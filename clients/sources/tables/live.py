"""A table that is still being written: its rows become events as they come."""

import logging
from collections import OrderedDict
from pathlib import Path

import numpy as np

from reverie.clients.sources.events import Events, counted
from reverie.clients.sources.table_options import TableOptions
from reverie.clients.sources.tables.endings import Endings, only_ends, with_ends
from reverie.clients.sources.tables.inputs import checked, chunks, naming
from reverie.clients.sources.tables.rows import BadRow, Integers, Mask, Rows, Skipped, join_rows
from reverie.clients.sources.tables.spool import column
from reverie.clients.sources.tables.text import TextParser, blocks
from reverie.clients.sources.tables.times import Clock
from reverie.substrate.errors import InvalidInput
from reverie.substrate.tokens import Column

MAX_RUNNING_KEYS = 500_000  # older ones are let go, and get no END when the input closes
MAX_QUOTED_CHARACTERS = 65_536  # a stray quote holds up the rows after it for no longer than this
MAX_WARNINGS = 20

logger = logging.getLogger("reverie")


class LiveTable:
    """A bad row is reported and passed over, because a stream cannot be mended and fed again."""

    def __init__(self, source: str, options: TableOptions) -> None:
        self.source = source
        self.options = checked(options, source)
        if self.options.format == "xes":
            raise InvalidInput(f"{source}: XES can be read only from a finished file")
        self.parser = TextParser(self.options, MAX_QUOTED_CHARACTERS)
        self.clock = Clock(options.date_order)
        self.endings = Endings(options)
        self.running: OrderedDict[str, tuple[int, int]] = OrderedDict()  # each key's last line and time
        self.latest: int | None = None
        self.skipped = Skipped()
        self.started = False
        self.bad_rows = self.late_rows = self.ended = 0

    def add(self, text: str, first_line: int) -> Events:
        """The events in some whole lines. Line 1 starts a new file, with a header of its own."""
        with naming(self.source):
            if first_line == 1:
                self.parser = TextParser(self.options, MAX_QUOTED_CHARACTERS)
            elif not self.started:
                self.read_header(first_line)
            self.started = True
            lines = text.replace("\r\n", "\n").removesuffix("\n") + "\n"
            rows = join_rows(self.parse(lines, first_line))
            self.skipped.add(rows)
            keys, tokens = column(rows.keys), column(rows.tokens)
            if not len(tokens) or not (self.parser.layout and self.parser.layout.key):
                return Events(self.source, tokens, None, rows.lines)
            ends = self.endings.at_end_token(tokens)
            self.track(keys, rows.lines, self.read_times(rows), ends)
        return with_ends(self.source, keys, tokens, rows.lines, ends)

    def close(self) -> Events:
        """The input is over: END for the keys that have finished."""
        with naming(self.source):
            self.parser.close()
            if self.endings.within is not None:
                self.clock.settle(need_durations=True)
        times = np.array([time for _, time in self.running.values()], np.int64)
        finished = self.endings.by_time(times, self.latest or 0)
        keys = [key for key, ends in zip(self.running, finished, strict=True) if ends]
        self.ended += len(keys)
        return only_ends(self.source, {key: self.running.pop(key)[0] for key in keys})

    @property
    def notes(self) -> list[str]:
        notes = self.skipped.notes() + self.endings.notes(self.ended, len(self.running))
        if self.bad_rows:
            notes.append(f"Skipped {counted(self.bad_rows, 'row')} that could not be read.")
        if self.late_rows:
            late = counted(self.late_rows, "row")
            notes.append(f"{late} came after a later one of the same key. Only a finished file is sorted.")
        return notes

    def read_header(self, first_line: int) -> None:
        """Carrying on in the middle of a file: parse its top, and drop the rows."""
        with Path(self.source).open("rb") as file:
            for text, line in blocks(chunks(file), self.options.encoding):
                for at, each in zip(range(line, first_line), text.split("\n")[:-1], strict=False):
                    self.parse(each + "\n", at)
                    if self.parser.layout:
                        return

    def parse(self, text: str, line: int) -> list[Rows]:
        """Narrows a block with bad rows down to them, by halves."""
        try:
            rows = self.parser.push(text, line)
            return [rows] if rows else []
        except BadRow as error:
            middle = text.rfind("\n", 0, len(text) // 2) + 1 or text.find("\n") + 1
            if middle < len(text):
                head, tail = text[:middle], text[middle:]
                return self.parse(head, line) + self.parse(tail, line + head.count("\n"))
            self.bad_rows += 1
            if self.bad_rows <= MAX_WARNINGS:
                logger.warning("%s: skipped %s", self.source, error)
        held = self.parser.take_held()  # if the bad row began earlier, only its first line is lost
        rest = (held + text).partition("\n")[2]
        return self.parse(rest, line - held.count("\n") + 1) if rest else []

    def read_times(self, rows: Rows) -> Integers | None:
        """Rows keep their order, so only --open-within needs the times to be right."""
        try:
            if self.parser.layout and self.parser.layout.time:
                times = self.clock.read(rows.times, rows.lines)
                self.latest = int(times.max(initial=self.latest or times[0]))
                return times
            raise self.endings.no_time_column()
        except InvalidInput:
            if self.endings.within is not None:
                raise
            return None

    def track(self, keys: Column, lines: Integers, times: Integers | None, ends: Mask) -> None:
        order = np.argsort(keys.indexes, kind="stable")
        goes_on = np.diff(keys.indexes[order]) == 0
        firsts, lasts = order[np.append(True, ~goes_on)], order[np.append(~goes_on, True)]
        if times is None:
            times = np.full(len(keys), self.latest or 0)
        self.late_rows += int((goes_on & (np.diff(times[order]) < 0)).sum())
        self.ended += int(ends.sum())
        by_last = np.argsort(lasts)
        firsts, lasts = firsts[by_last], lasts[by_last]
        parts = by_last, times[firsts], lines[lasts], times[lasts], ends[lasts]
        for index, first_time, line, time, ended in zip(*(part.tolist() for part in parts), strict=True):
            key = keys.values[index]
            self.late_rows += first_time < self.running.pop(key, (0, first_time))[1]
            if not ended:
                self.running[key] = line, time
        while len(self.running) > MAX_RUNNING_KEYS:
            self.running.popitem(last=False)
