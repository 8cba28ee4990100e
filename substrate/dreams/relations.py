"""Finds tables of facts in the replay buffer, completes them, and writes the result into relation cells.

A relation is a skip slot over the operands and the fixed tokens of a fact, such as its operator. So one slot
serves every operator that has the same layout.
"""

import math
from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, kernel, layout, reserve, signed
from reverie.substrate.dreams import sites
from reverie.substrate.dreams.completion import Completion, Outcome
from reverie.substrate.dreams.discovery import Discovery
from reverie.substrate.dreams.dream import SEARCH_FIELDS, STEP_WORK, Search
from reverie.substrate.dreams.rectangles import BLANK
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import ABSENT, credit, grow, is_crowded
from reverie.substrate.engine.preferences import ensure, settle
from reverie.substrate.engine.templates import FIRST_SLOT, SELECTORS, SKIP, inferred, selector_template
from reverie.substrate.stream.rows import END_ID, REPLAYED, START, UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream

_MAX_FACTS = 1 << 15
# Where chance would have repeated this many pairs of operands with other answers, and did not, the events
# are a list of facts, though no trial can show it.
_TELLING_CLASHES = 20
_RELATION_BITS = 4000.0  # a relation pays only when its gaps are asked about, so it starts rich
_WORTH = 128
_NEAR_ANCHORS = 5  # a fact nearly always has a fixed token this near its answer

_MARKING, _SEEKING, _COMPLETING, _WRITING = range(1, 5)
_STATE = layout(
    **SEARCH_FIELDS,
    back="i8",  # the anchors' position
    anchor="i8",  # the next one to look at
    marked="i8",
    confirmed="i8",  # a bit for each selector whose relation this round has found
    # The table in hand.
    far="i8",
    near="i8",
    repeats="i8",
    guards=("u4", WINDOW),
    selector="i8",
    written="i8",  # rows
)


@kernel
def _write_row(model: Model, states: Array, grids: Array, width: int, events: Array) -> None:
    state, grid, event, pool = states[0], grids[0], events[0], model.pool
    for back in range(WINDOW):
        event.window[back] = state.guards[back]
    for column in range(width):
        event.window[state.far] = grid.tokens[0, state.written]
        event.window[state.near] = grid.tokens[1, column]
        template = selector_template(model.vocabulary, model.selectors[state.selector], event)
        # A fact goes into the slot's own cell. Only where there is none is the inferred cell heard.
        seen = grid.facts[state.written, column] != BLANK
        answer = signed(grid.tokens[2, (grid.facts if seen else grid.known)[state.written, column]])
        if template and answer >= END_ID:
            at = ensure(pool, signed(ABSENT), template if seen else inferred(template))
            cell = pool.cells[at]
            if not seen or cell.size == 0 or (cell.size == 1 and cell.tokens[0] == answer):
                settle(cell, answer)
            credit(pool, at, _WORTH, _WORTH)
        if is_crowded(pool):
            grow(pool)


