"""The part that alerts: it runs the detectors, and takes what they find to the log in order."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from reverie.substrate.alerts.entries import Entry
from reverie.substrate.alerts.log import AlertLog, Present
from reverie.substrate.alerts.notices import Notice
from reverie.substrate.alerts.signals import WARM_UP_KEYS, WARM_UP_TOKENS
from reverie.substrate.alerts.sources import SourceNames
from reverie.substrate.alerts.templates import Templates
from reverie.substrate.alerts.traffic.traffic import TrafficWatch
from reverie.substrate.alerts.values.detector import Values
from reverie.substrate.alerts.verdicts import Judge
from reverie.substrate.compiled import Array, Record
from reverie.substrate.mentions import Mentions
from reverie.substrate.options import Options
from reverie.substrate.part import Part, Stride
from reverie.substrate.results import Changes, Cursor, Incident, LearnedToken, Line, Service, Slot, Update
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts

__all__ = ["WARM_UP_KEYS", "WARM_UP_TOKENS", "Alerts"]

_NO_CLOCK = np.zeros(0)


class Alerts(Part):
    """`detectors` are parts that run before this one, and report through `notices`."""

    def __init__(self, options: Options, stream: Stream, detectors: Sequence[Any]) -> None:
        self._stream, self._templates, self._traffic = (
            stream,
            Templates(stream),
            TrafficWatch(options, stream),
        )
        # No callback is a method of this object: such a cycle would keep a dropped substrate's memory.
        self._names = SourceNames(partial(_sources_in_use, stream, self._templates, self._traffic))
        self._verdicts = Judge(options, stream, self._templates.rows, self._traffic.marks, self._names)
        self._own: dict[str, Any] = {"traffic": self._traffic, "values": Values(options, stream)}
        self._detectors = [*self._own.values(), *(part for part in detectors if hasattr(part, "notices"))]
        self._present = Present(self._traffic.latest, partial(_source_names, self._names, self._traffic))
        self._silent = not (options.token_alert_budget or options.key_alert_budget)
        self.log = AlertLog(self._present)

    def ready(self, signal: int) -> bool:
        return self._verdicts.ready(signal)

    @property
    def tally(self) -> Record:
        return self._verdicts.tally

    def observe(self, stride: Stride) -> None:
        if not stride.first:
            source, files = stride.events.source, stride.events.files
            names = [source] if isinstance(source, str) else source.column().values
            self._names.add(names if files is None else [*names, *files.column().values])
        for detector in self._own.values():
            detector.observe(stride)

    def conclude(self, stride: Stride) -> None:
        found, notices = self._verdicts.judge(stride), self._take_notices()
        if not (found or notices or self.log.grouping.open_count):
            return
        timed = len(stride.stamps) > 0
        # All is logged in order of position, so that ids and revisions do not depend on the batches.
        steps: list[tuple[int, float, Notice | int]] = [
            (notice.position - stride.position, math.inf if notice.time is None else notice.time, notice)
            for notice in notices
        ]
        steps += [(at, math.inf, number) for number, at in enumerate(self._verdicts.places(stride, found))]
        clock, done = self._traffic.marks["now"] if timed else _NO_CLOCK, 0
        for at, _, step in sorted(steps, key=lambda step: step[:2]):
            self._pass(clock, stride.position, done, done := max(at, done))
            time = self._time(stride, at) if timed else None
            if isinstance(step, Notice):
                self._take(step, time, stride)
            else:
                self._verdicts.log(self.log, stride, step, time)
        self._pass(clock, stride.position, done, len(stride.rows))

    def _pass(self, clock: Array, position: int, start: int, end: int) -> None:
        if self.log.grouping.open_count and end > start:
            self.log.grouping.pass_events(clock[start:end], position + start, position + end)

    def _time(self, stride: Stride, at: int) -> float | None:
        """An event's own time, or else the stream's."""
        at = min(at, len(stride.rows) - 1)
        times = float(stride.stamps["time"][at]), float(self._traffic.marks["now"][at])
        return next((time for time in times if not math.isnan(time)), None)

    def _take_notices(self) -> list[Notice]:
        notices: list[Notice] = []
        for detector in self._detectors:
            if detector.notices:
                notices += detector.notices
                detector.notices.clear()
        return [] if self._silent else notices

    def _take(self, notice: Notice, time: float | None, stride: Stride | None = None) -> None:
        self.log.take(
            notice, time if notice.time is None else notice.time, partial(self._entry, notice, stride)
        )

    def _entry(self, notice: Notice, stride: Stride | None) -> Entry:
        entry = Entry(
            kind=notice.kind,
            position=notice.position,
            key=notice.key,
            token=notice.token,
            reason="",
            source=self._names.name(notice.source),
            line=notice.line,
            subject=notice.subject,
        )
        if notice.line and stride and stride.events.files is not None:
            entry.log = entry.source
            entry.source = stride.events.files[stride.first + notice.position - stride.position]
        if notice.kind == "token" and stride:
            self._verdicts.describe(entry, stride)
        return entry

    def _log_notices(self, time: float | None) -> None:
        for notice in sorted(self._take_notices(), key=lambda n: math.inf if n.time is None else n.time):
            self._take(notice, time)

    def advance(self, time: float) -> None:
        for detector in self._own.values():
            detector.advance(time)
        self._log_notices(time)
        self.log.grouping.pass_time(time)

    def pause(self, sources: Sequence[str], lost: bool) -> None:
        for detector in self._own.values():
            detector.pause(sources, lost)
        self._log_notices(self._stream.time)

    def start_afresh(self) -> None:
        for detector in (*self._own.values(), self._verdicts):
            detector.start_afresh()
        self._log_notices(self._stream.time)

    def next_due(self) -> float | None:
        dues = [detector.next_due() for detector in self._own.values()]
        dues += [group.deadline for group in self.log.grouping.lingering]
        return min((due for due in dues if due is not None), default=None)

    @property
    def rested(self) -> bool:
        return self._traffic.rested

    def excite(self, ticks: int) -> int:
        return self._traffic.excite(ticks)

    def slots(self) -> tuple[Slot, ...]:
        """The cycles and periods that it has found."""
        return tuple(self._traffic.slots(self._names.name))

    def incidents(self, after: int) -> list[Incident]:
        return self.log.incidents(after)

    def changes(self, revision: int) -> Changes:
        log = self.log
        return Changes(
            Cursor(0, log.grouping.revision), log.after(0, revision), log.incidents(0, revision), log.last_id
        )

    def count_incidents(self) -> tuple[int, int]:
        """The last id, and how many are open."""
        return self.log.grouping.last_id, self.log.grouping.open_count

    def templates(self) -> list[LearnedToken]:
        return self._templates.listed(self._names.name)

    def accept(self, alert_id: int) -> None:
        entry = self.log.entry(alert_id)
        self._verdicts.accept(entry.patterns)
        for detector in self._detectors if entry.subject is not None else ():
            detector.accept(entry.subject)
        self.log.accept(entry, self._stream.time, self._stream.position)

    def accept_incident(self, incident_id: int) -> None:
        for entry in self.log.entries_of(incident_id):
            self.accept(entry.id)

    def undo_accept(self, incident_id: int) -> None:
        raise NotImplementedError

    def outbox(self, after: int) -> list[Update]:
        raise NotImplementedError

    def quote(self, lines: Sequence[Line]) -> None:
        raise NotImplementedError

    def services(self, seconds: float) -> list[Service]:
        raise NotImplementedError

    def renumber(self, new_ids: Array) -> None:
        self._templates.renumber(new_ids)
        for detector in self._own.values():
            detector.renumber(new_ids)

    def forget(self, keys: Texts) -> None:
        mentions = Mentions(keys)
        self.log.forget(set(keys), mentions)
        self._names.forget(mentions)

    def header(self) -> dict[str, Any]:
        own = {name: header for name, detector in self._own.items() if (header := detector.header())}
        return {"log": self.log.dump(), "sources": self._names.kept(), **own}

    def save(self) -> Iterator[Chunk]:
        yield from self._verdicts.save()
        yield from self._templates.save()
        for detector in self._own.values():
            yield from detector.save()

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        self.log = AlertLog(self._present, header["log"])
        self._verdicts.load(reader)
        self._templates.load(reader)
        for name, detector in self._own.items():
            detector.load(header.get(name, {}), reader)
        self._names.add(header["sources"])


def _source_names(names: SourceNames, traffic: TrafficWatch) -> Iterator[str]:
    return map(names.name, traffic.sources["hash"].tolist())


def _sources_in_use(stream: Stream, templates: Templates, traffic: TrafficWatch) -> set[int]:
    keys, rows = stream.tables.contexts, stream.open_rows()
    columns = keys["source"][rows], keys["last_source"][rows], templates.in_use["source"]
    return set(np.unique(np.concatenate([*columns, traffic.sources["hash"]])).tolist())
