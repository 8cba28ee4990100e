"""A table as an input. A finished one is checked whole, sorted, and told from what was learned before."""

import io
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import Block, Integers, Notify, counted
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.table_marks import Marker, count_learned
from reverie.clients.formats.tables.columns import Layout
from reverie.clients.formats.tables.format import choose_format
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.times import parse_duration
from reverie.clients.sources.files import EditedFile
from reverie.clients.sources.reader import Reader, Reading
from reverie.clients.sources.streams import rereadable, unpacked
from reverie.clients.transforms.endings import Endings, only_ends, with_ends
from reverie.clients.transforms.spool import Spool
from reverie.substrate.errors import InvalidInput


def table_input(source: str, options: TableOptions, encoding: str = "utf-8", follows: bool = False) -> Input:
    if not follows:
        return Table(source, options, encoding)
    return Input(source, choose_format(source, options, live=True), encoding, True, _endings(options))


def _endings(options: TableOptions) -> Endings:
    return Endings(
        options.end_tokens, None if options.open_within is None else parse_duration(options.open_within)
    )


class Table(Input):
    """A finished table. A bad row anywhere in it teaches nothing."""

    bookmark_kind = "table"

    def __init__(self, source: str, options: TableOptions, encoding: str = "utf-8") -> None:
        super().__init__(source, choose_format(source, options, live=False), encoding, False, None)
        self.live = False
        self._options = options
        self._layout = Layout((), (), ())
        self._progress = 0.0
        self._notes: list[str] = []

    @property
    def progress(self) -> float | None:
        return self._progress

    @property
    def notes(self) -> list[str]:
        return self._notes

    def blocks(self, history: History, notify: Notify) -> Iterator[Block]:
        name = "standard input" if self.source == "-" else self.source
        with rereadable(self.source) as file:
            try:
                with self._load(file, self._options, notify) as spool:
                    yield from self._read_spool(spool, history)
            except InvalidInput as error:
                error.args = (f"{name}: {str(error).removeprefix(f'{name}: ')}",)
                raise

    def _load(self, file: io.BufferedReader, options: TableOptions, notify: Notify) -> Spool:
        rows, spool = choose_format(self.source, options, live=False), Spool()
        file.seek(0)
        encoding = "utf-8" if rows.options.format == "xes" else self.encoding  # XML names its own
        for block in Reader(self.source, unpacked(file), Reading(rows, notify, encoding)).to_end():
            spool.add(block.events, block.order)
            if rows.times.misread:
                return self._load(file, replace(options, date_order="day-first"), notify)
        if rows.layout is None:
            raise InvalidInput("it holds no events")
        self._layout = rows.layout
        key, token, time = ("+".join(names) for names in rows.layout)
        if rows.skipped.count and not spool.count:
            raise InvalidInput(f"the token ({token}) is empty in every row")
        if options.open_within is not None and not time:
            raise InvalidInput("--open-within needs a time column: choose one with --time")
        rows.times.settle(need_durations=options.open_within is not None)
        spool.seal()
        order = f"in order of {time}" if time else "in the file's order"
        self._notes = [
            f"Tokens from {token}, {f'keys from {key}' if key else 'no keys'}, {order}.",
            *rows.notes,
        ]
        return spool

    def _read_spool(self, spool: Spool, history: History) -> Iterator[Block]:
        lasts, endings = spool.last_positions(), _endings(self._options)
        marker = Marker(timed=bool(self._layout.time))
        if learned := count_learned(spool, bool(self._layout.time), history):
            open_keys = set(history.open_keys())
            self._check_reopened(spool, learned, lasts, open_keys)
            owed: dict[str, int] = {}  # keys that were left running, and have gone quiet since
            for stretch in spool.stretches(stop=learned):
                marker.add(stretch)
                ends = stretch.events[endings.finished(stretch, lasts, spool.latest)]
                places = zip(ends.keys or (), ends.line_numbers.tolist(), strict=True)
                owed |= {key: line for key, line in places if key in open_keys}
            if owed:
                yield Block(only_ends(self.source, owed), marker.bookmark())
        for stretch in spool.stretches(start=learned):
            self._progress = (stretch.stop - learned) / (spool.count - learned)
            events = with_ends(stretch.events, endings.finished(stretch, lasts, spool.latest))
            yield marker.stamp(stretch, events) if history.is_kept else Block(events)
        if self._layout.key:
            self._notes += endings.notes(len(lasts) - endings.ended)

    def _check_reopened(self, spool: Spool, learned: int, lasts: Integers, open_keys: set[str]) -> None:
        """Looks for keys that an earlier feed took for finished, and that now have more events."""
        self._notes.append(f"Passed over {counted(learned, 'event')} that had been learned before.")
        going_on = np.setdiff1d(spool.last_positions(stop=learned), lasts)
        reopened, last_old_line = [], 0
        for stretch in spool.stretches(stop=learned):
            keys = stretch.events[stretch.among(going_on)].keys or ()
            reopened += [key for key in keys if key not in open_keys]
            last_old_line = max(last_old_line, stretch.events.line_numbers.max())
        if not reopened:
            return
        problem = f"an earlier feed ended {counted(len(reopened), 'key')} with more events here"
        advice = "--end-token or --open-within would have kept them running"
        if any(
            stretch.events.line_numbers.min() < last_old_line for stretch in spool.stretches(start=learned)
        ):
            raise EditedFile(f"{problem}, such as {reopened[0]!r} ({advice}), so nothing was fed")
        self._notes.append(f"{problem.capitalize()}, so they start afresh; {advice}.")
