"""The `default` learner: the compiled engine, and its dreams."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from reverie.substrate.compiled import Array
from reverie.substrate.dreams.dreamer import Dreamer
from reverie.substrate.dreams.slots import list_slots
from reverie.substrate.engine import explaining, learning, persistence, ranking
from reverie.substrate.engine.model import new_model
from reverie.substrate.engine.pool import SET_BYTES, WAYS
from reverie.substrate.engine.recall import RECALL
from reverie.substrate.learner import Contents
from reverie.substrate.limits import MAX_MEMORY_MB, MIN_MEMORY_MB
from reverie.substrate.options import Options
from reverie.substrate.results import Evidence
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.stream import Stream

_POOL_SHARE = 0.55  # of `memory_mb`; the stream's tables and the dreams have the rest


class DefaultOptions(Options):
    memory_mb: int = Field(256, ge=MIN_MEMORY_MB, le=MAX_MEMORY_MB)

    @property
    def scale_mb(self) -> int:
        return self.memory_mb


class DefaultLearner:
    def __init__(self, options: DefaultOptions, stream: Stream) -> None:
        self._stream = stream
        max_sets = int(_POOL_SHARE * (options.memory_mb << 20)) // SET_BYTES
        self._model = new_model(stream.tables.vocabulary.rows, max_sets)
        self._recall = np.zeros(1, RECALL)
        self._dreamer = Dreamer(self._model, stream)

    @property
    def rested(self) -> bool:
        return self._dreamer.rested

    def observe(self, events: Array, learn: bool) -> None:
        learning.observe(self._model, events, learn)

    def predict(self, events: Array, top_k: int) -> list[tuple[int, float]]:
        ranked = np.zeros((top_k, 2))
        ranking.rank(self._model, events, self._stream.replay, self._stream.learned, self._recall, ranked)
        return [(int(token), chance) for token, chance in ranked.tolist() if chance]

    def explain(self, events: Array, tokens: list[int]) -> list[Evidence]:
        self.predict(events, 1)
        return explaining.explain(self._model, self._stream, events[0], self._recall[0], tokens)

    def excite(self, ticks: int) -> int:
        return self._dreamer.excite(ticks)

    def renumber(self, new_ids: Array) -> None:
        persistence.renumber(self._model, new_ids)
        self._dreamer.renumber(new_ids)

    def contents(self) -> Contents:
        pool = self._model.pool
        return Contents(int(pool.size["cells"][0]), len(pool.sets) * WAYS, list_slots(self._model))

    def save(self) -> Iterator[Chunk]:
        yield from persistence.save(self._model, self._stream.token_ids)
        yield from self._dreamer.save()

    def load(self, reader: Reader) -> None:
        persistence.load(self._model, reader, self._stream.token_ids)
        self._dreamer.load(reader)
