"""Shares ticks among the kinds of dream. One that has been finding nothing gets half its turns."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.dreams.attributes import AttributeSearch
from reverie.substrate.dreams.consolidation import Consolidation
from reverie.substrate.dreams.discovery import Discovery
from reverie.substrate.dreams.dream import CALL_WORK, STEP_WORK, DreamKind
from reverie.substrate.dreams.relations import Relations
from reverie.substrate.dreams.sets import SetSearch
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.dreams.table_search import TableSearch
from reverie.substrate.engine.attributes.corrector import Corrector
from reverie.substrate.engine.model import Model
from reverie.substrate.snapshot import Chunk, Reader, chunks_of
from reverie.substrate.stream.stream import Stream


class Dreamer:
    def __init__(self, model: Model, stream: Stream, slots: Slots, corrector: Corrector) -> None:
        discovery = Discovery(model, stream, slots)
        tables = TableSearch(model, stream, slots)
        self._sets = SetSearch(model, stream, slots, [tables, discovery])
        self._relations = Relations(model, stream, slots, tables, discovery)
        # Each of these builds on what some others find, and so waits for them.
        self._waits_for: dict[DreamKind, tuple[DreamKind, ...]] = {
            tables: (self._sets, self._relations),
            discovery: (self._sets,),
        }
        self._dreams: dict[str, DreamKind] = {
            "consolidation": Consolidation(model, stream),
            "set_search": self._sets,
            "table_search": tables,
            "inference": self._relations,
            "discovery": discovery,
            "attribute_search": AttributeSearch(model, stream, corrector),
        }
        self._turn = np.zeros(1, np.int64)

    @property
    def rested(self) -> bool:
        return not any(dream.pending for dream in self._dreams.values())

    def excite(self, ticks: int) -> int:
        for used in range(ticks):
            pending = [dream for dream in self._dreams.values() if dream.pending]
            if not pending:
                return used
            pending = [dream for dream in pending if not set(self._waits_for.get(dream, ())) & {*pending}]
            self._turn += 1
            rotation = [dream for dream in pending for _ in range(dream.turns >> dream.backed_off)]
            dream, work = rotation[self._turn[0] % len(rotation)], 0
            while work < STEP_WORK and dream.pending:
                work += CALL_WORK + dream.step()
        return ticks

    def renumber(self, new_ids: Array) -> None:
        for dream in self._dreams.values():
            dream.renumber(new_ids)

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("dream_turn", self._turn)
        for name, dream in self._dreams.items():
            yield from dream.save(name)

    def load(self, reader: Reader) -> None:
        reader.into("dream_turn", self._turn)
        for name, dream in self._dreams.items():
            dream.load(name, reader)
