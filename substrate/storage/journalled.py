"""Keeps a state and its file in step: journal first, then change, and snapshot before recovery gets slow."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from reverie.substrate.errors import ReverieError
from reverie.substrate.storage.errors import StorageFailed
from reverie.substrate.storage.files import Draft
from reverie.substrate.storage.journal import Journal
from reverie.substrate.storage.records import Record
from reverie.substrate.storage.state import State, entry

Clock = Callable[[], float]  # seconds, never going back

# A snapshot is due when the journal's work took this long, since replay takes about as long again.
# A large state is dear to write, so it waits longer.
MIN_REPLAY_SECONDS = 1.5
MAX_REPLAY_SECONDS = 5.0
REPLAY_SECONDS_PER_BYTE = 0.1 / (1 << 20)
DECODING_SECONDS = 50e-6  # for each record
MAX_JOURNAL_BYTES = 64 << 20

log = logging.getLogger("reverie")


class JournalledState:
    """With no `path`, nothing is stored. Whoever takes both locks takes `snapshot_lock` first."""

    def __init__(self, state: State, path: Path | None, clock: Clock, read_only: bool = False) -> None:
        self.lock = threading.RLock()  # over the state and the journal
        self.snapshot_lock = threading.RLock()
        self.path = path
        self._state: State | None = state  # None: it may differ from the file, and will be read again
        self._journal = Journal(path) if path and not read_only else None
        self._clock = clock
        self._closed = False
        self._unwritten_ticks = 0
        self._snapshotter: threading.Thread | None = None
        self._start_counting()

    @classmethod
    def recover(cls, path: Path, clock: Clock) -> Self:
        Draft.remove_abandoned(path)
        started = clock()
        journalled = cls(State.read(path), path, clock)
        if (state := journalled.state).is_migrated:  # new entries must not go into a file of the old format
            journalled.replace(lambda: state)
            state.is_migrated = False
        elif state.owes_erasure:
            journalled._try_checkpoint()
        elif journalled._journal and journalled._journal.length():
            journalled._count(clock() - started)  # else crash upon crash would lengthen it without end
        return journalled

    @property
    def state(self) -> State:
        if state := self._state:
            return state
        with self.lock:
            if self._closed or not self.path:
                raise StorageFailed("the substrate has been closed")
            self._state = self._state or State.read(self.path)
            return self._state

    @contextmanager
    def committing(self, records: Sequence[Record]) -> Iterator[State]:
        """Commits the records; the block then makes the same change to the state. Hold `lock`."""
        state, journal = self.state, self._journal
        if not journal:
            self._refuse_if_read_only()
            yield state
            return
        if self._unwritten_ticks:
            records = [entry("excite", ticks=self._unwritten_ticks, request=None), *records]
        kept, committed = journal.length(), False
        try:
            if records:
                journal.append(records)
            self._unwritten_ticks, committed = 0, True
            started = self._clock()
            yield state
        except BaseException as error:
            if committed or not isinstance(error, ReverieError):
                # Ctrl-C or a fault cut the change short. It was never acknowledged, so go back to before it.
                self._discard_state()
                with suppress(StorageFailed):
                    journal.truncate(kept)
            raise
        self._journal_bytes += sum(record.size_bytes for record in records)
        self._count(self._clock() - started + DECODING_SECONDS * len(records))

    def dream(self, ticks: int) -> int:
        """Ticks that nobody was told of may be lost in a crash, so they wait for the next commit."""
        with self.lock:
            substrate = self.state.substrate
            if substrate.rested:
                return 0
            started = self._clock()
            try:
                used = substrate.excite(ticks)
                self._unwritten_ticks += ticks
            except BaseException:
                self._discard_state()
                raise
            self._count(self._clock() - started)
            return used

    def flush(self) -> None:
        with self.lock:
            if self._unwritten_ticks:
                with self.committing([]):
                    pass

    def checkpoint(self) -> None:
        """Replaces the journal with a snapshot. Writes wait for the copy, but not for the disk."""
        if not (journal := self._journal):
            return
        with self.snapshot_lock, Draft(journal.path) as draft:
            with self.lock:
                state = self.state
                self.flush()
                if not (covered := journal.length()):
                    return
                self._start_counting()  # also on failure, so that it is not retried at once
                state.write(draft)
            draft.sync()
            # While the old file is open, the slow freeing of its blocks waits until the lock is released.
            with journal.path.open("rb"), self.lock:
                journal.replace(draft, covered)
                self._set_allowance()

    def replace(self, make: Callable[[], State]) -> None:
        """Puts a new state in place of the present one, which is freed first if it can be read again."""
        with self.snapshot_lock, self.lock:
            self.flush()
            if self._closed:
                raise StorageFailed("the substrate has been closed")
            self._refuse_if_read_only()
            self._discard_state()
            state = make()
            if journal := self._journal:
                with Draft(journal.path) as draft:
                    state.write(draft)
                    journal.replace(draft, journal.length())
            self._state = state
            self._start_counting()

    def close(self) -> None:
        with self.snapshot_lock, self.lock:
            try:
                if self._state:
                    self._try_checkpoint()
            finally:
                self._closed, self._state = True, None
                if self._journal:
                    self._journal.close()

    def _refuse_if_read_only(self) -> None:
        if self.path and not self._journal:
            raise StorageFailed(f"cannot change {self.path}: it is read-only")

    def _discard_state(self) -> None:
        if self.path:
            self._state, self._unwritten_ticks = None, 0

    def _start_counting(self) -> None:
        self._replay_seconds, self._journal_bytes = 0.0, 0
        self._set_allowance()

    def _set_allowance(self) -> None:
        scaled = self.path.stat().st_size * REPLAY_SECONDS_PER_BYTE if self.path else 0
        self._allowed_seconds = min(max(scaled, MIN_REPLAY_SECONDS), MAX_REPLAY_SECONDS)

    def _count(self, seconds: float) -> None:
        self._replay_seconds += seconds
        due = self._replay_seconds > self._allowed_seconds or self._journal_bytes > MAX_JOURNAL_BYTES
        if due and self._journal and not (self._snapshotter and self._snapshotter.is_alive()):
            self._snapshotter = threading.Thread(target=self._try_checkpoint, name="snapshot", daemon=True)
            self._snapshotter.start()

    def _try_checkpoint(self) -> None:
        try:
            with self.snapshot_lock:
                if not self._closed:
                    self.checkpoint()
        except ReverieError as error:
            log.warning("no snapshot was taken, so the journal is kept: %s", error)
