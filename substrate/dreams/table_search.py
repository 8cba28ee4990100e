"""Goes through the sites of recent events, and starts a kept table at each that may hold facts."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout, reserve
from reverie.substrate.dreams import sites
from reverie.substrate.dreams.dream import SEARCH_FIELDS, STEP_WORK, Search
from reverie.substrate.dreams.kept import HEAD, LEAD, MAX_TABLES, OPERANDS, Table
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.templates import PARTS
from reverie.substrate.stream.rows import UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream

_LEAST_EVENTS = 1 << 15  # a round looks at what is new, and at least at so many events
_POSITIONS = (0, sites.BY_LENGTH, *range(1, WINDOW))
_NEAR_POSITIONS = 6  # a fact nearly always has a fixed token this near its answer
_HELD_POSITIONS = (0, 1)  # a fact of held tokens has one just before it

_FIRST_PASS, _FRUITFUL_PASS, _SECOND_PASS = range(1, 4)
_STATE = layout(**SEARCH_FIELDS, position="i8", site="i8", unexplained="i8")


class TableSearch(Search):
    is_woken_by_bursts = True  # a few facts may be all that comes for a long time

    def __init__(self, model: Model, stream: Stream, slots: Slots) -> None:
        super().__init__(model, stream, _STATE)
        self._slots, self._tables = slots, slots.tables
        self._anchors = np.zeros(1, sites.ANCHOR_LIST)
        self._ages = reserve(len(stream.replay), np.uint32)  # of the events in doubt that fit no table
        self._scratch = reserve(1, sites.SCRATCH)

    def step(self) -> int:
        state = self.state
        if state["stage"]:
            return self._seek()
        new = self.seen - int(state["stop"])
        self.start_round()
        ages = np.arange(min(max(new, _LEAST_EVENTS), state["stop"] - state["first"]))
        replay, rows = self.stream.replay, self._rows(ages)
        self._start_pass(_FIRST_PASS, ages[~replay["sure"][rows] & (replay["token"][rows] != UNKNOWN)])
        return STEP_WORK

    def _rows(self, ages: Array) -> Array:
        rows: Array = (self.state["stop"] - 1 - ages.astype(np.int64)) % len(self.stream.replay)
        return rows

    @property
    def _unexplained(self) -> Array:
        return self._ages[: self.state["unexplained"]]

    def _leave(self, ages: Array) -> None:
        self._ages[: len(ages)], self.state["unexplained"] = ages, len(ages)

    def _start_pass(self, stage: int, ages: Array) -> None:
        self._leave(ages[~self._tables.fitting(self._rows(ages))])
        self._anchors["tokens"][0] = sites.choose_anchors(self.stream.replay, self._rows(self._unexplained))
        self.state["stage"], self.state["position"], self.state["site"] = stage, 0, 0

    def _seek(self) -> int:
        state, rows = self.state, self._rows(self._unexplained)
        back = _POSITIONS[state["position"]]
        parts = PARTS if back in _HELD_POSITIONS and self._slots.learned_sets() else WINDOW
        site, *operands = sites.find_site(
            self.stream.replay, rows, back, self._anchors, int(state["site"]), parts, self._scratch
        )
        if site < sites.SITES:
            members = self._scratch["chosen"][0, : self._scratch["chosen_size"][0]].astype(np.int64)
            number, second = divmod(site, WINDOW)
            farthest_anchor = number if back == sites.BY_LENGTH else max(back, second)
            table = self._new_table(members, [*dict.fromkeys(operands)], farthest_anchor)
            # What a new table leaves of its site may be another, as when one operator is rare.
            state["site"] = site - second if table and self._take_out(table, rows) else site + 1
        elif state["position"] + 1 < (_NEAR_POSITIONS if self.backed_off else len(_POSITIONS)):
            state["position"], state["site"] = state["position"] + 1, 0
        elif state["stage"] == _FRUITFUL_PASS:
            self._start_pass(_SECOND_PASS, self._unexplained)  # other tokens are now the commonest
        else:
            state["stage"] = state["unexplained"] = 0
        return STEP_WORK if site < sites.SITES else 20 * len(rows)  # so that a new table is examined first

    def _new_table(self, members: Array, operands: list[int], anchor: int) -> Table | None:
        replay, heads = self.stream.replay, np.zeros(1, HEAD)
        heads["guards"] = guards = sites.guards_of(replay["window"][members[:256]], operands, anchor)
        heads["arity"], heads["operands"][0, : len(operands)] = len(operands), operands
        table, tables = Table(heads), self._tables
        is_kept = any(each.operands == operands and (each.head["guards"] == guards).all() for each in tables)
        fresh = (table.read(replay, members)[:, LEAD] > 0) & ~tables.fitting(members)
        if is_kept or len(tables) > MAX_TABLES or np.count_nonzero(fresh) < sites.LEAST_FACTS:
            return None
        if operands[-1] < WINDOW:
            earlier = (members - operands[-1] - 1) % len(replay)
            compact = [each for each in tables if tables.is_compact(each)]
            heads["follows_fact"] = any(each.read(replay, earlier)[:, LEAD].mean() > 0.5 for each in compact)
        tables.append(table)
        return table

    def _take_out(self, table: Table, rows: Array) -> bool:
        """Leave a new table's events out of the rest of the round. Returns whether there were any."""
        if table.head["arity"] == OPERANDS:
            return False
        self._leave(self._unexplained[table.read(self.stream.replay, rows)[:, LEAD] == 0])
        return bool(self.state["unexplained"] < len(rows))

    def note_use(self) -> None:
        """A table that it found has turned out to be of use."""
        self.state["fruitless"] = 0
        if self.state["stage"] == _FIRST_PASS:
            self.state["stage"] = _FRUITFUL_PASS

    def renumber(self, new_ids: Array) -> None:
        anchors = self._anchors["tokens"]
        anchors[:] = new_ids[anchors] if self.state["stage"] else UNKNOWN

    def workspace(self) -> Iterator[tuple[str, Array]]:
        if self.state["stage"]:
            yield "anchors", self._anchors
            yield "unexplained", self._unexplained

    def is_sound(self) -> bool:
        state = self.state
        return bool(
            super().is_sound()
            and state["stage"] <= _SECOND_PASS
            and state["position"] < len(_POSITIONS)
            and state["site"] <= sites.SITES
            and state["unexplained"] <= len(self._ages)
            and self._anchors["tokens"].max() < self.stream.token_ids
        )
