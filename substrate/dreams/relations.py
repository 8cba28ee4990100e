"""Keeps the tables of facts up to date, fills their gaps, and writes the result into relation cells.

A relation is a skip slot over the operands and the fixed tokens of a fact, such as its operator. So one slot
serves every operator that has the same layout.
"""

import math
from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, Record, kernel, layout, signed
from reverie.substrate.dreams import borrowing, kept
from reverie.substrate.dreams.completion import Completion
from reverie.substrate.dreams.discovery import Discovery
from reverie.substrate.dreams.dream import STEP_WORK, DreamKind
from reverie.substrate.dreams.kept import ANSWER, LEAD, OPERANDS, Table
from reverie.substrate.dreams.rectangles import BLANK
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.dreams.table_search import TableSearch
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import ABSENT, credit, grow, is_crowded
from reverie.substrate.engine.preferences import ensure, settle
from reverie.substrate.engine.templates import FIRST_HELD, FIRST_SLOT, SKIP, inferred, selector_template
from reverie.substrate.stream.rows import REPLAYED, START, UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream

# A table is examined again when one in so many of its facts is news. An explained one should have none,
# and other tables borrow from a full one.
_NEWS_DIVISORS = {False: 16, True: 128}
_FULL_SHARE, _LEAST_FULL_ROWS = 0.4, 12
# Where chance would have repeated this many pairs of operands with other answers, and did not, the events
# are a list of facts, though no trial can show it.
_TELLING_CLASHES = 20
_TRIED_REPEATS = 12  # with so many, a trial can
# With so many repeats, and so many for each fact, a trial seldom misses a table that is of use.
_AMPLE_REPEATS, _AMPLE_SHARE = 48, 0.6
_RELATION_BITS = 4000.0  # a relation pays only when its gaps are asked about, so it starts rich
_WORTH = 128
_GATHER_WORK, _WRITE_WORK = 15, 150  # for each event, and for each fact

_COMPLETING, _WRITING = 1, 2
_STATE = layout(stage="i8", table="i8", written="i8")


@kernel
def _write_facts(model: Model, selector: int, heads: Array, facts: Array, events: Array) -> None:
    head, event, pool = heads[0], events[0], model.pool
    for back in range(WINDOW):
        event.window[back] = head.guards[back]
    for row in range(len(facts)):
        for number in range(head.arity):
            part = head.operands[number]
            if part < WINDOW:
                event.window[part] = facts[row, number]
            else:
                event.held[part - FIRST_HELD] = facts[row, number]
        template = selector_template(model.vocabulary, model.selectors[selector], event)
        # A fact goes into the slot's own cell. Only where there is none is the inferred cell heard.
        seen, answer = facts[row, LEAD] > 0, signed(facts[row, ANSWER])
        if template:
            at = ensure(pool, signed(ABSENT), template if seen else inferred(template))
            cell = pool.cells[at]
            if not seen or cell.size == 0 or (cell.size == 1 and cell.tokens[0] == answer):
                settle(cell, answer)
            credit(pool, at, _WORTH, _WORTH)
        if is_crowded(pool):
            grow(pool)


def _is_due(head: Record) -> bool:
    return bool(
        head["news"] > head["seen"] // _NEWS_DIVISORS[head["method"] > kept.BY_SYMMETRY or head["is_full"]]
    )


def _sides(facts: Array, arity: int) -> list[int]:
    return [len(np.unique(facts[:, number])) for number in range(arity)]


