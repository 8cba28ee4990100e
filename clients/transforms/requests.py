"""Joins spans and logs into requests, each of which becomes a key.

A request is the work of one process: an entry span, the spans inside it, and the logs that name any of them.
Its parts come in any order, so all events wait here, and then go on in order of time.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import Integers, Link, Mask, named_keys, or_else
from reverie.clients.transforms.span_trees import SENT, SpanTrees, numbers, texts
from reverie.substrate import END, Events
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

HOLD_SECONDS = 10.0  # OpenTelemetry's SDKs send their spans every 5 s
LEAST_HOLD_SECONDS = 3.0  # for an event that comes late
MAX_HELD = 160_000
MAX_TRACED = 8192  # spans and logs that have gone on, and are remembered for a relative that has yet to
BLOCK_EVENTS = 24_000
_ROUND_SECONDS = 0.5
_TRACED_SECONDS = 600.0
_MAX_REMEMBERED = 10_000  # processes that log, and operations that call

# Further columns of the events that wait.
NUMBER = "~number"  # counts them as they come
_ORDER = "~order"  # their time, or else that of the one before
_DUE = "~due"  # by the wall clock
_REMEMBERED = SERVICE, INSTANCE, SPAN  # of one that has gone on, beside its links
_OF_ENDS = INSTANCE, ROUTE, SERVICE, SPAN


class Requests:
    """`now` is always the wall clock's time, or infinity for an input that is not live."""

    def __init__(self) -> None:
        self.next_number = 0
        self.count = 0  # of the events that wait
        self._parts: list[Events] = []
        self._first_due = self._round_at = np.inf
        self._last_order = 0.0
        self._logged_at: dict[int, float] = {}  # by process: the time of its last log that named a span
        self._callees: dict[int, str] = {}  # by service and token

    @property
    def table(self) -> Events | None:
        """All that waits or is remembered."""
        self._parts = [Events.join(self._parts)] if self._parts else []
        return self._parts[0] if self._parts else None

    @property
    def waiting_since(self) -> float:
        return self._first_due - HOLD_SECONDS

    def must_hold(self, events: Events) -> bool:
        """Only spans and their logs need to wait, but nothing may overtake them. A vast block is cut here."""
        if not len(events) or Link.IS_OTLP not in events.attributes:
            return bool(len(events) and self.count)
        return (
            bool(self.count)
            or len(events) > 2 * BLOCK_EVENTS
            or not np.isnan([numbers(events, Link.SPAN), numbers(events, Link.PARENT)]).all()
        )

    def add(self, events: Events, now: float) -> Events:
        """Returns them as `resume` takes them."""
        times = np.full(len(events), np.nan) if events.times is None else events.times
        rising = np.fmax.accumulate(np.append(times[0] if times[0] == times[0] else self._last_order, times))[
            1:
        ]
        order = np.where(np.isnan(times) | named_keys(events), rising, times)  # a key keeps its own order
        self._last_order = float(order[-1])
        own = {NUMBER: np.arange(len(events), dtype=np.float64) + self.next_number, _ORDER: order}
        events = replace(events, times=times, attributes=events.attributes | own)
        self.next_number += len(events)
        self.resume(events, now)
        return events

    def resume(self, events: Events, now: float) -> None:
        """Takes back what an earlier run held."""
        order, waits = numbers(events, _ORDER), numbers(events, SENT) != 1
        is_recent = (order <= now) & (
            order >= now - HOLD_SECONDS + LEAST_HOLD_SECONDS
        )  # so its clock is right
        due = np.where(is_recent, order, now) + HOLD_SECONDS
        self._parts.append(replace(events, attributes=events.attributes | {_DUE: due}))
        self._first_due = min(self._first_due, float(due.min(where=waits, initial=np.inf)))
        self.count += int(waits.sum())

    def release(self, now: float, everything: bool = False) -> Iterator[tuple[Events, Integers]]:
        """Blocks of the events whose time has come, each with the numbers of those that wait no more."""
        is_time = self._first_due <= now < np.inf and abs(now - self._round_at) >= _ROUND_SECONDS
        if not (self.count and (everything or is_time or self.count > MAX_HELD)) or not (table := self.table):
            return
        self._round_at, trees = now, SpanTrees(table)
        self._learn_from(table, trees)
        # A request goes on as a whole, at the time of its entry.
        leaders = np.where(trees.sent[trees.heads], np.arange(len(table)), trees.heads)
        order, due, number = (numbers(table, name)[leaders] for name in (_ORDER, _DUE, NUMBER))
        has_waited = (due <= now) & (now < np.inf)
        goes = has_waited | everything
        if (waits := ~(goes | trees.sent)).sum() > MAX_HELD:
            kept = MAX_HELD * 5 // 8
            goes |= (order <= np.partition(order[waits], -kept)[-kept]) | (
                number < self.next_number - 2 * MAX_HELD
            )
        goes &= ~trees.sent

        is_hasty = ~has_waited & (order > np.max(order, where=~trees.sent, initial=-np.inf) - HOLD_SECONDS)
        rows = np.flatnonzero(goes & ~trees.is_copy)
        rows = rows[
            np.lexsort((numbers(table, _ORDER)[rows], leaders[rows] == rows, number[rows], order[rows]))
        ]
        done, copies = numbers(table, NUMBER).astype(np.int64), np.flatnonzero(goes & trees.is_copy)
        self._keep(table, trees, goes, due)
        is_keyed = trees.is_whole & ~self._may_lack_logs(table, trees, is_hasty)
        seconds = trees.self_seconds(goes)
        for part in _whole_requests(rows, leaders[rows]):
            events = self._finished(table, trees, part, is_keyed[part], seconds[part], is_hasty[part])
            yield events, done[np.append(part, copies)]

    def _keep(self, table: Events, trees: SpanTrees, goes: Mask, due: Numbers) -> None:
        waits, order = ~(goes | trees.sent), numbers(table, _ORDER)
        traced = np.flatnonzero(trees.still_needed(waits) & (order > self._last_order - _TRACED_SECONDS))
        traced = traced[np.argsort(numbers(table, NUMBER)[traced])[-MAX_TRACED:]]
        names = (
            name for name in table.attributes if name in _REMEMBERED or (name[0] == "~" and name != Link.KEY)
        )
        attributes = {name: table.attributes[name][traced] for name in names} | {SENT: np.ones(len(traced))}
        gone = Events(Texts.repeat("", "token", len(traced)), times=trees.ends[traced], attributes=attributes)
        self._parts = [_compact(part) for part in (table[np.flatnonzero(waits)], gone) if len(part)]
        self.count, self._first_due = int(waits.sum()), float(due.min(where=waits, initial=np.inf))

    def _learn_from(self, table: Events, trees: SpanTrees) -> None:
        for remembered in self._logged_at, self._callees:
            if len(remembered) > _MAX_REMEMBERED:
                remembered.clear()
        logs = np.flatnonzero(trees.is_log)
        processes, which = np.unique(trees.processes[logs], return_inverse=True)
        latest = np.full(len(processes), -np.inf)
        np.fmax.at(latest, which, trees.ends[logs])
        for process, time in zip(processes.tolist(), latest.tolist(), strict=True):
            self._logged_at[process] = max(time, self._logged_at.get(process, time))
        calls = np.flatnonzero((trees.callees >= 0) & (numbers(table, Link.NAMES_PEER) == 1) & ~trees.sent)
        operations, firsts = np.unique(_operations(table)[calls], return_index=True)
        self._callees.update(
            zip(operations.tolist(), trees.services[trees.callees[calls[firsts]]], strict=True)
        )

    def _may_lack_logs(self, table: Events, trees: SpanTrees, is_hasty: Mask) -> Mask:
        """Requests that could not wait, of a process whose logs have not got as far."""
        lacks = np.zeros(len(table), np.bool_)
        if self._logged_at and len(entries := np.flatnonzero(is_hasty & trees.is_entry)):
            processes, which = np.unique(trees.processes[entries], return_inverse=True)
            logged_at = np.array([self._logged_at.get(each, np.inf) for each in processes.tolist()])
            lacks[entries] = logged_at[which] < trees.starts[entries]
        return lacks[trees.heads]

    def _finished(
        self,
        table: Events,
        trees: SpanTrees,
        rows: Integers,
        is_keyed: Mask,
        seconds: Numbers,
        is_hasty: Mask,
    ) -> Events:
        """These rows as a substrate takes them, with END after each request that is a key."""
        events, heads, is_span = table[rows], trees.heads[rows], trees.is_span[rows]
        is_entry, own = trees.is_entry[rows], events.attributes
        own[CALLER], own[CALLEE] = (
            _at(trees.services, each[rows]) for each in (trees.callers, trees.callees)
        )
        is_unnamed = (trees.callees[rows] >= 0) & (numbers(events, Link.NAMES_PEER) == 0)
        events.tokens = _with_callees(events.tokens, texts(events, CALLEE), is_unnamed)
        # A call whose other half has not come goes where it went before. Its time then includes the callee's.
        if self._callees and len(lone := np.flatnonzero(is_span & (trees.callees[rows] < 0))):
            operations, which = np.unique(_operations(events)[lone], return_inverse=True)
            indexes = np.full(len(rows), -1)
            indexes[lone] = which
            usual = read(Column([self._callees.get(each) for each in operations.tolist()], indexes), "value")  # type: ignore[misc]
            own[CALLEE] = or_else(texts(events, CALLEE), usual)
            seconds = np.where(is_hasty & ~usual.ends, np.nan, seconds)
        own[DURATION] = np.where(is_span, seconds, numbers(events, DURATION))
        kinds = np.select([~is_span, is_entry, trees.callees[rows] >= 0], [-1, 0, 1], 2)
        own[SPAN] = or_else(
            texts(events, SPAN), read(Column(["server", "client", "internal"], kinds), "value")
        )
        # A span that is no entry has a route only by its name.
        routes = _at(texts(events, ROUTE), np.where(is_span & ~is_entry, -1, np.arange(len(rows))))
        entries = np.where(trees.is_entry[heads], heads, -1)
        own[ROUTE] = or_else(_at(texts(table, ROUTE), entries), routes)
        own[TENANT] = or_else(texts(events, TENANT), _at(texts(table, TENANT), entries))

        is_keyed = is_keyed & ~named_keys(events)  # as by --key-pattern
        events = as_learned(events, _at(texts(table, Link.KEY), np.where(is_keyed, heads, -1)))
        closes = is_keyed & is_entry
        places = np.repeat(np.arange(len(rows)), 1 + closes)
        is_end = np.append(False, places[1:] == places[:-1])
        events, apart = events[places], np.where(is_end, -1, np.arange(len(places)))
        events.tokens = Texts.join([events.tokens, read([END], "token")])[apart]
        for name, column in events.attributes.items():
            if name not in _OF_ENDS:
                events.attributes[name] = (
                    _at(column, apart) if isinstance(column, Texts) else np.where(is_end, np.nan, column)
                )
        return events


