"""Finds tables of facts in the replay buffer, completes them, and writes the result into relation cells."""

import numpy as np

from reverie.substrate.compiled import Array, kernel, layout, reserve
from reverie.substrate.dreams import rectangles, sites, slots
from reverie.substrate.dreams.discovery import Discovery
from reverie.substrate.dreams.dream import STEP_WORK, Search
from reverie.substrate.dreams.rectangles import BLANK, SIDE
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import ABSENT, credit, grow, is_crowded
from reverie.substrate.engine.preferences import ensure, settle
from reverie.substrate.engine.templates import (
    FIRST_SLOT,
    LOOKOUTS,
    SKIP,
    inferred,
    lookout_template,
)
from reverie.substrate.stream.events import END_ID, EVENT, START, UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream

_MAX_FACTS = 1 << 15
_MAX_PASSES = 8
_LEAST_AGREED = 12  # rectangles of facts that rules from other facts must foretell...
_FIRST_AGREEMENT, _LAST_AGREEMENT = 0.65, 0.9  # ...and their share, before and after completing
_LEAST_KEPT = 0.92  # the share of facts that the completed table must agree with
_LEAST_FILLED = 0.6
# Where chance would have repeated this many pairs of operands with other answers, and did not, the events
# are a list of facts, though no trial can show it.
_TELLING_CLASHES = 20
_RELATION_BITS = 4000.0  # a relation pays only when its gaps are asked about, so it starts rich
_WORTH = 128

_MARKING, _SEEKING, _GATHERING, _FILLING, _WRITING = range(1, 6)
_STATE = layout(
    stage="i8",
    first="i8",
    stop="i8",
    back="i8",  # the anchors' position
    anchor="i8",  # the next one to look at
    marked="i8",
    confirmed="i8",  # a bit for each lookout whose relation this round has found
    # The table in hand.
    far="i8",
    near="i8",
    repeats="i8",
    passes="i8",
    rules="i8",
    lookout="i8",
    guards=("u4", WINDOW),
    tokens=("u4", (3, SIDE)),  # of its rows, its columns and its answers
)


@kernel
def _write_row(model: Model, states: Array, grids: Array, row: int, width: int, events: Array) -> None:
    state, grid, event = states[0], grids[0], events[0]
    for back in range(WINDOW):
        event.window[back] = state.guards[back]
    for column in range(width):
        event.window[state.far], event.window[state.near] = state.tokens[0, row], state.tokens[1, column]
        template = lookout_template(model.vocabulary, model.lookouts[state.lookout], event)
        # A fact goes into the slot's own cell. Only where there is none is the inferred cell heard.
        fact = grid.facts[row, column]
        answer = state.tokens[2, fact if fact != BLANK else grid.known[row, column]]
        if template and answer >= END_ID:
            at = ensure(model.pool, np.int64(ABSENT), template if fact != BLANK else inferred(template))
            if fact == BLANK or model.pool.cells[at].size == 0 or model.pool.cells[at].tokens[0] == answer:
                if fact == BLANK or model.pool.cells[at].size <= 1:
                    settle(model.pool.cells[at], answer)
                credit(model.pool, at, _WORTH, _WORTH)
        if is_crowded(model.pool):
            grow(model.pool)


