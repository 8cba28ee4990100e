"""The page of `reverie feed --report`. Its memory and its size are bounded, whatever is fed."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from reverie.clients.blocks import Sink, counted, named_keys, source_name
from reverie.clients.output import check_writable
from reverie.clients.sinks.display import shown
from reverie.clients.sinks.ranking import Ranking
from reverie.clients.sinks.reasons import ReasonWriter
from reverie.clients.sinks.report import figures
from reverie.clients.sinks.report.durations import Durations
from reverie.clients.sinks.report.history import ProcessHistory
from reverie.clients.sinks.report.incidents import find_incidents
from reverie.clients.sinks.report.moments import Moments
from reverie.clients.sinks.report.odd_keys import MAX_ALIKE, OddKeys
from reverie.clients.sinks.report.open_keys import find_open_keys
from reverie.clients.web import periods
from reverie.clients.web.page import write_page
from reverie.substrate import END, AnySubstrate, Events, Scores
from reverie.substrate.alerts.phrases import duration
from reverie.substrate.oddness.hindsight import Verdicts

MAX_SOURCES = 6  # are named in the title


class Nouns(NamedTuple):
    key: str
    token: str


PROCESS_NOUNS, PLAIN_NOUNS = Nouns("case", "activity"), Nouns("key", "event")


class ReportSink(Sink):
    def __init__(self, path: str | Path, within: float | None = None) -> None:
        check_writable(path)
        self._path, self._table = path, False
        self._sources: dict[str, None] = {}
        self._keyed = False
        self._first_position = 0
        self._history, self._odd_keys, self._moments = ProcessHistory(), OddKeys(), Moments()
        self._ranking = Ranking(self._take)
        self._durations = Durations()

    def begin(self, substrate: AnySubstrate, learn: bool, settings: dict[str, str]) -> None:
        self._table = settings.get("tokens") == "table"  # with keys, it is taken for a process log
        self._ranking.begin(substrate, learn)
        self._first_position = substrate.stats().tokens

    def add(self, events: Events, scores: Scores) -> None:
        if len(self._sources) <= MAX_SOURCES:
            sources = [events.source] if isinstance(events.source, str) else events.source.column().values
            self._sources |= dict.fromkeys(map(file_name, sources))
        self._keyed = self._keyed or bool(named_keys(events).any())
        self._history.add(events, scores)
        self._ranking.add(events, scores)
        if not self._keyed:
            self._moments.add(events, scores)

    def _take(self, verdicts: Verdicts, wording: ReasonWriter) -> None:
        self._odd_keys.take(verdicts, wording)
        self._durations.take(verdicts)

    def finish(self, substrate: AnySubstrate, notes: list[str]) -> None:
        self._ranking.finish()
        sources = sorted(self._sources)[:MAX_SOURCES] + ["…"] * (len(self._sources) > MAX_SOURCES)
        write_page(
            self._path,
            "sinks/report/report.html.jinja",
            title=", ".join(sources) or "No events",
            notes=notes,
            empty=not self._history.steps,
            **(self._contents(substrate) if self._history.steps else {}),
            **_HELPERS,
        )

    def _contents(self, substrate: AnySubstrate) -> dict[str, Any]:
        course, stats, process = self._history.course(), substrate.stats(), self._table and self._keyed
        incidents = find_incidents(substrate, self._first_position)
        usual_seconds = self._durations.median
        return {
            "course": course,
            "stats": stats,
            "keyed": self._keyed,
            "process": process,
            "nouns": PROCESS_NOUNS if process else PLAIN_NOUNS,
            "several_sources": len(self._sources) > 1,
            "odd_groups": self._odd_keys.groups(),
            "moments": self._moments.oddest,
            "open": find_open_keys(substrate, stats.time),
            "likely": [] if self._keyed else substrate.predict(top_k=3),
            "changes": list(figures.changes(course)),
            "incidents": incidents,
            "volume_chart": figures.volume_chart(course, incidents.rows, process, wide=not usual_seconds),
            "usual_seconds": usual_seconds,
            "duration_chart": usual_seconds and figures.duration_chart(course, self._durations),
            **figures.learning_charts(course),
        }


def file_name(source: str) -> str:
    return Path(source_name(source)).name


_HELPERS = {
    "END": END,
    "max_alike": MAX_ALIKE,
    "counted": counted,
    "duration": duration,
    "file_name": file_name,
    "known": math.isfinite,
    "periods": periods,
    "series_chart": figures.series_chart,
    "shown": shown,
}