def as_learned(events: Events, keys: Texts | None = None) -> Events:
    """Without their links. Each OTLP event's source is its service, which is its key if it has no other."""
    is_named, services, links = named_keys(events), texts(events, SERVICE), texts(events, Link.KEY)
    is_otlp = (numbers(events, Link.IS_OTLP) == 1) & ~services.ends
    sources = or_else(_at(services, np.where(is_otlp, np.arange(len(events)), -1)), events.sources)
    has_trace = ~links.ends & (True if keys is None else keys.ends)
    attributes: dict[str, Attribute] = {
        name: each for name, each in events.attributes.items() if name[0] != "~"
    }
    if has_trace.any():
        traces = read([link.partition("/")[0] for link in links[np.flatnonzero(has_trace)]], "value")
        attributes[TRACE_ID] = _at(traces, np.where(has_trace, np.cumsum(has_trace) - 1, -1))
    keys = sources if keys is None else or_else(keys, sources)
    if events.keys is not None and is_named.any():
        keys = or_else(_at(events.keys, np.where(is_named, np.arange(len(events)), -1)), keys)
    known = {name: each for name, each in sorted(attributes.items()) if not _is_blank(each)}
    return replace(events, keys=keys, source=sources, files=events.places, attributes=known)


def _is_blank(column: Attribute) -> bool:
    return bool((column.ends if isinstance(column, Texts) else np.isnan(column)).all())