class Relations(Search):
    def __init__(self, model: Model, stream: Stream, discovery: Discovery) -> None:
        super().__init__(model, stream, _STATE)
        self._discovery = discovery
        self._anchors = np.zeros(1, sites.ANCHOR_LIST)
        self._marks = reserve(len(stream.replay), np.uint8)  # these two are by event, from the round's first
        self._explained = reserve(len(stream.replay), np.uint8)
        self._grid = reserve(1, rectangles.GRID)
        self._rules = reserve(16 << (len(stream.replay).bit_length() - 1), rectangles.RULE)
        self._progress = np.zeros(1, rectangles.PROGRESS)
        self._site_scratch = reserve(1, sites.SCRATCH)
        self._scratch = np.zeros(2 * SIDE + 1, np.int64)

    def step(self) -> int:
        stages = self._start, self._mark, self._seek, self._gather, self._fill, self._write
        return stages[self.state["stage"]]()

    @property
    def _events(self) -> int:
        return int(self.state["stop"] - self.state["first"])

    def _start(self) -> int:
        self.start_round()
        replay, state = self.stream.replay, self.state
        picks = np.arange(min(self._events, 4096)) * 1_000_003 % self._events  # a prime, so no period hides
        tokens, counts = np.unique(
            replay["token"][(state["first"] + picks) % len(replay)], return_counts=True
        )
        common = tokens[np.argsort(-counts, kind="stable")]
        anchors = [*common[common > END_ID][: sites.ANCHORS - 1], START]
        self._anchors["tokens"][0] = np.pad(anchors, (0, sites.ANCHORS - len(anchors)), "edge")
        self._explained[: self._events] = 0
        state["stage"], state["back"], state["marked"], state["confirmed"] = _MARKING, 0, 0, 0
        return STEP_WORK

    def _mark(self) -> int:
        state, done = self.state, int(self.state["marked"])
        marks = self._marks[done : min(done + STEP_WORK // 6, self._events)]
        sites.mark_anchors(
            self.stream.replay, int(state["first"]) + done, int(state["back"]), self._anchors, marks
        )
        state["marked"] += len(marks)
        if state["marked"] == self._events:
            state["stage"], state["anchor"] = _SEEKING, 0
        return 6 * len(marks)

    def _site(self, anchor: int) -> tuple[Array, Array]:
        """Its newest events, as places in the round and as rows of the replay buffer."""
        places = np.flatnonzero(self._marks[: self._events] == anchor)[-_MAX_FACTS:]
        return places, (places + self.state["first"]) % len(self.stream.replay)

    def _seek(self) -> int:
        state = self.state
        if state["anchor"] == sites.ANCHORS:
            state["back"], state["marked"] = state["back"] + 1, 0
            state["stage"] = _MARKING if state["back"] < WINDOW else 0
            return 0
        places, rows = self._site(state["anchor"])
        state["anchor"] += 1
        work = self._events // 4 + 10 * len(places)
        if len(places) < sites.LEAST_FACTS or 2 * np.count_nonzero(self._explained[places]) > len(places):
            return work
        far, near, state["repeats"], searched = sites.find_operands(
            self.stream.replay, rows, self._site_scratch
        )
        if far >= 0:
            state["far"], state["near"] = far, near
            work += STEP_WORK + 100 * len(rows)
            self._lay_out(rows)
        return work + searched

    def _facts(self, rows: Array) -> tuple[Array, Array]:
        """Which of a site's events are facts of the table in hand, and their operands and answers."""
        windows, answers = self.stream.replay["window"][rows], self.stream.replay["token"][rows]
        guards = self.state["guards"]
        facts = np.stack([windows[:, self.state["far"]], windows[:, self.state["near"]], answers])
        chosen = (windows[:, guards != UNKNOWN] == guards[guards != UNKNOWN]).all(axis=1)
        chosen &= (facts >= END_ID).all(axis=0)
        return chosen, facts[:, chosen]

    def _lay_out(self, rows: Array) -> None:
        state = self.state
        windows = self.stream.replay["window"][rows[-256:]]
        state["guards"] = sites.guards_of(windows, state["far"], state["near"], state["back"])
        named = [np.unique(tokens, return_inverse=True) for tokens in self._facts(rows)[1]]
        sizes = [len(tokens) for tokens, _ in named]
        if min(sizes) < 3 or max(sizes) > BLANK:
            return
        state["tokens"] = [np.pad(tokens, (0, SIDE - len(tokens))) for tokens, _ in named]
        # Where facts differ, the commonest answer stands, and of equals the newest.
        codes = (named[0][1] * SIDE + named[1][1]) * SIDE + named[2][1]
        codes, ages, counts = np.unique(codes[::-1], return_index=True, return_counts=True)
        codes = codes[np.lexsort((ages, -counts))]
        entries, firsts = np.unique(codes // SIDE, return_index=True)
        if 5 * np.bincount(codes[firsts] % SIDE).max() > 2 * len(entries):
            return  # one answer is most of the table, so agreeing rectangles would prove nothing
        grid = self._grid[0]
        grid["facts"] = grid["next"] = BLANK
        grid["facts"].flat[entries] = codes[firsts] % SIDE
        grid["known"] = grid["facts"]
        self._progress[0] = *sizes, 0, 0, 0
        state["passes"], state["rules"] = (
            0,
            min(max(1 << (sizes[2] ** 3).bit_length(), 4096), len(self._rules)),
        )
        self._start_pass()

    def _table(self, name: str) -> Array:
        progress = self._progress[0]
        return self._grid[0][name][: progress["height"], : progress["width"]]  # type: ignore[no-any-return]

    def _start_pass(self) -> None:
        facts, known, progress = self._table("facts"), self._table("known"), self._progress[0]
        rectangles.fill_constant_lines(facts, known)
        row_tokens, column_tokens, _ = self.state["tokens"]
        rectangles.fill_mirror_images(facts, known, row_tokens[: len(facts)], column_tokens[: facts.shape[1]])
        self._rules[: self.state["rules"]].view(np.uint32)[:] = 0
        progress["cursor"] = progress["agreed"] = progress["disagreed"] = 0
        self.state["stage"] = _GATHERING

    def _gather(self) -> int:
        state, progress = self.state, self._progress[0]
        rules = self._rules[: state["rules"]]
        work = rectangles.gather_rules(
            self._grid[0]["known"], rules, self._progress, self._scratch, STEP_WORK
        )
        # In the first pass the rectangles are facts, each tested on rules that were made without it.
        finished = progress["cursor"] >= progress["height"] ** 2
        hopeless = progress["disagreed"] > 10 * progress["agreed"] + 1000
        if hopeless or (finished and state["passes"] == 0 and not self._agrees(_FIRST_AGREEMENT)):
            self._give_up()
        elif finished:
            state["stage"], progress["cursor"] = _FILLING, 0
        return work

    def _fill(self) -> int:
        state, progress = self.state, self._progress[0]
        rules = self._rules[: state["rules"]]
        work = rectangles.fill_gaps(self._grid, rules, self._progress, self._scratch, STEP_WORK)
        if progress["cursor"] < progress["height"] * progress["width"]:
            return work
        facts, known, following = self._table("facts"), self._table("known"), self._table("next")
        changed = ((following != known) & (following != BLANK)).any()
        np.copyto(known, following, where=following != BLANK)
        state["passes"] += 1
        kept = (known == facts)[facts != BLANK].mean()
        if changed and state["passes"] < _MAX_PASSES:
            self._start_pass()
        elif (
            self._agrees(_LAST_AGREEMENT) and kept >= _LEAST_KEPT and (known != BLANK).mean() >= _LEAST_FILLED
        ):
            self._adopt(worth_a_slot=bool((known != facts).any()))
        else:
            self._give_up()
        return work + STEP_WORK

    def _agrees(self, share: float) -> bool:
        agreed, disagreed = self._progress[["agreed", "disagreed"]].item(0)
        return bool(agreed >= max(_LEAST_AGREED, share * (agreed + disagreed)))

    @property
    def _mask(self) -> int:
        positions = {*np.flatnonzero(self.state["guards"]).tolist(), self.state["far"], self.state["near"]}
        return sum(1 << int(back) for back in positions)

    def _give_up(self) -> None:
        """A table without structure may still be worth learning by heart."""
        facts, self.state["stage"] = self._table("facts"), _SEEKING
        if self.state["repeats"] >= sites.LEAST_FACTS:
            self._discovery.propose((SKIP, self._mask, 0))
        elif (
            np.count_nonzero(facts != BLANK) ** 2 >= 2 * _TELLING_CLASHES * facts.size
            and self._is_first_answer()
        ):
            self._table("known")[:] = facts
            self._adopt(worth_a_slot=True)

    def _is_first_answer(self) -> bool:
        """Operands that never repeat seem to decide all that follows, so only their next free token counts."""
        places, _ = self._site(self.state["anchor"] - 1)
        follows_fact = self._explained[np.maximum(places - self.state["near"] - 1, 0)]
        return not self._mask & (self._mask + 1) and 2 * np.count_nonzero(follows_fact) < len(places)

    def _adopt(self, worth_a_slot: bool) -> None:
        state, mask, lookouts = self.state, self._mask, self.model.lookouts
        state["stage"] = _SEEKING
        self._note_explained()
        lookout = slots.find_slot(self.model, SKIP, mask, 0)
        if lookout is None and worth_a_slot:
            lookout = slots.add_slot(self.model, SKIP, mask, 0, _RELATION_BITS, self._events)
        if lookout is None:
            return
        state["confirmed"] |= 1 << lookout
        for other in range(FIRST_SLOT, LOOKOUTS):
            # One that leaves out a position which has turned out to matter would infer the wrong table.
            if not lookouts[other]["mask"] & ~mask and not state["confirmed"] >> other & 1:
                lookouts[other]["related"] = False
        lookouts[lookout]["related"] = True
        lookouts[lookout]["credit_bits"] = max(lookouts[lookout]["credit_bits"], _RELATION_BITS)
        state["stage"], state["lookout"], self._progress["cursor"] = _WRITING, lookout, 0

    def _note_explained(self) -> None:
        """Other anchors lead to the same facts, and need not complete them again."""
        places, rows = self._site(self.state["anchor"] - 1)
        chosen, facts = self._facts(rows)
        tokens, sizes = self.state["tokens"], self._progress[["height", "width", "answers"]].item(0)
        row, column = (np.searchsorted(tokens[side, : sizes[side] - 1], facts[side]) for side in (0, 1))
        self._explained[places[chosen]] |= tokens[2][self._grid[0]["known"][row, column]] == facts[2]

    def _write(self) -> int:
        progress, event = self._progress[0], np.zeros(1, EVENT)
        if self.model.lookouts[self.state["lookout"]]["related"]:  # it may have lost its place meanwhile
            _write_row(
                self.model, self._state, self._grid, int(progress["cursor"]), int(progress["width"]), event
            )
        progress["cursor"] += 1
        if progress["cursor"] >= progress["height"]:
            self.state["stage"] = _SEEKING
        return 150 * int(progress["width"])

    def renumber(self, new_ids: Array) -> None:
        for ids in self.state["guards"], self.state["tokens"], self._anchors["tokens"]:
            ids[:] = new_ids[ids] if self.state["stage"] else UNKNOWN
        if self.state["stage"] > _SEEKING:
            self.state["stage"] = _SEEKING  # the table in hand may have lost tokens

    def workspace(self) -> dict[str, Array]:
        stage, arrays = self.state["stage"], {}
        if stage:
            arrays |= {"anchors": self._anchors, "explained": self._explained[: self._events]}
            arrays |= {"marks": self._marks[: min(self.state["marked"], self._events)]}
        if stage > _SEEKING:
            arrays |= {
                "grid": self._grid,
                "progress": self._progress,
                "rules": self._rules[: self.state["rules"]],
            }
        return arrays

    def is_sound(self) -> bool:
        state, progress = self.state, self._progress[0]
        ids = state["guards"], state["tokens"], self._anchors["tokens"]
        sizes = progress["height"], progress["width"], progress["answers"]
        return bool(
            super().is_sound()
            and state["stage"] <= _WRITING
            and max(state["far"], state["near"], state["back"] if state["stage"] else 0) < WINDOW
            and state["anchor"] <= sites.ANCHORS
            and state["marked"] <= self._events
            and state["lookout"] < LOOKOUTS
            and max(tokens.max() for tokens in ids) < self.stream.token_ids
            and (
                state["stage"] <= _SEEKING
                or (
                    0 < state["rules"] <= len(self._rules)
                    and 3 <= min(sizes) <= max(sizes) <= BLANK
                    and 0
                    <= progress["cursor"]
                    < (progress["height"] if state["stage"] == _WRITING else SIDE**2)
                )
            )
        )
