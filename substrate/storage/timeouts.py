"""Ends the keys of a substrate that has a key time-out: when it runs out, or sooner if room is short."""

from collections import deque

from reverie.substrate import Substrate
from reverie.substrate.batch import Batch
from reverie.substrate.compiled import Array
from reverie.substrate.events import Events
from reverie.substrate.results import Scores
from reverie.substrate.stream import absent
from reverie.substrate.stream.stream import Stream
from reverie.substrate.tokens import END

Ended = tuple[Events, Scores]


class QuietTimer:
    """Marks are not stored, so time that the substrate was not open does not count."""

    def __init__(self, now: float, position: int) -> None:
        self.marks = deque([(now, position)])  # (time, position), oldest first

    def quiet_since(self, now: float, position: int, timeout_seconds: float) -> int | None:
        """A position such that every earlier token is older than the timeout; None if there is no new one."""
        if not self.marks or now - self.marks[-1][0] >= timeout_seconds / 1000:
            self.marks.append((now, position))
        found = None
        while self.marks and now - self.marks[0][0] >= timeout_seconds:
            _, found = self.marks.popleft()
        return found


def ends_of(stream: Stream, rows: Array) -> list[Batch]:
    """An END for each of these keys, to be observed as its last event was."""
    contexts, batches = stream.tables.contexts, []
    unlearned, normal = contexts["unlearned"][rows], contexts["normal"][rows]
    for is_learned, is_normal in (True, True), (True, False), (False, True), (False, False):
        chosen = rows[(unlearned != is_learned) & (normal == is_normal)]
        if keys := stream.keys.names(chosen):
            batches.append(Batch(Events.of([END] * len(keys), keys), is_learned, is_normal))
    return batches


class EarlyEnds:
    """Ends keys that are surely over, before others would push them out with no verdict.

    It looks at fixed positions, so a replay of the journal ends the same keys, however it is batched.
    """

    def __init__(self) -> None:
        self._unreported: deque[Ended] = deque()

    def take(self) -> list[Ended]:
        taken, self._unreported = self._unreported, deque()
        return list(taken)

    def observe(self, substrate: Substrate, batch: Batch) -> Scores:
        stream, start = substrate.stream, 0
        period, parts = stream.keys.check_period, list[Scores]()
        while True:
            if start < len(batch) and stream.position % period == 0 and stream.keys.room() < period:
                self._make_room(substrate)
            # No look up to this position could find room short.
            safe_until = stream.position + max(stream.keys.room() - period, 0)
            stop = start + (safe_until // period + 1) * period - stream.position
            if not start and stop >= len(batch):
                return substrate.apply(batch)
            parts.append(substrate.apply(batch.part(start, stop)))
            if (start := stop) >= len(batch):
                return Scores.join(parts)

    def _make_room(self, substrate: Substrate) -> None:
        stream = substrate.stream
        if not len(rows := stream.keys.rows_to_end()):
            return
        hashes = stream.tables.keys.rows["hash"][rows]
        self._unreported += [(ends.events, substrate.apply(ends)) for ends in ends_of(stream, rows)]
        stream.keys.note_absent(hashes, absent.ENDED)
        while sum(len(ends) for ends, _ in self._unreported) > stream.key_capacity:  # nobody takes them
            self._unreported.popleft()
