"""Gives joined spans and logs what they owe to each other, and makes each whole request a key."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Integers, Link, Mask, named_keys, or_else
from reverie.clients.transforms.endings import with_ends
from reverie.clients.transforms.span_trees import SpanTrees, numbers, texts
from reverie.substrate import Events
from reverie.substrate.columns import Attribute, Numbers
from reverie.substrate.meanings import (
    CALLEE,
    CALLER,
    DURATION,
    INSTANCE,
    ROUTE,
    SERVICE,
    SPAN,
    TENANT,
    TRACE_ID,
)
from reverie.substrate.stream.texts import Texts, read
from reverie.substrate.tokens import Column

_MAX_REMEMBERED = 10_000  # processes that log, and operations that call
_OF_ENDS = INSTANCE, ROUTE, SERVICE, SPAN


class Habits:
    """What earlier requests tell about one that lacks a part."""

    def __init__(self) -> None:
        self._logged_at: dict[int, float] = {}  # by process: the time of its last log that named a span
        self._logs: dict[int, bool] = {}  # by operation: whether most of its requests have a log
        self._callees: dict[int, str | None] = {}  # by operation; None if it has several

    def learn(self, table: Events, trees: SpanTrees) -> None:
        for remembered in self._logged_at, self._logs, self._callees:
            if len(remembered) > _MAX_REMEMBERED:
                remembered.clear()
        logs, operations = np.flatnonzero(trees.is_log), _operations(table)
        processes, which = np.unique(trees.processes[logs], return_inverse=True)
        latest = np.full(len(processes), -np.inf)
        np.fmax.at(latest, which, trees.ends[logs])
        for process, time in zip(processes.tolist(), latest.tolist(), strict=True):
            self._logged_at[process] = max(time, self._logged_at.get(process, time))

        if len(logs):
            entries = np.flatnonzero(trees.is_entry & ~trees.sent)
            entries = entries[self._have_had_logs(trees, entries)]
            served, which = np.unique(operations[entries], return_inverse=True)
            shares = np.bincount(which, np.isin(entries, trees.heads[logs])) / np.bincount(which)
            self._logs.update(zip(served.tolist(), (shares > 0.5).tolist(), strict=True))

        calls = np.flatnonzero((trees.callees >= 0) & ~np.isnan(numbers(table, Link.ADDRESS)) & ~trees.sent)
        made, firsts, which = np.unique(operations[calls], True, True)
        callees = trees.services[trees.callees[calls]]
        differs = np.bincount(which, callees.hashes != callees.hashes[firsts][which]) > 0
        self._callees.update(zip(made.tolist(), _at(callees, np.where(differs, -1, firsts)), strict=True))

    def _have_had_logs(self, trees: SpanTrees, entries: Integers) -> Mask:
        """Whether the logs of their process have got as far as they."""
        logged_at = _looked_up(self._logged_at, trees.processes[entries], -np.inf)
        have_had: Mask = logged_at >= trees.starts[entries]
        return have_had

    def await_logs(self, table: Events, trees: SpanTrees, among: Mask) -> Mask:
        """Those of these entries that usually have logs, and whose logs have yet to come."""
        awaits, entries = np.zeros(len(table), np.bool_), np.flatnonzero(among & trees.is_entry)
        if self._logs and len(entries):
            usually = _looked_up(self._logs, _operations(table)[entries], False)
            awaits[entries] = usually & ~self._have_had_logs(trees, entries)
        return awaits

    def usual_callees(self, events: Events, chosen: Mask) -> Texts:
        operations, which = np.unique(_operations(events)[chosen], return_inverse=True)
        indexes = np.full(len(events), -1)
        indexes[chosen] = which
        return _at(read([self._callees.get(each) for each in operations.tolist()], "value"), indexes)


class Going(NamedTuple):
    """Which rows of a table go on now."""

    goes: Mask
    is_hasty: Mask  # it could not wait for the rest of its trace
    was_late: Mask  # it came in a backlog, as the rest may


class RequestEvents:
    """For the rows of a table that go on together."""

    def __init__(self, table: Events, trees: SpanTrees, habits: Habits, going: Going) -> None:
        self._table, self._trees, self._habits, self._is_hasty = table, trees, habits, going.is_hasty
        awaits_logs = habits.await_logs(table, trees, going.is_hasty | going.was_late)
        self._is_whole = trees.is_whole & ~awaits_logs[trees.heads]
        self._seconds = trees.self_seconds(going.goes)

    def of(self, rows: Integers) -> Events:
        """These rows as a substrate takes them."""
        table, trees, events = self._table, self._trees, self._table[rows]
        heads, is_span, is_entry = trees.heads[rows], trees.is_span[rows], trees.is_entry[rows]
        own, seconds = events.attributes, self._add_calls(events, rows)
        own[DURATION] = np.where(is_span, seconds, numbers(events, DURATION))
        kinds = np.select([~is_span, is_entry, trees.callees[rows] >= 0], [-1, 0, 1], 2)
        guessed = read(Column(["server", "client", "internal"], kinds), "value")
        own[SPAN] = or_else(texts(events, SPAN), guessed)
        entries = np.where(trees.is_entry[heads], heads, -1)
        routes = _where(is_entry | ~is_span, texts(events, ROUTE))  # another span's is a guess from its name
        own[ROUTE] = or_else(_at(texts(table, ROUTE), entries), routes)
        own[TENANT] = or_else(texts(events, TENANT), _at(texts(table, TENANT), entries))

        is_keyed = self._is_whole[rows] & ~named_keys(events)  # as by --key-pattern
        keys = _at(texts(table, Link.KEY), np.where(is_keyed, heads, -1))
        return with_ends(as_learned(events, keys), is_keyed & is_entry, _OF_ENDS)

    def _add_calls(self, events: Events, rows: Integers) -> Numbers:
        """A call whose other half has not come goes where it went before. Returns the self times."""
        trees, addresses = self._trees, numbers(events, Link.ADDRESS)
        usual = self._habits.usual_callees(events, (trees.callees[rows] < 0) & ~np.isnan(addresses))
        callees = or_else(_at(trees.services, trees.callees[rows]), usual)
        events.attributes |= {CALLER: _at(trees.services, trees.callers[rows]), CALLEE: callees}
        events.tokens = _with_callees(events.tokens, callees, ~callees.ends & (addresses != Link.NAMED))
        # The callee's time is in it, and may yet have been told.
        return np.where(self._is_hasty[rows] & ~usual.ends, np.nan, self._seconds[rows])


def as_learned(events: Events, keys: Texts | None = None) -> Events:
    """Without their links. Each OTLP event's source is its service, which is its key if it has no other."""
    sources = or_else(_where(numbers(events, Link.IS_OTLP) == 1, texts(events, SERVICE)), events.sources)
    attributes = {name: column for name, column in events.attributes.items() if name[0] != "~"}
    links = texts(events, Link.KEY)
    if (has_trace := ~links.ends & (True if keys is None else keys.ends)).any():
        traces = read([link.partition("/")[0] for link in links[has_trace]], "value")
        attributes[TRACE_ID] = _at(traces, np.where(has_trace, np.cumsum(has_trace) - 1, -1))
    keys = sources if keys is None else or_else(keys, sources)
    if events.keys is not None and (is_named := named_keys(events)).any():
        keys = or_else(_where(is_named, events.keys), keys)
    known = {name: column for name, column in sorted(attributes.items()) if not _is_blank(column)}
    return replace(events, keys=keys, source=sources, files=events.places, attributes=known)


