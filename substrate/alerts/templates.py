"""How often each token has been learned, when, and where."""

import math
from collections.abc import Callable, Iterator

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, Record, inline, layout, reserve
from reverie.substrate.results import LearnedToken
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import FIRST_ID, renumber_rows
from reverie.substrate.stream.stream import Stream

_TEMPLATE = layout(count="i8", source="u8", timed_count="i8", first_time="f8", last_time="f8")


@inline
def count_token(template: Record, source: Hash, time: float) -> None:
    template.count += 1
    template.source = source
    if not math.isnan(time):
        template.first_time = min(template.first_time, time) if template.timed_count else time
        template.last_time = max(template.last_time, time) if template.timed_count else time
        template.timed_count += 1


class Templates:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.rows = reserve(stream.max_tokens, _TEMPLATE)

    @property
    def in_use(self) -> Array:
        return self.rows[FIRST_ID : self._stream.token_ids]

    def listed(self, source_name: Callable[[int], str]) -> list[LearnedToken]:
        """Most common first. A rate is over the time from the token's first event to the stream's last."""
        rows, listed = self.in_use, []
        now = rows["last_time"][rows["timed_count"] > 0].max(initial=-math.inf).item()
        for token, (count, source, timed, first, last) in enumerate(rows.tolist(), FIRST_ID):
            rate = timed / (now - first) if timed > 1 and now > first else None
            first, last = (first, last) if timed else (None, None)
            listed.append(
                LearnedToken(str(self._stream.token(token)), count, rate, first, last, source_name(source))
            )
        return sorted(listed, key=lambda learned: -learned.count)

    def renumber(self, new_ids: Array) -> None:
        renumber_rows(self.rows, new_ids)

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("templates", self.in_use)

    def load(self, reader: Reader) -> None:
        rows, stored = self.in_use, reader.table("templates", _TEMPLATE, len(self.in_use))
        if len(stored):
            require(len(stored) == len(rows), "size of templates")
            rows[:] = stored
        else:  # format 1 counted only up to a limit
            rows["count"] = self._stream.tables.uses[FIRST_ID : self._stream.token_ids]
