"""Finds slots for tokens: tries many templates, refines the best, adopts it if it pays, and goes again."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, Record, layout, reserve
from reverie.substrate.dreams import trials
from reverie.substrate.dreams.dream import SEARCH_FIELDS, STEP_WORK, Search
from reverie.substrate.dreams.findings import most_telling_case
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.templates import (
    ASSOCIATION,
    COPY,
    COUNTS_BIT,
    FIRST_HELD,
    FIRST_SLOT,
    LAST_TOKEN_GROUPS,
    MEMBERS_BIT,
    ORDERS,
    SELECTORS,
    SKIP,
    WHOLE_WINDOW,
    are_slot_templates,
)
from reverie.substrate.stream.rows import SET_DEPTH, WINDOW
from reverie.substrate.stream.stream import Stream

Template = tuple[int, int, int]  # kind, mask, offset

# A template of nothing is tried first. What it saves is mere smoothing, which no slot gets credit for.
_CONTROL = (SKIP, 0, 0)
_FIRST_TEMPLATES: list[Template] = [
    *((SKIP, 1 << back | last, 0) for back in range(1, WINDOW) for last in (0, 1)),
    *((SKIP, bag | last, 0) for bag in (COUNTS_BIT, MEMBERS_BIT) for last in (0, 3)),
    (SKIP, MEMBERS_BIT | 1, 0),
    *((COPY, 1, back) for back in range(1, WINDOW)),
    *((COPY, 2 << back, back) for back in range(WINDOW - 1)),
]
_ASSOCIATIONS: list[Template] = [(ASSOCIATION, 1 << back, back) for back in range(4)]
_MANY_TOKENS = 128  # with fewer, the contexts soon know all that associations could
_MAX_TEMPLATES = 192
_TEMPLATE = layout(
    kind="i8", mask="i8", offset="i8", tried="?", refined="?", saved_bits="f8", local_bits="f8"
)

# A glance at the newest events finds what is glaring within a few ticks. A long look then finds the rest.
_GLANCE_EVENTS, _LOOK_EVENTS = 3072, 1 << 15
_FINALISTS, _TURNS = 10, 6  # the look tries the best of the glance, and one in so many of the others
_GLANCE_SHARE, _LOOK_SHARE = 0.03, 0.007  # of the sample's bits, which a slot must save...
_LEAST_BITS, _AMPLE_BITS = 60.0, 600.0  # ...within these bounds
# Or else it must save this much of the bits after one token, as where a rare question has a sure answer.
_LOCAL_SHARE = 0.15
_CASE_EVENTS = 1 << 14  # among which an example is sought, for people
_TRIAL_WORK, _BACKFILL_WORK = 20, 120  # for each event

_CHOOSING, _TRYING, _SETTLING, _BACKFILLING = range(1, 5)
_STATE = layout(
    **SEARCH_FIELDS,
    glancing="?",
    on_held="?",
    templates="i8",
    current="i8",
    cursor="i8",
    selector="i8",
    control_after=("f8", LAST_TOKEN_GROUPS),
)


class Discovery(Search):
    may_be_absent = False

    def __init__(self, model: Model, stream: Stream, slots: Slots) -> None:
        super().__init__(model, stream, _STATE)
        self._slots = slots
        self._templates = np.zeros(_MAX_TEMPLATES, _TEMPLATE)
        self._tallies = reserve(8 * _LOOK_EVENTS, trials.TALLY)
        self._trust = np.zeros(1, trials.TRUST)

    def step(self) -> int:
        stage = self.state["stage"]
        if stage == _CHOOSING:
            self._choose()
        elif stage == _BACKFILLING:
            return self._backfill()
        elif stage:
            return self._try()
        else:
            self._slots.charge_rent(self.stream.learned - int(self.state["stop"]))
            self.start_round()
            self._start_passes(held=[(SKIP, 1 << part | 1, 0) for part in self._held_parts()])
        return 0

    def _start_passes(self, held: list[Template]) -> None:
        """Held tokens go first, and alone: a bag or a fixed distance would often save some of their bits."""
        self.state["on_held"] = bool(held)
        glancing = not held and self.state["stop"] - self.state["first"] > 2 * _GLANCE_EVENTS
        self._start_pass(glancing, held or [*_FIRST_TEMPLATES, *self._next_association()])

    def _held_parts(self) -> list[int]:
        firsts = (FIRST_HELD + number * SET_DEPTH for number in self._slots.learned_sets())
        return [first + back for first in firsts for back in range(SET_DEPTH)]

    def _next_association(self) -> list[Template]:
        """They are adopted nearest first, as the nearest teaches the cells that all of them read."""
        free = [template for template in _ASSOCIATIONS if self._slots.find(*template) is None]
        return free[:1] if self.model.totals["known"][0] >= _MANY_TOKENS else []

    def _finalists(self) -> list[Template]:
        glanced = self._templates[1 : self.state["templates"]]
        ranked = glanced[np.argsort(-glanced["saved_bits"], kind="stable")][
            ["kind", "mask", "offset"]
        ].tolist()
        promising = np.count_nonzero(glanced["saved_bits"] > max(self._templates["saved_bits"][0], 0))
        return [
            *self._next_association(),
            *ranked[: min(promising, _FINALISTS)],
            *_FIRST_TEMPLATES[self.turn(_TURNS) :: _TURNS],
        ]

    def propose(self, template: Template) -> None:
        """Add a template to those of this round, unless a cell already watches it."""
        kind, mask, _ = template
        if not self.state["stage"]:
            self._start_pass(glancing=False, templates=[])
        count = int(self.state["templates"])
        is_context = kind == SKIP and mask < 1 << ORDERS and not mask & (mask + 1)
        known = is_context or self._slots.find(*template) is not None
        listed = self._templates[:count]
        listed = listed[listed["mask"] == mask][["kind", "mask", "offset"]].tolist()
        if count < _MAX_TEMPLATES and not known and template not in listed:
            self._templates[count] = *template, False, False, 0.0, 0.0
            self.state["templates"] += 1

    def _start_pass(self, glancing: bool, templates: list[Template]) -> None:
        """A slot that is muted somewhere is tried again, as it may have come to be of use there."""
        selectors = self.model.selectors
        taken = {*selectors[selectors["muted"] == 0][["kind", "mask", "offset"]].tolist(), (SKIP, 3, 0)}
        new = [template for template in dict.fromkeys([_CONTROL, *templates]) if template not in taken]
        rows = [(*template, False, False, 0.0, 0.0) for template in new]
        self._templates[: len(rows)] = np.array(rows, _TEMPLATE)
        self.state["stage"], self.state["glancing"], self.state["templates"] = _CHOOSING, glancing, len(rows)

    def _sample_start(self) -> int:
        events = _GLANCE_EVENTS if self.state["glancing"] and self.state["stage"] == _TRYING else _LOOK_EVENTS
        return max(int(self.state["first"]), int(self.state["stop"]) - events)

    def _used_tallies(self) -> Array:
        return self._tallies[: 8 << (int(self.state["stop"]) - self._sample_start() - 1).bit_length()]

    def _begin(self, stage: int, current: int) -> None:
        self.state["stage"], self.state["current"] = stage, current
        self.state["cursor"] = self._sample_start()
        self._used_tallies().view(np.uint8)[:] = 0
        self._trust.view(np.uint8)[:] = 0

    def _choose(self) -> None:
        templates = self._templates[: self.state["templates"]]
        if not templates["tried"][untried := int(templates["tried"].argmin())]:
            return self._begin(_TRYING, untried)
        # Each part of a template makes its cells sparser, so of near equals the plainer and nearer wins.
        reach = np.frexp(templates["mask"] & WHOLE_WINDOW)[1]
        share = _GLANCE_SHARE if self.state["glancing"] else _LOOK_SHARE
        needed = min(max(share * self._trust["bits"][0], _LEAST_BITS), _AMPLE_BITS)
        savings = templates["saved_bits"] - max(templates["saved_bits"][0], 0)
        savings = np.maximum(
            savings,
            np.where(templates["local_bits"], needed + templates["local_bits"] - _LEAST_BITS, savings),
        )
        merit = savings * (1 - 0.02 * np.bitwise_count(templates["mask"]) - 0.01 * reach)
        best = int(merit.argmax())
        kind, mask, offset, _, refined, *_ = self._templates.item(best)
        if savings[best] >= needed / 2 and not refined and kind != ASSOCIATION:
            templates["refined"][best] = True
            for part in (*range(WINDOW if self.state["on_held"] else FIRST_HELD), *self._held_parts()):
                if kind == SKIP or part != offset:
                    self.propose((kind, mask ^ 1 << part, offset))
        elif savings[best] >= needed:
            self._adopt(best, needed)
        elif self.state["on_held"]:
            self._start_passes(held=[])
        elif self.state["glancing"]:
            self._start_pass(False, self._finalists())
        else:
            self.state["stage"] = 0

    def _adopt(self, best: int, needed: float) -> None:
        templates = self._templates[: self.state["templates"]]
        kind, mask, offset, _, _, *savings = templates.item(best)
        saved_bits = max(savings)
        events = min(
            self.state["stop"] - self.state["first"],
            _GLANCE_EVENTS if self.state["glancing"] else _LOOK_EVENTS,
        )
        selector = self._slots.find(kind, mask, offset)
        if selector is None:
            selector = self._slots.add(kind, mask, offset, saved_bits, saved_bits / max(int(events), 1))
            if selector is not None:
                self.model.selectors["muted"][selector] = ~np.uint64(0)  # until it has settled
        elif not self.model.selectors["muted"][selector]:
            selector = None
        templates["saved_bits"][best] = templates["local_bits"][best] = 0
        if selector is not None:
            # Its rivals may have been saving the same bits, so those in the running are tried again.
            templates["tried"] &= templates["saved_bits"] - templates["saved_bits"][0] < needed
            templates["tried"] &= templates["local_bits"] == 0
            templates["tried"][0] = False
            templates["saved_bits"] = templates["local_bits"] = 0
            self.state["selector"], self.state["fruitless"] = selector, 0
            if kind == ASSOCIATION:
                for template in self._next_association():
                    self.propose(template)
            templates["refined"][best] = templates["tried"][best] = True
            case = most_telling_case(self.stream.recent(_CASE_EVENTS), kind, mask, offset)
            self._slots.examples[selector, : len(case)] = case
            self._begin(_SETTLING, best)

    def _try(self) -> int:
        first, current, settling = (
            int(self.state["cursor"]),
            self.state["current"],
            self.state["stage"] == _SETTLING,
        )
        stop = self.state["cursor"] = min(first + STEP_WORK // _TRIAL_WORK, int(self.state["stop"]))
        template, replay = self._templates.item(current)[:3], self.stream.replay
        trials.run_trial(
            self.model.vocabulary,
            replay,
            (first, stop),
            template,
            self._used_tallies(),
            self._trust,
            settling,
        )
        if stop == self.state["stop"] and settling:
            self.state["stage"], self.state["cursor"] = _BACKFILLING, self.state["first"]
            slot = self.model.selectors[self.state["selector"]]
            slot["muted"] &= 0 if slot["kind"] == ASSOCIATION else trials.harmed_groups(self._trust[0])
            if trials.is_reliable(self._trust[0]):
                self._slots.strengthen(int(self.state["selector"]))
        elif stop == self.state["stop"]:
            self._note_result(self._templates[current], self._trust[0])
        return (stop - first) * _TRIAL_WORK

    def _note_result(self, template: Record, trust: Record) -> None:
        if self.state["current"] == 0:
            self.state["control_after"] = np.maximum(trust["saved_after"], 0.0)
        local, template["local_bits"] = trust["saved_after"] - self.state["control_after"], 0.0
        if (
            not self.state["glancing"] and local[local.argmax()] >= _LEAST_BITS
        ):  # a glance may see a mere burst
            is_marked = local >= _LOCAL_SHARE * trust["bits_after"] * (not self.state["on_held"])
            template["local_bits"] = local[is_marked & (local >= _LEAST_BITS)].max(initial=0.0)
        template["tried"], template["saved_bits"], self.state["stage"] = True, trust["saved_bits"], _CHOOSING

    def _backfill(self) -> int:
        # Events that have left the buffer gave their rows to newer ones, which the slot has seen for itself.
        first = max(int(self.state["cursor"]), self.stream.learned - len(self.stream.replay))
        stop = self.state["cursor"] = min(first + STEP_WORK // _BACKFILL_WORK, int(self.state["stop"]))
        trials.backfill(self.model, self.stream.replay, first, stop, int(self.state["selector"]))
        if stop == self.state["stop"]:
            self.state["stage"] = _CHOOSING
        return max(stop - first, 0) * _BACKFILL_WORK

    def workspace(self) -> Iterator[tuple[str, Array]]:
        if self.state["stage"]:
            yield "templates", self._templates[: self.state["templates"]]
            yield "trust", self._trust
        if self.state["stage"] in (_TRYING, _SETTLING):
            yield "tallies", self._used_tallies()

    def is_sound(self) -> bool:
        state = self.state
        return bool(
            super().is_sound()
            and state["stage"] <= _BACKFILLING
            and max(state["templates"], state["current"] + 1) <= _MAX_TEMPLATES
            and (not state["stage"] or (state["templates"] > 0 and state["cursor"] <= state["stop"]))
            and (state["stage"] not in (_TRYING, _SETTLING) or state["cursor"] >= state["first"])
            and (
                state["stage"] not in (_SETTLING, _BACKFILLING) or FIRST_SLOT <= state["selector"] < SELECTORS
            )
            and are_slot_templates(self._templates)
        )