def _is_blank(column: Attribute) -> bool:
    return bool((column.ends if isinstance(column, Texts) else np.isnan(column)).all())


def _at(values: Texts, places: Integers) -> Texts:
    """Missing at -1."""
    chosen: Texts = Texts.join([values, read([None], "value")])[places]
    return chosen


def _where(chosen: Mask, values: Texts) -> Texts:
    return _at(values, np.where(chosen, np.arange(len(values)), -1))


def _looked_up(table: dict[int, Any], keys: NDArray[np.uint64], otherwise: object) -> NDArray[Any]:
    different, which = np.unique(keys, return_inverse=True)
    return np.array([table.get(key, otherwise) for key in different.tolist()])[which]


def _operations(events: Events) -> NDArray[np.uint64]:
    addresses = np.nan_to_num(numbers(events, Link.ADDRESS)).astype(np.int64).view(np.uint64)
    operations: NDArray[np.uint64] = events.tokens.hashes ^ texts(events, SERVICE).hashes >> np.uint64(1)
    return operations ^ addresses


def _with_callees(tokens: Texts, callees: Texts, chosen: Mask) -> Texts:
    if not len(at := np.flatnonzero(chosen)):
        return tokens
    _, firsts, which = np.unique(tokens.hashes[at] ^ callees.hashes[at] >> np.uint64(1), True, True)
    named = read([f"{tokens[each]} {callees[each]}" for each in at[firsts].tolist()], "token")
    places = np.arange(len(tokens))
    places[at] = len(tokens) + which
    joined: Texts = Texts.join([tokens, named])[places]
    return joined
