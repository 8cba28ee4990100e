"""A substrate in this process."""

import hashlib
import json
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.alerts.alerts import Alerts
from reverie.substrate.alerts.odd import signals
from reverie.substrate.arguments import (
    check_count,
    check_lines,
    check_sampling,
    check_span,
    check_time,
    check_within,
    sequence_of,
)
from reverie.substrate.batch import Batch
from reverie.substrate.choosing import predict_among
from reverie.substrate.compiler.first_run import compile_once
from reverie.substrate.errors import DamagedFile, InvalidInput
from reverie.substrate.interface import SubstrateVerbs
from reverie.substrate.learner import RemembersKeys
from reverie.substrate.limits import MAX_TICKS, MAX_TOP_K
from reverie.substrate.mentions import Mentions
from reverie.substrate.oddness.oddness import Oddness
from reverie.substrate.part import Part
from reverie.substrate.presets import PRESETS, parse_options
from reverie.substrate.results import (
    Alert,
    Changes,
    Cursor,
    Forecast,
    Incident,
    LearnedToken,
    Line,
    Predictions,
    Scores,
    Service,
    Stats,
    Update,
)
from reverie.substrate.scoring import Scoring
from reverie.substrate.snapshot import Chunk, Reader, Snapshot, require
from reverie.substrate.storage.files import read_file, write_file
from reverie.substrate.storage.records import typed
from reverie.substrate.stream import intake
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import EMPTY_HASH, read
from reverie.substrate.striding import Strider, named
from reverie.substrate.timing.forecasts import Waits
from reverie.substrate.timing.timing import Timing
from reverie.substrate.tokens import END, Token


