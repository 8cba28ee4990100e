"""How a table's spans and logs are related: parents, requests, calls between services, and self times."""

import numpy as np

from reverie.clients.blocks import Integers, Link, Mask
from reverie.substrate import Events
from reverie.substrate.columns import Numbers
from reverie.substrate.meanings import INSTANCE, SERVICE, SPAN
from reverie.substrate.stream.texts import Texts, read

SENT = "~sent"  # 1 on a row that has gone on, and is only remembered
_DOUBLINGS = 12  # follow a chain of 4,096 parents; a longer one is taken for a loop


def numbers(events: Events, name: str) -> Numbers:
    column = events.attributes.get(name)
    return column if isinstance(column, np.ndarray) else np.full(len(events), np.nan)


def texts(events: Events, name: str) -> Texts:
    column = events.attributes.get(name)
    return column if isinstance(column, Texts) else Texts.repeat(None, "value", len(events))


class SpanTrees:
    """Each array has an item for each row. One that names another row has -1 for none."""

    def __init__(self, table: Events) -> None:
        assert table.times is not None
        self._table, rows = table, np.arange(len(table))
        self.sent, self.services = numbers(table, SENT) == 1, texts(table, SERVICE)
        self.processes = self.services.hashes ^ texts(table, INSTANCE).hashes >> np.uint64(1)
        self.ends, self.starts = table.times, table.times - numbers(table, Link.SECONDS)
        ids, parent_ids = numbers(table, Link.SPAN), numbers(table, Link.PARENT)
        self.is_span, self._names_parent = ~np.isnan(ids), ~np.isnan(parent_ids)
        self.is_log = self._names_parent & ~self.is_span
        self._parents, self.is_copy = self._find_parents(ids, parent_ids)
        parents, has_parent = self._parents, self._parents >= 0

        # A process that calls itself is entered again, but not one that has two server spans for a request.
        enters = numbers(table, Link.ENTERS) == 1
        crosses = (self.processes != self.processes[parents]) | (enters & ~enters[parents])
        self.is_entry = self.is_span & np.where(has_parent, crosses, enters | ~self._names_parent)
        is_top = self.is_entry | ~has_parent
        self.heads = np.where(is_top, rows, parents)  # the top of each row's tree within its process
        for _ in range(_DOUBLINGS):
            if (has_top := is_top[self.heads]).all():
                break
            self.heads = self.heads[self.heads]
        self.heads = np.where(has_top, self.heads, rows)
        self.is_whole = self._whole_requests()[self.heads]

        is_called = self.is_span & has_parent & (self.services.hashes != self.services.hashes[parents])
        self.callers, self.callees = np.where(is_called, parents, -1), np.full(len(table), -1)
        called = np.flatnonzero(is_called)
        self.callees[parents[called]] = called
        is_another = self.services.hashes[called] != self.services.hashes[self.callees[parents[called]]]
        self.callees[parents[called[is_another]]] = -1

    def _find_parents(self, ids: Numbers, parent_ids: Numbers) -> tuple[Integers, Mask]:
        """Also which spans are copies of another, as when a sender tries again."""
        parents, is_copy = np.full(len(ids), -1), np.zeros(len(ids), np.bool_)
        spans, children = np.flatnonzero(self.is_span), np.flatnonzero(self._names_parent)
        if not len(spans):
            return parents, is_copy
        keys = 2 * ids[spans].astype(np.int64) + self.sent[spans]  # one that waits comes first
        order = np.argsort(keys)
        spans, keys = spans[order], keys[order]
        is_copy[spans[1:]] = (keys[1:] == keys[:-1]) & (np.abs(np.diff(self.ends[spans])) < 1e-3)
        is_copy[spans[1:]] &= self.processes[spans[1:]] == self.processes[spans[:-1]]
        children = children[np.argsort(parent_ids[children])]  # as a search in order is much quicker
        found = spans[
            np.searchsorted(keys, 2 * parent_ids[children].astype(np.int64)).clip(max=len(spans) - 1)
        ]
        parents[children] = np.where(ids[found] == parent_ids[children], found, -1)
        return parents, is_copy

    def _whole_requests(self) -> Mask:
        """Not if a part has gone on alone, nor if a part of the same trace and process lacks its parent."""
        is_whole: Mask = self.is_entry.copy()
        is_whole[self.heads[self.sent]] = False
        if (is_orphan := self._names_parent & ~self.is_entry[self.heads]).any():
            visits = np.nan_to_num(numbers(self._table, Link.TRACE)).astype(np.uint64) ^ self.processes
            is_whole[is_whole] = ~np.isin(visits[is_whole], visits[is_orphan])
        return is_whole

    def still_needed(self, waits: Mask) -> Mask:
        """The rows that wait no more, but whose parent waits or has yet to come, or whose child waits."""
        needed: Mask = self._names_parent & ((self._parents < 0) | waits[self._parents])
        needed[self._parents[waits & (self._parents >= 0)]] = True
        return needed & ~waits & ~self.is_copy

    def self_seconds(self, wanted: Mask) -> Numbers:
        """For the spans that are wanted, the time in which none of their children ran."""
        seconds = numbers(self._table, Link.SECONDS)
        children = np.flatnonzero((self._parents >= 0) & wanted[self._parents] & ~np.isnan(self.starts))
        parents = self._parents[children]
        lengths, starts = (
            np.nan_to_num(seconds[parents]),
            np.nan_to_num(self.starts[children] - self.starts[parents]),
        )
        # What a client waits for lies within its wait, whatever the other host's clock says.
        is_call = texts(self._table, SPAN).hashes[parents] == read(["client"], "value").hashes[0]
        is_call &= self.is_entry[children] & (seconds[children] <= lengths)
        starts = np.where(is_call, starts.clip(0, lengths - seconds[children]), starts)
        # As shares of their parents, laid end to end, so that one running maximum serves them all.
        with np.errstate(invalid="ignore", divide="ignore"):
            begins, ends = (
                np.nan_to_num(np.array([starts, starts + seconds[children]]) / lengths).clip(0, 1)
                + 2 * parents
            )
        order = np.argsort(begins)
        begins, ends = begins[order], np.maximum.accumulate(ends[order])
        shares = ends - np.maximum(begins, np.append(0, ends[:-1]))
        covered = np.bincount(parents[order], shares, len(seconds))
        own: Numbers = (seconds * (1 - covered).clip(0)).round(9)
        return own
