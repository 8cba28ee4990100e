"""Goes through the sites of recent events, and starts a kept table at each that may hold facts."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout, reserve
from reverie.substrate.dreams import sites
from reverie.substrate.dreams.dream import SEARCH_FIELDS, STEP_WORK, Search
from reverie.substrate.dreams.kept import HEAD, LEAD, MAX_TABLES, Table
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.templates import PARTS
from reverie.substrate.stream.rows import UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream

_LEAST_EVENTS = 1 << 15  # a round looks at what is new, and at least at so many events
_FITTING_SHARE = 0.6
_GATHERED_WORK, _SITES_WORK = 4, 4 * STEP_WORK  # for each event; for the sites that one step tries
_POSITIONS = (0, sites.BY_LENGTH, *range(1, WINDOW))
_NEAR_POSITIONS = 6  # a fact nearly always has a fixed token this near its answer
_HELD_POSITIONS = (0, 1)  # a fact of held tokens has one just before it

# Where tables have proved to be of use, a second pass looks for smaller ones among the events left over.
_FIRST_PASS, _SECOND_PASS = 1, 2
_STATE = layout(**SEARCH_FIELDS, events="i8", position="i8", site="i8", unexplained="i8")


class TableSearch(Search):
    def __init__(self, model: Model, stream: Stream, slots: Slots) -> None:
        super().__init__(model, stream, _STATE)
        self._slots, self._tables = slots, slots.tables
        self._anchors = np.zeros(1, sites.ANCHOR_LIST)
        self._ages = reserve(len(stream.replay), np.uint32)  # of the events in doubt that fit no table
        self._scratch = reserve(1, sites.SCRATCH)

    def is_eager(self, new: int) -> bool:
        """A few facts may be all that comes for a long time, and a table that is known may explain them."""
        return any(table.is_well_known for table in self._tables) or self.is_burst(new)

    def step(self) -> int:
        state = self.state
        if state["stage"]:
            return self._seek()
        new = self.seen - int(state["stop"])
        self.start_round()
        state["events"] = min(max(new, _LEAST_EVENTS), state["stop"] - state["first"])
        self._start_pass(_FIRST_PASS)
        return STEP_WORK

    def _rows(self, ages: Array) -> Array:
        rows: Array = (self.state["stop"] - 1 - ages.astype(np.int64)) % len(self.stream.replay)
        return rows

    @property
    def _unexplained(self) -> Array:
        return self._ages[: self.state["unexplained"]]

    def _start_pass(self, stage: int) -> None:
        replay, ages = self.stream.replay, np.arange(self.state["events"])
        rows = self._rows(ages)
        ages = ages[~replay["sure"][rows] & (replay["token"][rows] != UNKNOWN)]
        ages = ages[~self._tables.fitting(self._rows(ages))]
        self._ages[: len(ages)], self.state["unexplained"] = ages, len(ages)
        self._anchors["tokens"][0] = sites.choose_anchors(self.stream.replay, self._rows(self._unexplained))
        self.state["stage"], self.state["position"], self.state["site"] = stage, 0, 0

    def _seek(self) -> int:
        state, replay, scratch, work = self.state, self.stream.replay, self._scratch, 0
        back, is_first_pass = _POSITIONS[state["position"]], state["stage"] == _FIRST_PASS
        scratch["least_fixed"], scratch["newest"] = 1 + is_first_pass, (state["stop"] - 1) % len(replay)
        if not state["site"]:
            sites.gather(replay, self._unexplained, back, self._anchors, scratch)
            work = _GATHERED_WORK * int(state["unexplained"])
        parts = PARTS if back in _HELD_POSITIONS and self._slots.learned_sets() else WINDOW
        site, spent, *operands = sites.find_site(
            replay, back, int(state["site"]), parts, _SITES_WORK, scratch
        )
        state["site"], work = site, work + spent
        if operands[0] >= 0:
            members = scratch["chosen"][0, : scratch["chosen_size"][0]].astype(np.int64)
            number, second = divmod(site - 1, 2 * sites.NEAR)
            farthest_anchor = number if back == sites.BY_LENGTH else max(back, second * (second < sites.NEAR))
            self._start_table(members, [*dict.fromkeys(operands)], farthest_anchor)
            return STEP_WORK  # so that a new table is examined first
        if site < sites.SITES:
            return work
        if state["position"] + 1 < (_NEAR_POSITIONS if self.backed_off else len(_POSITIONS)):
            state["position"], state["site"] = state["position"] + 1, 0
        elif is_first_pass and not self.backed_off and any(table.is_of_use for table in self._tables):
            self._start_pass(_SECOND_PASS)
        else:
            state["stage"] = state["unexplained"] = 0
        return work

    def _start_table(self, members: Array, operands: list[int], anchor: int) -> None:
        replay, heads, tables = self.stream.replay, np.zeros(1, HEAD), self._tables
        heads["guards"] = sites.guards_of(replay["window"][members[:256]], operands, anchor)
        heads["arity"], heads["operands"][0, : len(operands)] = len(operands), operands
        table = Table(heads)
        fits = table.read(replay, members)[:, LEAD] > 0
        # If its guards leave out much of the site, then the operands were chosen for other events.
        if fits.mean() < _FITTING_SHARE or len(tables) > MAX_TABLES:
            return
        for other in tables:
            is_rival = other.is_of_use or other.operands == operands
            if is_rival and other.read(replay, members[fits])[:, LEAD].mean() > 0.5:
                return
        if operands[-1] < WINDOW:
            earlier = (members - operands[-1] - 1) % len(replay)
            compact = [each for each in tables if len(each.operands) == 2 and tables.is_compact(each)]
            heads["follows_fact"] = any(each.read(replay, earlier)[:, LEAD].mean() > 0.5 for each in compact)
        tables.append(table)
        tables.settled_at = -1

    def note_use(self) -> None:
        """A table that it found has turned out to be of use."""
        self.state["fruitless"] = 0

    def renumber(self, new_ids: Array) -> None:
        anchors = self._anchors["tokens"]
        anchors[:] = new_ids[anchors] if self.state["stage"] else UNKNOWN

    def workspace(self) -> Iterator[tuple[str, Array]]:
        if self.state["stage"]:
            yield "anchors", self._anchors
            yield "unexplained", self._unexplained
        if self.state["stage"] and self.state["site"]:
            yield "sizes", self._scratch["sizes"][0]
            yield from ((f"members_{anchor}", ages) for anchor, ages in enumerate(self._members()))

    def _members(self) -> list[Array]:
        scratch = self._scratch[0]
        return [ages[:size] for ages, size in zip(scratch["members"], scratch["sizes"], strict=True)]

    def is_sound(self) -> bool:
        state, members = self.state, self._members()
        return bool(
            super().is_sound()
            and state["stage"] <= _SECOND_PASS
            and state["position"] < len(_POSITIONS)
            and state["site"] <= sites.SITES
            and max(state["events"], state["unexplained"]) <= len(self._ages)
            and [*map(len, members)] == self._scratch["sizes"][0].tolist()
            and np.concatenate([self._unexplained, *members]).max(initial=0) < len(self._ages)
            and self._anchors["tokens"].max() < self.stream.token_ids
        )