class Substrate(SubstrateVerbs):
    """Learns a stream of tokens in one pass and bounded memory.

    >>> substrate = Substrate()
    >>> scores = substrate.observe(["open", "read", "close"] * 20)
    >>> substrate.predict(["open"])[0].token
    'read'

    Equal tokens and ticks give equal results, however they are split over calls. Threads may share one.
    """

    def __init__(self, preset: str = "default", **options: Any) -> None:
        self._options = parse_options(preset, options)
        self.preset = preset
        compile_once()
        self.stream = Stream(self._options.scale_mb)
        self._learner = PRESETS[preset].learner(self._options, self.stream)
        self._timing = Timing(self._options, self.stream, self._learner)
        self.oddness = Oddness(self.stream, self._options.scale_mb)
        self._scoring = Scoring(self.stream)
        self._alerts = Alerts(self._options, self.stream, self._scoring, self._timing.notices)
        self._parts: dict[str, Part] = {
            "timing": self._timing,
            "oddness": self.oddness,
            "scoring": self._scoring,
            "alerts": self._alerts,
        }
        # A part that is not running stays empty, so it is still asked, stored and loaded like any other.
        self._running: list[Part] = (
            [self._scoring] if self._options.predict_only else list(self._parts.values())
        )
        self._strider = Strider(
            self.stream, self._learner, self._running, [self.oddness], self._options.scale_mb
        )
        self._dream_ticks = self._ticks_at_last_token = 0
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        stats = self.stats()
        return (
            f"<Substrate {self.preset!r}: {stats.tokens:,} tokens, {stats.vocabulary:,} distinct,"
            f" {stats.hit_rate:.1%} predicted, {stats.open_keys:,} open keys, {stats.last_alert_id:,} alerts>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """For `copy` and `pickle`, in memory. Files are never pickles."""
        with self._lock:
            header, chunks = self.snapshot()
            copies = [
                (table, {name: column.copy() for name, column in columns.items()})
                for table, columns in chunks
            ]
        return type(self).restore, (Snapshot(header, copies),)

    @property
    def options(self) -> dict[str, Any]:
        return self._options.model_dump()

    @property
    def tokens(self) -> int:
        """How many tokens it has observed."""
        return self.stream.position

    @property
    def rested(self) -> bool:
        """Whether dreams have nothing to gain until more tokens come."""
        return self._learner.rested and all(part.rested for part in self._running)

    def observe_batch(self, batch: Batch) -> Scores:
        if batch.writer is not None:
            raise InvalidInput("only a stored or a served substrate keeps writers")
        self.check_batch(batch)
        return self.apply(batch)

    def check_batch(self, batch: Batch) -> None:
        """Refuse what its options rule out. A journal asks first, as `apply` refuses nothing."""
        if batch.forecast:
            self._check_forecasts()

    def _check_forecasts(self) -> None:
        if self._options.predict_only:
            raise InvalidInput("this substrate was made with predict_only, so it has no forecasts")

    def apply(self, batch: Batch) -> Scores:
        """Score and learn a batch, whoever sent it."""
        with self._lock:
            if len(batch):
                self._ticks_at_last_token = self._dream_ticks
            return self._strider.take(batch)

    def advance(self, time: Any) -> None:
        """Say that it is this late, and that no event has come. It may raise silence and overdue alerts."""
        seconds = check_time(time)
        with self._lock:
            if self.stream.advance(seconds):
                for part in self._running:
                    part.advance(seconds)

    def pause(self, sources: Sequence[str], lost: bool = False) -> None:
        """Say that nobody reads these sources until their next event, so that they do not seem silent.

        With `lost`, what they write meanwhile will never be seen, so that gap is no silence later either.
        """
        names = list(read(sources, "source"))
        with self._lock:
            for part in self._running:
                part.pause(names, bool(lost))

    def start_afresh(self) -> None:
        """Say that tokens are cut by other rules from here on, so that the change raises no alerts."""
        with self._lock:
            for part in self._running:
                part.start_afresh()

    def forecasts(self, keys: Sequence[str], top_k: int = 5) -> list[Forecast]:
        texts, top_k = read(keys, "key"), check_count("top_k", top_k, 1, MAX_TOP_K)
        self._check_forecasts()
        with self._lock:
            return self._timing.forecasts(texts, top_k)

    def waits(self, keys: Sequence[str]) -> Waits:
        """For the pages that check every open key. A served substrate is copied to be asked."""
        self._check_forecasts()
        with self._lock:
            return self._timing.waits(read(keys, "key"))

    def chance(self, keys: Sequence[str], reach: Token = END, within: Any = None) -> NDArray[np.float64]:
        """The probability that each open key comes to `reach`, within so many seconds from now.

        `within` is one number, or one for each key. Without it, there is no limit.
        """
        texts, token = read(keys, "key"), read([reach], "token")
        seconds = check_within(within, len(texts))
        self._check_forecasts()
        with self._lock:
            return self._timing.chance(texts, token, seconds)

    def generate(self, context: Sequence[Token] = (), length: int = 200, seed: int = 0) -> list[Token]:
        """A sampled continuation of `context`, up to END. It changes nothing."""
        texts, (length, seed) = read(context, "token"), check_sampling(length, seed)
        with self._lock:
            return list(self._timing.generate(texts, length, seed))

    def predict(
        self,
        context: Sequence[Token] | None = None,
        key: str | None = None,
        top_k: int = 5,
        explain: bool = False,
        *,
        among: Iterable[Token] | None = None,
        exclude: Iterable[Token] | None = None,
    ) -> Predictions:
        """The likeliest next tokens after `context`, or for `key`, or else in the unkeyed stream.

        With `among`, only those tokens are listed. Those in `exclude` never are.
        """
        chosen = [None if given is None else read(sequence_of(given), "token") for given in (among, exclude)]
        top_k = check_count("top_k", top_k, 1, MAX_TOP_K)
        if context is not None and key is not None:
            raise InvalidInput("give a context or a key, not both")
        with self._lock:
            tables, fresh = self.stream.tables, False
            if context is not None:
                self.stream.stage_context(read(context, "token"))
            else:
                fresh = intake.stage_key(tables, EMPTY_HASH if key is None else read([key], "key").hashes[0])
            ranked = predict_among(self._learner, self.stream, top_k, *chosen)
            evidence = self._learner.explain(tables.staged, [token for token, _ in ranked]) if explain else ()
            return Predictions(named(self.stream, ranked), fresh, evidence)

    def excite(self, ticks: int) -> int:
        """Dream for up to this many ticks. Returns the ticks used, which are fewer once it is rested."""
        ticks = check_count("ticks", ticks, 0, MAX_TICKS)
        with self._lock:
            used = 0
            for part in self._running:
                used += part.excite(ticks - used)
            used += self._learner.excite(ticks - used)
            self._dream_ticks += used
            return used

    def alerts(self, after: int = 0) -> list[Alert]:
        """The logged alerts with ids above `after`, oldest first."""
        with self._lock:
            return self._alerts.log.alerts(check_count("after", after, 0, (1 << 64) - 1))

    def accept(self, alert_id: int) -> None:
        """Say that what this alert shows is fine, so that its like alerts no more."""
        with self._lock:
            self._alerts.accept([self._alerts.log.entry(alert_id)])

    def incidents(self, after: int = 0) -> list[Incident]:
        """The logged incidents with ids above `after`, oldest first."""
        with self._lock:
            return self._alerts.log.incidents(check_count("after", after, 0, (1 << 64) - 1))

    def accept_incident(self, incident_id: int) -> None:
        """Accept each of its alerts."""
        with self._lock:
            self._alerts.accept(self._alerts.log.entries_of(incident_id))

    def undo_accept(self, incident_id: int) -> None:
        """Take back an acceptance. The incident stays closed, and its like alerts again."""
        with self._lock:
            self._alerts.undo_accept(incident_id)

    def outbox(self, after: int = 0) -> list[Update]:
        """The next openings, rises and endings of incidents after this number, up to 200 at a time."""
        with self._lock:
            return self._alerts.log.updates(check_count("after", after, 0, (1 << 64) - 1))

    def quote(self, lines: Sequence[Line]) -> None:
        """Give incidents' lines their raw text and trace id. Each is matched by its source, line and time."""
        checked = check_lines(lines)
        with self._lock:
            self._alerts.log.quote(checked)

    def services(self, seconds: float = 3600.0) -> list[Service]:
        """Each service's rate, failures and duration, over so many seconds up to the stream's time."""
        with self._lock:
            return self._alerts.services(check_span(seconds))

    def changes(self, after: Cursor | None = None) -> Changes:
        """The alerts and incidents that have changed since the cursor of an earlier answer."""
        with self._lock:
            return self._alerts.changes(
                check_count("revision", after.revision if after else 0, 0, (1 << 64) - 1)
            )

    def templates(self) -> list[LearnedToken]:
        """Each token that it knows, with its count, rate and times."""
        with self._lock:
            return self._alerts.with_latest_rates(self._scoring.listed(self._alerts.names.__getitem__))

    def forget(self, keys: Iterable[str]) -> None:
        """Erase keys, also from tokens and alerts that mention them. The counts that they added remain."""
        texts = read(sequence_of(keys), "key")
        with self._lock:
            self.stream.forget(texts)
            self._strider.renumber(self.stream.forget_tokens(Mentions(texts)))
            if isinstance(self._learner, RemembersKeys):
                self._learner.forget(texts)
            for part in self._running:
                part.forget(texts)

    def open_keys(self, quiet_since: int | None = None) -> list[str]:
        """The open keys, longest quiet first; with a position, only those that have had no token since."""
        with self._lock:
            return self.stream.keys.names(self.stream.keys.named_rows(quiet_since))

    def stats(self) -> Stats:
        with self._lock:
            stream, alerts, contents = self.stream, self._alerts, self._learner.contents()
            dues = [due for part in self._running if (due := part.next_due()) is not None]
            return Stats(
                preset=self.preset,
                tokens=stream.position,
                learned_tokens=stream.learned,
                dream_ticks=self._dream_ticks,
                ticks_since_token=self._dream_ticks - self._ticks_at_last_token,
                rested=self.rested,
                vocabulary=stream.vocabulary_size,
                open_keys=stream.open_key_count,
                cells=contents.cells,
                cell_capacity=contents.cell_capacity,
                mean_surprise=float(self._scoring.tally["surprise"]) / max(stream.position, 1),
                hit_rate=int(self._scoring.tally["hits"]) / max(stream.position, 1),
                last_alert_id=alerts.log.last_id,
                token_alerts_ready=alerts.judge.ready(signals.TOKEN),
                key_alerts_ready=alerts.judge.ready(signals.SHAPE),
                slots=(*contents.slots, *alerts.rhythms.slots()),
                retired_slots=contents.retired_slots,
                pid=os.getpid(),
                time=stream.time,
                due=min(dues, default=None),
                key_capacity=stream.key_capacity,
                dropped_keys=stream.dropped_keys,
                last_incident_id=alerts.log.last_incident_id,
                open_incidents=len(alerts.log.open_groups),
                unwatched=alerts.watch.unwatched(),
            )

    def digest(self) -> str:
        """A hash of the logical state: equal for equal inputs, within one engine version."""
        with self._lock:
            header, chunks = self.snapshot()
            # A column has a hash of its own, so that it does not matter where its chunks are cut.
            hashes: dict[str, Any] = {}
            for table, columns in chunks:
                for name, column in columns.items():
                    hashes.setdefault(f"{table}.{name}", hashlib.sha256()).update(column.data)
        state = header, {name: hashed.hexdigest() for name, hashed in hashes.items()}
        return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()

    def snapshot(self) -> Snapshot:
        header = {
            "preset": self.preset,
            "options": self.options,
            "dream_ticks": self._dream_ticks,
            "ticks_at_last_token": self._ticks_at_last_token,
            **{name: part.header() for name, part in self._parts.items()},
        }
        return Snapshot(header, self._chunks())

    def _chunks(self) -> Iterator[Chunk]:
        yield from self.stream.save()
        for part in self._parts.values():
            yield from part.save()
        yield from self._learner.save()

    @classmethod
    def restore(cls, snapshot: Snapshot, **overrides: Any) -> Self:
        """Rebuild a substrate, perhaps with other options, such as a larger `memory_mb`."""
        header = snapshot.header
        try:
            stored = parse_options(header["preset"], header["options"])
        except (KeyError, TypeError, InvalidInput) as error:
            raise DamagedFile(f"the stored substrate has bad options: {error}") from None
        substrate = cls(header["preset"], **stored.model_dump() | overrides)
        if substrate._options.scale_mb < stored.scale_mb:
            raise InvalidInput(f"memory_mb can grow but not shrink: it was {stored.scale_mb}")
        if substrate._options.predict_only != stored.predict_only:
            raise InvalidInput("predict_only is set when a substrate is made or reset, and cannot change")
        reader = Reader(snapshot.chunks)
        try:
            ticks = substrate._dream_ticks, substrate._ticks_at_last_token = (
                header["dream_ticks"],
                header["ticks_at_last_token"],
            )
            require(all(type(count) is int and 0 <= count < 1 << 62 for count in ticks), "ticks")
            substrate.stream.load(reader)
            for name, part in substrate._parts.items():
                part.load(typed(header.get(name, {}), dict), reader)
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedFile(f"the stored substrate is damaged: {type(error).__name__}") from error
        substrate._learner.load(reader)
        reader.finish()
        return substrate

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state to one file, which replaces any other only when it is complete."""
        with self._lock:
            write_file(path, self.snapshot())

    @classmethod
    def load(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        with read_file(path) as snapshot:
            return cls.restore(snapshot, **overrides)
