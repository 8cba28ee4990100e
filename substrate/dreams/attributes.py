"""Finds attribute slots: tries a few templates on each column, refines the best, adopts it, and goes again.

A trial is set against the chances that its occasions had when they came, so it earns only what is left to
save. Each term must pay for itself, so a column gets no credit for what its context would save alone.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout
from reverie.substrate.dreams.attribute_templates import AttributeTemplate, first_templates, neighbours
from reverie.substrate.dreams.dream import SEARCH_FIELDS, STEP_WORK, Search
from reverie.substrate.engine.attributes import slots
from reverie.substrate.engine.attributes.corrector import Corrector
from reverie.substrate.engine.attributes.observing import run_trial
from reverie.substrate.engine.attributes.tables import HABITS, TEMPLATE_FIELDS, TRIAL
from reverie.substrate.engine.attributes.values import BODY
from reverie.substrate.engine.model import Model
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.stream import Stream

_MAX_TEMPLATES = 1024
_TEMPLATE = layout(**TEMPLATE_FIELDS, tried="?", refined="?", merit_bits="f8")
_UNTRIED, _SPENT = 1e9, -1e9  # merits that put a template first and last

# A glance at the newest occasions finds what is glaring within a few ticks. A long look then finds the rest.
_GLANCE_OCCASIONS = 2048
# What a slot must save, besides the price of its terms. Luck saves `n` bits in at most one trial of 2^n.
_GLANCE_BITS, _LOOK_BITS, _TERM_BITS = 40.0, 6.0, 6.0
_HABIT_BITS = 10.0  # the price of that form: it follows chance runs, which change the top token for the worse
_MAX_PARTNERS = 6
_OCCASION_WORK, _START_WORK = 45, 40_000

_CHOOSING, _TRYING, _ADOPTING = range(1, 4)
_STATE = layout(**SEARCH_FIELDS, glancing="?", templates="i8", current="i8", cursor="i8")


class AttributeSearch(Search):
    """It counts occasions, where other searches count events."""

    turns = 6  # what it finds is missed by every event until then

    def __init__(self, model: Model, stream: Stream, corrector: Corrector) -> None:
        super().__init__(model, stream, _STATE)
        self._corrector, self._tables = corrector, corrector.tables
        self._templates = np.zeros(_MAX_TEMPLATES, _TEMPLATE)

    @property
    def seen(self) -> int:
        return int(self._tables.counts["recorded"][0])

    @property
    def capacity(self) -> int:
        return len(self._tables.occasions) - 1

    def step(self) -> int:
        if self.state["stage"] == _CHOOSING:
            return self._choose()
        if self.state["stage"]:
            return self._try()
        self._corrector.charge_rent()
        self.start_round()
        self._start_pass(glancing=self.state["stop"] - self.state["first"] > 2 * _GLANCE_OCCASIONS)
        return STEP_WORK

    @property
    def _sample(self) -> int:
        return _GLANCE_OCCASIONS if self.state["glancing"] else int(self.state["stop"] - self.state["first"])

    def _live(self) -> list[AttributeTemplate]:
        return [AttributeTemplate.of(self._tables.slots[number]) for number in slots.live(self._tables)]

    def _start_pass(self, glancing: bool) -> None:
        self.state["stage"], self.state["glancing"], self.state["templates"] = _CHOOSING, glancing, 0
        numeric = self._corrector.columns.numeric
        bodies = self._tables.values[: len(numeric), : slots.kept_occasions(self._tables)]
        varied = np.flatnonzero(bodies.max(axis=1) & BODY != bodies.min(axis=1) & BODY).tolist()
        self._propose(first_templates(varied, numeric, paired=not glancing))

    def _propose(self, templates: Iterable[AttributeTemplate]) -> None:
        count = int(self.state["templates"])
        listed = {*self._live(), *map(AttributeTemplate.of, self._templates[:count])}
        new = [template for template in dict.fromkeys(templates) if template not in listed]
        rows = [(*template.fields(), False, False, _UNTRIED) for template in new[: _MAX_TEMPLATES - count]]
        self._templates[count : count + len(rows)] = np.array(rows, _TEMPLATE)
        self.state["templates"] += len(rows)

    def _choose(self) -> int:
        """An adoption can only lower the others' merits, so only the best of them need be tried again."""
        merits = self._templates["merit_bits"][: self.state["templates"]]
        best = self.state["current"] = int(merits.argmax()) if len(merits) else 0
        merit, row = merits.max(initial=_SPENT), self._templates[best]
        needed = _GLANCE_BITS if self.state["glancing"] else max(_LOOK_BITS, slots.RENT_BITS * self._sample)
        if merit < needed / 2 - _TERM_BITS:
            self._finish_pass()
        elif not row["tried"]:
            return self._begin(_TRYING, int(self.state["stop"]) - self._sample)
        elif not row["refined"]:
            row["refined"] = True
            partners = [*dict.fromkeys(term for live in self._live() for term in live.terms)][:_MAX_PARTNERS]
            self._propose(neighbours(AttributeTemplate.of(row), self._corrector.columns.numeric, partners))
            return STEP_WORK
        elif merit < needed:
            row["merit_bits"] = _SPENT
        elif slots.poorest(self._tables)[1] >= merit / self._sample:
            self._finish_pass()
        else:
            return self._begin(_ADOPTING, int(self.state["first"]))
        return 0

    def _finish_pass(self) -> None:
        if self.state["glancing"]:
            self._start_pass(glancing=False)
        else:
            self.state["stage"] = 0
            slots.clear(self._tables, TRIAL)

    def _begin(self, stage: int, first: int) -> int:
        self.state["stage"], self.state["cursor"] = stage, first
        slots.start_trial(self._tables, self._templates[self.state["current"]])
        return _START_WORK

    def _try(self) -> int:
        """An adoption goes on to the newest occasion, as the slot must have left its mark on them all."""
        state, adopting = self.state, self.state["stage"] == _ADOPTING
        first = max(int(state["cursor"]), self.seen - self.capacity if adopting else 0)
        last = self.seen if adopting else int(state["stop"])
        stop = state["cursor"] = min(first + STEP_WORK // _OCCASION_WORK, last)
        run_trial(self._tables, first, stop, adopting)
        trial, row = self._tables.slots[TRIAL], self._templates[state["current"]]
        hopeless = not adopting and trial["saved_bits"] < 0 and 4 * (last - stop) <= 3 * self._sample
        if stop == last or hopeless:
            state["stage"], row["tried"] = _CHOOSING, True
            row["merit_bits"] = (
                trial["saved_bits"]
                - _TERM_BITS * np.count_nonzero(trial["views"])
                - _HABIT_BITS * (trial["form"] == HABITS)
            )
        if stop == last and adopting:
            self._corrector.adopt_trial()
            self._templates["tried"], row["merit_bits"], state["fruitless"] = False, _SPENT, 0
        return (stop - first) * _OCCASION_WORK

    def workspace(self) -> Iterator[tuple[str, Array]]:
        if self.state["stage"]:
            yield "templates", self._templates[: self.state["templates"]]

    def save(self, name: str) -> Iterator[Chunk]:
        if self.seen:
            yield from super().save(name)

    def load(self, name: str, reader: Reader) -> None:
        if self.seen:
            super().load(name, reader)

    def is_sound(self) -> bool:
        state, trying = self.state, self.state["stage"] > _CHOOSING
        return bool(
            super().is_sound()
            and state["stage"] <= _ADOPTING
            and max(state["templates"], state["current"] + 1) <= _MAX_TEMPLATES
            and state["cursor"] <= self.seen
            and (not state["glancing"] or state["stop"] >= _GLANCE_OCCASIONS)
            and (state["stage"] != _TRYING or state["cursor"] <= state["stop"])
            and (not trying or self._tables.slots["form"][TRIAL])
            and slots.are_templates(self._templates, len(self._corrector.columns.numeric))
        )
