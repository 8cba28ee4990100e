"""Searches an export for the text of forgotten keys, so that `forget` can say just what is left."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reverie.substrate.storage.files import StoredFile, open_file
from reverie.substrate.stream.string_chunks import split_text

_TABLES = {"tokens": "tokens", "keys": "other open keys"}
_DOCUMENTS = {"attribute_columns": "attributes' names", "retired_slots": "retired findings"}  # of JSON
_HEADER_PARTS = {"alerts": "alerts, incidents and sources"}


def find_remains(path: Path, keys: Collection[str]) -> dict[str, list[str]]:
    """For each kind of place, the distinct texts there that have one of the keys anywhere inside them."""
    remains: dict[str, dict[str, None]] = defaultdict(dict)
    wanted = set(keys) - {""}
    lengths = {len(key) for key in wanted}
    with open_file(path) as contents:
        for place, text in _texts(contents):
            if len(wanted) < len(text) * len(lengths):  # whichever way is shorter
                is_found = any(key in text for key in wanted)
            else:
                is_found = any(text[at : at + size] in wanted for size in lengths for at in range(len(text)))
            if is_found:
                remains[place][text] = None
    return {place: list(texts) for place, texts in remains.items()}


def _texts(contents: StoredFile) -> Iterator[tuple[str, str]]:
    header, chunks = contents.snapshot()
    parts = defaultdict(list)
    for table, columns in chunks:
        if table.endswith(("_sizes", "_text", *_DOCUMENTS)) and "value" in columns:
            parts[table].append(columns["value"])
    for name in parts.keys() & _DOCUMENTS:
        yield from (
            (_DOCUMENTS[name], text) for text in _strings(json.loads(np.concatenate(parts[name]).tobytes()))
        )
    for name in [table.removesuffix("_text") for table in parts if table.endswith("_text")]:
        texts = split_text(np.concatenate(parts[f"{name}_sizes"]), np.concatenate(parts[f"{name}_text"]))
        yield from ((_TABLES.get(name, name.replace("_", " ")), text) for text in texts)
    for name in sorted(header.keys() - {"preset"}):
        yield from ((_HEADER_PARTS.get(name, name), text) for text in _strings(header[name]))
    host = contents.host or {}
    yield from (("settings", text) for text in _strings(host.get("tokeniser")))
    yield from (("request ids", text) for text in host.get("excites", ()))
    for fields, arrays in contents.read("writers"):
        bookmark = arrays["bookmark"].tobytes().decode(errors="replace") if "bookmark" in arrays else ""
        yield from (("writers and bookmarks", text) for text in _strings([fields.get("name"), bookmark]))
        yield from (("tokens", text) for text in _strings(fields.get("predicted")))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
