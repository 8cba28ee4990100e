"""What a feed writes to standard output: alerts, or a row for each token."""

import json
import sys
from collections.abc import Callable, Iterable
from itertools import repeat

import numpy as np

from reverie.clients.sinks.display import alert_object, format_alert, format_repeats, shown
from reverie.substrate import Events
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

    def batch(self, events: Events, scores: Scores, alerts: list[Alert]) -> None:
        if self._json:
            alerts = self._rows(events, scores, alerts)
        elif self._answers:
            answers = zip(events.tokens, scores.surprise, scores.hit, scores.novel, strict=True)
            self._write(
                f"{abs(bits):6.2f} bits  {'expected' if hit else 'new' if new else '':8}  {shown(token)}"
                for token, bits, hit, new in answers
            )
        self.alerts(alerts)

    def alerts(self, alerts: list[Alert]) -> None:
        if not self._json:
            self._write(format_alert(alert, self._line_of(alert)) for alert in alerts)
            return
        # These had no token in this run's output, so each takes the shape of one. A storm is not a token.
        rows = ({**self._details(alert), **_as_row(alert)} for alert in alerts if alert.kind != "storm")
        self._write(map(json.dumps, rows))

    def repeats(self, alerts: list[Alert]) -> None:
        if not self._json:
            self._write(map(format_repeats, alerts))

    def _rows(self, events: Events, scores: Scores, alerts: list[Alert]) -> list[Alert]:
        """Print the tokens as JSON, and return the alerts that belong to none of them."""
        at = np.flatnonzero(scores.alert) if self._alerts_only else np.arange(len(scores))
        flags = (scores.hit * 8 + scores.novel * 4 + scores.fresh * 2 + scores.alert)[at].tolist()
        surprise = scores.surprise[at].astype(np.float64).round(6) + 0.0
        rows = [
            f'{{"key": {key}, "token": {token}, "surprise": {bits}, {_FLAGS[flag]}, '
            f'"line": {line}, "source": {source}}}'
            for key, token, bits, flag, line, source in zip(
                repeat('""') if events.keys is None else _encoded(events.keys, at),
                _encoded(events.tokens, at),
                np.where(np.isnan(surprise), "null", surprise.astype(object)).tolist(),
                flags,
                events.line_numbers[at].tolist(),
                _encoded(events.places, at),
                strict=False,
            )
        ]
        unplaced = {_identity(alert): alert for alert in alerts if alert.kind != "storm"}
        for row in np.flatnonzero(scores.alert[at]) if unplaced else ():
            fields = json.loads(rows[row])
            line = 0 if fields["token"] is None else fields["line"]
            if alert := unplaced.pop((fields["key"], fields["token"], line), None):
                details = self._details(alert)
                rows[row] = json.dumps(fields | details | fields | {"line": fields["line"] or alert.line})
        self._write(rows)
        return list(unplaced.values())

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


def _identity(alert: Alert) -> tuple[str, str | None, int]:
    """The key, token and line of the row that raised an alert. A key's verdict comes at its END."""
    if alert.kind == "key" or alert.token is END:
        return alert.key, None, 0
    return alert.key, alert.token, alert.line


def _as_row(alert: Alert) -> dict[str, object]:
    return {"token": _identity(alert)[1], "hit": False, "novel": False, "fresh": False, "alert": True}
