"""The classic architecture's three pools of cells, and how they are stored."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout
from reverie.substrate.errors import InvalidInput
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import END_ID, START, UNKNOWN

Template = tuple[int, ...]  # token ids, most recent first
Preferences = dict[int, float]  # the strength of each next token

SPAN = 4
WILDCARD = -1
MAX_CELLS = 65_536
MAX_PREFERENCES = 8
MIN_STRENGTH = 1e-9

_LEDGER = layout(last_match_tick="f8", worth="f8")
_CELL = layout(template=("i8", SPAN), tokens=("i8", MAX_PREFERENCES), strengths=("f8", MAX_PREFERENCES))


def templates_of(window: Template) -> tuple[Template, Template, Template]:
    """What a context cell, a slot cell and a connection see. In `a + b =`, a slot binds a and b."""
    return window, (WILDCARD, window[1], WILDCARD, window[3]), (window[0], WILDCARD, WILDCARD, WILDCARD)


def favourite(preferences: Preferences) -> int:
    return max(preferences, key=preferences.__getitem__, default=UNKNOWN)


def reinforce(preferences: Preferences, token: int, rate: float) -> None:
    """Move the preferences toward this token, by this share of the way."""
    for other, strength in preferences.items():
        if strength > MIN_STRENGTH:
            preferences[other] = strength * (1 - rate)
    if token not in preferences and len(preferences) == MAX_PREFERENCES:
        del preferences[min(preferences, key=preferences.__getitem__)]
    preferences[token] = preferences.get(token, 0.0) + rate


class Cells:
    def __init__(self, capacity: int) -> None:
        self.contexts: dict[Template, Preferences] = {}
        self.slots: dict[Template, Preferences] = {}
        self.connections: dict[Template, Preferences] = {}
        self.pools = {"context": self.contexts, "slot": self.slots, "connection": self.connections}
        # The ledger that eviction reads. Each context cell has a place in it.
        self.places: dict[Template, int] = {}
        self.templates = np.full((SPAN, capacity), WILDCARD)
        self.last_match_tick = np.zeros(capacity)
        self.worth = np.zeros(capacity)

    def matching(self, window: Template) -> list[Preferences]:
        """The preferences of the cells that match, most specific first."""
        context, slot, connection = templates_of(window)
        found = self.contexts.get(context), self.slots.get(slot), self.connections.get(connection)
        return [preferences for preferences in found if preferences is not None]

    def put(self, place: int, template: Template, tick: int, worth: float) -> None:
        """Make a context cell at this place, instead of any that was there."""
        if place < len(self.places):
            evicted = tuple(self.templates[:, place].tolist())
            del self.places[evicted], self.contexts[evicted]
        self.places[template], self.contexts[template] = place, {}
        self.templates[:, place], self.last_match_tick[place], self.worth[place] = template, tick, worth

    def renumber(self, new_ids: Array) -> None:
        new = np.append(new_ids.astype(np.int64), WILDCARD)  # index -1 leaves a wildcard as it is
        tables, ledger = self._tables()
        for kind, rows in tables.items():
            rows["template"], rows["tokens"] = new[rows["template"]], new[rows["tokens"]]
            kept = (rows["template"] != UNKNOWN).all(axis=1)
            tables[kind] = rows[kept]
            if kind == "context":
                ledger = ledger[kept]
        self._fill(tables, ledger)

    def save(self) -> Iterator[Chunk]:
        tables, ledger = self._tables()
        for kind, rows in tables.items():
            yield from chunks_of(f"classic_{kind}s", rows)
        yield from chunks_of("classic_ledger", ledger)

    def load(self, reader: Reader, token_ids: int) -> None:
        tables = {kind: reader.table(f"classic_{kind}s", _CELL, MAX_CELLS) for kind in self.pools}
        ledger = np.zeros(len(tables["context"]), _LEDGER)
        reader.into("classic_ledger", ledger)
        for rows, shape in zip(tables.values(), templates_of((START,) * SPAN), strict=True):
            ids, held = rows["template"], rows["tokens"] != UNKNOWN
            named = (ids >= START) & (ids < token_ids)
            require(np.where(np.equal(shape, WILDCARD), ids == WILDCARD, named).all(), "templates")
            require(len(np.unique(ids, axis=0)) == len(ids), "templates")
            tokens, strengths = rows["tokens"][held], rows["strengths"][held]
            require(((tokens >= END_ID) & (tokens < token_ids)).all(), "preferences")
            require(((strengths >= 0) & (strengths <= 2)).all(), "strengths")
        if len(ledger) > len(self.worth):
            raise InvalidInput(f"cells cannot be fewer than the {len(ledger)} in use")
        self._fill(tables, ledger)

    def _tables(self) -> tuple[dict[str, Array], Array]:
        """Each pool as rows, and the ledger. Context cells are in the order of their places."""
        tables = {}
        for kind, pool in self.pools.items():
            order = sorted(pool, key=self.places.__getitem__) if kind == "context" else pool
            tables[kind] = np.zeros(len(pool), _CELL)
            for row, template in zip(tables[kind], order, strict=True):
                preferences = pool[template]
                row["template"] = template
                row["tokens"][: len(preferences)] = list(preferences)
                row["strengths"][: len(preferences)] = list(preferences.values())
        ledger = np.zeros(len(self.worth), _LEDGER)
        ledger["last_match_tick"], ledger["worth"] = self.last_match_tick, self.worth
        return tables, ledger[: len(self.places)]

    def _fill(self, tables: dict[str, Array], ledger: Array) -> None:
        for kind, pool in self.pools.items():
            pool.clear()
            for template, tokens, strengths in zip(
                *(tables[kind][field].tolist() for field in ("template", "tokens", "strengths")), strict=True
            ):
                pairs = zip(tokens, strengths, strict=True)
                pool[tuple(template)] = {token: strength for token, strength in pairs if token != UNKNOWN}
        self.places = {template: place for place, template in enumerate(self.contexts)}
        self.templates[:] = WILDCARD
        self.templates[:, : len(ledger)] = tables["context"]["template"].T
        self.last_match_tick[: len(ledger)] = ledger["last_match_tick"]
        self.worth[: len(ledger)] = ledger["worth"]
