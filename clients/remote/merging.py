"""Small calls that wait for one stream share a batch, and so one round trip and one write to disk."""

import threading
from collections import deque
from copy import copy
from dataclasses import replace
from itertools import accumulate

from reverie.substrate import Events, Scores
from reverie.substrate.batch import Batch

_MERGED_TOKENS = 2048  # far below a message's limits, so that the server learns all of them or none


def _kind(call: Batch) -> object:
    """What calls must agree in to give the same results together as apart. None: it goes alone."""
    if call.offset is not None or call.bookmark or call.other_bookmarks or not len(call):
        return None
    events = call.events
    return (
        (call.learn, call.normal, call.top_k, call.forecast, call.writer),
        (events.keys is None, events.lines is None, events.times is None, events.files is None),
        events.source if isinstance(events.source, str) else None,
        [(name, type(values)) for name, values in events.attributes.items()],
    )


class MergedCalls:
    """One call, or several in a row. Whichever of their callers has the stream sends them all."""

    def __init__(self, kind: object) -> None:
        self.kind = kind
        self.size = 0
        self.waiting: dict[Batch, None] = {}  # the calls whose callers are still there, in order
        self.batch: Batch | None = None  # from when it is first sent. Its offset stays for a resend
        self.outcome: Scores | Exception | None = None
        self._starts: dict[Batch, int] = {}

    def seal(self) -> Batch:
        if self.batch is None:
            calls = list(self.waiting)
            self._starts = dict(zip(calls, accumulate(map(len, calls), initial=0), strict=False))
            joined = Events.join([call.events for call in calls])
            self.batch = calls[0] if len(calls) == 1 else replace(calls[0], events=joined)
        return self.batch

    def scores_of(self, call: Batch) -> Scores:
        assert self.outcome is not None
        is_alone, start = len(self._starts) == 1, self._starts[call]
        if isinstance(self.outcome, Exception):
            raise self.outcome if is_alone else copy(self.outcome)
        return self.outcome if is_alone else self.outcome[start : start + len(call)]


class WaitingCalls:
    """The calls to one substrate, in the order in which they began."""

    def __init__(self) -> None:
        self._groups: deque[MergedCalls] = deque()
        self._lock = threading.Lock()

    def add(self, call: Batch) -> MergedCalls:
        kind, size = _kind(call), len(call) * max(call.top_k, 1)
        with self._lock:
            last = self._groups[-1] if self._groups and self._groups[-1].batch is None else None
            if not (last and kind and last.kind == kind and last.size + size <= _MERGED_TOKENS):
                self._groups.append(last := MergedCalls(kind))
            last.waiting[call] = None
            last.size += size
            return last

    def first(self) -> tuple[MergedCalls, Batch]:
        """The earliest that has a caller and no outcome. No call joins it from now on."""
        with self._lock:
            group = next(group for group in self._groups if group.waiting and group.outcome is None)
            return group, group.seal()

    def remove(self, group: MergedCalls, call: Batch) -> None:
        """Its caller has the outcome, or has given up."""
        with self._lock:
            del group.waiting[call]
            if not group.waiting:
                self._groups.remove(group)
