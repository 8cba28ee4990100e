"""A source with a URL as an input: its messages go through a format, one event each."""

from collections.abc import Iterator
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from reverie.clients.blocks import Block, Format, Messages, MessageSource, Notify, order_of
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.options import InputOptions
from reverie.clients.formats.choice import looks_like_log, text_format
from reverie.clients.formats.logs import warming
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.transforms.endings import Endings
from reverie.clients.transforms.merge import with_own_keys
from reverie.substrate import InvalidInput
from reverie.substrate.stream.texts import read

# By the scheme of its URL. Each is imported only when it is used.
SOURCES = {
    "otlp": "reverie.clients.sources.otlp.receiver:OtlpReceiver",
    "kafka": "reverie.clients.sources.kafka:KafkaTopic",
}


def is_url(name: str) -> bool:
    return "://" in name and name.partition("://")[0] in SOURCES


def message_input(url: str, options: InputOptions, stored: dict[str, str]) -> Input:
    if options.tokens not in (None, "log", "lines"):
        raise InvalidInput(
            f"each message is one event, so --tokens can be log or lines, and not {options.tokens}"
        )
    source: MessageSource = resolve_name(SOURCES[url.partition("://")[0]])(url, options.network)
    try:
        kind = options.tokens or ("table" if options.table != TableOptions() else stored.get("tokens"))
        if not (kind or options.masks or options.key_pattern):
            sample = source.sample()
            kind = "table" if sample.lstrip().startswith(b"{") and not looks_like_log(sample) else "log"
        if kind != "table":
            chosen = text_format(kind or "log", options.masks, options.key_pattern)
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

    def _identity(self) -> bytes:
        return str(self._messages.identity).encode()

    @property
    def notes(self) -> list[str]:
        return super().notes + self._messages.notes

    def blocks(self, history: History, notify: Notify) -> Iterator[Block]:
        return map(with_own_keys, super().blocks(history, notify))

    def read(self, history: History, notify: Notify, share: int = 1) -> Iterator[Block]:
        if self.settings["tokens"] == "log":  # a sender that had to wait for the compiler would give up
            warming.warm_up()
        chosen = self.format.for_file(b"", None)
        for item in self._messages.read(history.bookmark, notify):
            yield self._block(item, chosen) if isinstance(item, Messages) else Block.idle(item)

    def _block(self, messages: Messages, chosen: Format) -> Block:
        events = chosen.cut_messages(messages)
        at, order = events.line_numbers - 1, None if events.times is None else order_of(events.times)
        events.source, events.lines = read(messages.sources, "source")[at], None
        if messages.places:
            files, lines = messages.places
            events.files, events.lines = read(files, "source")[at], np.array(lines, np.int64)[at]
        return Block(events, messages.bookmark, order=order, on_commit=messages.on_commit)

    def close(self) -> None:
        self._messages.close()
