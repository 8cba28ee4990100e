"""The format of raw logs: one masked token for each event, with its time, level and measurements."""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import Cut, Format, Integers
from reverie.clients.formats.key_pattern import KeyPattern
from reverie.clients.formats.logs.attributes import AttributeNames, attributes_of
from reverie.clients.formats.logs.continued import read_continued
from reverie.clients.formats.logs.dates import Calendar
from reverie.clients.formats.logs.envelopes import Unwrapped, unwrap_any, unwrap_uniform
from reverie.clients.formats.logs.escapes import plain
from reverie.clients.formats.logs.lines import LogLines
from reverie.clients.formats.logs.notes import LogNotes
from reverie.clients.formats.logs.patterns import UserPatterns
from reverie.clients.formats.logs.reading import LineReadings
from reverie.clients.formats.logs.skeleton import flatten
from reverie.clients.formats.logs.traces import settle
from reverie.clients.formats.text import column, distinct
from reverie.substrate import Events
from reverie.substrate.stream.texts import read
from reverie.substrate.tokens import Column

RULES_VERSION = "2"  # stored with a substrate; a change to any line's token needs a new one


class Logs(Format):
    block_bytes = 1 << 21

    def __init__(self, masks: Sequence[str] = (), key_pattern: KeyPattern | None = None) -> None:
        self._patterns, self._readings, self._notes = (
            UserPatterns(masks, key_pattern),
            LineReadings(),
            LogNotes(),
        )
        self._calendar, self._names = Calendar(None), AttributeNames()  # each file has its own of these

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
        own._calendar, own._names = Calendar(modified), AttributeNames()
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
        ended = text if text.endswith(b"\n") else text + b"\n"
        wrapped = unwrap_uniform(ended)
        skeletons = flatten(plain(wrapped.text if wrapped else ended))
        if not wrapped and (wrapped := unwrap_any(ended, skeletons.shapes)):
            skeletons = flatten(plain(wrapped.text))
        skeletons, keys = self._patterns.apply(skeletons, ended, wrapped)
        lines = LogLines(skeletons, self._readings, self._calendar)
        if wrapped:  # an envelope's time has a zone, as a program's own may not
            lines.times = np.where(np.isnan(wrapped.times), lines.times, wrapped.times)
        starts = np.flatnonzero(settle(lines.roles, lines.timed, lines.programs, unfinished=hold))

        taken = len(lines) if final else _lines_to_take(len(lines), starts, wrapped, hold)
        held = 0
        if taken < len(lines):
            left = ended.count(b"\n") - wrapped.firsts[taken] if wrapped else len(lines) - taken
            held = _bytes_of_last_lines(text, left)
        starts = starts[: np.searchsorted(starts, taken)]

        events = self._events(lines, starts, taken)
        numbers = (wrapped.firsts[starts] if wrapped else starts) + first_line
        event_keys = None if keys is None else read(column([keys[at] for at in starts.tolist()]), "key")
        styles = {reading.style for reading in lines.readings} | (wrapped.envelopes if wrapped else set())
        self._notes.add(events, styles, self._calendar)
        return Cut(replace(events, keys=event_keys, lines=numbers.astype(np.int64)), held)

    def _events(self, lines: LogLines, starts: Integers, taken: int) -> Events:
        texts, chosen = [reading.token for reading in lines.readings], lines.kinds[starts]
        parts = np.zeros((3, len(starts)), np.int64)  # the lines with each event's level, time and measures
        ends = np.append(starts[1:], taken)[: len(starts)]
        if len(long := np.flatnonzero(ends - starts > 1)):
            # Events whose lines have the same skeletons and roles are read once.
            shapes = np.stack([lines.kinds, lines.roles], 1).astype(np.int32)
            packed, width = shapes.tobytes(), shapes.strides[0]
            spans = zip((starts[long] * width).tolist(), (ends[long] * width).tolist(), strict=True)
            kinds, kind_of_event = distinct([packed[start:end] for start, end in spans])
            continued = [
                read_continued([lines.readings[kind] for kind in rows[::2]], rows[1::2])
                for rows in (np.frombuffer(kind, np.int32).tolist() for kind in kinds)
            ]
            chosen[long] = len(texts) + kind_of_event
            texts += (each.token for each in continued)
            parts[:, long] = np.array([each[1:] for each in continued]).T[:, kind_of_event]
        level_lines, time_lines, measures_lines = parts + starts
        values, value_of_text = distinct(texts)
        times = lines.times[time_lines]
        attributes = attributes_of(lines, level_lines, measures_lines, self._names)
        timed = None if np.isnan(times).all() else times
        return Events.of(Column(values, value_of_text[chosen]), times=timed, attributes=attributes)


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
