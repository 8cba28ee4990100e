"""Reads what is intact of a substrate whose journal is damaged."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reverie.substrate.errors import DamagedFile
from reverie.substrate.storage.files import open_file
from reverie.substrate.storage.state import State


class Salvaged(NamedTuple):
    tokens: int
    lost_changes: int | None  # batches and the like that were acknowledged; None if that is not known


def read_intact(path: Path) -> tuple[State, Salvaged]:
    """The snapshot, and the journal up to its first gap, so that writers can go on from there."""
    # SQLite copies its log into the main file from time to time, so that may hold more than a bad log shows.
    lengths = {}
    for with_log in False, True:
        with suppress(DamagedFile), open_file(path, salvaging=True, with_log=with_log) as contents:
            lengths[with_log] = contents.journal_length
    with open_file(
        path, salvaging=True, with_log=max(lengths, key=lengths.__getitem__, default=True)
    ) as contents:
        state, acknowledged = State.of(contents), contents.acknowledged
        lost = None if acknowledged is None else max(acknowledged - contents.journal_length, 0)
    return state, Salvaged(state.substrate.tokens, lost)
