"""Runs the judge of single tokens and whole keys, and puts its findings into words."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from reverie.substrate.alerts import judge, patterns, signals
from reverie.substrate.alerts.entries import Entry
from reverie.substrate.alerts.log import AlertLog
from reverie.substrate.alerts.signals import MAX_TOKEN_REPEATS, SHAPE, TOKEN
from reverie.substrate.alerts.sources import SourceNames
from reverie.substrate.alerts.traffic.levels import NO_LEVEL, ROUTINE
from reverie.substrate.compiled import Array, Record, page_in, reserve
from reverie.substrate.options import Options
from reverie.substrate.part import Stride
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import END_ID, UNKNOWN
from reverie.substrate.stream.stream import STRIDE, Stream
from reverie.substrate.tokens import END

_NO_LINES = np.zeros(0, np.int64)
_UNLIKELY_STEP = "one of its steps was very unlikely"
_PATTERNS_PER_MB = 128
_SETTLED_SECONDS = 300.0  # until then, a program's timers are still going off for the first time
_UNLEVELLED_SECONDS = 1800.0  # a line that does not say that it is bad must be odd against a longer past


class Judge:
    def __init__(
        self, options: Options, stream: Stream, templates: Array, marks: Array, names: SourceNames
    ) -> None:
        self._state = judge.JudgeState(
            signals.new_signals(options.token_alert_budget, options.key_alert_budget),
            reserve(_PATTERNS_PER_MB << (options.scale_mb.bit_length() - 1), patterns.PATTERN),
            np.zeros(1, judge.TALLY),
            reserve(STRIDE, judge.FINDING),
            templates,
            marks,
            stream.tables.vocabulary.rows,
            stream.tables.contexts,
            stream.replay,
        )
        self._stream, self._names = stream, names

    def ready(self, signal: int) -> bool:
        return bool(self._state.signals["seen"][signal] >= self._state.signals["warm_up"][signal])

    @property
    def tally(self) -> Record:
        return self._state.tally[0]

    def judge(self, stride: Stride) -> int:
        """Fill in the scores, and count the findings."""
        stream, replay_row, lines, scores = self._stream, -1, stride.events.lines, stride.scores
        if stride.fills_tables:
            page_in(self._state.patterns)
        if stride.learn:
            replay_row = stream.learned % len(stream.replay)
            stream.learned += len(stride.rows)
        return judge.judge(
            self._state,
            stride.rows,
            stride.stamps,
            stride.first,
            replay_row,
            stride.normal,
            stride.sources,
            stride.files,
            _NO_LINES if lines is None else np.ascontiguousarray(lines),
            scores.surprise,
            (scores.hit, scores.novel, scores.fresh, scores.alert),
        )

    def places(self, stride: Stride, found: int) -> list[int]:
        """Of the findings, in the stride."""
        return (self._state.findings["at"][:found] - stride.first).tolist()  # type: ignore[no-any-return]

    def log(self, log: AlertLog, stride: Stride, number: int, time: float | None) -> None:
        finding = self._state.findings[number]
        at = int(finding["at"]) - stride.first
        notable = not finding["unkeyed"] or _is_notable(finding, self._state.marks[at])
        entry = partial(self._entry, stride, finding)
        log.add(stride.position + at, time, int(finding["signature"]), notable, entry)

    def _entry(self, stride: Stride, finding: Record) -> Entry:
        events, place, signal = stride.events, int(finding["at"]), finding["signal"]
        source = self._names.name(int(finding["source"]))
        key = events.keys[place] if events.keys else ""
        return Entry(
            kind="token" if signal == TOKEN else "key",
            position=stride.position + place - stride.first,
            key="" if key == events.source_at(place) else key,
            token=events.tokens[place] if signal == TOKEN else self._text(finding["token"]),
            surprise=finding["surprise"],
            expected=self._rivals(finding),
            reason=_reason(signal, finding["earlier"], finding["novel"], finding["token"] == END_ID),
            source=source,
            log=events.source_at(place) if events.files is not None and events.files[place] == source else "",
            line=finding["line"],
            patterns=[int(finding["signature"])],
        )

    def describe(self, entry: Entry, stride: Stride) -> None:
        """Add to a new error what the learner made of it."""
        at = entry.position - stride.position
        row, keys = stride.rows[at], stride.events.keys
        entry.surprise, entry.expected = float(row["surprise"]), self._rivals(row)
        entry.patterns = [int(judge.token_signature(row["text"]))]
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

    def start_afresh(self) -> None:
        for name in signals.STATE:
            self._state.signals[name] = 0

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("tally", self._state.tally)
        yield from chunks_of("signals", self._state.signals, signals.STATE)
        kept = self._state.patterns[self._state.patterns["state"] != patterns.FREE]
        yield from chunks_of("patterns", kept[np.argsort(kept["signature"])])

    def load(self, reader: Reader) -> None:
        state = self._state
        reader.into("tally", state.tally)
        reader.into("signals", state.signals, signals.STATE)
        stored = reader.table("patterns", patterns.PATTERN, len(state.patterns))
        require((stored["state"] <= patterns.ACCEPTED).all(), "alert patterns")
        for pattern in stored:
            state.patterns[patterns.mark(state.patterns, pattern["signature"], patterns.FAMILIAR)] = pattern


def _is_notable(finding: Record, mark: Record) -> bool:
    """Whether an odd token of no key is an incident by itself. One that is merely rare is not."""
    if not finding["log_line"]:
        return bool(finding["fault"] or finding["novel"])
    if finding["earlier"] or mark["level"] == ROUTINE:  # if it keeps coming, its rate will tell
        return False
    if mark["level"] == NO_LEVEL:
        return bool(finding["fault"] and mark["source_seconds"] >= _UNLEVELLED_SECONDS)
    return bool(mark["source_seconds"] >= _SETTLED_SECONDS)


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
