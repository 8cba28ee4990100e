"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self

PRIVATE = 0o600


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """The error of a failed write, such as on a full disk, names no file. This gives it one."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = os.fspath(path)
        raise


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Replacement:
    """An empty `draft` beside `path`. It is removed at the end of the block, unless it was published."""

    def __init__(self, path: Path, mode: int = PRIVATE) -> None:
        self.path = path
        self.draft = path.with_name(f".{path.name[:200]}~{secrets.token_hex(4)}")
        try:
            self.draft.touch(mode, exist_ok=False)
        except OSError as error:
            error.filename = os.fspath(path)  # the draft's name would mean nothing to the user
            raise

    @staticmethod
    def remove_abandoned(path: Path) -> None:
        """Removes drafts that a crash left behind. Only the owner of `path` may call this."""
        for draft in path.parent.glob(f".{path.name}~*"):
            draft.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.draft.unlink(missing_ok=True)

    def publish(self, overwrite: bool = True) -> None:
        sync(self.draft)
        if overwrite:
            self.draft.replace(self.path)
        else:
            with suppress(FileExistsError):
                self.path.hardlink_to(self.draft)
        sync(self.path.parent)


@contextmanager
def replacing(path: Path, mode: int = PRIVATE, overwrite: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block ends well, and else leaves it as it was."""
    with naming(path), Replacement(path, mode) as replacement:
        with replacement.draft.open("wb") as file:
            yield file
        replacement.publish(overwrite)
