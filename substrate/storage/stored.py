"""A substrate whose every acknowledged change survives a crash."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from reverie.substrate import Substrate, check_options, pack
from reverie.substrate.arguments import check_count, check_label, check_lines, check_time, sequence_of
from reverie.substrate.batch import Batch, Claim
from reverie.substrate.errors import NotFound, ReverieError
from reverie.substrate.events import Events
from reverie.substrate.interface import SubstrateVerbs
from reverie.substrate.limits import MAX_TICKS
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
from reverie.substrate.storage.errors import StorageFailed
from reverie.substrate.storage.files import draft_for_saving
from reverie.substrate.storage.journalled import Clock, JournalledState
from reverie.substrate.storage.ownership import Ownership
from reverie.substrate.storage.records import Record
from reverie.substrate.storage.state import State, batch_entries, entry
from reverie.substrate.storage.summary import Summary, size_on_disk
from reverie.substrate.storage.timeouts import Ended, QuietTimer, ends_of
from reverie.substrate.storage.tokeniser import check_tokeniser
from reverie.substrate.storage.writers import Admission, Admitted, Position
from reverie.substrate.timing.forecasts import Waits
from reverie.substrate.tokens import END, Token

KEYS_PER_ENTRY = 4096


class StoredSubstrate(SubstrateVerbs):
    """Has the verbs of `Substrate`, and is safe to share between threads. Get one from a `DataDirectory`."""

    def __init__(
        self, name: str, journalled: JournalledState, clock: Clock, ownership: Ownership | None = None
    ) -> None:
        self.name = name
        self._ownership = ownership
        self._journalled = journalled
        self._clock = clock
        self._claims: WeakValueDictionary[str, Claim] = WeakValueDictionary()
        self.quiet_timer = QuietTimer(clock(), self.tokens)

    @classmethod
    def in_memory(cls, name: str, substrate: Substrate, clock: Clock, dream: bool = True) -> Self:
        """One with writers and timeouts, but no file."""
        return cls(name, JournalledState(State(substrate, dream), None, clock), clock)

    def __repr__(self) -> str:
        return f"<StoredSubstrate {self.name!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Questions

    @property
    def _substrate(self) -> Substrate:
        return self._journalled.state.substrate

    @property
    def preset(self) -> str:
        return self._substrate.preset

    @property
    def options(self) -> dict[str, Any]:
        return self._substrate.options

    @property
    def dreams(self) -> bool:
        """Whether its host should dream it in idle gaps."""
        return self._journalled.state.dreams

    @property
    def caller_keeps_time(self) -> bool:
        return self._journalled.state.caller_keeps_time

    @property
    def rested(self) -> bool:
        return self._substrate.rested

    @property
    def tokens(self) -> int:
        return self._substrate.tokens

    @property
    def tokeniser(self) -> dict[str, str] | None:
        settings = self._journalled.state.tokeniser
        return None if settings is None else dict(settings)

    @property
    def awaits_timeouts(self) -> bool:
        return bool(self.options["key_timeout_seconds"] and self.stats().open_keys)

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
        return self._substrate.predict(context, key, top_k, explain, among=among, exclude=exclude)

    def waits(self, keys: Sequence[str]) -> Waits:
        return self._substrate.waits(keys)

    def chance(self, keys: Sequence[str], reach: Token = END, within: Any = None) -> NDArray[np.float64]:
        return self._substrate.chance(keys, reach, within)

    def outbox(self, after: int = 0) -> list[Update]:
        return self._substrate.outbox(after)

    def services(self, seconds: float = 3600.0) -> list[Service]:
        return self._substrate.services(seconds)

    def stats(self) -> Stats:
        return self._substrate.stats()

    def alerts(self, after: int = 0) -> list[Alert]:
        return self._substrate.alerts(after)

    def incidents(self, after: int = 0) -> list[Incident]:
        return self._substrate.incidents(after)

    def changes(self, after: Cursor | None = None) -> Changes:
        """A cursor from another life gets everything."""
        state = self._journalled.state
        changes = state.substrate.changes(after if after and after.life == state.life else None)
        return replace(changes, cursor=Cursor(state.life, changes.cursor.revision))

    def templates(self) -> list[LearnedToken]:
        return self._substrate.templates()

    def forecasts(self, keys: Sequence[str], top_k: int = 5) -> list[Forecast]:
        return self._substrate.forecasts(keys, top_k)

    def generate(self, context: Sequence[Token] = (), length: int = 200, seed: int = 0) -> list[Token]:
        return self._substrate.generate(context, length, seed)

    def open_keys(self, quiet_since: int | None = None) -> list[str]:
        return self._substrate.open_keys(quiet_since)

    def digest(self) -> str:
        with self._journalled.lock:
            with suppress(StorageFailed):  # a digest that was given out should survive a crash
                self._journalled.flush()
            return self._substrate.digest()

    def summary(self) -> Summary:
        size_bytes = size_on_disk(self._journalled.path) if self._journalled.path else 0
        return Summary(self.name, self.preset, self.options, self.dreams, self.tokens, size_bytes)

    def position(self, writer: str) -> Position:
        check_label(writer, "a writer's name")
        with self._journalled.lock:
            return self._journalled.state.writers.position(writer)

    def writers(self) -> dict[str, Position]:
        """The writers that have a bookmark, latest last."""
        with self._journalled.lock:
            return self._journalled.state.writers.bookmarked()

    # Observing

    def observe_batch(self, batch: Batch) -> Scores:
        [result] = self.observe_all([batch])
        if isinstance(result, ReverieError):
            raise result
        return result

    def observe_all(self, batches: Sequence[Batch]) -> list[Scores | ReverieError]:
        """Observes the batches in order, with one commit. One that is refused does not stop the others."""
        with self._journalled.lock:
            admission, total = Admission(self._journalled.state.writers), self.tokens
            verdicts: list[Admitted | ReverieError] = []
            records: list[Record] = []
            for batch in batches:
                try:
                    self._substrate.check_batch(batch)
                    verdicts.append(admitted := admission.admit(batch))
                except ReverieError as error:
                    verdicts.append(error)
                    continue
                if admitted.new is not None and self._journalled.path:
                    total += len(admitted.new)
                    records += batch_entries(admitted.new, total)
            try:
                with self._journalled.committing(records) as state:
                    return [_answer(state, each) if isinstance(each, Admitted) else each for each in verdicts]
            except StorageFailed as error:
                return [error if isinstance(each, Admitted) else each for each in verdicts]

    def claim(self, writer: str) -> Claim:
        """Fences every earlier claim on the writer."""
        check_label(writer, "a writer's name")
        with self._journalled.lock:
            if older := self._claims.get(writer):
                older.fenced = True
            self._claims[writer] = claim = Claim()
            return claim

    def close_quiet_keys(self) -> Ended | None:
        """Ends the keys that have been quiet for `key_timeout_seconds`. Call it about once a second.

        The answer starts with what `take_early_ends` would give.
        """
        with self._journalled.lock:
            if not (timeout := self.options["key_timeout_seconds"]):
                return None
            stream = self._substrate.stream
            since = self.quiet_timer.quiet_since(self._clock(), self.tokens, timeout)
            batches = [] if since is None else ends_of(stream, stream.keys.named_rows(since))
            ended = [(batch.events, self.observe_batch(batch)) for batch in batches]
            return _joined(self._journalled.state.early_ends.take() + ended)

    def take_early_ends(self) -> Ended | None:
        """The ENDs since the last call of keys that were surely over, and made room before their time-out."""
        with self._journalled.lock:
            return _joined(self._journalled.state.early_ends.take())

    # Other changes

    def excite(self, ticks: int, request_id: str | None = None) -> int:
        """A request that is repeated with the same id runs once."""
        ticks = check_count("ticks", ticks, 0, MAX_TICKS)
        if request_id is not None:
            check_label(request_id, "a request id")
        with self._journalled.lock:
            if request_id in (done := self._journalled.state.excites):
                return done[request_id]
            if self.rested and request_id is None:
                return 0
            with self._journalled.committing([entry("excite", ticks=ticks, request=request_id)]) as state:
                return state.excite(ticks, request_id)

    def dream(self, ticks: int) -> int:
        """A slice of a background dream. It is committed with the next change, or once rested."""
        used = self._journalled.dream(check_count("ticks", ticks, 0, MAX_TICKS))
        if self.rested:
            with suppress(StorageFailed):
                self._journalled.flush()
        return used

    def accept(self, alert_id: int) -> None:
        with self._journalled.lock:
            alert = next((alert for alert in self.alerts() if alert.id == alert_id), None)
            if alert is None:
                raise NotFound(f"substrate '{self.name}' has no alert {alert_id}")
            with self._journalled.committing(
                [entry("accept", id=alert.id, alert=[alert.kind, alert.position])]
            ) as state:
                state.substrate.accept(alert.id)

    def accept_incident(self, incident_id: int) -> None:
        self._change_incident("accept_incident", incident_id)

    def undo_accept(self, incident_id: int) -> None:
        self._change_incident("undo_accept", incident_id)

    def _change_incident(self, verb: str, incident_id: int) -> None:
        with self._journalled.lock:
            incident = next((each for each in self.incidents() if each.id == incident_id), None)
            if incident is None:
                raise NotFound(f"substrate '{self.name}' has no incident {incident_id}")
            record = entry(verb, incident=[incident.id, incident.first_position])
            with self._journalled.committing([record]) as state:
                getattr(state.substrate, verb)(incident.id)

    def quote(self, lines: Sequence[Line]) -> None:
        record = entry("quote", lines=(checked := check_lines(lines)))
        with self._journalled.lock, self._journalled.committing([record]) as state:
            state.substrate.quote(checked)

    def advance(self, time: Any, by_caller: bool = True) -> None:
        """Once a caller has moved the time, its host does so no more."""
        record = entry("advance", time=(seconds := check_time(time)), by_caller=by_caller)
        with self._journalled.lock, self._journalled.committing([record]) as state:
            state.advance(seconds, by_caller)

    def pause(self, sources: Sequence[str], lost: bool = False) -> None:
        record = entry("pause", sources=(names := pack(sources, "source").values), lost=bool(lost))
        with self._journalled.lock, self._journalled.committing([record]) as state:
            state.pause(names, bool(lost))

    def forget(self, keys: Iterable[str]) -> None:
        """When this returns, what was erased is in none of the substrate's files."""
        keys = pack(sequence_of(keys), "key").values
        groups = [keys[start : start + KEYS_PER_ENTRY] for start in range(0, len(keys), KEYS_PER_ENTRY)]
        with (
            self._journalled.lock,
            self._journalled.committing([entry("forget", keys=group) for group in groups]) as state,
        ):
            for group in groups:
                state.forget(group)
        try:
            self._journalled.checkpoint()
        except StorageFailed as error:
            raise type(error)(
                f"the keys are forgotten, but still on disk until you forget again: {error}"
            ) from error

    def use_tokeniser(self, settings: dict[str, str]) -> None:
        """Stores the first settings that it is given, and from then on refuses any others."""
        with self._journalled.lock:
            check_tokeniser(self.tokeniser, settings)
            if self.tokeniser != settings:
                with self._journalled.committing([entry("tokeniser", settings=settings)]) as state:
                    state.use_tokeniser(dict(settings))

    def configure(self, /, **overrides: Any) -> None:
        """Changes options, and keeps what was learned."""
        journalled = self._journalled
        with journalled.snapshot_lock, journalled.lock:
            if check_options(self.preset, self.options | overrides) == self.options:
                return
            if path := journalled.path:
                journalled.checkpoint()  # a journal replays truly only under the options of its time
                journalled.replace(lambda: State.read(path, **overrides))
            else:
                journalled.state.use(Substrate.restore(self._substrate.snapshot(), **overrides))
            self.quiet_timer = QuietTimer(self._clock(), self.tokens)

    def reset(self, /, preset: str | None = None, **options: Any) -> None:
        """Empties it, writers included. Without a preset, it keeps its own, and the options not given."""
        with self._journalled.snapshot_lock, self._journalled.lock:
            substrate = (
                Substrate(preset, **options) if preset else Substrate(self.preset, **self.options | options)
            )
            state = State(substrate, self.dreams)
            self._journalled.replace(lambda: state)
            self.quiet_timer = QuietTimer(self._clock(), 0)

    def replace_with(self, path: str | os.PathLike[str], **overrides: Any) -> None:
        """Becomes what an export holds, writers included, in one step. On an error it stays as it was."""
        with self._journalled.snapshot_lock, self._journalled.lock:
            self._journalled.replace(lambda: State.imported(Path(path), **overrides))
            self.quiet_timer = QuietTimer(self._clock(), self.tokens)

    # Files

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file for `Substrate.load` or an import, with tokeniser settings and writers."""
        with draft_for_saving(path) as draft:
            with self._journalled.lock:
                self._journalled.state.write(draft)
            draft.publish()

    def checkpoint(self) -> None:
        """Takes a snapshot, unless the journal is empty. A journal that has grown long does so by itself."""
        self._journalled.checkpoint()

    def advertise(self, address: str) -> None:
        """Sets what `DataDirectory.owner_address` tells other processes."""
        if self._ownership:
            self._ownership.advertise(address)

    def close(self) -> None:
        try:
            self._journalled.close()
        finally:
            if self._ownership:
                self._ownership.release()


def _joined(parts: list[Ended]) -> Ended | None:
    if not parts:
        return None
    return Events.join([ends for ends, _ in parts]), Scores.join([scores for _, scores in parts])


def _answer(state: State, admitted: Admitted) -> Scores:
    whole, repeated, new = admitted
    if not repeated or whole.writer is None:
        return Scores.unknown(0) if new is None else state.observe(new)
    parts = [state.writers.repeat(whole.writer, whole.offset or 0, repeated)]
    return Scores.join(parts if new is None else [*parts, state.observe(new)]).shaped(
        whole.top_k > 0, whole.forecast
    )
