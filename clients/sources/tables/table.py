"""A whole table as events: checked, in order of time, with END after each finished key."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from reverie.clients.sources.events import Events, counted
from reverie.clients.sources.table_options import TableOptions
from reverie.clients.sources.tables.columns import Layout
from reverie.clients.sources.tables.earlier import ChangedFile, Earlier, Marker, count_learned
from reverie.clients.sources.tables.endings import Endings, only_ends, with_ends
from reverie.clients.sources.tables.inputs import checked, chunks, naming, opened
from reverie.clients.sources.tables.live import LiveTable
from reverie.clients.sources.tables.rows import Integers, Mask, Skipped
from reverie.clients.sources.tables.spool import Run, Spool
from reverie.clients.sources.tables.text import TextParser, blocks
from reverie.clients.sources.tables.times import Clock
from reverie.clients.sources.tables.xes import XesParser
from reverie.substrate.errors import InvalidInput


class Table:
    """Iterate once for the events. A finished file is checked whole first, so a bad row teaches nothing."""

    def __init__(self, path: str | Path, options: TableOptions, earlier: Earlier | None = None) -> None:
        self.source = str(path)
        self.options = checked(options, self.source)
        self.earlier = None if self.source == "-" else earlier  # what comes down a pipe is always new
        self.endings = Endings(options)
        self.settings = {"tokens": "table"}
        self.layout = Layout((), (), ())
        self.live = False
        self.progress: float | None = 0.0
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[Events]:
        with opened(self.source, whole=self.options.format == "xes") as file:
            if isinstance(file, chain):
                yield from self.read_live(file)
                return
            with naming(self.source), self.load(file, self.options) as spool:
                yield from self.read_spool(spool)

    def read_live(self, arrivals: Iterator[bytes]) -> Iterator[Events]:
        self.live, self.progress = True, None
        live = LiveTable(self.source, self.options)
        for text, line in blocks(arrivals, self.options.encoding):
            events = live.add(text, line)
            self.notes = live.notes
            if len(events.tokens):
                yield events
        events = live.close()
        self.notes = live.notes
        if len(events.tokens):
            yield events

    def load(self, file: IO[bytes], options: TableOptions) -> Spool:
        parser = XesParser(options) if options.format == "xes" else TextParser(options)
        spool, clock, skipped = Spool(), Clock(options.date_order), Skipped()
        for rows in parser.parse(chunks(file)):
            timed = parser.layout and parser.layout.time
            spool.add(rows, clock.read(rows.times, rows.lines) if timed else np.zeros_like(rows.lines))
            skipped.add(rows)
            if clock.misread:
                return self.load(file, replace(options, date_order="day-first"))
        if parser.layout is None:
            raise InvalidInput("it holds no events")
        self.layout = parser.layout
        if skipped.count and not spool.count:
            raise InvalidInput(f"the token ({'+'.join(self.layout.token)}) is empty in every row")
        if self.endings.within is not None and not self.layout.time:
            raise self.endings.no_time_column()
        clock.settle(need_durations=self.endings.within is not None)
        spool.seal()
        key, token, time = ("+".join(names) for names in self.layout)
        order = f"in order of {time}" if time else "in the file's order"
        self.notes += [f"Tokens from {token}, {f'keys from {key}' if key else 'no keys'}, {order}."]
        self.notes += skipped.notes()
        return spool

    def read_spool(self, spool: Spool) -> Iterator[Events]:
        lasts = spool.last_positions() if self.layout.key else np.zeros(0, np.int64)
        marker = Marker(timed=bool(self.layout.time))
        ended = 0

        def ends(run: Run) -> Mask:
            nonlocal ended
            finished = self.endings.at_end_token(run.tokens) | self.endings.by_time(run.times, spool.latest)
            finished &= run.among(lasts)
            ended += int(finished.sum())
            return finished

        learned = count_learned(spool, bool(self.layout.time), self.earlier) if self.earlier else 0
        if learned and self.earlier:
            open_keys = set(self.earlier.open_keys())
            self.check_reopened(spool, learned, lasts, open_keys)
            owed: dict[str, int] = {}  # keys that were left running, and have gone quiet since
            for run in spool.runs(stop=learned):
                marker.add(run)
                for at in np.flatnonzero(ends(run)).tolist():
                    if run.keys[at] in open_keys:
                        owed[run.keys[at]] = run.lines[at]
            if owed:
                yield only_ends(self.source, owed, marker.bookmark())
        for run in spool.runs(start=learned):
            self.progress = (run.start + len(run) - learned) / (spool.count - learned)
            events = with_ends(self.source, run.keys, run.tokens, run.lines, ends(run))
            if self.earlier:
                events = marker.stamp(run, events)
            yield events if self.layout.key else replace(events, keys=None)
        self.progress = 1.0
        if self.layout.key:
            self.notes += self.endings.notes(ended, len(lasts) - ended)

    def check_reopened(self, spool: Spool, learned: int, lasts: Integers, open_keys: set[str]) -> None:
        """Looks for keys that an earlier feed took for finished, and that now have more events."""
        self.notes.append(f"Passed over {counted(learned, 'event')} that had been learned before.")
        if not self.layout.key:
            return
        going_on = np.setdiff1d(spool.last_positions(stop=learned), lasts)
        reopened, last_old_line = [], 0
        for run in spool.runs(stop=learned):
            keys = (run.keys[at] for at in np.flatnonzero(run.among(going_on)).tolist())
            reopened += [key for key in keys if key not in open_keys]
            last_old_line = max(last_old_line, run.lines.max())
        if not reopened:
            return
        problem = f"an earlier feed ended {counted(len(reopened), 'key')} with more events here"
        advice = "--end-token or --open-within would have kept them running"
        if any(run.lines.min() < last_old_line for run in spool.runs(start=learned)):
            raise ChangedFile(f"{problem}, such as {reopened[0]!r} ({advice}), so nothing was fed")
        self.notes.append(f"{problem.capitalize()}, so they start afresh; {advice}.")
