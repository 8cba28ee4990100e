"""The templates that an attribute slot may have, and the steps by which a search moves among them."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from reverie.substrate.compiled import Record
from reverie.substrate.engine.attributes.tables import (
    CHANGES,
    CONTEXTS,
    FORMS,
    HABITS,
    KEPT,
    LATEST,
    MAX_RANGES,
    RATES,
    RECENCY_WEIGHTS,
    TERMS,
    WEIGHTS,
)
from reverie.substrate.engine.attributes.values import FIRST_ATTRIBUTE

_FEW_RANGES, _FIRST_RANGES = 4, 10
_MAX_PAIRED = 8  # two attributes may say nothing alone, but pairs are too many to try unless these are few


class Term(NamedTuple):
    column: int
    view: int
    ranges: int


_NO_TERM = Term(0, 0, 0)


class AttributeTemplate(NamedTuple):
    form: int
    context: int
    pace: int
    terms: tuple[Term, ...]  # in order, so that equal templates compare equal

    @staticmethod
    def of(row: Record) -> "AttributeTemplate":
        form, context, pace, columns, views, ranges, *_ = row.item()
        terms = map(Term, columns.tolist(), views.tolist(), ranges.tolist())
        return AttributeTemplate(form, context, pace, tuple(term for term in terms if term.view))

    def words(self) -> tuple[int, ...]:
        """The numbers of TEMPLATE_FIELDS, in a row."""
        one, two, *_ = *self.terms, _NO_TERM, _NO_TERM
        return *self[:3], one.column, two.column, one.view, two.view, one.ranges, two.ranges

    def with_terms(self, *terms: Term) -> "AttributeTemplate":
        return self._replace(terms=tuple(sorted(set(terms))))


def first_templates(columns: list[int], numeric: Sequence[bool], paired: bool) -> Iterator[AttributeTemplate]:
    """A few for each of these columns. `numeric` is by column."""
    for column in columns:
        term = Term(column, KEPT, _FIRST_RANGES * numeric[column])
        yield AttributeTemplate(RECENCY_WEIGHTS, 0, 1, (term,))
        yield AttributeTemplate(WEIGHTS, 1, 1, (term,))
        if column >= FIRST_ATTRIBUTE:
            yield AttributeTemplate(HABITS, 1, 0, (Term(column, KEPT, 0),))
            yield AttributeTemplate(WEIGHTS, 1, 1, (Term(column, CHANGES, 0),))
    terms = [
        Term(column, KEPT, _FEW_RANGES * numeric[column]) for column in columns if column >= FIRST_ATTRIBUTE
    ]
    for pair in combinations(terms if paired and len(terms) <= _MAX_PAIRED else (), TERMS):
        yield AttributeTemplate(WEIGHTS, 1, 1, pair)


def _other_views(term: Term, numeric: bool) -> Iterator[Term]:
    for ranges in (0, _FEW_RANGES, _FIRST_RANGES, MAX_RANGES) if numeric else (0,):
        yield Term(term.column, KEPT if term.view == CHANGES else term.view, ranges)
    if term.column >= FIRST_ATTRIBUTE:
        yield Term(term.column, CHANGES, 0)
        if term.view != CHANGES:
            yield term._replace(view=LATEST if term.view == KEPT else KEPT)


def neighbours(
    template: AttributeTemplate, numeric: Sequence[bool], partners: Sequence[Term]
) -> Iterator[AttributeTemplate]:
    """Those that differ in one respect. `partners` are the terms that may be added."""
    for form in FORMS:
        yield template._replace(form=form, pace=template.pace * (form != HABITS))
    for context in range(CONTEXTS):
        yield template._replace(context=context)
    for pace in range(len(RATES)) if template.form != HABITS else ():
        yield template._replace(pace=pace)
    for term in template.terms:
        others = [other for other in template.terms if other != term]
        yield template.with_terms(*others)
        for viewed in _other_views(term, numeric[term.column]):
            yield template.with_terms(*others, viewed)
    for partner in partners if len(template.terms) < TERMS else ():
        yield template.with_terms(*template.terms, partner)
