"""Work on the files in one node's data directory. Each function runs on that node, and needs no actor."""

import os
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from reverie.protos.access import read_or_make
from reverie.protos.convert import Listing
from reverie.substrate import ReverieError
from reverie.substrate.arguments import check_label
from reverie.substrate.storage.database import decoding
from reverie.substrate.storage.directory import DataDirectory
from reverie.substrate.storage.errors import InUse
from reverie.substrate.storage.files import open_file
from reverie.substrate.storage.names import file_name
from reverie.substrate.storage.ownership import POLL_SECONDS, Ownership
from reverie.substrate.storage.writers import Position, Writers

_IN_USE_SECONDS = 0.5  # another look at a file holds it for a moment


def _directory(data_dir: Path) -> DataDirectory:
    return DataDirectory(data_dir, time.monotonic)


def own_data_dir(fallback: Path) -> Path:
    """REVERIE_DATA_DIR as this node was started with it."""
    return Path(os.environ.get("REVERIE_DATA_DIR") or fallback).expanduser().absolute()


def identify(data_dir: Path) -> str:
    """A name for the directory that outlasts its node's id and address, wherever it is mounted."""
    return read_or_make(data_dir / "volume", lambda: uuid.uuid4().hex)


def names(data_dir: Path) -> list[str]:
    return _directory(data_dir).names()


def describe(data_dir: Path, name: str) -> Listing:
    deadline = time.monotonic() + _IN_USE_SECONDS
    while time.monotonic() < deadline:
        with suppress(InUse):
            return _listing(data_dir, name)
        time.sleep(POLL_SECONDS)
    return _listing(data_dir, name)


def _listing(data_dir: Path, name: str) -> Listing:
    return Listing(*_directory(data_dir).summary(name), state="asleep")


def describe_all(data_dir: Path, wanted: list[str]) -> dict[str, Listing]:
    """Leaves out those that cannot be read at once."""
    listings = {}
    for name in wanted:
        with suppress(ReverieError):
            listings[name] = _listing(data_dir, name)
    return listings


def position(data_dir: Path, name: str, writer: str) -> Position | None:
    """None if a crash has left a journal, which only the loaded substrate can replay."""
    check_label(writer, "a writer's name")
    describe(data_dir, name)  # refuses a file that is missing, or that another process has
    path, writers = _directory(data_dir).file(name), Writers()
    ownership = Ownership(name, path, _IN_USE_SECONDS)
    try:
        with open_file(path) as contents, decoding(path):
            if contents.journal_length:
                return None
            writers.load(contents.read("writers"))
    finally:
        ownership.release()
    return writers.position(writer)


def create(data_dir: Path, name: str, preset: str, dream: bool, options: dict[str, Any]) -> Listing:
    with _directory(data_dir).create(name, preset, dream, **options) as stored:
        return Listing(*stored.summary(), state="asleep")


def delete(data_dir: Path, name: str) -> None:
    _directory(data_dir).delete(name)
    clear_transfers(data_dir, name)
    set_mark(live_mark(data_dir, name), False)


def live_mark(data_dir: Path, name: str) -> Path:
    """An empty file, which is there while the server moves the stream's time, so that a restart goes on."""
    return data_dir / "live" / file_name(name)


def set_mark(mark: Path, is_set: bool) -> None:
    if is_set:
        mark.parent.mkdir(0o700, exist_ok=True)
        mark.touch(0o600)
    else:
        mark.unlink(missing_ok=True)


def live_names(data_dir: Path) -> list[str]:
    return [name for name in names(data_dir) if live_mark(data_dir, name).exists()]


def transfers(data_dir: Path, name: str) -> Path:
    """The folder for a substrate's imports and exports, while they last."""
    return data_dir / "transfers" / _directory(data_dir).file(name).stem


def clear_transfers(data_dir: Path, name: str) -> None:
    """Remove what a killed actor left, which may hold keys that have since been forgotten."""
    shutil.rmtree(transfers(data_dir, name), ignore_errors=True)
