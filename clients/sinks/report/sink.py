"""The page of `reverie feed --report`. Its memory and its size are bounded, whatever is fed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from reverie.clients.bench.ngram import NGram
from reverie.clients.blocks import Sink
from reverie.clients.output import check_writable
from reverie.clients.sinks.report.oddities import Oddities, Oddity
from reverie.clients.sinks.report.timeline import Timeline
from reverie.clients.terminal import printable
from reverie.clients.web.charts import Series, line_chart
from reverie.clients.web.page import write_page
from reverie.substrate import AnySubstrate, Events
from reverie.substrate.results import Prediction, Scores
from reverie.substrate.tokens import END, Token

BASELINE_ORDER = 4
BASELINE_TOKENS = 500_000  # the n-gram is far slower than a substrate, so the race stops here
ODD_BITS = 4.0  # a step likelier than 1 in 16 is not worth a row
MAX_ODD_ROWS = 25
MAX_ALIKE = 12
MAX_OPEN_ROWS = 200
MAX_SOURCES = 5
MAX_SHOWN_CHARACTERS = 200


@dataclass
class OddRow:
    key: str
    alerted: bool
    one_in: float
    source: str
    line: int
    before: list[Token | None]  # None stands for steps that are left out
    token: Token
    after: list[Token | None]
    expected: list[Token]
    alike: list[str] = field(default_factory=list)  # others that went wrong in the same way


class ReportSink(Sink):
    def __init__(self, path: str | Path) -> None:
        check_writable(path)
        self.path = path
        self.notes: list[str] = []
        self.sources: dict[str, None] = {}
        self.keyed = False
        self.ended = 0
        self.surprise, self.hits, self.alerts = Timeline(), Timeline(), Timeline()
        self.baseline: NGram | None = NGram(BASELINE_ORDER)
        self.raced_hits, self.baseline_hits = Timeline(), Timeline()
        self.oddities = Oddities()

    def add(self, events: Events, scores: Scores) -> None:
        if len(self.sources) <= MAX_SOURCES:
            self.sources[
                "standard input" if events.source_at(0) == "-" else Path(events.source_at(0)).name
            ] = None
        self.keyed |= events.keys is not None and any(events.keys)
        self.ended += int(events.tokens.ends.sum())
        self.surprise.add(np.nan_to_num(scores.surprise))
        self.hits.add(scores.hit)
        self.alerts.add(scores.alert)
        self.oddities.add(events, scores)
        if self.baseline:
            race = slice(BASELINE_TOKENS - self.raced_hits.count)
            keys = None if events.keys is None else events.keys[race]
            self.baseline_hits.add(self.baseline.observe(events.tokens[race], keys).hit)
            self.raced_hits.add(scores.hit[race])
            if self.raced_hits.count == BASELINE_TOKENS:
                self.baseline = None

    def finish(self, substrate: AnySubstrate, notes: list[str]) -> None:
        self.notes = notes
        stats = substrate.stats()
        # A substrate that knew more before than this input holds is the better judge.
        self.oddities.hindsight = stats.tokens < 2 * self.hits.count
        open_keys = substrate.open_keys() if self.keyed else []
        sources = [*self.sources][:MAX_SOURCES] + ["…"] * (len(self.sources) > MAX_SOURCES)
        write_page(
            self.path,
            "sinks/report/report.html.jinja",
            report=self,
            title=", ".join(sources) or "No events",
            stats=stats,
            open_count=len(open_keys),
            next_steps=list(self.next_steps(substrate, open_keys)),
            odd_rows=self.odd_rows(substrate),
            order=BASELINE_ORDER,
            max_alike=MAX_ALIKE,
            END=END,
            shown=shown,
            file_name=lambda source: Path(source).name,
            **self.charts(),
        )

    def charts(self) -> dict[str, Any]:
        x, alerts = self.alerts.curve()
        surprise = [Series("Surprise", *self.surprise.curve())]
        accuracy = [Series("Reverie", *self.hits.curve()), Series("n-gram", *self.baseline_hits.curve())]
        return {
            "surprise_chart": line_chart(
                surprise, x_label="steps", y_label="bits", marks=list(x[alerts > 0])
            ),
            "accuracy_chart": line_chart(accuracy, x_label="steps", y_label="right", percent=True),
        }

    def next_steps(self, substrate: AnySubstrate, open_keys: list[str]) -> Iterator[dict[str, Any]]:
        for key in open_keys[: -MAX_OPEN_ROWS - 1 : -1] if self.keyed else [""]:
            passage = self.oddities.open.get(key)
            recent = [step[0] for step in passage.steps] if passage else []
            likely = substrate.predict(key=key or None, top_k=3)
            yield {
                "key": key,
                "recent": fitted(reversed(recent), 45, more=not (passage and passage.whole))[::-1],
                "likely": likeliest(likely, 0.02),
            }

    def odd_rows(self, substrate: AnySubstrate) -> list[OddRow]:
        rows: dict[tuple[Any, ...], OddRow] = {}
        for oddity in self.oddities.ranked():
            passage, at = oddity.passage, oddity.at
            if not passage.alerted and oddity.bits < ODD_BITS:
                break
            kind = (passage.alerted, *(step[0] for step in passage.steps[max(at - 1, 0) : at + 1]))
            if kind in rows:
                rows[kind].alike.append(passage.key or f"line {passage.steps[at][4]}")
            elif len(rows) < MAX_ODD_ROWS:
                rows[kind] = odd_row(oddity, substrate)
        return list(rows.values())


def odd_row(oddity: Oddity, substrate: AnySubstrate) -> OddRow:
    passage, at = oddity.passage, oddity.at
    tokens = [step[0] for step in passage.steps]
    token, _, _, source, line, _ = passage.steps[at]
    start: list[Token] = [END] if passage.whole else []  # an END in a context shows where the key began
    others = [each for each in substrate.predict(start + tokens[:at], top_k=3) if each.token != token]
    return OddRow(
        key=passage.key,
        alerted=passage.alerted,
        one_in=float(f"{2 ** min(oddity.bits, 60):.2g}"),
        source=source,
        line=line,
        before=fitted(reversed(tokens[:at]), 90, more=not passage.whole)[::-1],
        token=token,
        after=fitted(tokens[at + 1 :], 50, more=False) if passage.key else [],
        expected=[each.token for each in likeliest(others[:2], 0.1)],
    )


def likeliest(predictions: list[Prediction], least: float) -> list[Prediction]:
    return predictions[:1] + [each for each in predictions[1:] if each.probability >= least]


def fitted(tokens: Iterable[Token], room: int, more: bool) -> list[Token | None]:
    """The first tokens, to about `room` characters, and then None if there are more."""
    kept: list[Token | None] = []
    for token in tokens:
        room -= len(str(token)) + 3
        if room < 0 and kept:
            return [*kept, None]
        kept.append(token)
    return [*kept, None] if more else kept


def shown(text: str) -> str:
    """A user's text at a length that fits, with what cannot be seen written as an escape."""
    visible = printable(text[:MAX_SHOWN_CHARACTERS]) + "…" * (len(text) > MAX_SHOWN_CHARACTERS)
    return visible if visible.strip() else "␣" * len(visible) or '""'
