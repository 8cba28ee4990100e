"""What finished tables have to teach: the events that are new, and an END for each key that has finished.

Tables that are fed together are parts of one. A key may go on from one to another, and they may overlap.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from reverie.clients.blocks import Block, Mask, counted
from reverie.clients.feed.input import History
from reverie.clients.feed.table_format_1 import old_names
from reverie.clients.feed.table_history import check_unlearned, find_learned, marker_of
from reverie.clients.feed.table_loading import LoadedTable, endings_of, naming
from reverie.clients.feed.table_marks import Marker
from reverie.clients.feed.table_windows import Window
from reverie.clients.sources.files import EditedFile
from reverie.clients.transforms.endings import Closer, end_finished, only_ends
from reverie.clients.transforms.spool import KeySpans, Spool, Stretch
from reverie.substrate import Events
from reverie.substrate.stream.texts import read

_RELEARN = "--relearn learns the table afresh."
_ADVICE = "--end-token or --open-within would have kept them running"


class Part:
    """One table, and which of its events are new. `planned` has the bookmarks of the parts before it."""

    def __init__(
        self, table: LoadedTable, history: History, stored: list[bytes], planned: list[bytes]
    ) -> None:
        self.table, self.history = table, history
        self.learned = find_learned(table, history.bookmark, stored, planned)
        self.is_new = ~self.learned.known
        self.keys = table.spool.key_spans()
        # What an earlier part repeats is only now being learned.
        self.was_fed = bool(self.learned.known.any()) and self.learned.basis not in set(planned) - {
            b"",
            history.bookmark,
        }
        self.marker = self.learned.marker
        self.too_late = np.zeros(0, np.int64)  # the lines of late rows that are passed over

    def drop_too_late(self, open_hashes: np.ndarray) -> None:
        """A late row is learned only if it can come next in its key. Else it would teach a false order."""
        spool, late = self.table.spool, self.learned.late
        if not (
            self.was_fed and late.any() and len(old := (known := spool.key_spans(self.learned.known)).hashes)
        ):
            return
        dropped, lines = np.zeros_like(late), []
        for stretch in spool.stretches():
            if (keys := stretch.events.keys) is not None:
                at = np.searchsorted(old, keys.hashes).clip(max=len(old) - 1)
                is_past = (known.lasts[at] > stretch.positions) | ~np.isin(keys.hashes, open_hashes)
                dropped[stretch.positions] = some = (
                    late[stretch.positions] & (old[at] == keys.hashes) & is_past
                )
                lines.append(stretch.events.line_numbers[some])
        self.is_new &= ~dropped
        self.marker, self.too_late = marker_of(self.table, dropped, self.marker), np.concatenate(lines)

    @property
    def last_bookmark(self) -> bytes:
        return marker_of(self.table, self.is_new, self.marker).bookmark()

    def new_keys(self) -> KeySpans:
        return self.keys if self.is_new.all() else self.table.spool.key_spans(self.is_new)

    def blocks(self, closer: Closer | None = None) -> Iterator[Block]:
        """Its new events. With a `closer`, they have their ENDs."""
        spool, marker, is_due = self.table.spool, self.marker, self.is_new | self.learned.completed
        for stretch in spool.stretches(int(is_due.argmax()) if is_due.any() else spool.count):
            is_new, due = self.is_new[stretch.positions], is_due[stretch.positions]
            events = self.table.events(stretch.only(is_new))
            block = Block(closer.closed(events, stretch.positions[is_new]) if closer else events)
            if self.history.is_kept and due.any():
                marker, block = _stamped(marker, stretch.only(due), is_new[due], block.events)
            if len(events):
                yield block

    @property
    def losses(self) -> list[str]:
        """Notes on the rows that will never be learned."""
        notes = []
        if len(lines := self.too_late):
            what = f"Passed over {counted(len(lines), 'late row')}, the first at line {lines.min()}"
            notes.append(f"{what}: the key had already gone on or ended. {_RELEARN}")
        if untold := self.learned.untold:
            what = f"Passed over about {counted(untold, 'row')} changed or added among those learned before"
            notes.append(f"{what}. {_RELEARN}")
        return notes

    @property
    def notes(self) -> list[str]:
        late = int((self.learned.late & self.is_new).sum())
        learned = f"Learned {counted(late, 'late row')}, dated before the latest that had been learned."
        notes = [learned] * bool(late and self.was_fed) + self.losses
        return [f"{self.table.name}: {note}" if self.table.name else note for note in notes]


class Parts:
    """Each history is that of the table in the same place."""

    def __init__(self, tables: Sequence[LoadedTable], histories: Sequence[History]) -> None:
        self.parts: dict[str, Part] = {}
        self.notes: list[str] = []
        first, planned = tables[0], list[bytes]()
        stored = [histories[0].bookmark, *histories[0].others()]
        self._old_names: dict[str, str] = {}
        self._open: dict[int, str] | None = None  # the substrate's keys, by their hashes in the tables
        # Of two that overlap, the one that goes further comes second.
        pairs = sorted(
            zip(tables, histories, strict=True), key=lambda each: (each[0].spool.latest, each[0].spool.count)
        )
        for table, history in pairs:
            with naming(table.name):
                part = self.parts[table.name] = Part(table, history, stored, planned)
            if part.was_fed:
                part.drop_too_late(self._open_hashes(part))
            if len(tables) > 1 and part.is_new.any():
                planned.append(part.last_bookmark)
        parts = [self.parts[table.name] for table in tables]
        check_unlearned([(part.table, part.learned) for part in parts], stored)
        self.were_fed = any(part.was_fed for part in parts)  # some of their events, by an earlier run
        if passed := sum(int(part.learned.known.sum()) for part in parts):
            self.notes.append(f"Passed over {counted(passed, 'event')} that had been learned before.")
        self.notes += [note for part in parts for note in part.notes]

        endings = self.endings = endings_of(first.options)
        keys = KeySpans.latest_of([part.keys for part in parts])
        is_finished = endings.decide(keys, max(table.spool.latest for table in tables))
        self._has_ends, self._owed = bool(is_finished.any()), dict[str, int]()
        if self._open is not None:
            self._plan_owed(parts, keys.only(is_finished))
        if len(keys.hashes):
            for stretch in (each for table in tables for each in table.spool.stretches()):
                if not endings.has_unseen_tokens:
                    break
                endings.at_end_token(stretch.events.tokens.hashes)
            self.notes += endings.notes(len(keys.hashes) - endings.ended)

    def _open_hashes(self, part: Part) -> np.ndarray:
        if self._open is None:
            names = part.history.open_keys()
            self._old_names = old_names(names, "+".join(part.table.layout.key))
            hashes = read([*names, *self._old_names], "key").hashes.tolist()
            self._open = dict(zip(hashes, [*names, *self._old_names.values()], strict=True))
        return np.fromiter(self._open, np.uint64)

    def _plan_owed(self, parts: list[Part], finished: KeySpans) -> None:
        """Finds the open keys that have finished with no further event, and the ended ones that go on."""
        is_open, names = self._open_hashes(parts[0]), self._open or {}
        going_on = np.concatenate([part.new_keys().hashes for part in parts])
        quiet = finished.only(np.isin(finished.hashes, is_open) & ~np.isin(finished.hashes, going_on))
        quiet = quiet.only(np.lexsort((quiet.lasts, quiet.order)))
        self._owed = dict(
            zip(map(names.__getitem__, quiet.hashes.tolist()), quiet.lines.tolist(), strict=True)
        )
        if any(part.history.was_cut_short for part in parts):
            return  # some of the new events have been learned, and their keys ended
        going_on, reopened = np.setdiff1d(going_on, is_open), set[int]()
        for part in (part for part in parts if part.was_fed):
            known, keys = part.learned.known, part.keys
            keys = keys.only((known[keys.firsts] | known[keys.lasts]) & np.isin(keys.hashes, going_on))
            reopened.update(keys.hashes.tolist())
            with naming(part.table.name):
                _check_reopened(part, keys)
        if reopened:
            self.notes.append(f"{_problem(len(reopened)).capitalize()}, so they start afresh; {_ADVICE}.")

    def alone(self, source: str) -> Iterator[Block]:
        """All that there is to feed, if there is one part."""
        [part] = self.parts.values()
        keys = part.new_keys()
        closer = self.endings.closer(keys, self.endings.finished(keys, part.table.spool.latest))
        if self._owed:
            yield Block(only_ends(source, self._owed), part.marker.bookmark())
        yield from map(self._renamed, part.blocks(closer))

    def ended(self, source: str, blocks: Iterable[Block]) -> Iterator[Block]:
        """Takes the blocks of all the parts, merged, and reads them all first to see where keys stop."""
        blocks = end_finished(blocks, self.endings) if self._has_ends else iter(blocks)
        first = list(islice(blocks, 1))  # by which it is known how many keys are open at once
        if self._owed:
            yield Block(only_ends(source, self._owed))
        yield from map(self._renamed, chain(first, blocks))

    def _renamed(self, block: Block) -> Block:
        if not (self._old_names and block.events.keys):
            return block
        keys = read([self._old_names.get(key, key) for key in block.events.keys], "key")
        return replace(block, events=replace(block.events, keys=keys))


def whole_of(tables: Sequence[LoadedTable]) -> Iterator[Events]:
    """Their events and ENDs, as a substrate that had learned none of them would be fed."""
    parts = Parts(tables, [History()] * len(tables))
    with Spool() as spool:
        for part in (parts.parts[table.name] for table in tables):
            for stretch in part.table.spool.stretches():
                new = stretch.only(part.is_new[stretch.positions])
                spool.add(part.table.events(new), new.order)
        spool.seal(has_dates=False)
        keys = spool.key_spans()
        closer = parts.endings.closer(keys, parts.endings.finished(keys, spool.latest))
        for stretch in spool.stretches():
            yield closer.closed(stretch.events, stretch.positions)


def _problem(count: int) -> str:
    return f"an earlier feed ended {counted(count, 'key')} with more events here"


def _check_reopened(part: Part, keys: KeySpans) -> None:
    """These are keys that an earlier feed took for finished, and that now have more events."""
    spool, learned = part.table.spool, part.learned
    # A rolling export cannot be learned afresh, because its older events are gone.
    if not len(keys.hashes) or learned.has_rolled or not (later := part.is_new & ~learned.late).any():
        return
    rows = np.concatenate([stretch.rows for stretch in spool.stretches()])
    if rows[later].min() < rows[learned.known].max():
        example: str = next(iter(next(spool.stretches(int(keys.firsts.min()))).events.keys or ()))
        raise EditedFile(f"{_problem(len(keys.hashes))}, such as {example!r} ({_ADVICE}), so nothing was fed")


def _stamped(
    before: Marker | Window, stretch: Stretch, is_new: Mask, events: Events
) -> tuple[Marker | Window, Block]:
    """`events` are the stretch's new ones, with ENDs. They get a bookmark for wherever they are cut."""

    def after(count: int) -> Marker | Window:
        head = stretch.only(slice(count))
        return before.after(head, ~is_new[:count]) if isinstance(before, Window) else before.after(head)

    def bookmark_at(stop: int) -> bytes:
        return after(int(np.flatnonzero(is_new)[(~events.tokens.ends[:stop]).sum() - 1]) + 1).bookmark()

    marker = after(len(is_new))
    return marker, Block(events, marker.bookmark(), bookmark_at)
