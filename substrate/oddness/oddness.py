"""The part that gives each key a score and a reason, from what had been seen before each of its events."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from reverie.substrate.compiled import Array, page_in
from reverie.substrate.compiler.bundles import members
from reverie.substrate.oddness import scoring, steps
from reverie.substrate.oddness.counts import new_counts, place, used
from reverie.substrate.oddness.reasons import KeyReason
from reverie.substrate.oddness.steps import KEY_STATE
from reverie.substrate.part import Part, Stride
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import read

_LEARNING, _SCORING = np.array([1]), np.array([0])
_MAX_COUNT = 2.0**62


class Oddness(Part):
    """It holds only hashes, so neither dropped tokens nor forgotten keys concern it."""

    def __init__(self, stream: Stream, scale_mb: int) -> None:
        self.scale_mb, self.counts = scale_mb, new_counts(scale_mb)
        self._stream = stream
        self._keys = stream.key_table("key_oddness", KEY_STATE)[np.newaxis]
        self._counted = False

    def observe(self, stride: Stride) -> None:
        if stride.events.keys is None:
            return
        for counted in members(self.counts).values() if stride.fills_tables else ():
            page_in(counted)
        self._counted |= stride.learn
        table, scores = stride.attributes, stride.scores
        scoring.score(
            self.counts,
            self._keys,
            _LEARNING if stride.learn else _SCORING,
            stride.rows,
            scoring.without_work(stride.stamps, stride.events, stride.first),
            (table.hashes, table.numeric, table.values),
            stride.first,
            scores.key_score,
            scores.key_reason,
        )

    def open_keys(self) -> tuple[Array, Array, Array]:
        """Their hashes, states and times."""
        stream, rows = self._stream, self._stream.named_rows()
        return stream.tables.keys.rows["hash"][rows], self._keys[0, rows], stream.key_times[rows]

    def have_had(self, token: str) -> list[str]:
        """The open keys that have had this token. Among keys with many tokens, a few more."""
        rows = self._stream.named_rows()
        seen = self._keys[0, rows]["seen"] & steps.bits_of(read([token], "token").hashes[0])
        return self._stream.keys.names(rows[seen.all(axis=1)])

    def save(self) -> Iterator[Chunk]:
        for name, table in members(self.counts).items() if self._counted else ():
            yield from chunks_of(f"oddness_{name}", used(table))

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        for name, table in members(self.counts).items():
            rows = reader.table(f"oddness_{name}", table.dtype, len(table))
            require(((rows["count"] >= 0) & (rows["count"] < _MAX_COUNT)).all(), f"counts of {name}")
            require(place(table, rows), f"hashes of {name}")
            self._counted |= len(rows) > 0
        require(self.open_keys()[1]["reason"].max(initial=0) <= max(KeyReason), "reasons of keys")
