"""Runs the judge of single tokens and whole keys, and puts its findings into words."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from reverie.substrate.alerts.entries import Entry, Stored
from reverie.substrate.alerts.log import AlertLog
from reverie.substrate.alerts.notices import Notice
from reverie.substrate.alerts.odd import judge, patterns, signals
from reverie.substrate.alerts.odd.signals import MAX_TOKEN_REPEATS, SHAPE, TOKEN
from reverie.substrate.alerts.series.levels import NO_LEVEL, WARNING
from reverie.substrate.alerts.series.view import Watched
from reverie.substrate.compiled import Array, Record, page_in, reserve
from reverie.substrate.limits import MAX_LINE_CHARACTERS
from reverie.substrate.options import Options
from reverie.substrate.part import Stride
from reverie.substrate.results import Line
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import END_ID, UNKNOWN
from reverie.substrate.stream.stream import STRIDE
from reverie.substrate.tokens import END

_NO_LINES = np.zeros(0, np.int64)
_UNLIKELY_STEP = "one of its steps was very unlikely"
_PATTERNS_PER_MB = 128
_SETTLED_SECONDS = 300.0  # until then, a program's timers are still going off for the first time
_UNLEVELLED_SECONDS = 1800.0  # a line that does not say that it is bad must be odd against a longer past
_SPELL_TOKENS, _SPELL_SECONDS = 1000, 3600.0
_MAX_STORM_TOKENS = 100_000  # a storm prolongs its spell, up to this
_STORM_ENTRIES = 20  # past this many entries in a spell, the rest are a storm
_ALIKE_ENTRIES = {"token": 1, "key": 5}  # keys are worth naming even when they are alike
_MAX_STORM_PATTERNS = 256


class Spell(Stored):
    """Like verdicts share an entry within a spell, which starts with the first of them."""

    alerts: list[int] = Field(default_factory=list)
    start: int = 0
    end: int = 0
    time: float | None = None


class Judge:
    def __init__(self, options: Options, watched: Watched, marks: Array) -> None:
        stream = watched.stream
        self._state = judge.JudgeState(
            signals.new_signals(options.token_alert_budget, options.key_alert_budget),
            reserve(_PATTERNS_PER_MB << (options.scale_mb.bit_length() - 1), patterns.PATTERN),
            reserve(STRIDE, judge.FINDING),
            marks,
            stream.tables.vocabulary.rows,
            stream.tables.contexts,
        )
        self._stream, self._watched, self._spell = stream, watched, Spell()

    def ready(self, signal: int) -> bool:
        return bool(self._state.signals["seen"][signal] >= self._state.signals["warm_up"][signal])

    def judge(self, stride: Stride) -> int:
        """Fill in the verdicts, and count the findings."""
        if stride.fills_tables:
            page_in(self._state.patterns)
        lines = _NO_LINES if stride.events.lines is None else np.ascontiguousarray(stride.events.lines)
        manner = stride.first, stride.learn, stride.normal
        return judge.judge(self._state, stride.rows, *manner, stride.files, lines, stride.scores.alert)

    def places(self, stride: Stride, found: int) -> list[int]:
        """Of the findings, in the stride."""
        return (self._state.findings["at"][:found] - stride.first).tolist()  # type: ignore[no-any-return]

    def log(self, log: AlertLog, stride: Stride, number: int, time: float | None, elapsed: float) -> None:
        finding, spell = self._state.findings[number], self._spell
        at, pattern = int(finding["at"]) - stride.first, int(finding["signature"])
        position = stride.position + at
        age = 0.0 if time is None or spell.time is None else abs(time - spell.time)
        if finding["signal"] == TOKEN and log.follows_error(stride.events.tokens[stride.first + at]):
            return
        if position >= spell.end or age > _SPELL_SECONDS:
            spell = self._spell = Spell(start=position, end=position + _SPELL_TOKENS, time=time)
        entries = [log.entries[alert] for alert in spell.alerts if alert in log.entries]
        alike = [entry for entry in entries if entry.patterns == [pattern]]
        if entries and entries[-1].kind == "storm":
            entry = entries[-1]
            if len(entry.patterns) < _MAX_STORM_PATTERNS and pattern not in entry.patterns:
                entry.patterns.append(pattern)
            spell.end = min(position + _SPELL_TOKENS, spell.start + _MAX_STORM_TOKENS)
        elif alike and len(alike) >= _ALIKE_ENTRIES[alike[0].kind]:
            entry = alike[-1]
        else:
            entry, mark = self._entry(stride, finding, time), self._state.marks[at]
            entry.service = self._watched.names[int(mark["service"])]
            entry.service = entry.service or self._watched.service_of(int(finding["source"]))
            if len(entries) >= _STORM_ENTRIES:
                entry.kind, entry.severity = "storm", "info" if finding["log_line"] else "warning"
                entry.reason = f"a storm of alerts, too many to list; the first was because {entry.reason}"
            notable = entry.kind != "token" or (finding["unkeyed"] and _is_notable(finding, mark))
            # With no times, no incident can wait for more, so only the first of a spell opens one.
            notable &= time is not None or entry.kind != "token" or not any(each.incident for each in entries)
            window = None if time is None else (elapsed, elapsed)
            entry.is_symptom = entry.kind != "token" and self._watched.is_error(entry.token or "")
            log.take(Notice(entry, position, position, window), notable)
            spell.alerts.append(entry.id)
            return
        entry.count, entry.end = entry.count + 1, time
        log.touch(entry)

    def _entry(self, stride: Stride, finding: Record, time: float | None) -> Entry:
        events, place, signal = stride.events, int(finding["at"]), finding["signal"]
        source, key = self._watched.names[int(finding["source"])], events.keys[place] if events.keys else ""
        token = events.tokens[place] if signal == TOKEN else self._text(finding["token"])
        # A key's most surprising step may have come long before its end.
        line = Line(
            (token or "")[:MAX_LINE_CHARACTERS],
            source,
            int(finding["line"]),
            time if signal == TOKEN else None,
        )
        return Entry(
            kind="token" if signal == TOKEN else "key",
            position=stride.position + place - stride.first,
            key="" if key == events.source_at(place) else key,
            token=token,
            surprise=finding["surprise"],
            expected=self._rivals(finding),
            reason=_reason(signal, finding["earlier"], finding["novel"], finding["token"] == END_ID),
            source=source,
            log=events.source_at(place) if events.files is not None and events.files[place] == source else "",
            line=line.line,
            patterns=[int(finding["signature"])],
            time=time,
            start=time,
            end=time,
            severity="info" if signal == TOKEN else "warning",
            blame=0.3,
            lines=[line],
        )

    def describe(self, entry: Entry, stride: Stride) -> None:
        """Add to an error what the learner made of it."""
        at = entry.position - stride.position
        row, keys = stride.rows[at], stride.events.keys
        entry.surprise, entry.expected = float(row["surprise"]), self._rivals(row)
        if keys and keys[stride.first + at] != stride.events.source_at(stride.first + at):
            entry.key = keys[stride.first + at]

    def _text(self, token_id: int) -> str | None:
        token = "(an unknown token)" if token_id == UNKNOWN else self._stream.token(int(token_id))
        return None if token is END else str(token)

    def _rivals(self, step: Record) -> list[tuple[str | None, float]]:
        rivals = zip(step["expected"].tolist(), step["chances"].tolist(), strict=True)
        return [
            (self._text(rival), chance) for rival, chance in rivals if rival not in (UNKNOWN, step["token"])
        ]

    def accept(self, signatures: Sequence[int]) -> None:
        for signature in sorted(signatures):
            patterns.mark(self._state.patterns, np.uint64(signature), patterns.ACCEPTED)

    def undo_accept(self, signatures: Sequence[int]) -> None:
        for signature in sorted(signatures):
            patterns.mark(self._state.patterns, np.uint64(signature), patterns.FAULT)

    def start_afresh(self) -> None:
        for name in signals.STATE:
            self._state.signals[name] = 0

    def dump(self) -> dict[str, Any]:
        return self._spell.model_dump(exclude_defaults=True)

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("signals", self._state.signals, signals.STATE)
        kept = self._state.patterns[self._state.patterns["state"] != patterns.FREE]
        yield from chunks_of("patterns", kept[np.argsort(kept["signature"])])

    def load(self, spell: dict[str, Any], reader: Reader) -> None:
        state, self._spell = self._state, Spell.model_validate(spell)
        reader.into("signals", state.signals, signals.STATE)
        stored = reader.table("patterns", patterns.PATTERN, len(state.patterns))
        require((stored["state"] <= patterns.ACCEPTED).all(), "alert patterns")
        for pattern in stored:
            state.patterns[patterns.mark(state.patterns, pattern["signature"], patterns.FAMILIAR)] = pattern


def _is_notable(finding: Record, mark: Record) -> bool:
    """Whether an odd token of no key is an incident by itself. One that is merely rare is not."""
    if not finding["log_line"]:
        return bool(finding["fault"] or finding["novel"])
    if finding["earlier"] or NO_LEVEL < mark["level"] < WARNING:  # if it keeps coming, its rate will tell
        return False
    if mark["level"] == NO_LEVEL:
        return bool(finding["fault"] and mark["service_seconds"] >= _UNLEVELLED_SECONDS)
    return bool(mark["service_seconds"] >= _SETTLED_SECONDS)


def _reason(signal: int, earlier: int, novel: bool, at_end: bool) -> str:
    if signal == TOKEN and earlier == MAX_TOKEN_REPEATS - 1:
        return f"it has now alerted {MAX_TOKEN_REPEATS} times, and from here on counts as a lasting change"
    if earlier:
        what = {TOKEN: "it is rare here", SHAPE: "few have had this set of steps"}.get(signal, _UNLIKELY_STEP)
        return f"{what}; the same has alerted {'once' if earlier == 1 else f'{earlier} times'} before"
    if signal == TOKEN:
        return (
            "it has never been seen before" if novel else "it is far less likely than tokens here usually are"
        )
    what = "none before it had this set of steps" if signal == SHAPE else _UNLIKELY_STEP
    return f"it ended when more was expected, and {what}" if at_end else what
