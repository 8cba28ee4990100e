"""The part that alerts: it logs, in order, what the episodes, the judge and the timers of keys find."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from reverie.substrate.alerts import charts
from reverie.substrate.alerts.entries import Entry
from reverie.substrate.alerts.episodes import Episodes
from reverie.substrate.alerts.log import AlertLog, Present
from reverie.substrate.alerts.names import Names
from reverie.substrate.alerts.notices import Acceptances, Notice, OverdueKey
from reverie.substrate.alerts.odd.verdicts import Judge
from reverie.substrate.alerts.phrases import duration, quoted
from reverie.substrate.alerts.rhythms import Rhythms
from reverie.substrate.alerts.series import tables
from reverie.substrate.alerts.series.state import (
    EVENTS,
    KEY_SHAPE,
    MIN_SECONDS,
    NEVER,
    SLICE,
    TOKEN,
    SeriesState,
)
from reverie.substrate.alerts.series.view import Series, Watched
from reverie.substrate.alerts.watch import Watch
from reverie.substrate.meanings import TRACE_ID
from reverie.substrate.mentions import Mentions
from reverie.substrate.options import Options
from reverie.substrate.part import Part, Stride
from reverie.substrate.results import Changes, Cursor, LearnedToken, Line, Service
from reverie.substrate.scoring import Scoring
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts

_OVERDUE_HOLD = 0.25  # of a key's wait: others that fall overdue so soon after it are the same incident


class Alerts(Part):
    """`overdue` is the list to which an earlier part adds the keys that it finds overdue."""

    def __init__(self, options: Options, stream: Stream, scoring: Scoring, overdue: list[OverdueKey]) -> None:
        self._stream, self._overdue = stream, overdue
        state = tables.new_state(options.scale_mb, stream.key_table("key_shapes", KEY_SHAPE))
        # No callback is a method of this object: such a cycle would keep a dropped substrate's memory.
        self.names = Names(partial(_names_in_use, stream, scoring, state))
        self._watched, self._acceptances = Watched(state, stream, self.names), Acceptances()
        self._episodes = Episodes(self._watched, self._acceptances)
        self.watch, self.rhythms = Watch(self._watched, self._episodes), Rhythms(self._watched)
        self.judge = Judge(options, self._watched, self.watch.marks)
        self._present = Present(self._episodes.latest, self.watch.calls)
        self._silent = not (options.token_alert_budget or options.key_alert_budget)
        self.log = AlertLog(self._present, self._acceptances)

    def observe(self, stride: Stride) -> None:
        if not stride.first:
            self.names.sweep()
            source, files = stride.events.source, stride.events.files
            self.names.add([source] if isinstance(source, str) else source.column().values)
            if files is not None:
                self.names.add(files.column().values)
        self.watch.observe(stride)

    def conclude(self, stride: Stride) -> None:
        found, deadline = self.judge.judge(stride), self.log.next_deadline
        if not (found or self._episodes.notices or self._overdue or deadline is not None):
            return
        # All is logged in order of position, so that ids and revisions do not depend on the batches.
        steps: list[tuple[int, float, Callable[[], object]]] = []
        for notice in self._take(self._episodes.notices):
            at = notice.position - stride.position
            steps.append((at, notice.entry.time or 0.0, partial(self._log_episode, notice, stride)))
        for late in self._take(self._overdue):
            at = min(late.position - stride.position, len(stride.rows) - 1)
            steps.append((at, math.inf, partial(self._log_overdue, late, *self._moment(stride, at))))
        for number, at in enumerate(self.judge.places(stride, found)):
            steps.append(
                (at, math.inf, partial(self.judge.log, self.log, stride, number, *self._moment(stride, at)))
            )
        done = 0
        for at, _, step in sorted(steps, key=lambda step: step[:2]):
            self._pass(stride, done, done := at + 1)
            step()
        self._pass(stride, done, len(stride.rows))

    def _take(self, notices: list[Any]) -> list[Any]:
        taken = [] if self._silent else notices.copy()
        notices.clear()
        return taken

    def _moment(self, stride: Stride, at: int) -> tuple[float | None, float]:
        """An event's time, and how much had passed by then."""
        mark = self.watch.marks[at]
        return None if math.isnan(mark["time"]) else float(mark["time"]), float(mark["elapsed"])

    def _pass(self, stride: Stride, start: int, stop: int) -> None:
        while (deadline := self.log.next_deadline) is not None:
            start += int(np.searchsorted(self.watch.marks["elapsed"][start:stop], deadline))
            if start >= stop:
                return
            self.log.pass_time(*self._moment(stride, start)[::-1])

    def _log_episode(self, notice: Notice, stride: Stride | None = None) -> None:
        """If it opens at an event that shows it, it gets that event's place, key and surprise."""
        entry, last_id = notice.entry, self.log.last_id
        if entry.lines:
            entry.source, entry.line = entry.lines[0].source, entry.lines[0].line
            entry.log = "" if entry.log == entry.source else entry.log
        at = notice.position - stride.position if stride else -1
        if stride and entry.lines and notice.is_at_event:
            events, place = stride.events, stride.first + at
            if isinstance(traces := events.attributes.get(TRACE_ID), Texts) and traces[place]:
                own = events.places[place], int(events.line_numbers[place]), self._moment(stride, at)[0]
                entry.lines = [
                    line._replace(trace_id=traces[place]) if line[1:4] == own else line
                    for line in entry.lines
                ]
            if entry.detector == "errors":
                self.judge.describe(entry, stride)
        self.log.take(notice)
        if stride and self.log.last_id > last_id and entry.kind == "token":
            stride.scores.alert[stride.first + at] = True

    def _log_overdue(self, late: OverdueKey, time: float | None, elapsed: float) -> None:
        series, waited = late.token_hash >> 32 << 32, late.waited_seconds
        if self._acceptances.cover("overdue", series, waited):
            return
        source = self.names[late.source]
        entry = Entry(
            kind="overdue",
            position=late.position,
            key=late.key,
            token=late.token,
            reason=f"no step for {duration(waited)} after {quoted(late.token)}; "
            f"the usual wait is {duration(late.usual_seconds)}",
            source=source,
            count=max(late.count, 1),
            detector="overdue",
            series=series,
            size=waited,
            time=time,
            start=time,
            end=time,
            severity="warning",
            service=self._watched.service_of(late.source),
            blame=0.3,
            lines=[Line(late.token, source, 0, None if time is None else time - waited)],
        )
        hold = max(_OVERDUE_HOLD * waited, MIN_SECONDS)
        self.log.take(Notice(entry, late.position, late.position, (elapsed - waited, elapsed), hold))

    def _log_episodes(self) -> None:
        for notice in sorted(self._take(self._episodes.notices), key=lambda each: each.entry.time or 0.0):
            self._log_episode(notice)

    def advance(self, time: float) -> None:
        self.watch.advance(time)
        self._log_episodes()
        elapsed = float(self._watched.head["elapsed"])
        self.log.pass_time(elapsed, time)
        for late in self._take(self._overdue):
            self._log_overdue(late, time, elapsed)

    def pause(self, sources: Sequence[str], lost: bool) -> None:
        self.watch.pause(sources, lost)

    def start_afresh(self) -> None:
        self.watch.start_afresh()
        self.judge.start_afresh()
        self._log_episodes()

    def next_due(self) -> float | None:
        deadline = self.log.next_deadline
        return self.watch.time_at(
            min(float(self._watched.head["due"]), NEVER if deadline is None else deadline)
        )

    @property
    def rested(self) -> bool:
        return self.rhythms.rested

    def excite(self, ticks: int) -> int:
        return self.rhythms.excite(ticks)

    def changes(self, revision: int) -> Changes:
        log = self.log
        changed = log.alerts(0, revision), log.incidents(0, revision)
        return Changes(Cursor(0, log.revision), *changed, log.last_id, log.outbox.last_number)

    def services(self, seconds: float) -> list[Service]:
        services = tables.services_of(self._watched.state)
        wholes = [Series(self._watched, row) for row in services["whole"][services["timed"]].tolist()]
        for whole in wholes:
            whole.catch_up()
        return sorted((charts.of_service(whole, seconds) for whole in wholes), key=lambda each: each.name)

    def with_latest_rates(self, listed: list[LearnedToken]) -> list[LearnedToken]:
        """A token that has no history, or few events of late, keeps its rate from first to last."""
        table = tables.series_of(self._watched.state)
        places = {each.token: at for at, each in enumerate(listed)}
        rates: Counter[int] = Counter()
        is_kept = (table["subject"] == TOKEN) & (table["measure"] == EVENTS) & (table["history"] >= 0)
        for series in (Series(self._watched, row) for row in np.flatnonzero(is_kept).tolist()):
            if (at := places.get(series.token)) is not None:
                first, last = listed[at].first_time, listed[at].last_time
                if first is not None and last is not None:
                    rates[at] += charts.latest_rate(series, first, last) or 0.0  # type: ignore[assignment]
        return [
            replace(each, rate_per_second=rates[at]) if rates[at] else each for at, each in enumerate(listed)
        ]

    def accept(self, entries: Sequence[Entry]) -> None:
        followed = [entry for entry in entries if entry.open]
        self.log.accept(entries, self._episodes.time_of)
        for entry in followed:
            self._episodes.accept(entry)
        self.judge.accept([pattern for entry in entries for pattern in entry.patterns])

    def undo_accept(self, incident_id: int) -> None:
        entries = [entry for entry in self.log.entries_of(incident_id) if entry.accepted]
        self.judge.undo_accept([pattern for entry in entries for pattern in entry.patterns])
        self.log.undo_accept(incident_id)
        for entry in entries:
            self._episodes.undo_accept(entry)

    def forget(self, keys: Texts) -> None:
        mentions = Mentions(keys)
        self.log.forget(set(keys), mentions)
        self._episodes.forget(mentions)
        self.names.forget(mentions)
        self._watched.forget_short_names()

    def header(self) -> dict[str, Any]:
        parts = {"log": self.log.dump(), "episodes": self._episodes.dump(), "spell": self.judge.dump()}
        return parts | {"names": self.names.kept(), "rhythms": self.rhythms.dump()}

    def save(self) -> Iterator[Chunk]:
        yield from self.judge.save()
        yield from tables.save(self._watched.state)

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        self.log = AlertLog(self._present, self._acceptances, header["log"])
        self.judge.load(header["spell"], reader)
        tables.load(self._watched.state, reader)
        self._episodes.load(header["episodes"])
        self.names.add(header["names"])
        self.rhythms.load(header["rhythms"])


def _names_in_use(stream: Stream, scoring: Scoring, state: SeriesState) -> set[int]:
    keys, rows, series = stream.tables.contexts, stream.open_rows(), tables.series_of(state)
    columns = [
        keys["source"][rows],
        keys["last_source"][rows],
        scoring.tokens["source"],
        tables.harms_of(state)["file"],
    ]
    columns += [tables.services_of(state)["name"], *(series[name] for name in ("name", "source", "file"))]
    return set(np.unique(np.concatenate([*columns, series["value"][series["subject"] <= SLICE]])).tolist())
