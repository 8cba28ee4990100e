"""A substrate's alerts: the judge's state, and the log of what it found."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from reverie.substrate.alerts import judge
from reverie.substrate.alerts.judge import PATTERN, SHAPE, SIGNAL_STATE, STEP, TOKEN
from reverie.substrate.alerts.log import AlertLog, Entry
from reverie.substrate.compiled import Array, Record, reserve
from reverie.substrate.options import Options
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.events import END_ID, UNKNOWN
from reverie.substrate.stream.stream import STRIDE, Stream
from reverie.substrate.stream.texts import Texts, read
from reverie.substrate.tokens import END

WARM_UP_TOKENS, WARM_UP_KEYS = 1000, 200
_MAX_TOKEN_REPEATS = 1000
_SETTINGS = ["budget", "floor_bits", "warm_up", "horizon", "common", "max_alerts"]


def _floor_bits(budget: float) -> float:
    """A score far below what the budget stands for is no alert, however calm the stream has been."""
    return max(1 - math.frexp(budget)[1] - 6, 1) if budget else 1e9


class Alerts:
    def __init__(self, options: Options, stream: Stream) -> None:
        tokens, keys = options.token_alert_budget, options.key_alert_budget
        signals = np.zeros(3, judge.SIGNAL)
        settings = signals[_SETTINGS]
        settings[TOKEN] = tokens, _floor_bits(tokens), WARM_UP_TOKENS, 1400, 20, _MAX_TOKEN_REPEATS
        settings[SHAPE] = keys / 2, 1 if keys else 1e9, WARM_UP_KEYS, 280, 40, 1 << 62
        settings[STEP] = keys / 20, _floor_bits(keys / 20), WARM_UP_KEYS, 280, 40, 1 << 62
        patterns = reserve(128 << (options.scale_mb.bit_length() - 1), PATTERN)
        findings = reserve(STRIDE, judge.FINDING)
        tally = np.zeros(1, judge.TALLY)
        self._court = judge.Court(signals, patterns, tally, findings, stream.tables.contexts, stream.replay)
        self._stream = stream
        self._sources: dict[str, int] = {"": 0}  # a key holds a hash of where its worst step came from
        self._max_sources = 1024
        self.log = AlertLog()

    def ready(self, signal: int) -> bool:
        return bool(self._court.signals["seen"][signal] >= self._court.signals["warm_up"][signal])

    @property
    def tally(self) -> Record:
        return self._court.tally[0]

    def source_hash(self, source: str) -> np.uint64:
        if source not in self._sources:
            if len(self._sources) >= self._max_sources:
                self._sources = self._sources_in_use()
                self._max_sources = 2 * len(self._sources) + 1024
            self._sources[source] = int(read([source], "source").hashes[0])
        return np.uint64(self._sources[source])

    def _sources_in_use(self) -> dict[str, int]:
        keys, rows = self._stream.tables.contexts, self._stream.open_rows()
        used = {0, *np.union1d(keys["source"][rows], keys["last_source"][rows]).tolist()}
        return {name: hashed for name, hashed in sorted(self._sources.items()) if hashed in used}

    def judge(self, events: Array, first: int, learn: bool, normal: bool, *rest: Any) -> Array:
        """`rest` is the source's hash, the lines, and the arrays to fill. Returns the findings."""
        stream = self._stream
        learned = stream.learned if learn else -1
        found = judge.judge(self._court, stream.tables.vocabulary.rows, events, first, learned, normal, *rest)
        if learn:
            stream.learned += len(events)
        return self._court.findings[:found]

    def record(self, findings: Array, position: int, tokens: Texts, keys: Texts | None) -> None:
        """Log findings on a batch that began at `position`."""
        for finding in findings:
            at, signal, signature = finding.item()[:3]
            self.log.add(
                position + at,
                (signal, signature),
                lambda finding=finding: self._entry(finding, position, tokens, keys),  # type: ignore[misc]
            )

    def _entry(self, finding: Record, position: int, tokens: Texts, keys: Texts | None) -> Entry:
        at, signal, signature, earlier, novel, token_id, surprise, expected, chances, source, line = (
            finding.item()
        )

        def text(token_id: int) -> Any:
            token = "(an unknown token)" if token_id == UNKNOWN else self._stream.token(token_id)
            return None if token is END else token

        return Entry(
            kind="token" if signal == TOKEN else "key",
            position=position + at,
            key=keys.text(at) if keys else "",
            token=tokens.text(at) if signal == TOKEN else text(token_id),
            surprise=surprise,
            expected=[
                (text(other), chance)
                for other, chance in zip(expected.tolist(), chances.tolist(), strict=True)
                if other not in (UNKNOWN, token_id)
            ],
            reason=_reason(signal, earlier, novel, token_id == END_ID),
            source=next((name for name, hashed in self._sources.items() if hashed == source), ""),
            line=line,
            patterns=[(signal, signature)],
        )

    def accept(self, alert_id: int) -> None:
        accepted = self.log.entry(alert_id)
        for signal, signature in accepted.patterns:
            judge.mark(self._court, signal, np.uint64(signature), judge.ACCEPTED)
        for entry in self.log.entries:
            entry.accepted |= set(entry.patterns) <= set(accepted.patterns)

    def header(self) -> dict[str, Any]:
        return {"log": self.log.model_dump(mode="json"), "sources": list(self._sources_in_use())}

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("tally", self._court.tally)
        yield from chunks_of("signals", self._court.signals, SIGNAL_STATE)
        patterns = self._court.patterns[self._court.patterns["state"] != judge.FREE]
        yield from chunks_of("patterns", patterns[np.argsort(patterns["signature"])])

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        self.log = AlertLog.model_validate(header["log"])
        for entry in self.log.entries:
            require(
                all(TOKEN <= s <= STEP and 0 <= hashed < 1 << 64 for s, hashed in entry.patterns), "alerts"
            )
        self._max_sources += len(header["sources"])
        for source in header["sources"]:
            self.source_hash(source)
        court = self._court
        reader.into("tally", court.tally)
        reader.into("signals", court.signals, SIGNAL_STATE)
        patterns = reader.table("patterns", PATTERN, len(court.patterns))
        require(
            (patterns["signal"] <= STEP).all() and (patterns["state"] <= judge.ACCEPTED).all(), "patterns"
        )
        for pattern in patterns:
            court.patterns[judge.mark(court, SHAPE, pattern["signature"], judge.FAMILIAR)] = pattern


def _reason(signal: int, earlier: int, novel: bool, at_end: bool) -> str:
    if signal == TOKEN and earlier == _MAX_TOKEN_REPEATS - 1:
        return f"it has now alerted {_MAX_TOKEN_REPEATS} times, and from here on counts as a lasting change"
    if earlier:
        times = "once" if earlier == 1 else f"{earlier} times"
        return f"the same has alerted {times} before, and was not accepted"
    if signal == TOKEN:
        return (
            "it has never been seen before" if novel else "it is far less likely here than tokens usually are"
        )
    what = (
        "no earlier key had this set of tokens" if signal == SHAPE else "one of its steps was very unlikely"
    )
    return f"it ended when more was expected, and {what}" if at_end else what