def _at(values: Texts, places: Integers) -> Texts:
    """Missing at -1."""
    chosen: Texts = Texts.join([values, read([None], "value")])[places]
    return chosen


def _operations(events: Events) -> np.ndarray:
    return events.tokens.hashes ^ texts(events, SERVICE).hashes >> np.uint64(1)


def _with_callees(tokens: Texts, callees: Texts, chosen: Mask) -> Texts:
    if not len(at := np.flatnonzero(chosen)):
        return tokens
    pairs = tokens.hashes[at] ^ callees.hashes[at] >> np.uint64(1)
    _, firsts, which = np.unique(pairs, return_index=True, return_inverse=True)
    named = read([f"{tokens[each]} {callees[each]}" for each in at[firsts].tolist()], "token")
    places = np.arange(len(tokens))
    places[at] = len(tokens) + which
    joined: Texts = Texts.join([tokens, named])[places]
    return joined


def _whole_requests(rows: Integers, leaders: Integers) -> Iterator[Integers]:
    starts, start = np.append(np.flatnonzero(np.diff(leaders)) + 1, len(rows)), 0
    while start < len(rows):
        stop = int(starts[min(np.searchsorted(starts, start + BLOCK_EVENTS), len(starts) - 1)])
        yield rows[start:stop]
        start = stop


def _compact(events: Events) -> Events:
    """As `Events.compact`, but without sorting."""
    columns = events.columns()
    for name, column in columns.items():
        if isinstance(column, Texts):
            is_used = np.zeros(len(column.items), np.bool_)
            is_used[column.indexes] = True
            items = [column.items[at] for at in np.flatnonzero(is_used).tolist()]
            columns[name] = Texts(
                items, (np.cumsum(is_used, dtype=np.int32) - 1)[column.indexes], column.hashes
            )
    return replace(events, **Events.fields_of(columns))
