"""One call to observe, and its form in the journal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.substrate import check_batch
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.snapshot import Columns
from reverie.substrate.storage.limits import MAX_BOOKMARK_BYTES, MAX_RECORD_BYTES
from reverie.substrate.storage.records import Fields, Record, encode, typed
from reverie.substrate.storage.writers import Claim, check_label
from reverie.substrate.tokens import Column, Token

RECORD_TOKENS = 1 << 16


@dataclass(slots=True, eq=False)
class Batch:
    """The arguments of `StoredSubstrate.observe`."""

    tokens: Sequence[Token]
    keys: Sequence[str] | None = None
    learn: bool = True
    normal: bool = False
    top_k: int = 0
    source: str = ""
    lines: Sequence[int] | NDArray[np.int64] | None = None
    writer: str | None = None
    offset: int | None = None  # how many tokens the writer sent before these; None: all that were learned
    bookmark: bytes | None = None
    claim: Claim | None = None

    def check(self) -> "Observation":
        """Refuses all that the substrate would refuse, as what is journalled must be learned."""
        tokens, keys, lines = check_batch(self.tokens, self.keys, self.top_k, self.source, self.lines)
        if self.writer is not None:
            check_label(self.writer, "a writer's name")
        elif self.offset is not None or self.bookmark:
            raise InvalidInput("an offset or a bookmark needs a writer")
        if not isinstance(self.bookmark, bytes | None):
            raise InvalidInput("a bookmark must be bytes")
        if self.bookmark and len(self.bookmark) > MAX_BOOKMARK_BYTES:
            raise LimitExceeded(f"a bookmark may have at most {MAX_BOOKMARK_BYTES} bytes")
        if self.offset is not None and not (isinstance(self.offset, int | np.integer) and self.offset >= 0):
            raise InvalidInput("an offset must be a whole number, 0 or more")
        manner = Manner(bool(self.learn), bool(self.normal), int(self.top_k), self.source, self.writer)
        return Observation(tokens, keys, lines, manner, int(self.offset or 0), self.bookmark or b"")


class Manner(NamedTuple):
    learn: bool
    normal: bool
    top_k: int
    source: str
    writer: str | None


class Observation(NamedTuple):
    """A batch that has been checked."""

    tokens: Column
    keys: Column | None
    lines: NDArray[np.int64] | None
    manner: Manner
    offset: int
    bookmark: bytes

    def part(self, start: int, stop: int) -> "Observation":
        """The bookmark stays with the last token."""
        tokens, keys, lines = (None if column is None else column[start:stop] for column in self[:3])
        bookmark = self.bookmark if stop >= len(self.tokens) else b""
        batch = Batch(tokens, keys, lines=lines)  # type: ignore[arg-type]
        return batch.check()._replace(manner=self.manner, offset=self.offset + start, bookmark=bookmark)

    def records(self, common: Fields) -> Iterator[Record]:
        """One record, or several if the batch is large."""
        count = len(self.tokens)
        if count > RECORD_TOKENS:
            step = RECORD_TOKENS
        elif (record := self._record(common)).size_bytes > MAX_RECORD_BYTES and count > 1:
            step = count // 2
        else:
            yield record
            return
        for start in range(0, count, step):
            yield from self.part(start, start + step).records(common)

    def _record(self, common: Fields) -> Record:
        fields = {**common, **self.manner._asdict(), "offset": self.offset, "tokens": self.tokens.values}
        arrays = {"tokens": _narrow(self.tokens)}
        if self.keys is not None:
            fields["keys"] = self.keys.values
            arrays["keys"] = _narrow(self.keys)
        if self.lines is not None:
            fits = len(self.lines) > 1 and self.lines.min() >= 0 and self.lines.max() < 1 << 32
            arrays["lines"] = self.lines.astype(np.uint32) if fits else self.lines
        if self.bookmark:
            arrays["bookmark"] = np.frombuffer(self.bookmark, np.uint8)
        return encode(fields, arrays)

    @staticmethod
    def read(fields: Fields, arrays: Columns) -> "Observation":
        def column(name: str) -> Column:
            return Column(typed(fields[name], list), arrays[name].astype(np.int32, casting="safe"))

        return Batch(
            column("tokens"),
            column("keys") if "keys" in arrays else None,
            lines=arrays["lines"].astype(np.int64, casting="safe") if "lines" in arrays else None,
            offset=None if fields["writer"] is None else fields["offset"],
            bookmark=arrays["bookmark"].tobytes() if "bookmark" in arrays else None,
            **{name: fields[name] for name in Manner._fields},
        ).check()


def _narrow(column: Column) -> NDArray[Any]:
    distinct = len(column.values)
    return column.indexes.astype(
        np.int8 if distinct <= 1 << 7 else np.int16 if distinct <= 1 << 15 else np.int32
    )
