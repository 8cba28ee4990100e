"""What can be told of a stored substrate without loading it."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from reverie.substrate.storage.database import decoding, log_of
from reverie.substrate.storage.files import open_file
from reverie.substrate.storage.records import natural, typed


class Summary(NamedTuple):
    name: str
    preset: str
    options: dict[str, Any]
    dream: bool
    tokens: int
    size_bytes: int


def size_on_disk(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size + log_of(path).stat().st_size
    return path.stat().st_size


def read_summary(name: str, path: Path) -> Summary:
    with open_file(path) as contents, decoding(path):
        host = typed(contents.host, dict)
        tokens = host["tokens"]
        for row in range(contents.journal_length, 0, -1):
            fields, _ = next(contents.journal(row - 1))
            if "total" in fields:
                tokens = fields["total"]
                break
        preset, options = typed(host["preset"], str), typed(host["options"], dict)
        return Summary(
            name, preset, options, typed(host["dreams"], bool), natural(tokens), size_on_disk(path)
        )