class Relations(DreamKind):
    def __init__(
        self, model: Model, stream: Stream, slots: Slots, search: TableSearch, discovery: Discovery
    ) -> None:
        super().__init__(model, stream, _STATE)
        self._slots, self._tables, self._search, self._discovery = slots, slots.tables, search, discovery
        self._completion = Completion(16 << (len(stream.replay).bit_length() - 1))

    @property
    def pending(self) -> bool:
        tables, learned = self._tables, self.stream.learned
        if tables.settled_at != learned and not (
            self.state["stage"] or tables.is_behind or tables.is_overfull
        ):
            is_due = any(_is_due(table.head) or table.is_disproved for table in tables)
            tables.settled_at = -1 if is_due else learned  # this is asked at each tick
        return tables.settled_at != learned

    @property
    def _table(self) -> Table:
        return self._tables[int(self.state["table"])]

    def step(self) -> int:
        if self.state["stage"]:
            return self._complete() if self.state["stage"] == _COMPLETING else self._write()
        if self._tables.is_behind:
            return _GATHER_WORK * self._tables.gather()
        due = [_is_due(table.head) and not table.is_disproved for table in self._tables]
        if not any(due):
            self._slots.trim_tables()
            return 0
        self.state["table"] = due.index(True)
        self._examine(self._table)
        return STEP_WORK

    def _examine(self, table: Table) -> None:
        facts, head = table.seen, table.head
        head["news"], sides = 0, _sides(facts, head["arity"])
        donors = [each for each in self._tables if each.head["is_full"] and not each.may_overlap(table)]
        if not len(facts) or max(sides) > BLANK:
            table.disprove()
        elif self._needs_trial(table):
            self._conclude(kept.UNEXPLAINED, None)
        elif head["arity"] == OPERANDS:
            self._conclude(kept.BY_NESTING, borrowing.by_nesting(table, donors, self._tables.max_rows // 2))
        elif (
            swapped := borrowing.by_swapping(
                table, [each for each in donors if each.head["seen"] > head["seen"]]
            )
        ) is not None:
            self._conclude(kept.BY_SWAPPING, swapped)
        elif len(facts) < math.prod(sides) and self._completion.start(facts):
            self.state["stage"] = _COMPLETING
        else:
            self._conclude(kept.UNEXPLAINED, None)

    def _needs_trial(self, table: Table) -> bool:
        """Scattered positions are so many that in a long text some hold a table by chance, and its slot would
        cost bits. So if its facts repeat often, a slot must first have earned its place by learning them."""
        seen, repeats = table.head["seen"], table.facts[:, LEAD].sum() - table.head["seen"]
        if (
            table.head["mask"]
            or table.operands[0] >= WINDOW
            or repeats < max(_AMPLE_REPEATS, _AMPLE_SHARE * seen)
        ):
            return False
        is_watched = any(map(table.is_watched_by, self.model.selectors["mask"][FIRST_SLOT:].tolist()))
        return not is_watched and not self._tables.is_compact(table)

    def _complete(self) -> int:
        method, work = self._completion.step()
        if method is not None:
            facts = self._completion.inferred_facts()
            if method == kept.BY_RECTANGLES:
                facts = np.concatenate([borrowing.by_identity(self._table), facts])
            self._conclude(method, facts)
        return work

    def _conclude(self, method: int, inferences: Array | None) -> None:
        table, self.state["stage"] = self._table, 0
        head, seen = table.head, table.seen
        table.set_facts(seen if inferences is None else np.concatenate([seen, inferences]))
        entries = math.prod(_sides(table.facts, head["arity"]))
        head["method"] = kept.UNEXPLAINED if inferences is None else method
        is_pair = head["arity"] < OPERANDS
        head["is_full"] = is_pair and head["rows"] >= max(_FULL_SHARE * entries, _LEAST_FULL_ROWS)
        self._wake_others(table)

        mask = self._tables.mask_of(table)
        is_list = len(seen) ** 2 >= 2 * _TELLING_CLASHES * entries
        is_list = is_list and self._tables.is_compact(table) and not head["follows_fact"]
        if table.inferences or head["mask"] or (is_pair and is_list and head["repeats"] < _TRIED_REPEATS):
            self._adopt(table, mask)
        elif head["repeats"] >= _TRIED_REPEATS:  # it may still be worth learning by heart
            self._discovery.propose((SKIP, mask, 0))

    def _wake_others(self, table: Table) -> None:
        """This table may explain them now, or need telling from them."""
        for other in self._tables:
            head = other.head
            is_smaller = head["seen"] < table.head["seen"] or head["arity"] == OPERANDS
            has_gaps = not head["is_full"] or head["method"] == kept.BY_SWAPPING
            may_borrow = table.head["is_full"] and is_smaller and has_gaps and other is not table
            if may_borrow or head["mask"] not in (0, self._tables.mask_of(other) if head["mask"] else 0):
                head["news"] = head["seen"] * (other is not table)

    def _adopt(self, table: Table, mask: int) -> None:
        old_mask, table.head["mask"] = int(table.head["mask"]), mask
        old = self._slots.find(SKIP, old_mask, 0) if old_mask else None
        if old is not None and all(each.head["mask"] != old_mask for each in self._tables):
            self._slots.relate(old, False)  # it leaves out a token that has turned out to matter
        selector = self._slots.find(SKIP, mask, 0) or self._slots.add(SKIP, mask, 0, _RELATION_BITS)
        if selector is None:
            return
        slot = self.model.selectors[selector]
        slot["muted"], slot["credit_bits"] = 0, max(slot["credit_bits"], _RELATION_BITS)
        self._slots.relate(selector, True)
        self._slots.note_tables(selector)
        if not old_mask:
            self._search.note_use()
        self.state["stage"], self.state["written"] = _WRITING, 0

    def _write(self) -> int:
        table, first = self._table, int(self.state["written"])
        facts = table.facts[first : first + STEP_WORK // _WRITE_WORK]
        # It may have lost its place meanwhile.
        if (selector := self._slots.find(SKIP, int(table.head["mask"]), 0)) is not None:
            _write_facts(self.model, selector, table.heads, facts, np.zeros(1, REPLAYED))
            if any(table.head["mask"] >> back & 1 for back in np.flatnonzero(table.head["guards"] == START)):
                heads = table.heads.copy()  # a given context does not show that its key starts there
                heads["guards"][heads["guards"] == START] = UNKNOWN
                _write_facts(self.model, selector, heads, facts, np.zeros(1, REPLAYED))
        self.state["written"] += len(facts)
        if self.state["written"] >= len(table.facts):
            self.state["stage"] = 0
        return _WRITE_WORK * len(facts)

    def renumber(self, new_ids: Array) -> None:
        """The table in hand may have lost tokens, so it is examined afresh."""
        if self.state["stage"]:
            self.state["stage"], self._table.head["news"] = 0, self._table.head["seen"]

    def workspace(self) -> Iterator[tuple[str, Array]]:
        if self.state["stage"] == _COMPLETING:
            yield from self._completion.workspace()

    def is_sound(self) -> bool:
        stage = self.state["stage"]
        return bool(
            stage <= _WRITING
            and (not stage or self.state["table"] < len(self._tables))
            and (stage != _COMPLETING or self._completion.is_sound(self.stream.token_ids))
        )
