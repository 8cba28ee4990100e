"""A source with a URL as an input: its messages go through a format, one event each."""

from collections.abc import Iterator
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from reverie.clients.blocks import Block, Format, Messages, MessageSource, Notify
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.options import InputOptions
from reverie.clients.formats.choice import looks_like_log, text_format
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.transforms.endings import Endings
from reverie.clients.transforms.merge import with_own_keys
from reverie.substrate import InvalidInput, warm_up
from reverie.substrate.columns import read_times
from reverie.substrate.stream.texts import read

# By the scheme of its URL. Each is imported only when it is used.
SOURCES = {
    "otlp": "reverie.clients.sources.otlp.receiver:OtlpReceiver",
    "kafka": "reverie.clients.sources.kafka:KafkaTopic",
}
_LATEST_SECONDS = 4e9  # whose nanoseconds still fit an order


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
        # The format sees only the bodies.
        notes = [note.replace("with no times", "with the messages' times") for note in super().notes]
        return notes + self._messages.notes

    def blocks(self, history: History, notify: Notify) -> Iterator[Block]:
        return map(with_own_keys, super().blocks(history, notify))

    def read(self, history: History, notify: Notify, share: int = 1) -> Iterator[Block]:
        # A sender that had to wait for the compiler would give up, and send its records twice.
        warm_up()
        text_format("log").for_file(b"", None).cut_messages([b"INFO ready in 1 ms"], [{"level": "INFO"}])
        chosen = self.format.for_file(b"", None)
        for item in self._messages.read(history.bookmark, notify):
            yield self._block(item, chosen) if isinstance(item, Messages) else Block.idle(item)

    def _block(self, messages: Messages, chosen: Format) -> Block:
        events = chosen.cut_messages(messages.bodies, messages.fields)
        at = events.line_numbers - 1
        # Beside one sane time, wild ones are unknown and not an error.
        times = read_times(np.array([*messages.times, 0.0]))[at]
        if messages.prefers_body_times and events.times is not None:
            times = np.where(np.isnan(events.times), times, events.times)
        events = replace(events, source=read(messages.sources, "source")[at], times=times, lines=None)
        if messages.places:
            events.files, events.lines = (
                read(messages.places[0], "source")[at],
                np.array(messages.places[1], np.int64)[at],
            )
        order = (np.nan_to_num(times).clip(0, _LATEST_SECONDS) * 1e9).astype(np.int64)
        return Block(events, messages.bookmark, order=order, on_commit=messages.on_commit)

    def close(self) -> None:
        self._messages.close()
