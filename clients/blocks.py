"""What sources, formats, transforms and sinks hand one another. They import this, and never each other."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.substrate import AnySubstrate, Events, Scores
from reverie.substrate.stream.texts import EMPTY_HASH, NO_INDEXES, Texts

TRACE_MARK = " ⏎ "  # in a log's token, between the first line and the exception that its trace names
END_TEXT = "(end)"  # END, for people and in tables
LATEST_SECONDS = 4e9  # in 2096. An order is in nanoseconds, and the gap between two must fit 64 bits
NO_ORDER = np.iinfo(np.int64).min  # of a row with no time; numpy's own "not a time"

FLUSH_SECONDS = 0.3  # how long a live event waits for more lines of its own
MAX_EXPORT_BYTES = 64 << 20  # of an OTLP request once unpacked, as its specification recommends

Notify = Callable[[str], None]  # tells the user something now
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
_NO_EVENTS = Events(Texts([], NO_INDEXES, np.zeros(0, np.uint64)), lines=np.zeros(0, np.int64))


class Quote(NamedTuple):
    """An event as an incident shows it, after the secret rules."""

    text: str
    trace_id: str = ""


Quoter = Callable[[int, float | None], Quote | None]  # takes an event's line and time


@dataclass(frozen=True, eq=False)
class Block:
    """Events on their way to a substrate, with their place in their source."""

    events: Events
    bookmark: bytes = b""  # lets the source carry on after these events
    bookmark_at: Callable[[int], bytes] | None = None  # the same after the first so many, if it can tell
    order: Integers | None = None  # what a table is sorted by: nanoseconds, if those are its times
    text: bytes = b""  # the lines that the events came from, for alerts to show...
    first_line: int = 1  # ...and the number of the first
    on_commit: Callable[[], None] | None = None  # for a source whose sender waits for that
    running: bytes | None = None  # what to store, with the bookmark, of the keys that are left open
    idle_at: float | None = None  # on an empty block: a live source had nothing more, by `time.monotonic`
    holds_back: bool = False  # on such a block: its last event waits, for FLUSH_SECONDS, for more lines
    quote: Quoter | None = None  # in place of `text`, where an event is not a line of it
    # Where events wait between an input and the substrate, bookmarks move by what was taken from the inputs,
    # and a further bookmark, with its writer, says where the rest waits. Such a block is committed whole.
    taken: "Block | None" = None
    waiting: tuple[str, bytes] | None = None

    @staticmethod
    def idle(at: float, holds_back: bool = False) -> "Block":
        return Block(_NO_EVENTS, idle_at=at, holds_back=holds_back)

    def part(self, start: int, stop: int | None = None) -> "Block":
        """If it stops short of the end, it has a bookmark only if the source can tell."""
        bookmark = self.bookmark
        if stop is not None and stop < len(self.events):
            bookmark = self.bookmark_at(stop) if self.bookmark_at else b""
        return replace(self, events=self.events[start:stop], bookmark=bookmark, bookmark_at=None, order=None)


class Link:
    """Attributes by which spans and their logs are joined. They never reach a substrate."""

    IS_OTLP = "~otlp"  # 1 on every event that came as OTLP
    KEY = "~key"  # TRACEID/SPANID, of a span or of the span that a log names
    TRACE, SPAN, PARENT = "~trace", "~span", "~parent"  # hashes. A log's parent is its span.
    SECONDS = "~seconds"  # from a span's start to its end
    ENTERS = "~enters"  # 1 if a span says itself that it was called from outside its process
    ADDRESS = "~address"  # a hash of the address that a span calls; or NAMED, if its token says whom
    NAMED = -1.0


class Cut(NamedTuple):
    """What a format made of some text."""

    events: Events  # the source fills in its own name
    held: int = 0  # bytes at the end that were left for the next cut
    order: Integers | None = None
    quote: Quoter | None = None  # for the block


@dataclass(eq=False)
class Messages:
    """Whole records from a source that has no file."""

    bodies: list[bytes]
    sources: list[str]
    times: list[float]  # NaN if unknown
    fields: list[dict[str, str | float]] | None = None  # what came beside each body
    places: tuple[list[str], list[int]] | None = None  # where each can be found again: as a file and a line
    prefers_body_times: bool = False  # its own are only those of sending
    bookmark: bytes = b""
    keys: list[str] | None = None  # that the sender gave them

    def as_lines(self) -> bytes:
        return b"".join(b" ".join(body.splitlines()) + b"\n" for body in self.bodies)

    def times_of(self, events: Events) -> NDArray[np.float64]:
        """For events whose lines are the numbers of their bodies, from 1."""
        times = np.array(self.times, np.float64)[events.line_numbers - 1]
        times[np.abs(times) > LATEST_SECONDS] = np.nan
        if self.prefers_body_times and events.times is not None:
            return np.where(np.isnan(events.times), times, events.times)
        return times


class Signal(IntEnum):
    """What an OTLP request carries."""

    LOGS = 1
    TRACES = 2
    METRICS = 3


class Export(NamedTuple):
    """An OTLP request, unpacked but not yet read."""

    signal: Signal
    body: bytes
    is_json: bool
    answer: "Future[int]"  # how many records were rejected, once the rest are kept; or why all were


class MessageSource:
    """A source with a URL. Its class is made with that, and the `NetworkOptions`."""

    name: str  # for people; it holds no secret
    identity: str | None = None  # what its bookmark is stored under, if it has one
    gives_exports = False  # in place of messages

    def sample(self) -> bytes:
        """Some of its first bodies, a line each, if they could be other than a log."""
        return b""

    def read(self, bookmark: bytes, notify: Notify) -> Iterator[Messages | list[Export] | float]:
        """For ever. A number says that it had nothing more at that `time.monotonic`."""
        raise NotImplementedError

    @property
    def notes(self) -> list[str]:
        return []

    def close(self) -> None:
        """It is called on another thread than `read`."""


@dataclass(frozen=True)
class NetworkOptions:
    data_dir: Path | None = None  # which has the access token
    tls_cert: Path | None = None
    tls_key: Path | None = None
    allow_plaintext: bool = False
    kafka_config: Path | None = None


class Format:
    """Cuts text into events. The source has undone any compression and encoding, so the text is UTF-8."""

    separators = b"\n"  # a record is whole once one of these follows it
    block_bytes = 1 << 19
    max_record_bytes = 1 << 20  # a record that is not whole by then is cut as if the input ended there
    reports_bad_bytes = False  # if not, the source tells the user of the first that is not UTF-8

    @property
    def settings(self) -> dict[str, str]:
        """All that decides its tokens. A stored substrate remembers them."""
        raise NotImplementedError

    @property
    def notes(self) -> list[str]:
        """For the summary: how the input was read."""
        return []

    def for_file(self, top: bytes, modified: float | None) -> "Format":
        """The format for one file or pipe: a copy, if it keeps anything from one cut to the next.

        `top` is the start of a file that is taken up in its middle, and else empty. `modified` is the file's
        time, and None for a pipe.
        """
        return self

    def shown(self, line: str) -> str:
        """A raw line as an alert may show it, with all that must stay hidden hidden."""
        return line

    def whole(self, text: bytes) -> int:
        """The length of the start of `text` that holds only whole records."""
        return max(text.rfind(separator) for separator in self.separators) + 1

    def count_lines(self, text: bytes) -> int:
        return count_newlines(text)

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        """With `hold`, more may follow soon, so an event that could go on is held for the next cut.

        Without it, only what cannot be read yet is held. With `final`, the input is over, and nothing is.
        """
        raise NotImplementedError

    def cut_messages(self, messages: Messages) -> Events:
        """At most one event for each body. An event's line is the number of its body, from 1."""
        events = self.cut(messages.as_lines(), 1, hold=False, final=True).events
        return replace(events, times=messages.times_of(events))