class Relations(Search):
    def __init__(self, model: Model, stream: Stream, slots: Slots, discovery: Discovery) -> None:
        super().__init__(model, stream, _STATE)
        self._slots, self._discovery = slots, discovery
        self._completion = Completion(16 << (len(stream.replay).bit_length() - 1))
        self._anchors = np.zeros(1, sites.ANCHOR_LIST)
        # These two are by event, counted from the round's first.
        self._marks = reserve(len(stream.replay), np.uint8)
        self._explained = reserve(len(stream.replay), np.bool_)
        self._scratch = reserve(1, sites.SCRATCH)

    def step(self) -> int:
        return (self._start, self._mark, self._seek, self._complete, self._write)[int(self.state["stage"])]()

    @property
    def _events(self) -> int:
        return int(self.state["stop"] - self.state["first"])

    @property
    def _mask(self) -> int:
        positions = {*np.flatnonzero(self.state["guards"]).tolist(), self.state["far"], self.state["near"]}
        return sum(1 << int(back) for back in positions)

    def _start(self) -> int:
        self.start_round()
        state = self.state
        self._anchors["tokens"][0] = sites.choose_anchors(self.stream.replay, state["first"], self._events)
        self._explained[: self._events] = False
        state["stage"], state["back"], state["marked"], state["confirmed"] = _MARKING, 0, 0, 0
        return STEP_WORK

    def _mark(self) -> int:
        state, done = self.state, int(self.state["marked"])
        marks = self._marks[done : min(done + STEP_WORK // 6, self._events)]
        sites.mark_anchors(self.stream.replay, state["first"] + done, state["back"], self._anchors, marks)
        state["marked"] += len(marks)
        if state["marked"] == self._events:
            state["stage"], state["anchor"] = _SEEKING, 0
        return 6 * len(marks)

    def _site(self) -> tuple[Array, Array]:
        """The newest events of the site in hand, as places in the round and as rows of the replay buffer."""
        places = np.flatnonzero(self._marks[: self._events] == int(self.state["anchor"]) - 1)[-_MAX_FACTS:]
        return places, (places + self.state["first"]) % len(self.stream.replay)

    def _facts(self, rows: Array) -> tuple[Array, Array]:
        state = self.state
        return sites.facts_of(self.stream.replay, rows, state["guards"], state["far"], state["near"])

    def _seek(self) -> int:
        state, replay = self.state, self.stream.replay
        anchors = self._anchors["tokens"][0]
        if state["anchor"] == sites.ANCHORS or (state["anchor"] and anchors[state["anchor"] - 1] == START):
            state["back"], state["marked"] = state["back"] + 1, 0
            state["stage"] = _MARKING if state["back"] < (_NEAR_ANCHORS if self.backed_off else WINDOW) else 0
            return 0
        state["anchor"] += 1
        places, rows = self._site()
        work = self._events // 8 + 10 * len(places)
        if len(places) < sites.LEAST_FACTS or 2 * np.count_nonzero(self._explained[places]) > len(places):
            return work
        far, near, state["repeats"], searched = sites.find_operands(replay, rows, self._scratch)
        if far >= 0:
            state["far"], state["near"] = far, near
            state["guards"] = sites.guards_of(replay["window"][rows[-256:]], far, near, state["back"])
            if self._completion.start(self._facts(rows)[1]):
                state["stage"] = _COMPLETING
            work += STEP_WORK
        return work + searched

    def _complete(self) -> int:
        outcome, work = self._completion.step()
        if outcome == Outcome.UNFINISHED:
            return work
        self.state["stage"] = _SEEKING
        facts, known = self._completion.table("facts"), self._completion.table("known")
        if outcome == Outcome.NO_STRUCTURE:
            self._completion.keep_only_symmetry()
        infers = bool((known != facts).any())
        if infers or outcome == Outcome.COMPLETED:
            self._adopt(worth_a_slot=infers)
        # A table without structure may still be worth learning by heart.
        elif self.state["repeats"] >= sites.LEAST_FACTS:
            self._discovery.propose((SKIP, self._mask, 0))
        elif (facts != BLANK).sum() ** 2 >= 2 * _TELLING_CLASHES * facts.size and self._is_first_answer():
            self._adopt(worth_a_slot=True)
        return work

    def _is_first_answer(self) -> bool:
        """Operands that never repeat seem to decide all that follows, but only the next token is theirs."""
        places, _ = self._site()
        follows_fact = self._explained[np.maximum(places - self.state["near"] - 1, 0)]
        return not self._mask & (self._mask + 1) and bool(2 * follows_fact.sum() < len(places))

    def _adopt(self, worth_a_slot: bool) -> None:
        state, mask, selectors = self.state, self._mask, self.model.selectors
        # Other anchors lead to the same facts, and need not complete them again.
        places, rows = self._site()
        chosen, facts = self._facts(rows)
        self._explained[places[chosen]] |= self._completion.foretells(facts)

        selector = self._slots.find(SKIP, mask, 0)
        if selector is None and worth_a_slot:
            selector = self._slots.add(SKIP, mask, 0, _RELATION_BITS)
        if selector is None:
            return
        self._note_table(selector)
        state["confirmed"], state["fruitless"] = state["confirmed"] | 1 << selector, 0
        for other in range(FIRST_SLOT, SELECTORS):
            # One that leaves out a position which has turned out to matter would infer the wrong table.
            if not selectors[other]["mask"] & ~mask and not state["confirmed"] >> other & 1:
                selectors[other]["related"] = False
        slot = selectors[selector]
        slot["related"], slot["credit_bits"] = True, max(slot["credit_bits"], _RELATION_BITS)
        state["stage"], state["selector"], state["written"] = _WRITING, selector, 0

    def _note_table(self, selector: int) -> None:
        """For people. One slot may serve several tables, which each round counts afresh."""
        state, slot, examples = self.state, self.model.selectors[selector], self._slots.examples[selector]
        if not state["confirmed"] >> selector & 1:
            slot["facts"], slot["inferences"], examples[:] = 0, 0, 0
        inferred_facts = self._completion.inferred_facts()
        count = inferred_facts.shape[1]
        slot["facts"] += np.count_nonzero(self._completion.table("facts") != BLANK)
        slot["inferences"] += count
        if count:
            # It saves a guess among the answers. That is rounded, as logarithms differ between processors.
            slot["gain_bits"] = round(math.log2(self._completion.progress["answers"]), 2)
            new = examples[:: 2 if examples["token"].any() else 1][:count]
            new["window"] = state["guards"]
            chosen = inferred_facts[:, (2 * np.arange(len(new)) + 1) * count // (2 * len(new))]
            new["window"][:, state["far"]], new["window"][:, state["near"]], new["token"] = chosen

    def _write(self) -> int:
        state, (height, width) = self.state, self._completion.table("known").shape
        if self.model.selectors[state["selector"]]["related"]:  # it may have lost its place meanwhile
            _write_row(self.model, self._state, self._completion.grid, width, np.zeros(1, REPLAYED))
        state["written"] += 1
        if state["written"] >= height:
            state["stage"], state["written"] = _SEEKING, 0
        return int(150 * width)

    def renumber(self, new_ids: Array) -> None:
        anchors, state = self._anchors["tokens"], self.state
        anchors[:] = new_ids[anchors] if state["stage"] else UNKNOWN
        # The table in hand may have lost tokens.
        state["stage"], state["guards"] = min(state["stage"], _SEEKING), UNKNOWN

    def workspace(self) -> Iterator[tuple[str, Array]]:
        if self.state["stage"]:
            yield "anchors", self._anchors
            yield "explained", self._explained[: self._events]
            yield "marks", self._marks[: self.state["marked"]]
        if self.state["stage"] > _SEEKING:
            yield from self._completion.workspace()

    def is_sound(self) -> bool:
        state, token_ids = self.state, self.stream.token_ids
        return bool(
            super().is_sound()
            and state["stage"] <= _WRITING
            and max(state["far"], state["near"], state["back"] if state["stage"] else 0) < WINDOW
            and state["anchor"] <= sites.ANCHORS
            and state["marked"] <= self._events
            and state["selector"] < SELECTORS
            and state["written"] < BLANK
            and max(state["guards"].max(), self._anchors["tokens"].max()) < token_ids
            and (state["stage"] <= _SEEKING or self._completion.is_sound(token_ids))
        )
