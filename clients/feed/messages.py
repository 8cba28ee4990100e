"""A source with a URL as an input: its messages go through a format, one event each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

import numpy as np

from reverie.clients.blocks import TRACE_MARK, Block, Format, Messages, MessageSource, Notify, Quote, order_of
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.options import InputOptions
from reverie.clients.formats.choice import looks_like_log, text_format
from reverie.clients.formats.key_pattern import trace_id_in
from reverie.clients.formats.logs.messages import one_record
from reverie.clients.formats.logs.traces import exception_in
from reverie.clients.formats.otlp.format import is_otlp
from reverie.clients.formats.secrets import hide_in_column
from reverie.clients.formats.shortening import shorten
from reverie.clients.formats.text import distinct
from reverie.clients.transforms.endings import Endings
from reverie.clients.transforms.merge import with_own_keys
from reverie.clients.transforms.span_trees import texts
from reverie.substrate import Events, InvalidInput
from reverie.substrate.limits import MAX_KEY_BYTES
from reverie.substrate.meanings import LEVEL
from reverie.substrate.stream.texts import Texts, read
from reverie.substrate.tokens import Column

if TYPE_CHECKING:
    from reverie.clients.feed.exports import ExportReader
    from reverie.clients.formats.tables.format import TableFormat

# By the scheme of its URL. Each is imported only when it is used.
SOURCES = {
    "otlp": "reverie.clients.sources.otlp.receiver:OtlpReceiver",
    "kafka": "reverie.clients.sources.kafka:KafkaTopic",
}

_QUOTED_BYTES = 1 << 16


def is_url(name: str) -> bool:
    return "://" in name and name.partition("://")[0] in SOURCES


def message_input(url: str, options: InputOptions, stored: dict[str, str]) -> Input:
    if options.tokens not in (None, "log", "lines"):
        raise InvalidInput(
            f"each message is one event, so --tokens can be log or lines, and not {options.tokens}"
        )
    source: MessageSource = resolve_name(SOURCES[url.partition("://")[0]])(url, options.network)
    try:
        is_table = options.are_for_table
        kind = options.tokens or ("table" if is_table else stored.get("tokens"))
        if not (kind or options.masks or options.key_pattern):
            sample = source.sample()
            is_table = sample.lstrip().startswith(b"{") and not (is_otlp(sample) or looks_like_log(sample))
            kind = "table" if is_table else "log"
        if kind != "table":
            chosen = text_format(kind or "log", options.masks, options.key_pattern, options.time_zone)
            return MessageInput(source, chosen, Endings() if options.key_pattern else None)
        from reverie.clients.feed.tables import table_input

        table = table_input(
            source.name, replace(options.table, format="jsonl", remembered=stored), follows=True
        )
        return MessageInput(source, table.format, table.endings)
    except BaseException:
        source.close()
        raise


class MessageInput(Input):
    bookmark_kind = "messages"

    def __init__(self, source: MessageSource, chosen: Format, endings: Endings | None) -> None:
        super().__init__(source.name, chosen, "utf-8", follows=True, endings=endings)
        self.files, self._messages = [], source
        self.resumes = source.identity is not None
        self.is_pipe = not self.resumes
        self._exports: ExportReader | None = None
        self._carries_otlp: bool | None = None  # in JSON, as the Collector can write it to Kafka
        self._next_line = 1

    def _identity(self) -> bytes:
        return str(self._messages.identity).encode()

    @property
    def notes(self) -> list[str]:
        return super().notes + (self._exports.telemetry.notes if self._exports else []) + self._messages.notes

    def blocks(self, history: History, notify: Notify) -> Iterator[Block]:
        return map(with_own_keys, super().blocks(history, notify))

    def read(self, history: History, notify: Notify, share: int = 1) -> Iterator[Block]:
        chosen, said = self.format.for_file(b"", None), False
        if self._messages.gives_exports:
            from reverie.clients.feed import exports, warming

            warming.warm_up()  # a sender that had to wait for the compiler would give up
            self._exports = exports.ExportReader(chosen)
        for item in self._messages.read(history.bookmark, notify):
            if isinstance(item, Messages):
                yield self._block(item, chosen)
            elif isinstance(item, float):
                yield Block.idle(item)
            elif self._exports:
                yield from self._exports.blocks(item)
                if not said and (said := self._exports.telemetry.has_skipped):
                    notify(self._exports.telemetry.notes[-1])

    def _block(self, messages: Messages, chosen: Format) -> Block:
        if self._carries_otlp is None and messages.bodies:
            self._carries_otlp = self.settings["tokens"] == "log" and is_otlp(messages.bodies[0])
        if self._carries_otlp:  # it is read as the lines of a file would be
            cut = chosen.cut(messages.as_lines(), self._next_line, hold=False, final=True)
            self._next_line += len(messages.bodies)
            return Block(replace(cut.events, source=self.source), messages.bookmark, quote=cut.quote)
        if messages.keys and self.is_table:
            rows = cast("TableFormat", chosen)
            rows.options = replace(rows.options, has_outer_keys=True)
        events = chosen.cut_messages(messages)
        at, order = events.line_numbers - 1, None if events.times is None else order_of(events.times)
        if messages.keys and len(at):
            events.keys = self._keys_of(events, messages)
        events.source, events.lines = read(messages.sources, "source")[at], None
        if messages.places:
            files, lines = messages.places
            events.files, events.lines = read(files, "source")[at], np.array(lines, np.int64)[at]
        bodies = [messages.bodies[n] for n in at.tolist()]
        quote = partial(_quote, events, bodies, chosen)
        return Block(events, messages.bookmark, order=order, quote=quote)

    def _keys_of(self, events: Events, messages: Messages) -> Texts | None:
        """The sender's keys serve where nothing else gives one. A log's only spread it over partitions."""
        settings, at = self.settings, events.line_numbers - 1
        if "key-pattern" in settings or settings.get("key column", "none") != "none":
            return events.keys
        keys, indexes = distinct(messages.keys or [])
        keys = [shorten(key, MAX_KEY_BYTES // 4) for key in hide_in_column("", keys, "key")]
        indexes = indexes[at]
        if settings["tokens"] == "log":
            # A line of a log is told by its level, or by a time of its own.
            indexes[~texts(events, LEVEL).ends] = len(keys)
            if events.times is not None:
                indexes[np.nan_to_num(events.times) != np.nan_to_num(messages.times)[at]] = len(keys)
        return read(Column([*keys, ""], indexes), "key")

    def close(self) -> None:
        self._messages.close()


def _quote(
    events: Events, bodies: list[bytes], chosen: Format, line: int, time: float | None
) -> Quote | None:
    """A message's first line, and the one that names its exception. Its offset alone is not unique."""
    is_at_time = True if events.times is None or time is None else events.times == time
    if not len(found := np.flatnonzero((events.line_numbers == line) & is_at_time)):
        return None
    first, _, rest = (
        one_record(bodies[found[0]])[:_QUOTED_BYTES].decode(errors="replace").strip().partition("\n")
    )
    name = exception_in(rest)
    raised = [each for each in rest.splitlines() if name and each.startswith(name)][:1]
    text = TRACE_MARK.join(chosen.shown(each).strip() for each in (first, *raised))
    return Quote(text, trace_id_in(text)) if text else None
