"""Reads SQLite's write-ahead log for what SQLite does not tell: sqlite.org/fileformat.html#walformat.

SQLite stops at the first bad frame. A crash can tear only the last commit, as each is synced before the next
begins. So if a later commit had begun, the bad frame was once whole. That finds damage with no receipt.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from reverie.substrate.compiled import Array, Record
from reverie.substrate.storage.database import PAGE_BYTES

_HEADER = np.dtype([("magic", ">u4"), ("rest", ">u4", 3), ("salts", ">u4", 2), ("sums", ">u4", 2)])
_FRAME = np.dtype(
    [("page", ">u4"), ("commit", ">u4"), ("salts", ">u4", 2), ("sums", ">u4", 2), ("data", "u1", PAGE_BYTES)]
)
_SALTS_AND_SUMS = slice(2, 6)  # the words of a frame that its checksum leaves out
_FRAMES_AT_ONCE = 512


def _checksums(starts: Array, words: Array) -> Array:
    """Of each row of words, going on from its pair of starts."""
    first, second = starts.astype(np.uint32).T
    for at in range(0, words.shape[1], 2):
        first += words[:, at] + second
        second += words[:, at + 1] + first
    return np.column_stack([first, second])


class LogScan(NamedTuple):
    has_commit: bool = False  # one that SQLite would take
    is_corrupt: bool = False


def scan_log(path: Path) -> LogScan:
    if not path.exists() or path.stat().st_size <= _HEADER.itemsize:
        return LogScan()
    has_commit = broken = committed_since = False
    with path.open("rb") as file:
        start = file.read(_HEADER.itemsize)
        [header] = np.frombuffer(start, _HEADER)
        word = ">u4" if header["magic"] & 1 else "<u4"
        if (_checksums(np.zeros((1, 2)), np.frombuffer(start, word)[None, :-2]) != header["sums"]).any():
            return LogScan(is_corrupt=True)
        for is_whole, is_commit in _frames(file, header, word):
            if is_whole and committed_since:
                return LogScan(has_commit, is_corrupt=True)
            broken |= not is_whole
            has_commit |= is_commit and not broken
            committed_since |= is_commit and broken
    return LogScan(has_commit)


def _frames(file: BinaryIO, header: Record, word: str) -> Iterator[tuple[bool, bool]]:
    """Whether each is whole, and whether it ends a commit. Those of an earlier round are neither."""
    sums = header["sums"][None]
    while len(data := file.read(_FRAMES_AT_ONCE * _FRAME.itemsize)) >= _FRAME.itemsize:
        frames = np.frombuffer(data, _FRAME, len(data) // _FRAME.itemsize)
        starts, sums = np.concatenate([sums, frames["sums"][:-1]]), frames["sums"][-1:]
        words = np.delete(frames.view(word).reshape(len(frames), -1), _SALTS_AND_SUMS, axis=1)
        current = (frames["salts"] == header["salts"]).all(axis=1)
        whole = current & (_checksums(starts, words) == frames["sums"]).all(axis=1)
        yield from zip(whole.tolist(), (current & (frames["commit"] > 0)).tolist(), strict=True)
