"""The bounded log of alerts, in which repeats are grouped and a storm is one entry."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from reverie.substrate.errors import NotFound
from reverie.substrate.results import Alert, Prediction
from reverie.substrate.tokens import END

MAX_ENTRIES = 1000
_SPELL_TOKENS = 1000  # alerts are grouped within a spell, which starts with the first of them
_MAX_STORM_TOKENS = 100_000  # a storm prolongs its spell, up to this
_STORM_ENTRIES = 20  # past this many entries in a spell, the rest are a storm
_ALIKE_ENTRIES = {"token": 1, "key": 5}  # keys are worth naming even when they are alike
_MAX_STORM_PATTERNS = 256

Pattern = Annotated[int, Field(ge=0, lt=1 << 64)]  # its signature


class Entry(BaseModel):
    """An alert as it is stored. A token of None is END."""

    id: int = 0
    kind: Literal["token", "key", "storm"]
    position: int
    key: str
    token: str | None
    surprise: float
    expected: list[tuple[str | None, float]]
    reason: str
    source: str
    line: int
    count: int = 1
    accepted: bool = False
    patterns: list[Pattern]  # what accepting it accepts

    def alert(self) -> Alert:
        expected = tuple(
            Prediction(END if token is None else token, chance) for token, chance in self.expected
        )
        alert = Alert(**self.model_dump(exclude={"patterns"}))
        return replace(alert, token=END if self.token is None else self.token, expected=expected)


class AlertLog(BaseModel):
    entries: list[Entry] = Field(default=[], max_length=MAX_ENTRIES)
    last_id: int = 0
    spell_first_id: int = 1
    spell_start: int = 0
    spell_end: int = 0

    def add(self, position: int, pattern: Pattern, make_entry: Callable[[], Entry]) -> None:
        if position >= self.spell_end:
            self.spell_first_id, self.spell_start = self.last_id + 1, position
            self.spell_end = position + _SPELL_TOKENS
        spell = [entry for entry in self.entries[-_STORM_ENTRIES - 1 :] if entry.id >= self.spell_first_id]
        if spell and spell[-1].kind == "storm":
            storm = spell[-1]
            storm.count += 1
            if len(storm.patterns) < _MAX_STORM_PATTERNS and pattern not in storm.patterns:
                storm.patterns.append(pattern)
            self.spell_end = min(position + _SPELL_TOKENS, self.spell_start + _MAX_STORM_TOKENS)
            return
        alike = [entry for entry in spell if entry.patterns == [pattern]]
        if alike and len(alike) >= _ALIKE_ENTRIES[alike[0].kind]:
            alike[-1].count += 1
            return
        entry = make_entry()
        if len(spell) >= _STORM_ENTRIES:
            entry.kind = "storm"
            entry.reason = f"a storm of alerts, too many to list; the first was because {entry.reason}"
        entry.id = self.last_id = self.last_id + 1
        self.entries.append(entry)
        del self.entries[:-MAX_ENTRIES]

    def after(self, alert_id: int) -> list[Alert]:
        if alert_id >= self.last_id:
            return []
        return [entry.alert() for entry in self.entries if entry.id > alert_id]

    def entry(self, alert_id: Any) -> Entry:
        for entry in self.entries:
            if entry.id == alert_id:
                return entry
        raise NotFound(f"there is no alert {alert_id!r}: the log keeps the last {MAX_ENTRIES}")

    def forget(self, keys: Collection[str]) -> None:
        self.entries = [entry for entry in self.entries if entry.key not in keys]