class Sink:
    """Takes each batch with its scores. It is a context manager, so that it can clean up after a failure."""

    def __enter__(self) -> "Sink":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def begin(self, substrate: AnySubstrate, learn: bool, settings: dict[str, str]) -> None:
        """Before the first batch. `settings` are the tokeniser's."""

    def add(self, events: Events, scores: Scores) -> None:
        raise NotImplementedError

    def review(self, whole: Iterator[Events]) -> None:
        """Before `finish`, if only the new part of an export was fed: all of it. One sink can read it."""

    def finish(self, substrate: AnySubstrate, notes: list[str]) -> None:
        """The feed has ended well. `notes` are those of its summary."""


def count_newlines(text: bytes) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def order_of(times: NDArray[np.float64]) -> Integers:
    nanoseconds = (np.nan_to_num(times).clip(-LATEST_SECONDS, LATEST_SECONDS) * 1e9).astype(np.int64)
    return np.where(np.isnan(times), NO_ORDER, nanoseconds)


def named_keys(events: Events) -> Mask:
    """Which events have a key. A log's own stream, whose key is its source, has none."""
    if events.keys is None:
        return np.zeros(len(events), np.bool_)
    named: Mask = (events.keys.hashes != EMPTY_HASH) & (events.keys.hashes != events.sources.hashes)
    return named


def or_else(values: Texts, others: Texts) -> Texts:
    """An attribute's values, with the others' where they are missing."""
    either: Texts = Texts.join([values, others])[np.arange(len(values)) + len(values) * values.ends]
    return either


def source_name(source: str) -> str:
    return "standard input" if source == "-" else source


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
