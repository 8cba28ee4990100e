"""Joins spans and logs into requests, each of which becomes a key.

A request is the work of one process: an entry span, the spans inside it, and the logs that name any of them.
Its parts come in any order, so all events wait here, and then go on in order of time.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import Integers, Link, Mask, named_keys
from reverie.clients.transforms.request_events import Going, Habits, RequestEvents, as_learned
from reverie.clients.transforms.span_trees import SENT, SpanTrees, numbers
from reverie.substrate import Events
from reverie.substrate.columns import Numbers
from reverie.substrate.meanings import INSTANCE, SERVICE, SPAN
from reverie.substrate.stream.texts import Texts

HOLD_SECONDS = 10.0  # OpenTelemetry's SDKs send their spans every 5 s
LEAST_HOLD_SECONDS = 3.0  # for an event that comes late
MAX_HELD = 160_000
MAX_TRACED = 8192  # spans and logs that have gone on, and are remembered for a relative that has yet to
BLOCK_EVENTS = 24_000
_ROUND_SECONDS = 0.5
_TRACED_SECONDS = 600.0

# Further columns of the events that wait.
NUMBER = "~number"  # counts them as they come
_ORDER = "~order"  # their time, or else that of the one before
_DUE = "~due"  # by the wall clock
_REMEMBERED = SERVICE, INSTANCE, SPAN  # of one that has gone on, beside its links


class Requests:
    """`now` is always the wall clock's time, or infinity for an input that is not live."""

    def __init__(self) -> None:
        self.next_number = 0
        self.count = 0  # of the events that wait
        self._parts: list[Events] = []
        self._first_due = self._round_at = np.inf
        self._last_order = 0.0
        self._habits = Habits()

    @property
    def table(self) -> Events | None:
        """All that waits or is remembered."""
        self._parts = [Events.join(self._parts)] if self._parts else []
        return self._parts[0] if self._parts else None

    def clear(self) -> None:
        """Once nothing waits: drops what is remembered too."""
        self._parts = []

    @property
    def waiting_since(self) -> float:
        return self._first_due - HOLD_SECONDS

    def must_hold(self, events: Events) -> bool:
        """Only spans and their logs need to wait, but nothing may overtake them. A vast block is cut here."""
        are_linked = not np.isnan([numbers(events, Link.SPAN), numbers(events, Link.PARENT)]).all()
        return are_linked or bool(self.count) or len(events) > 2 * BLOCK_EVENTS

    def add(self, events: Events, now: float) -> Events:
        """Returns them as `resume` takes them."""
        times = np.full(len(events), np.nan) if events.times is None else events.times
        own = {
            NUMBER: np.arange(len(events), dtype=np.float64) + self.next_number,
            _ORDER: self._order(events),
        }
        events = replace(events, times=times, attributes=events.attributes | own)
        self.next_number += len(events)
        self.resume(events, now)
        return events

    def unheld(self, events: Events) -> Events:
        """Those that need not wait, as a substrate takes them. A batch has one sender's after another's."""
        order = self._order(events)
        return as_learned(events[np.argsort(order, kind="stable")] if (np.diff(order) < 0).any() else events)

    def _order(self, events: Events) -> Numbers:
        """Their times, except that one with none follows the one before, and a key keeps its own order."""
        times = np.full(len(events), np.nan) if events.times is None else events.times
        rising = np.fmax.accumulate(times)
        order = np.where(np.isnan(times) | named_keys(events), rising, times)
        order[np.isnan(order)] = self._last_order
        self._last_order = float(order[-1])
        return order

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

    def release(
        self, now: float, everything: bool = False, stops: Collection[int] = ()
    ) -> Iterator[tuple[Events, Integers]]:
        """Blocks of the events whose time has come, each with the numbers of those that wait no more.

        A block ends after each event whose number is among the `stops`.
        """
        is_time = self._first_due <= now < np.inf and abs(now - self._round_at) >= _ROUND_SECONDS
        if not (self.count and (everything or is_time or self.count > MAX_HELD)) or not (table := self.table):
            return
        self._round_at, trees = now, SpanTrees(table)
        self._habits.learn(table, trees)
        # A request goes on as a whole, at the time of its entry.
        leaders = np.where(trees.sent[trees.heads], np.arange(len(table)), trees.heads)
        order, due, number = (numbers(table, name)[leaders] for name in (_ORDER, _DUE, NUMBER))
        has_waited = (due <= now) & (now < np.inf)
        goes = has_waited | everything
        if (waits := ~(goes | trees.sent)).sum() > MAX_HELD:
            kept = MAX_HELD * 5 // 8
            goes |= order <= np.partition(order[waits], -kept)[-kept]
            goes |= number < self.next_number - 2 * MAX_HELD  # its time is far ahead
        goes &= ~trees.sent

        is_hasty = ~has_waited & (order > np.max(order, where=~trees.sent, initial=-np.inf) - HOLD_SECONDS)
        rows = np.flatnonzero(goes & ~trees.is_copy)
        within = numbers(table, _ORDER)[rows], leaders[rows] == rows  # by time, but with the entry last
        rows = rows[np.lexsort((*within, number[rows], order[rows]))]
        done, copies = numbers(table, NUMBER).astype(np.int64), np.flatnonzero(goes & trees.is_copy)
        self._keep(table, trees, goes, due)
        was_late = has_waited & (due - order > HOLD_SECONDS + 1)
        made = RequestEvents(table, trees, self._habits, Going(goes, is_hasty, was_late))
        for part in _blocks(rows, leaders[rows], np.isin(done[rows], list(stops))):
            yield made.of(part), done[np.append(part, copies)]

    def _keep(self, table: Events, trees: SpanTrees, goes: Mask, due: Numbers) -> None:
        waits, order = ~(goes | trees.sent), numbers(table, _ORDER)
        traced = np.flatnonzero(trees.still_needed(waits) & (order > self._last_order - _TRACED_SECONDS))
        traced = traced[np.argsort(numbers(table, NUMBER)[traced])[-MAX_TRACED:]]
        names = (
            name for name in table.attributes if name in _REMEMBERED or (name[0] == "~" and name != Link.KEY)
        )
        attributes = {name: table.attributes[name][traced] for name in names} | {SENT: np.ones(len(traced))}
        gone = Events(Texts.repeat("", "token", len(traced)), times=trees.ends[traced], attributes=attributes)
        self._parts = [part.compact() for part in (table[np.flatnonzero(waits)], gone) if len(part)]
        self.count, self._first_due = int(waits.sum()), float(due.min(where=waits, initial=np.inf))


def _blocks(rows: Integers, leaders: Integers, is_stop: Mask) -> list[Integers]:
    """They are cut only between requests."""
    starts = np.append(np.flatnonzero(np.diff(leaders)) + 1, len(rows))
    wanted = np.append(np.arange(BLOCK_EVENTS, len(rows), BLOCK_EVENTS), np.flatnonzero(is_stop) + 1)
    return [part for part in np.split(rows, np.unique(starts[np.searchsorted(starts, wanted)])) if len(part)]
