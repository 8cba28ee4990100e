"""Numbers each opening, rise and ending of an incident. A reader only keeps its place in this list."""

import json
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from typing import Literal

from pydantic import TypeAdapter

from reverie.substrate.alerts.entries import erased
from reverie.substrate.mentions import ERASED, Mentions
from reverie.substrate.results import Incident, Line, Update
from reverie.substrate.snapshot import require

MAX_UPDATES, _UPDATES_AT_ONCE = 4000, 200
_MAX_LISTED = 20  # of an incident's alerts, sources, keys and suspects
_TEXTS = ("summary", "sources", "keys", "sample", "service", "suspects", "where")
_UPDATE = TypeAdapter(Update)


class Outbox:
    """Updates are held as JSON, which is small and is stored as it is."""

    def __init__(self, last_number: int = 0, stored: Iterable[str] = ()) -> None:
        self.last_number, self.texts = last_number, deque(stored, MAX_UPDATES)
        require(len(self.texts) <= last_number, "outbox")

    def add(
        self, change: Literal["opened", "worsened", "ended"], time: float | None, incident: Incident
    ) -> None:
        self.last_number += 1
        cut = {
            name: getattr(incident, name)[:_MAX_LISTED] for name in ("alerts", "sources", "keys", "suspects")
        }
        update = Update(self.last_number, change, time, replace(incident, lines=(), **cut))
        self.texts.append(_UPDATE.dump_json(update, exclude_defaults=True).decode())

    def after(self, number: int, lines_of: Callable[[int], tuple[Line, ...]]) -> list[Update]:
        first = min(max(number - (self.last_number - len(self.texts)), 0), len(self.texts))
        updates = map(_UPDATE.validate_json, islice(self.texts, first, first + _UPDATES_AT_ONCE))
        return [
            replace(each, incident=replace(each.incident, lines=lines_of(each.incident.id)))
            for each in updates
        ]

    def check(self) -> None:
        numbers = [_UPDATE.validate_json(text).number for text in self.texts]
        require(numbers == list(range(self.last_number - len(numbers) + 1, self.last_number + 1)), "outbox")

    def forget(self, mentions: Mentions) -> None:
        for at, text in enumerate(list(self.texts)):
            update = json.loads(text)
            told = {name: value for name, value in update["incident"].items() if name in _TEXTS}
            if (clean := erased(told, mentions)) != told:
                if clean["keys"] != told["keys"]:  # a short key cannot be found inside a text
                    clean |= {"summary": ERASED, "sample": ""}
                self.texts[at] = json.dumps(update | {"incident": update["incident"] | clean})
