"""The folder that holds stored substrates by name."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from reverie.substrate import Substrate, check_options
from reverie.substrate.errors import InvalidInput, NotFound
from reverie.substrate.files import sync
from reverie.substrate.storage.database import log_of, writing
from reverie.substrate.storage.errors import AlreadyExists, InUse
from reverie.substrate.storage.files import Draft, draft_for_saving
from reverie.substrate.storage.journalled import Clock, JournalledState
from reverie.substrate.storage.names import SUFFIX, file_name, substrate_name
from reverie.substrate.storage.ownership import Ownership, lock_of
from reverie.substrate.storage.salvage import Salvaged, read_intact
from reverie.substrate.storage.state import State
from reverie.substrate.storage.stored import StoredSubstrate
from reverie.substrate.storage.summary import Summary, read_summary, size_on_disk


class DataDirectory:
    """`wait_seconds` is how long to wait for another process to let go of a substrate."""

    def __init__(self, path: str | os.PathLike[str], clock: Clock, wait_seconds: float = 2.0) -> None:
        self.path = Path(path).absolute()
        self._folder = self.path / "substrates"
        self._clock = clock
        self._wait_seconds = wait_seconds

    def file(self, name: str) -> Path:
        return self._folder / file_name(name)

    def __contains__(self, name: str) -> bool:
        return self.file(name).exists()

    def names(self) -> list[str]:
        return sorted(filter(None, (substrate_name(file.name) for file in self._folder.glob(f"*{SUFFIX}"))))

    def summary(self, name: str) -> Summary:
        with self._owning(name, wait_seconds=0):
            return read_summary(name, self.file(name))

    def size_bytes(self, name: str) -> int:
        return size_on_disk(self.file(name))

    def revision(self, name: str) -> object:
        """Differs whenever the stored substrate may have changed."""
        path = self.file(name)
        with suppress(FileNotFoundError):
            return path.stat().st_mtime_ns, size_on_disk(path)
        return ()

    def owner_address(self, name: str) -> str | None:
        """Where the process that has the substrate open answers for it, if there is one and it does."""
        with suppress(FileNotFoundError):
            if address := lock_of(self.file(name)).read_text():
                try:
                    Ownership(name, self.file(name), wait_seconds=0).release()
                except InUse:
                    return address
        return None

    def create(
        self, name: str, preset: str = "default", dream: bool = True, **options: Any
    ) -> StoredSubstrate:
        check_options(preset, options)
        return self._add(name, lambda: State(Substrate(preset, **options), bool(dream)))

    def import_file(self, name: str, path: str | os.PathLike[str], **overrides: Any) -> StoredSubstrate:
        return self._add(name, lambda: State.imported(Path(path), **overrides))

    def open(self, name: str) -> StoredSubstrate:
        """Where its file cannot be written, it answers questions and refuses changes."""
        path, clock = self.file(name), self._clock
        with self._owning(name, keep=True) as ownership:
            if ownership.is_read_only:
                journalled = JournalledState(State.read(path), path, clock, read_only=True)
            else:
                journalled = JournalledState.recover(path, clock)
            return StoredSubstrate(name, journalled, clock, ownership)

    def read(self, name: str) -> State:
        """A copy in memory alone: what is done to it leaves no trace."""
        with self._owning(name):
            return State.read(self.file(name))

    def salvage(self, name: str, path: str | os.PathLike[str]) -> Salvaged:
        """Exports what is intact of a substrate whose journal is damaged. Its own files stay as they are."""
        if Path(path).resolve() == self.file(name).resolve():
            raise InvalidInput(f"{path} is the damaged file: save to another")
        with self._owning(name):
            state, salvaged = read_intact(self.file(name))
        with draft_for_saving(path) as draft:
            state.write(draft)
            draft.publish()
        return salvaged

    def delete(self, name: str) -> None:
        path = self.file(name)
        with self._owning(name), writing(path):
            Draft.remove_abandoned(path)
            path.unlink()  # first, as the file without its log would open with tokens missing
            log_of(path).unlink(missing_ok=True)
            sync(self._folder)

    def _add(self, name: str, make: Callable[[], State]) -> StoredSubstrate:
        path = self.file(name)
        if not self._folder.is_dir():
            with writing(self._folder):
                self.path.mkdir(0o700, parents=True, exist_ok=True)
                self._folder.mkdir(0o700, exist_ok=True)
                sync(self.path)
        with self._owning(name, exists=False, keep=True) as ownership:
            state = make()
            Draft.remove_abandoned(path)
            log_of(path).unlink(missing_ok=True)  # from a delete that was cut short
            with Draft(path) as draft:
                state.write(draft)
                draft.publish()
            return StoredSubstrate(name, JournalledState(state, path, self._clock), self._clock, ownership)

    @contextmanager
    def _owning(
        self, name: str, exists: bool = True, keep: bool = False, wait_seconds: float | None = None
    ) -> Iterator[Ownership]:
        """With `keep`, ownership outlasts a block that succeeds."""
        self._expect(name, exists)
        ownership = Ownership(
            name, self.file(name), self._wait_seconds if wait_seconds is None else wait_seconds
        )
        try:
            self._expect(name, exists)  # the last owner may have made or deleted it
            yield ownership
        except BaseException:
            ownership.release()
            raise
        if not keep:
            ownership.release()

    def _expect(self, name: str, exists: bool) -> None:
        if exists and name not in self:
            raise NotFound(f"there is no substrate '{name}' in {self.path}")
        if not exists and name in self:
            raise AlreadyExists(f"substrate '{name}' already exists")
