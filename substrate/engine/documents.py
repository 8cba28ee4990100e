"""Small things that are not numbers, stored among the tables as the bytes of their JSON."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from reverie.substrate.errors import DamagedFile
from reverie.substrate.snapshot import Chunk, Reader, chunks_of

Item = TypeVar("Item")

_MAX_BYTES = 1 << 20


def save_list(name: str, kind: type[list[Item]], items: list[Item]) -> Iterator[Chunk]:
    if items:
        yield from chunks_of(name, np.frombuffer(TypeAdapter(kind).dump_json(items), np.uint8))


def load_list(name: str, kind: type[list[Item]], reader: Reader) -> list[Item]:
    if not reader.has(name):
        return []
    try:
        return TypeAdapter(kind).validate_json(reader.table(name, np.uint8, _MAX_BYTES).tobytes())
    except ValidationError:
        raise DamagedFile(f"the stored substrate is damaged: bad {name}") from None
