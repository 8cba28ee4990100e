"""What a feed writes to standard output: alerts, or a row for each token."""

import json
import sys
from collections.abc import Callable, Iterable
from itertools import repeat

import numpy as np

from reverie.clients.sinks.bulletin import Bulletin
from reverie.clients.sinks.display import VERDICTS, alert_object, json_times, shown
from reverie.substrate import Events
from reverie.substrate.alerts.tail import News
from reverie.substrate.results import Alert, Scores
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import END

_FLAGS = [
    f'"hit": {hit}, "novel": {novel}, "fresh": {fresh}, "alert": {alert}'
    for hit in ("false", "true")
    for novel in ("false", "true")
    for fresh in ("false", "true")
    for alert in ("false", "true")
]


class Printer:
    def __init__(
        self,
        as_json: bool,
        alerts_only: bool,
        clear: Callable[[], None],
        line_of: Callable[[Alert], str | None],
        typed: bool,
    ) -> None:
        """`clear` takes the progress bar away, and `line_of` finds the raw line behind an alert."""
        self._json, self._alerts_only, self._clear, self._line_of = as_json, alerts_only, clear, line_of
        self._answers = typed and not alerts_only  # someone who types tokens wants each one's score
        self._bulletin = Bulletin(line_of, live=typed)
        self.has_printed = False  # an alert, in words

    @property
    def first_held_id(self) -> int:
        """Of the alerts that wait for their incident to end."""
        return int(min(self._bulletin.first_held_id, 1 << 62))

    def go_live(self) -> None:
        self._bulletin.live = True

    def batch(self, events: Events, scores: Scores, news: News) -> None:
        if self._json:
            news = news._replace(raised=self._rows(events, scores, news.raised))
        elif self._answers:
            answers = zip(events.tokens, scores.surprise, scores.hit, scores.novel, strict=True)
            self._write(
                f"{abs(bits):6.2f} bits  {'expected' if hit else 'new' if new else '':8}  {shown(token)}"
                for token, bits, hit, new in answers
            )
        self.news(news)

    def news(self, news: News) -> None:
        if not self._json:
            self._bulletin.add(news)
            self._tell(everything=False)
            return
        # These had no token in this run's output, so each takes the shape of one. A storm is not a token,
        # and a finished input's full output has a row for each token and no other.
        others = self._alerts_only or self._bulletin.live
        alerts = (each for each in news.raised if each.kind != "storm" and (others or each.kind in VERDICTS))
        self._write(json.dumps({**self._details(alert), **_as_row(alert)}) for alert in alerts)

    def flush(self) -> None:
        self._tell(everything=True)

    def _tell(self, everything: bool) -> None:
        lines = list(self._bulletin.due(everything))
        self.has_printed |= bool(lines)
        self._write(lines)

    def _rows(self, events: Events, scores: Scores, alerts: list[Alert]) -> list[Alert]:
        """Print the tokens as JSON, and return the alerts that belong to none of them."""
        at = np.flatnonzero(scores.alert) if self._alerts_only else np.arange(len(scores))
        flags = (scores.hit * 8 + scores.novel * 4 + scores.fresh * 2 + scores.alert)[at].tolist()
        surprise = scores.surprise[at].astype(np.float64).round(6) + 0.0
        rows = [
            f'{{"key": {key}, "token": {token}, "surprise": {bits}, {_FLAGS[flag]}, '
            f'"line": {line}, "source": {source}{time}}}'
            for key, token, bits, flag, line, source, time in zip(
                repeat('""') if events.keys is None else _encoded(events.keys, at),
                _encoded(events.tokens, at),
                np.where(np.isnan(surprise), "null", surprise.astype(object)).tolist(),
                flags,
                events.line_numbers[at].tolist(),
                _encoded(events.places, at),
                repeat("") if events.times is None else map(_time_field, json_times(events.times[at])),
                strict=False,
            )
        ]
        unplaced = {_identity(alert): alert for alert in alerts if alert.kind in ("token", "key")}
        for row in np.flatnonzero(scores.alert[at]) if unplaced else ():
            fields = json.loads(rows[row])
            line = 0 if fields["token"] is None else fields["line"]
            if alert := unplaced.pop((fields["key"], fields["token"], line), None):
                details = self._details(alert)
                rows[row] = json.dumps(fields | details | fields | {"line": fields["line"] or alert.line})
        self._write(rows)
        return [*unplaced.values(), *(alert for alert in alerts if alert.kind not in VERDICTS)]

    def _details(self, alert: Alert) -> dict[str, object]:
        details = alert_object(alert, self._line_of(alert))
        if alert.kind == "key":
            details |= {"step": details["token"], "step_line": alert.line}
        return details

    def _write(self, lines: Iterable[str]) -> None:
        if text := "\n".join(lines):
            if sys.stdout.isatty():
                self._clear()
            data = memoryview(f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"))
            while data:  # a signal cuts an unbuffered write short, and the text layer would drop the rest
                data = data[sys.stdout.buffer.write(data) :]
            sys.stdout.flush()


def _encoded(texts: Texts, at: np.ndarray) -> list[str]:
    column = texts[at].column()
    encoded = [*map(json.dumps, column.values), "null"]
    return [encoded[index] for index in column.indexes.tolist()]


def _time_field(time: str | None) -> str:
    return f', "time": "{time}"' if time else ', "time": null'


def _identity(alert: Alert) -> tuple[str, str | None, int]:
    """The key, token and line of the row that raised an alert. A key's verdict comes at its END."""
    if alert.kind == "key" or alert.token is END:
        return alert.key, None, 0
    return alert.key, alert.token, alert.line


def _as_row(alert: Alert) -> dict[str, object]:
    return {"token": _identity(alert)[1], "hit": False, "novel": False, "fresh": False, "alert": True}
