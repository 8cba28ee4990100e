"""A substrate in this process."""

import hashlib
import json
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from reverie.substrate.alerts import judge, signals
from reverie.substrate.alerts.alerts import Alerts
from reverie.substrate.arguments import check_count
from reverie.substrate.batch import Batch
from reverie.substrate.errors import DamagedFile, InvalidInput
from reverie.substrate.interface import Observer
from reverie.substrate.limits import MAX_TICKS, MAX_TOP_K
from reverie.substrate.presets import PRESETS, parse_options
from reverie.substrate.results import Alert, Prediction, Predictions, Scores, Stats
from reverie.substrate.snapshot import Chunk, Reader, Snapshot, require
from reverie.substrate.storage.files import read_file, write_file
from reverie.substrate.stream import intake, strings
from reverie.substrate.stream.rows import FIRST_ID
from reverie.substrate.stream.stream import STRIDE, Stream
from reverie.substrate.stream.texts import EMPTY_HASH, NO_INDEXES, pack, read
from reverie.substrate.tokens import END, Token

_UNKEYED = (0, NO_INDEXES, np.empty(0, np.uint64))
_NO_LINES = np.empty(0, np.int64)


class Substrate(Observer[Scores]):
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
        self._stream = Stream(self._options.scale_mb)
        self._learner = PRESETS[preset].learner(self._options, self._stream)
        self._alerts = Alerts(self._options, self._stream)
        self._dream_ticks = self._ticks_at_last_token = 0
        self._lock = threading.RLock()

    @property
    def options(self) -> dict[str, Any]:
        return self._options.model_dump()

    @property
    def tokens(self) -> int:
        """How many tokens it has observed."""
        return self._stream.position

    @property
    def rested(self) -> bool:
        """Whether dreams have nothing to gain until more tokens come."""
        return self._learner.rested

    def observe_batch(self, batch: Batch) -> Scores:
        if batch.writer is not None:
            raise InvalidInput("only a stored or a served substrate keeps writers")
        return self.apply(batch)

    def apply(self, batch: Batch) -> Scores:
        """Score and learn a batch, whoever sent it."""
        token_texts, key_texts, numbers = batch.events.tokens, batch.events.keys, batch.events.lines
        count, learn, normal, top_k = len(token_texts.hashes), batch.learn, batch.normal, batch.top_k
        token_arguments = id(token_texts.items), token_texts.indexes, token_texts.hashes
        key_arguments = (
            _UNKEYED if key_texts is None else (id(key_texts.items), key_texts.indexes, key_texts.hashes)
        )
        surprise, flags, predictions = np.empty(count, np.float32), np.empty((4, count), np.bool_), []

        with self._lock:
            stream, alerts, done = self._stream, self._alerts, 0
            places = alerts.source_hash(batch.events.source), _NO_LINES if numbers is None else numbers
            while done < count:
                wanted = 1 if top_k else min(STRIDE, count - done)
                staged = intake.admit(stream.tables, token_arguments, key_arguments, done, wanted, learn)
                events = stream.tables.staged[:staged]
                self._learner.observe(events, learn)
                found = alerts.judge(events, done, learn, normal, *places, surprise, flags)
                done += staged
                if found:
                    alerts.record(found, stream.position - done, token_texts, key_texts)
                if staged < wanted:
                    if (new_ids := stream.tidy()) is not None:
                        self._learner.renumber(new_ids)
                elif top_k:
                    intake.stage_key(
                        stream.tables, EMPTY_HASH if key_texts is None else key_texts.hashes[done - 1]
                    )
                    predictions.append(self._name(self._learner.predict(events, top_k)))
                self._ticks_at_last_token = self._dream_ticks
        return Scores(
            surprise,
            flags[judge.HIT],
            flags[judge.NOVEL],
            flags[judge.FRESH],
            flags[judge.ALERT],
            predictions,
        )

    def predict(
        self,
        context: Sequence[Token] | None = None,
        key: str | None = None,
        top_k: int = 5,
        explain: bool = False,
    ) -> Predictions:
        """The likeliest next tokens after `context`, or for `key`, or else in the unkeyed stream."""
        top_k = check_count("top_k", top_k, 1, MAX_TOP_K)
        if context is not None and key is not None:
            raise InvalidInput("give a context or a key, not both")
        with self._lock:
            tables, fresh = self._stream.tables, False
            if context is not None:
                intake.stage_context(tables, read(context, "token").hashes)
            else:
                fresh = intake.stage_key(tables, EMPTY_HASH if key is None else read([key], "key").hashes[0])
            ranked = self._learner.predict(tables.staged, top_k)
            evidence = self._learner.explain(tables.staged, [token for token, _ in ranked]) if explain else ()
            return Predictions(self._name(ranked), fresh, evidence)

    def _name(self, ranked: list[tuple[int, float]]) -> list[Prediction]:
        return [Prediction(self._stream.token(token), chance) for token, chance in ranked]

    def excite(self, ticks: int) -> int:
        """Dream for up to this many ticks. Returns the ticks used, which are fewer once it is rested."""
        ticks = check_count("ticks", ticks, 0, MAX_TICKS)
        with self._lock:
            used = self._learner.excite(ticks)
            self._dream_ticks += used
            return used

    def alerts(self, after: int = 0) -> list[Alert]:
        """The logged alerts with ids above `after`, oldest first."""
        with self._lock:
            return self._alerts.log.after(check_count("after", after, 0, (1 << 64) - 1))

    def accept(self, alert_id: int) -> None:
        """Say that what this alert shows is fine, so that its like alerts no more."""
        with self._lock:
            self._alerts.accept(alert_id)

    def forget(self, keys: Iterable[str]) -> None:
        """Erase keys from the contexts, the replay buffer and the alerts. The counts they added remain."""
        texts = read(keys, "key")
        with self._lock:
            self._stream.forget(texts)
            self._alerts.log.forget(set(texts))

    def open_keys(self, quiet_since: int | None = None) -> list[str]:
        """The open keys, longest quiet first; with a position, only those that have had no token since."""
        with self._lock:
            tables, rows = self._stream.tables, self._stream.named_rows()
            if quiet_since is not None:
                rows = rows[tables.contexts["last_position"][rows] < quiet_since]
            return [strings.text_of(tables.keys, row) for row in rows.tolist()]

    def stats(self) -> Stats:
        with self._lock:
            stream, alerts, contents = self._stream, self._alerts, self._learner.contents()
            return Stats(
                preset=self.preset,
                tokens=stream.position,
                learned_tokens=stream.learned,
                dream_ticks=self._dream_ticks,
                ticks_since_token=self._dream_ticks - self._ticks_at_last_token,
                rested=self.rested,
                vocabulary=stream.token_ids - FIRST_ID,
                open_keys=stream.open_key_count,
                cells=contents.cells,
                cell_capacity=contents.cell_capacity,
                mean_surprise=float(alerts.tally["surprise"]) / max(stream.position, 1),
                hit_rate=int(alerts.tally["hits"]) / max(stream.position, 1),
                last_alert_id=alerts.log.last_id,
                token_alerts_ready=alerts.ready(signals.TOKEN),
                key_alerts_ready=alerts.ready(signals.SHAPE),
                slots=contents.slots,
                pid=os.getpid(),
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
            "alerts": self._alerts.header(),
        }
        return Snapshot(header, self._chunks())

    def _chunks(self) -> Iterator[Chunk]:
        yield from self._stream.save()
        yield from self._alerts.save()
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
        reader = Reader(snapshot.chunks)
        try:
            ticks = substrate._dream_ticks, substrate._ticks_at_last_token = (
                header["dream_ticks"],
                header["ticks_at_last_token"],
            )
            require(all(type(count) is int and 0 <= count < 1 << 62 for count in ticks), "ticks")
            substrate._stream.load(reader)
            substrate._alerts.load(header["alerts"], reader)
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


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, so that no later call waits for that."""
    substrate = Substrate(memory_mb=4)
    substrate.observe(pack([str(number) for number in range(5000)]))  # enough to overflow the vocabulary
    numbers = np.random.default_rng(0).integers(9, size=(60, 2)).tolist()
    substrate.observe(
        [
            token if token is END else str(token)
            for a, b in numbers
            for token in (a, "+", b, "=", (a + b) % 9, "_", b, END)
        ]
    )
    substrate.excite(MAX_TICKS)
    substrate.predict(["a"])
    substrate.predict()
    Substrate.restore(substrate.snapshot())
