"""A substrate's alerts: the judge's state, and the log of what it found."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from reverie.substrate.alerts import judge, patterns, signals
from reverie.substrate.alerts.log import AlertLog, Entry
from reverie.substrate.alerts.signals import MAX_TOKEN_REPEATS, SHAPE, TOKEN
from reverie.substrate.compiled import Record, reserve
from reverie.substrate.options import Options
from reverie.substrate.part import Part, Stride
from reverie.substrate.results import Changes, Cursor, Incident, LearnedToken
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import END_ID, UNKNOWN
from reverie.substrate.stream.stream import STRIDE, Stream
from reverie.substrate.stream.texts import Texts, read
from reverie.substrate.tokens import END

WARM_UP_TOKENS, WARM_UP_KEYS = 1000, 200
_NO_LINES = np.zeros(0, np.int64)
_PATTERNS_PER_MB = 128


class Alerts(Part):
    def __init__(self, options: Options, stream: Stream, detectors: Sequence[Any]) -> None:
        self._state = judge.JudgeState(
            signals.new_signals(
                options.token_alert_budget, options.key_alert_budget, WARM_UP_TOKENS, WARM_UP_KEYS
            ),
            reserve(_PATTERNS_PER_MB << (options.scale_mb.bit_length() - 1), patterns.PATTERN),
            np.zeros(1, judge.TALLY),
            reserve(STRIDE, judge.FINDING),
            stream.tables.vocabulary.rows,
            stream.tables.contexts,
            stream.replay,
        )
        self._stream = stream
        self._sources = {"": np.uint64(0)}  # a key holds only a hash of where its worst step came from
        self._max_sources = 1024
        self.log = AlertLog()

    def ready(self, signal: int) -> bool:
        return bool(self._state.signals["seen"][signal] >= self._state.signals["warm_up"][signal])

    @property
    def tally(self) -> Record:
        return self._state.tally[0]

    def source_hash(self, source: str) -> np.uint64:
        if source not in self._sources:
            if len(self._sources) >= self._max_sources:
                self._sources = self._sources_in_use()
                self._max_sources = 2 * len(self._sources) + 1024
            self._sources[source] = read([source], "source").hashes[0]
        return self._sources[source]

    def _sources_in_use(self) -> dict[str, np.uint64]:
        keys, rows = self._stream.tables.contexts, self._stream.open_rows()
        used = {0, *np.union1d(keys["source"][rows], keys["last_source"][rows]).tolist()}
        return {name: hashed for name, hashed in sorted(self._sources.items()) if int(hashed) in used}

    def observe(self, stride: Stride) -> None:
        stream, replay_row, events, scores = self._stream, -1, stride.events, stride.scores
        if stride.learn:
            replay_row = stream.learned % len(stream.replay)
            stream.learned += len(stride.rows)
        if not stride.first:
            for source in (
                [events.source] if isinstance(events.source, str) else events.source.column().values
            ):
                self.source_hash(source)
        lines = _NO_LINES if events.lines is None else np.ascontiguousarray(events.lines)
        flags = scores.hit, scores.novel, scores.fresh, scores.alert
        found = judge.judge(
            self._state,
            stride.rows,
            stride.first,
            replay_row,
            stride.normal,
            stride.sources,
            lines,
            scores.surprise,
            flags,
        )
        position = stride.position - stride.first
        for number, (at, signature) in enumerate(
            self._state.findings[["at", "signature"]][:found].tolist() if found else ()
        ):
            self.log.add(
                position + at, signature, partial(self._entry, number, position, events.tokens, events.keys)
            )

    def changes(self, revision: int) -> Changes:
        return Changes(Cursor(0, self.log.last_id), self.log.after(revision), [], self.log.last_id)

    def incidents(self, after: int) -> list[Incident]:
        return []

    def count_incidents(self) -> tuple[int, int]:
        """The last id, and how many are open."""
        return 0, 0

    def accept_incident(self, incident_id: int) -> None:
        raise NotImplementedError

    def templates(self) -> list[LearnedToken]:
        stream = self._stream
        return [LearnedToken(str(stream.token(token)), 0) for token in range(END_ID + 1, stream.token_ids)]

    def forget(self, keys: Texts) -> None:
        self.log.forget(set(keys))

    def _entry(self, number: int, position: int, tokens: Texts, keys: Texts | None) -> Entry:
        finding = self._state.findings.item(number)
        at, signal, signature, earlier, novel, token_id, surprise, expected, chances, source, line = finding

        def text(token_id: int) -> Any:
            token = "(an unknown token)" if token_id == UNKNOWN else self._stream.token(token_id)
            return None if token is END else token

        rivals = zip(expected.tolist(), chances.tolist(), strict=True)
        return Entry(
            kind="token" if signal == TOKEN else "key",
            position=position + at,
            key=keys[at] if keys else "",
            token=tokens[at] if signal == TOKEN else text(token_id),
            surprise=surprise,
            expected=[(text(rival), chance) for rival, chance in rivals if rival not in (UNKNOWN, token_id)],
            reason=_reason(signal, earlier, novel, token_id == END_ID),
            source=next((name for name, hashed in self._sources.items() if int(hashed) == source), ""),
            line=line,
            patterns=[signature],
        )

    def accept(self, alert_id: int) -> None:
        accepted = set(self.log.entry(alert_id).patterns)
        for signature in sorted(accepted):
            patterns.mark(self._state.patterns, np.uint64(signature), patterns.ACCEPTED)
        for entry in self.log.entries:
            entry.accepted |= accepted.issuperset(entry.patterns)

    def header(self) -> dict[str, Any]:
        return {"log": self.log.model_dump(mode="json"), "sources": list(self._sources_in_use())}

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("tally", self._state.tally)
        yield from chunks_of("signals", self._state.signals, signals.STATE)
        kept = self._state.patterns[self._state.patterns["state"] != patterns.FREE]
        yield from chunks_of("patterns", kept[np.argsort(kept["signature"])])

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        self.log = AlertLog.model_validate(header["log"])
        self._max_sources += len(header["sources"])
        for source in header["sources"]:
            self.source_hash(source)
        state = self._state
        reader.into("tally", state.tally)
        reader.into("signals", state.signals, signals.STATE)
        stored = reader.table("patterns", patterns.PATTERN, len(state.patterns))
        require((stored["state"] <= patterns.ACCEPTED).all(), "alert patterns")
        for pattern in stored:
            state.patterns[patterns.mark(state.patterns, pattern["signature"], patterns.FAMILIAR)] = pattern


def _reason(signal: int, earlier: int, novel: bool, at_end: bool) -> str:
    if signal == TOKEN and earlier == MAX_TOKEN_REPEATS - 1:
        return f"it has now alerted {MAX_TOKEN_REPEATS} times, and from here on counts as a lasting change"
    if earlier:
        times = "once" if earlier == 1 else f"{earlier} times"
        return f"the same has alerted {times} before, and was not accepted"
    if signal == TOKEN:
        return (
            "it has never been seen before" if novel else "it is far less likely than tokens here usually are"
        )
    what = (
        "no earlier key had this set of tokens" if signal == SHAPE else "one of its steps was very unlikely"
    )
    return f"it ended when more was expected, and {what}" if at_end else what
