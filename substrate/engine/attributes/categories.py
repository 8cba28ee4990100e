"""The text of some categories, so that a rule can name them. Of all others only a hash is kept.

A column keeps the text of all its values while it has few. After that it keeps only those that dreams ask
for, and learns each when it next comes.
"""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.engine.attributes.tables import NAMED_VALUES, AttributeTables
from reverie.substrate.engine.attributes.values import BODY, bodies_of
from reverie.substrate.mentions import Mentions
from reverie.substrate.snapshot import Chunk, Reader, load_list, require, save_list
from reverie.substrate.stream.texts import Texts

_MAX_CHARACTERS = 80  # of a text. A longer one is not kept.
_Names = dict[int, str | None]  # by value; None for one that is asked for
_Stored = tuple[int, bool, list[tuple[int, str | None]]]


class Categories:
    def __init__(self, tables: AttributeTables) -> None:
        self._rows = tables.categories
        self._names: dict[int, _Names] = {}  # by column

    def text_of(self, column: int, body: int) -> str | None:
        return self._names.get(column, {}).get(body) or None

    def _keep(self, column: int, names: _Names) -> None:
        """The kernel reports values that are not among a row's, or in a column with many, those that are."""
        row = self._rows[column]
        if len(names) > NAMED_VALUES:
            row["has_many"], names = True, {}
        bodies = [body for body, text in names.items() if text is None or not row["has_many"]]
        row["bodies"], row["has_news"] = bodies + [0] * (NAMED_VALUES - len(bodies)), False
        self._names[column] = names

    def note(self, column: int, values: Texts) -> None:
        """Call it for a column in which the kernel has reported news."""
        places, names = values.first_places()[::-1], dict(self._names.get(column, {}))
        listed, has_many = set(self._rows["bodies"][column].tolist()), self._rows["has_many"][column]
        for body, at in zip(bodies_of(values.hashes[places]).tolist(), places.tolist(), strict=True):
            if (body in listed) == has_many:
                names[body] = values[at] * (len(values[at]) <= _MAX_CHARACTERS)
        self._keep(column, names)

    def ask_for(self, column: int, bodies: list[int]) -> None:
        """These take the place of those that were asked for before."""
        if self._rows["has_many"][column]:
            names = self._names[column]
            self._keep(column, {body: names.get(body) for body in [*dict.fromkeys(bodies)][:NAMED_VALUES]})

    def forget(self, keys: Texts, remaining: list[Array]) -> None:
        """Erase values that mention these keys, or that are left in none of these `[column, row]` tables."""
        mentions, texts = Mentions(keys), set(keys)
        for column, names in self._names.items():
            left = set(np.concatenate([values[column] & BODY for values in remaining]).tolist())
            clean = [
                body
                for body, text in names.items()
                if text not in texts and not mentions.found_in(text or "")
            ]
            self._keep(column, {body: names[body] for body in clean if body in left})

    def save(self) -> Iterator[Chunk]:
        has_many = self._rows["has_many"].tolist()
        stored = [
            (column, has_many[column], sorted(names.items())) for column, names in sorted(self._names.items())
        ]
        yield from save_list("categories", list[_Stored], stored)

    def load(self, reader: Reader) -> None:
        for column, has_many, names in load_list("categories", list[_Stored], reader):
            require(
                0 <= column < len(self._rows) and all(body & BODY == body for body, _ in names), "categories"
            )
            self._rows["has_many"][column] = has_many
            self._keep(column, dict(names))
