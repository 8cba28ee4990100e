"""Feeds files as `reverie feed` does, and gives the pages that a person on call would have had."""

import math
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from reverie.clients.bench.spans import Span
from reverie.clients.bench.steps import Feed
from reverie.clients.blocks import Sink
from reverie.clients.terminal import note
from reverie.substrate import Alert, AnySubstrate, Events, Incident, Scores
from reverie.substrate.results import Changes, Cursor

CAUGHT_SECONDS = 5.0  # after a fault's end, a page or an alert still catches it


class Page(NamedTuple):
    """An incident above `info`, at the time when it was raised."""

    time: float
    summary: str
    service: str
    suspects: tuple[str, ...] = ()
    where: tuple[str, ...] = ()  # the values of its slice
    sources: tuple[str, ...] = ()

    def names_slice(self, fault: Span) -> bool:
        """Only values are compared, as a log and its reader may have different names for one field."""
        return any(fault.where.split("=", 1)[-1] in value for value in self.where)


@dataclass
class Shift:
    """The pages of one feed in order of time, and the first and last time of its events."""

    pages: list[Page] = field(default_factory=list)
    start: float = math.inf
    end: float = -math.inf

    def cover(self, events: Events) -> None:
        if events.times is not None:
            self.start = float(np.fmin.reduce(events.times, initial=self.start))
            self.end = float(np.fmax.reduce(events.times, initial=self.end))


class Record:
    """Every alert and incident in its latest state. A substrate's own log drops the old ones."""

    def __init__(self) -> None:
        self.cursor = Cursor()
        self.alerts: dict[int, Alert] = {}
        self.incidents: dict[int, Incident] = {}

    def take(self, changes: Changes) -> None:
        self.cursor = changes.cursor
        self.alerts |= {each.id: each for each in changes.alerts}
        self.incidents |= {each.id: each for each in changes.incidents}

    def paging(self) -> set[int]:
        """The ids of the incidents above `info`."""
        return {each.id for each in self.incidents.values() if each.severity != "info"}


class _Listener(Sink):
    def __init__(self, substrate: AnySubstrate) -> None:
        self._substrate, self._record, self._shift = substrate, Record(), Shift()
        self._listen()
        self._earlier = self._record.paging()

    def _listen(self) -> None:
        self._record.take(self._substrate.changes(self._record.cursor))

    def add(self, events: Events, scores: Scores) -> None:
        self._shift.cover(events)
        self._listen()

    def shift(self) -> Shift:
        self._listen()
        self._shift.pages = sorted(
            Page(
                each.raised, each.summary, each.service, each.suspects, (*each.where.values(),), each.sources
            )
            for each in self._record.incidents.values()
            if each.raised is not None and each.id not in self._earlier
        )
        return self._shift


def feed(substrate: AnySubstrate, step: Feed) -> list[Shift]:
    """A feed needs a substrate that keeps bookmarks, so it is given a stored copy."""
    with TemporaryDirectory() as scratch:
        state = Path(scratch, "state")
        substrate.save(state)
        first = _feed_copy(state, step.paths, step.follow, keep=bool(step.cases))
        return [first, *(_feed_copy(state, [case], step.follow, keep=False) for case in step.cases)]


def _feed_copy(state: Path, paths: Sequence[Path], follow: bool, keep: bool) -> Shift:
    """With `keep`, the file `state` is replaced by what the copy has become."""
    from reverie.clients.feed import session
    from reverie.clients.feed.options import InputOptions, Learning, Showing
    from reverie.clients.feed.plan import InputPlan
    from reverie.clients.feed.target import Target
    from reverie.clients.location import Location
    from reverie.clients.sinks.notifier import Notifier, Notifying

    with (
        TemporaryDirectory() as folder,
        Target(Location(data_dir=Path(folder)), "bench", True, False, {}, False) as target,
        Notifier(Notifying(), "bench", None, note) as notifier,
        Path(os.devnull).open("w") as nowhere,
        redirect_stdout(nowhere),
    ):
        substrate = target.substrate
        substrate.replace_with(state)
        if follow:
            # A follower cannot know that a line is a file's last, so it pauses no file.
            substrate.pause = lambda sources, lost=False: None  # type: ignore[method-assign]
        listener = _Listener(substrate)
        with InputPlan([str(path) for path in paths], InputOptions(), substrate.tokeniser, note) as plan:
            if session.run(target, plan, Learning(), Showing(), [listener], notifier):
                raise KeyboardInterrupt
        if keep:
            substrate.save(state)
        return listener.shift()
