"""The format of raw logs: one masked token for each event, with its time, level and measurements."""

import copy
import json
from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np

from reverie.clients.blocks import Cut, Format, Integers, Messages
from reverie.clients.formats.key_pattern import KeyPattern
from reverie.clients.formats.logs.attributes import AttributeNames
from reverie.clients.formats.logs.calendar import Calendar
from reverie.clients.formats.logs.envelopes import Unwrapped, unwrap_any, unwrap_uniform
from reverie.clients.formats.logs.escapes import plain
from reverie.clients.formats.logs.events import events_of
from reverie.clients.formats.logs.lines import LogLines
from reverie.clients.formats.logs.messages import as_records, one_record, with_fields
from reverie.clients.formats.logs.notes import LogNotes
from reverie.clients.formats.logs.patterns import UserPatterns
from reverie.clients.formats.logs.reading import LineReadings
from reverie.clients.formats.logs.routes import Routes
from reverie.clients.formats.logs.skeleton import flatten
from reverie.clients.formats.text import distinct
from reverie.substrate import Events

RULES_VERSION = "3"  # stored with a substrate; a change to any line's token needs a new one


class Logs(Format):
    block_bytes = 1 << 21

    def __init__(
        self, masks: Sequence[str] = (), key_pattern: KeyPattern | None = None, zone: ZoneInfo | None = None
    ) -> None:
        self._zone = zone
        self._patterns = UserPatterns(masks, key_pattern)
        self._readings, self._notes = LineReadings(), LogNotes()
        self._calendar, self._names = Calendar(None, zone), AttributeNames(Routes())

    @property
    def settings(self) -> dict[str, str]:
        settings = {"tokens": "log", "masking rules": RULES_VERSION}
        if masks := self._patterns.masks:
            settings["mask"] = json.dumps([mask.pattern for mask in masks], ensure_ascii=False)
        return settings | (self._patterns.key_pattern.settings if self._patterns.key_pattern else {})

    @property
    def notes(self) -> list[str]:
        return self._notes.sentences()

    def for_file(self, top: bytes, modified: float | None) -> "Logs":
        own = copy.copy(self)
        own._calendar, own._names = Calendar(modified, self._zone), AttributeNames(self._names.routes)
        if top := top[: self.whole(top)]:
            own._notes = LogNotes()
            times = own.cut(top, 1, hold=False, final=True).events.times
            own._notes = self._notes
            if times is not None:
                own._calendar.skip_from(times[np.isfinite(times)][0])
        return own

    def shown(self, line: str) -> str:
        return self._patterns.shown(line)

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        if not text:
            return Cut(Events.of([], lines=[]))
        ended = text if text.endswith(b"\n") else text + b"\n"
        lines, wrapped = self._read(ended, joins_parts=True)
        starts = np.flatnonzero(lines.settle(unfinished=hold))

        taken = len(lines) if final else _lines_to_take(len(lines), starts, wrapped, hold)
        held = 0
        if taken < len(lines):
            left = ended.count(b"\n") - wrapped.firsts[taken] if wrapped else len(lines) - taken
            held = _bytes_of_last_lines(text, left)
        starts = starts[: np.searchsorted(starts, taken)]

        events = events_of(lines, starts, taken, self._names)
        events.lines = ((wrapped.firsts[starts] if wrapped else starts) + first_line).astype(np.int64)
        self._notes.add(events, lines.styles, self._calendar, self._names)
        return Cut(events, held)

    def cut_messages(self, messages: Messages) -> Events:
        texts, fields = list(map(bytes.strip, messages.bodies)), messages.fields
        if b"\n" in b"".join(texts):
            texts = list(map(one_record, texts))
        numbers = np.flatnonzero(np.fromiter(map(len, texts), np.int64))
        if not len(numbers):
            return Events.of([], lines=numbers)
        texts = list(filter(None, texts))
        events, lines = self._one_event_each(texts)
        if fields and any(own := [fields[at] for at in numbers.tolist()]):
            # Records that have the same fields may share them, and those are then read once.
            shared = list({id(each): each for each in own}.values())
            described = self._one_event_each(as_records(shared))[0]
            events = with_fields(events, described[distinct(list(map(id, own)))[1]])
        events.lines = numbers + 1
        events.times = messages.times_of(events)
        self._notes.add(events, lines.styles, self._calendar, self._names)
        return events

    def _one_event_each(self, texts: list[bytes]) -> tuple[Events, LogLines]:
        lines, _ = self._read(b"\n".join([*texts, b""]), joins_parts=False)
        lines.settle(unfinished=False)
        counts = np.ones(len(texts), np.int64)
        if len(lines) > len(texts):
            counts += [text.count(b"\n") for text in texts]
        return events_of(lines, np.cumsum(counts) - counts, len(lines), self._names), lines

    def _read(self, text: bytes, joins_parts: bool) -> tuple[LogLines, Unwrapped | None]:
        wrapped = unwrap_uniform(text)
        skeletons = flatten(plain(wrapped.text if wrapped else text))
        if not wrapped and (wrapped := unwrap_any(text, skeletons.shapes, joins_parts)):
            skeletons = flatten(plain(wrapped.text))
        skeletons, keys = self._patterns.apply(skeletons, text, wrapped)
        named = wrapped.owners if wrapped and wrapped.owners else {}
        owners = {name: self._patterns.categories(name, values) for name, values in named.items()}
        return LogLines(skeletons, self._readings, self._calendar, keys, wrapped, owners), wrapped


def _lines_to_take(count: int, starts: Integers, wrapped: Unwrapped | None, hold: bool) -> int:
    """All but an event that may go on, and a line whose last part has not come."""
    taken = count
    if wrapped:
        # After a pause, only the last line still waits: a program that has died never ends its own.
        unfinished = np.flatnonzero(wrapped.is_unfinished)
        if len(unfinished) and (hold or unfinished[0] == count - 1):
            taken = int(unfinished[0])
    if hold:
        taken = _start_before(starts, taken, count if taken == count else 0)
    while wrapped and taken < count and (crossing := wrapped.lasts[:taken] > wrapped.firsts[taken]).any():
        taken = _start_before(starts, int(crossing.argmax()) + 1, 0)
    return taken


def _start_before(starts: Integers, line: int, otherwise: int) -> int:
    at = np.searchsorted(starts, line)
    return int(starts[at - 1]) if at else otherwise


def _bytes_of_last_lines(block: bytes, count: int) -> int:
    at = len(block) - 1
    for _ in range(count):
        at = block.rfind(b"\n", 0, max(at, 0))
    return len(block) - at - 1
