"""A table as an input. A finished one is checked whole, sorted, and told from what was learned before."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from reverie.clients.blocks import Block, Mask, Notify, counted, source_name
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.table_history import Learned, find_learned
from reverie.clients.feed.table_loading import LoadedTable, endings_of, start_file
from reverie.clients.feed.table_marks import Marker
from reverie.clients.feed.table_windows import Window
from reverie.clients.formats.tables.cleaning import clean
from reverie.clients.formats.tables.format import TableFormat, checked
from reverie.clients.formats.tables.live import LiveRows
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.sources.files import EditedFile
from reverie.clients.sources.reader import storable
from reverie.clients.sources.streams import rereadable
from reverie.clients.transforms.endings import Closer, only_ends
from reverie.clients.transforms.spool import KeySpans, Spool, Stretch
from reverie.substrate import Events, InvalidInput
from reverie.substrate.stream.texts import read

OPEN_PIPE_SECONDS = 3.0  # after this long, the user may be waiting for scores that will not come


def table_input(source: str, options: TableOptions, encoding: str = "utf-8", follows: bool = False) -> Input:
    return (LiveTable if follows else Table)(source, options, encoding)


class LiveTable(Input):
    def __init__(self, source: str, options: TableOptions, encoding: str) -> None:
        self._rows = LiveRows(checked(source, options), source)
        super().__init__(source, self._rows, encoding, True, endings_of(options))

    def read(self, history: History, notify: Notify, share: int = 1) -> Iterator[Block]:
        self._rows.options = replace(self._rows.options, remembered=history.settings or {})
        return super().read(history, notify, share)


class Table(Input):
    bookmark_kind = "table"

    def __init__(self, source: str, options: TableOptions, encoding: str = "utf-8") -> None:
        self._options = checked(source, options)
        super().__init__(source, TableFormat(self._options), encoding, False, None)
        self.live = False
        self._progress = 0.0
        self._notes: list[str] = []

    @property
    def progress(self) -> float | None:
        return self._progress

    @property
    def notes(self) -> list[str]:
        return self._notes

    def blocks(self, history: History, notify: Notify) -> Iterator[Block]:
        name = source_name(self.source)
        options = replace(self._options, remembered=history.settings or {})
        waiting = f"Waiting for {name} to close, so as to sort its rows; --follow scores them as they come."
        reminder = threading.Timer(OPEN_PIPE_SECONDS, notify, [waiting])
        reminder.daemon = True
        with ExitStack() as stack:
            stack.callback(reminder.cancel)
            reminder.start()
            file = stack.enter_context(rereadable(self.source))
            reminder.cancel()
            start = partial(start_file, self.source, file, self.encoding, notify)
            try:
                table = stack.enter_context(LoadedTable(start, options))
                self.format, self._notes = table.rows, table.notes
                learned = find_learned(table, history, partial(LoadedTable, start, options, as_written=True))
                yield from self._new_blocks(table, learned, history)
            except InvalidInput as error:
                error.args = (f"{name}: {str(error).removeprefix(f'{name}: ')}",)
                raise

    def _new_blocks(self, table: LoadedTable, learned: Learned, history: History) -> Iterator[Block]:
        spool, marker = table.spool, learned.marker
        names = _open_keys(table, history) if learned.known.any() else {}
        renames = any(key != name for key, name in names.items())
        closer, owed = self._plan_ends(table, learned, names)
        self.most_open_keys = closer.most_open_keys
        if owed:
            yield Block(only_ends(storable(self.source), owed), marker.bookmark())
        is_due = ~learned.known | learned.completed
        start = int(is_due.argmax()) if is_due.any() else spool.count
        for stretch in spool.stretches(start):
            self._progress = (stretch.stop - start) / (spool.count - start)
            is_new, due = ~learned.known[stretch.positions], is_due[stretch.positions]
            events = table.events(stretch.only(is_new))
            if renames and events.keys:
                events.keys = read([names.get(key, key) for key in events.keys], "key")
            block = Block(closer.closed(events, stretch.positions[is_new]))
            if history.is_kept and due.any():
                marker, block = _stamped(marker, stretch.only(due), is_new[due], block.events)
            if len(events):
                yield block

    def _plan_ends(
        self, table: LoadedTable, learned: Learned, names: dict[str, str]
    ) -> tuple[Closer, dict[str, int]]:
        """Also gives those of the open keys, `names`, that have gone quiet since, with their last lines."""
        spool, endings, known = table.spool, endings_of(self._options), learned.known
        keys = new = spool.key_spans()
        finished = ending = endings.finished(keys, spool.latest)
        owed = {}
        if passed := int(known.sum()):
            self._notes.append(f"Passed over {counted(passed, 'event')} that had been learned before.")
            new, hashes = spool.key_spans(~known), read(list(names), "key").hashes
            goes_on, is_open = np.isin(keys.hashes, new.hashes), np.isin(keys.hashes, hashes)
            was_ended = (known[keys.firsts] | known[keys.lasts]) & ~is_open
            self._check_reopened(spool, learned, keys.only(was_ended & goes_on))
            ending, quiet = finished[goes_on], np.flatnonzero(finished & is_open & ~goes_on)
            name_of = dict(zip(hashes.tolist(), names.values(), strict=True))
            for at in quiet[np.argsort(keys.lasts[quiet])]:
                owed[name_of[keys.hashes[at]]] = int(keys.lines[at])
        if table.layout.key:
            for stretch in spool.stretches() if endings.has_unseen_tokens else ():
                endings.at_end_token(stretch.events.tokens.hashes)
            endings.ended = int(finished.sum())
            self._notes += endings.notes(len(finished) - endings.ended)
        return Closer(new, ending), owed

    def _check_reopened(self, spool: Spool, learned: Learned, keys: KeySpans) -> None:
        """These are keys that an earlier feed took for finished, and that now have more events."""
        if not len(keys.hashes):
            return
        problem = f"an earlier feed ended {counted(len(keys.hashes), 'key')} with more events here"
        advice = "--end-token or --open-within would have kept them running"
        rows = np.concatenate([stretch.rows for stretch in spool.stretches()])
        # A rolling export cannot be learned afresh, because its older events are gone.
        if not learned.has_rolled and rows[~learned.known].min() < rows[learned.known].max():
            example: str = next(iter(next(spool.stretches(int(keys.firsts.min()))).events.keys or ()))
            raise EditedFile(f"{problem}, such as {example!r} ({advice}), so nothing was fed")
        self._notes.append(f"{problem.capitalize()}, so they start afresh; {advice}.")


def _open_keys(table: LoadedTable, history: History) -> dict[str, str]:
    """By their names in the table. Format 1 hid no keys, and one that is open goes on under its old name."""
    names = history.open_keys()
    hidden = clean(names, "key", "+".join(table.layout.key)) if table.rows.has_cleaned else []
    return dict(zip(hidden, names, strict=False)) | {name: name for name in names}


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
