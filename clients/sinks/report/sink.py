"""The page of `reverie feed --report`. Its memory and its size are bounded, whatever is fed."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reverie.clients.blocks import Sink, counted, named_keys, source_name
from reverie.clients.output import check_writable
from reverie.clients.sinks.display import shown
from reverie.clients.sinks.ranking import Ranking
from reverie.clients.sinks.reasons import ReasonWriter
from reverie.clients.sinks.report import figures, usual
from reverie.clients.sinks.report.flow import Flow
from reverie.clients.sinks.report.history import ProcessHistory
from reverie.clients.sinks.report.incidents import find_incidents, without_folders
from reverie.clients.sinks.report.odd_events import OddEvents
from reverie.clients.sinks.report.odd_keys import MAX_ALIKE, OddKeys
from reverie.clients.sinks.report.open_keys import check_open_keys
from reverie.clients.sinks.report.process_map import draw_map
from reverie.clients.sinks.rounds import Round
from reverie.clients.web import periods
from reverie.clients.web.page import write_page
from reverie.substrate import END, AnySubstrate, Events, Scores
from reverie.substrate.alerts.phrases import duration
from reverie.substrate.stream.texts import read

MAX_SOURCES = 6  # are named in the title
_LEAST_LIVES = 2  # an input must span this many times a long key's duration, for its risks to be right


class Nouns(NamedTuple):
    key: str
    token: str
    tokens: str


PROCESS_NOUNS, PLAIN_NOUNS = Nouns("case", "activity", "activities"), Nouns("key", "event", "kinds of event")


class Survey:
    """What is gathered from the events that the page is about."""

    def __init__(self) -> None:
        self.sources: dict[str, None] = {}
        self.keyed = False
        self.history, self.flow = ProcessHistory(), Flow()
        self.odd_keys, self.odd_events = OddKeys(), OddEvents()
        self.ranking = Ranking(self._take)

    def add(self, events: Events, scores: Scores) -> None:
        if len(self.sources) <= MAX_SOURCES:
            sources = [events.source] if isinstance(events.source, str) else events.source.column().values
            self.sources |= dict.fromkeys(map(file_name, sources))
        self.keyed = self.keyed or bool(named_keys(events).any())
        self.history.add(events, scores)
        self.ranking.add(events, scores.fresh)
        if not self.keyed:
            self.odd_events.add(events, scores)

    def _take(self, judged: Round, wording: ReasonWriter) -> None:
        self.odd_keys.take(judged, wording)
        self.flow.take(judged)


class ReportSink(Sink):
    """With `within`, open keys are ranked by their risk of not ending in so many seconds."""

    def __init__(self, path: str | Path, within: float | None = None) -> None:
        check_writable(path)
        self._path, self._within = path, within
        self._table, self._learns, self._first_position = False, True, 0
        self._survey = Survey()
        self._fed = self._survey.history  # of the events that were scored, even if the page is about more

    def begin(self, substrate: AnySubstrate, learn: bool, settings: dict[str, str]) -> None:
        self._table = settings.get("tokens") == "table"  # with keys, it is taken for a process log
        self._survey.ranking.begin(substrate, learn)
        self._learns, self._first_position = learn, substrate.stats().tokens

    def add(self, events: Events, scores: Scores) -> None:
        self._survey.add(events, scores)

    def review(self, whole: Iterator[Events]) -> None:
        """The page is about all of the export. Against a baseline, what that has learned is left out."""
        if not self._learns:
            return
        odd_events, running = self._survey.odd_events, set[int]()
        self._survey, self._table = Survey(), True
        self._survey.odd_events = odd_events  # only events that were scored can have surprised
        for events in whole:
            scores = Scores.unknown(len(events))
            if events.keys is not None:
                keys, firsts = np.unique(events.keys.hashes, return_index=True)
                scores.fresh[firsts] = [key not in running for key in keys.tolist()]
                running.update(keys.tolist())
                running.difference_update(events.keys.hashes[events.tokens.ends].tolist())
            self._survey.add(events, scores)

    def finish(self, substrate: AnySubstrate, notes: list[str]) -> None:
        survey = self._survey
        survey.ranking.finish()
        sources = sorted(survey.sources)[:MAX_SOURCES] + ["…"] * (len(survey.sources) > MAX_SOURCES)
        write_page(
            self._path,
            "sinks/report/report.html.jinja",
            title=", ".join(sources) or "No events",
            notes=notes,
            empty=not survey.history.steps,
            **(self._contents(substrate) if survey.history.steps else {}),
            **_HELPERS,
        )

    def _open_keys(self, substrate: AnySubstrate) -> tuple[list[str], set[str]]:
        """Those that the page is about; and a baseline's own, which are not this input's concern."""
        keys = substrate.open_keys()
        is_own = self._learns | np.isin(read(keys, "key").hashes, self._survey.flow.open["hash"])
        return list(compress(keys, is_own)), set(compress(keys, ~is_own))

    def _contents(self, substrate: AnySubstrate) -> dict[str, Any]:
        survey, flow = self._survey, self._survey.flow
        course, process = survey.history.course(), self._table and survey.keyed
        is_review = self._fed is not survey.history
        fed = course if not is_review else self._fed.course() if self._fed.steps else None
        open_keys, other_keys = self._open_keys(substrate)
        since = course.span[0] if is_review and course.timed else None
        # An export of whole cases thins out once no new case starts, and that is no outage.
        tail = course.edges[1:][course.sums["starts"] > 0].max(initial=-np.inf) if process else np.inf
        incidents = find_incidents(substrate, self._first_position, since, other_keys, tail)
        [keys] = flow.keys.of([0])
        usual_seconds = np.nan_to_num(keys.quantile())
        # The slow keys of a short input have not ended yet, so forecasts cannot have learned from them.
        is_short = not self._first_position and np.ptp(course.span) < _LEAST_LIVES * keys.quantile(0.9)
        return {
            "course": course,
            "fed": fed,
            "is_review": is_review,
            "stats": substrate.stats(),
            "keyed": survey.keyed,
            "process": process,
            "nouns": PROCESS_NOUNS if process else PLAIN_NOUNS,
            "several_sources": len(survey.sources) > 1,
            "flow": flow,
            "whole_keys": keys.occurrences,
            "map": draw_map(flow),
            "variants": usual.common_variants(flow),
            "waits": usual.longest_waits(flow),
            "work": usual.longest_work(flow),
            "work_share": usual.work_share(flow),
            "odd_groups": survey.odd_keys.groups(),
            "odd_events": survey.odd_events.oddest,
            "within": self._within,
            "is_short": is_short,
            "open": check_open_keys(substrate, open_keys, self._within),
            "likely": [] if survey.keyed else substrate.predict(top_k=3),
            "changes": figures.changes(course, flow, np.nan_to_num(keys.quantile(0.75))),
            "incidents": incidents,
            "volume_chart": partial(figures.volume_chart, course, incidents.harm, flow if process else None),
            "usual_seconds": usual_seconds,
            "duration_chart": usual_seconds and figures.timing_chart(course, keys),
            **(figures.learning_charts(fed) if fed else {}),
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
    "without_folders": without_folders,
}
