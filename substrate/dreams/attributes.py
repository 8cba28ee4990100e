"""Finds attribute slots: tries a few templates on each column, refines the best, adopts it, and goes again.

A trial is set against the chances that its occasions had when they came, so it earns only what is left to
save. Each term must pay for itself, so a column gets no credit for what its context would save alone.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout
from reverie.substrate.dreams.attribute_templates import AttributeTemplate, Term, first_templates, neighbours
from reverie.substrate.dreams.attribute_trials import Trials
from reverie.substrate.dreams.dream import SEARCH_FIELDS, STEP_WORK, Search
from reverie.substrate.engine.attributes import slots
from reverie.substrate.engine.attributes.corrector import Corrector
from reverie.substrate.engine.attributes.observing import backfill
from reverie.substrate.engine.attributes.tables import HABITS, TEMPLATE_FIELDS, TRIAL
from reverie.substrate.engine.attributes.values import BODY
from reverie.substrate.engine.model import Model
from reverie.substrate.snapshot import Chunk
from reverie.substrate.stream.stream import Stream

_MAX_TEMPLATES = 1024
_TEMPLATE = layout(**TEMPLATE_FIELDS, tried="?", refined="?", merit_bits="f8")
_WORDS = layout(**TEMPLATE_FIELDS).itemsize // 8
_UNTRIED, _SPENT = 1e9, -1e9  # merits that put a template first and last

# Glances at more and more of the newest occasions find what is glaring in few ticks. The last look is at all.
_GLANCE_OCCASIONS, _GLANCE_GROWTH = 2048, 4
_FINALISTS, _TURNS = 10, 6  # the next pass tries the best of the last, and one in so many of the others
# What a slot must save, besides the price of its terms. Luck saves `n` bits in about one trial of 2^n.
_GLANCE_BITS, _LOOK_BITS, _TERM_BITS = 40.0, 6.0, 6.0
_HABIT_BITS = 10.0  # the price of that form: it follows chance runs, which change the top token for the worse
# A trial is given up if it has lost bits over this much of its sample, and at least so many occasions.
_FAIR_SHARE, _FAIR_OCCASIONS = 0.25, 5000
_MAX_PARTNERS = 6  # terms of the slots in use, which are tried as second terms
_PROGRESS = 1.5  # a template is refined only if it beats the last one that was by this much
_BACKFILL_WORK, _START_WORK = 60, 100_000

_CHOOSING, _ADOPTING, _TRYING = 1, 3, 4  # a 2 from an older file counts as choosing
_STATE = layout(
    **SEARCH_FIELDS,
    columns="i8",
    refined_bits="f8",
    sample="i8",
    templates="i8",
    current="i8",
    cursor="i8",
)


class AttributeSearch(Search):
    """It counts occasions, where other searches count events."""

    turns = 6  # what it finds is missed by every event until then

    def __init__(self, model: Model, stream: Stream, corrector: Corrector) -> None:
        super().__init__(model, stream, _STATE)
        self._corrector, self._tables = corrector, corrector.tables
        self._templates = np.zeros(_MAX_TEMPLATES, _TEMPLATE)
        self._trials = Trials(self._tables)

    @property
    def seen(self) -> int:
        return int(self._tables.counts["recorded"][0])

    @property
    def capacity(self) -> int:
        return len(self._tables.occasions) - 1

    def has_changed(self) -> bool:
        return super().has_changed() or self.state["columns"] != len(self._corrector.columns.names)

    def step(self) -> int:
        if stage := self.state["stage"]:
            return (
                self._try() if stage == _TRYING else self._adopt() if stage == _ADOPTING else self._choose()
            )
        self._corrector.charge_rent()
        self.start_round()
        self.state["columns"] = len(self._corrector.columns.names)
        self._start_pass(_GLANCE_OCCASIONS)
        return STEP_WORK

    @property
    def _sample(self) -> int:
        return int(self.state["sample"])

    @property
    def _glancing(self) -> bool:
        return bool(self._sample < self._whole)

    @property
    def _whole(self) -> int:
        return int(self.state["stop"] - self.state["first"])

    def _partners(self) -> list[Term]:
        live = self._tables.slots[:TRIAL]
        terms = map(Term, *(live[field].ravel().tolist() for field in ("columns", "views", "ranges")))
        return [*dict.fromkeys(term for term in terms if term.view)][:_MAX_PARTNERS]

    def _start_pass(self, sample: int) -> None:
        state, numeric = self.state, self._corrector.columns.numeric
        tried = self._templates[: state["templates"] if state["stage"] else 0]
        best = tried[np.argsort(-tried["merit_bits"], kind="stable")[:_FINALISTS]]
        state["stage"], state["templates"], state["refined_bits"] = _CHOOSING, 0, 0.0
        state["sample"] = sample if 2 * sample < self._whole else self._whole
        bodies = self._tables.values[: len(numeric), : slots.kept_occasions(self._tables)]
        varied = np.flatnonzero(bodies.max(axis=1) & BODY != bodies.min(axis=1) & BODY).tolist()
        templates = list(first_templates(varied, numeric, paired=not self._glancing))
        if len(best):
            templates = [*map(AttributeTemplate.of, best), *templates[self.turn(_TURNS) :: _TURNS]]
        self._propose(templates)

    def _propose(self, templates: Iterable[AttributeTemplate]) -> None:
        count = int(self.state["templates"])
        words = self._templates.view(np.int64).reshape(_MAX_TEMPLATES, -1)[:, :_WORDS]
        live = self._tables.slots.view(np.int64).reshape(TRIAL + 1, -1)[:TRIAL, :_WORDS]
        listed = {*map(tuple, live.tolist()), *map(tuple, words[:count].tolist())}
        new = [row for row in dict.fromkeys(each.words() for each in templates) if row not in listed]
        added = slice(count, min(count + len(new), _MAX_TEMPLATES))
        self._templates[added] = 0
        words[added] = np.reshape(new, (-1, _WORDS))[: _MAX_TEMPLATES - count]
        self._templates["merit_bits"][added], self.state["templates"] = _UNTRIED, added.stop

    def _choose(self) -> int:
        """An adoption can only lower the others' merits, so only the best of them need be tried again."""
        merits = self._templates["merit_bits"][: self.state["templates"]]
        best = self.state["current"] = int(merits.argmax()) if len(merits) else 0
        merit, row = merits.max(initial=_SPENT), self._templates[best]
        needed = _GLANCE_BITS if self._glancing else max(_LOOK_BITS, slots.RENT_BITS * self._sample)
        if merit < needed / 2:
            self._finish_pass()
        elif not row["tried"]:
            ranked = np.argsort(-merits, kind="stable")
            ranked = ranked[~self._templates["tried"][ranked] & (merits[ranked] >= needed / 2)]
            self._trials.start(self._templates, ranked)
            self.state["stage"], self.state["cursor"] = _TRYING, self.state["stop"] - self._sample
            return _START_WORK
        elif not row["refined"] and merit > _PROGRESS * self.state["refined_bits"]:
            row["refined"], self.state["refined_bits"] = True, merit
            self._propose(
                neighbours(AttributeTemplate.of(row), self._corrector.columns.numeric, self._partners())
            )
            return STEP_WORK
        elif merit < needed:
            row["merit_bits"] = _SPENT
        elif slots.poorest(self._tables)[1] >= merit / self._sample:
            self._finish_pass()
        elif not row["views"].any() and not self._corrector.live:
            self._finish_pass()  # no column beats having none, so the scores stay as they were
        else:
            self.state["stage"], self.state["cursor"] = _ADOPTING, self.state["first"]
            slots.start_trial(self._tables, self._templates[best : best + 1])
        return 0

    def _finish_pass(self) -> None:
        if self._glancing:
            self._start_pass(self._sample * _GLANCE_GROWTH)
        else:
            self.state["stage"] = 0
            slots.clear(self._tables, TRIAL)
            self._corrector.rules.revise()

    def _try(self) -> int:
        state, trials = self.state, self._trials
        first, last, work = int(state["cursor"]), int(state["stop"]), trials.occasion_work
        stop = state["cursor"] = min(first + STEP_WORK // work, last)
        trials.run(first, stop)
        tried = self._sample - (last - stop)
        if stop == last or tried >= max(_FAIR_SHARE * self._sample, _FAIR_OCCASIONS):
            numbers, saved_bits = trials.end(all_of_them=stop == last)
            if len(numbers):
                ended = self._templates[numbers]
                prices = _TERM_BITS * (ended["views"] != 0).sum(axis=1) + _HABIT_BITS * (
                    ended["form"] == HABITS
                )
                self._templates["merit_bits"][numbers] = saved_bits - prices
                self._templates["tried"][numbers] = True
            if not trials.are_running:
                state["stage"] = _CHOOSING
        return (stop - first) * work

    def _adopt(self) -> int:
        """It goes on to the newest occasion, as the slot must have left its mark on them all."""
        state = self.state
        first = max(int(state["cursor"]), self.seen - self.capacity)
        stop = state["cursor"] = min(first + STEP_WORK // _BACKFILL_WORK, self.seen)
        backfill(self._tables, first, stop)
        if stop == self.seen:
            self._corrector.adopt_trial()
            state["stage"], state["refined_bits"], state["fruitless"] = _CHOOSING, 0.0, 0
            self._templates["tried"], self._templates["merit_bits"][state["current"]] = False, _SPENT
        return (stop - first) * _BACKFILL_WORK

    def workspace(self) -> Iterator[tuple[str, Array]]:
        if self.state["stage"]:
            yield "templates", self._templates[: self.state["templates"]]
        if self.state["stage"] == _TRYING:
            yield from self._trials.workspace()

    def save(self, name: str) -> Iterator[Chunk]:
        if self.seen:
            yield from super().save(name)

    def is_sound(self) -> bool:
        state, columns = self.state, len(self._corrector.columns.numeric)
        return bool(
            super().is_sound()
            and state["stage"] <= _TRYING
            and max(state["templates"], state["current"] + 1) <= _MAX_TEMPLATES
            and state["cursor"] <= self.seen
            and (not state["stage"] or 0 < state["sample"] <= state["stop"] - state["first"])
            and (state["stage"] != _TRYING or state["cursor"] <= state["stop"])
            and self._trials.are_sound(_MAX_TEMPLATES, columns)
            and (state["stage"] != _ADOPTING or self._tables.slots["form"][TRIAL])
            and slots.are_templates(self._templates, columns)
        )
