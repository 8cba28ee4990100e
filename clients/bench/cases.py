"""What the peers are told of each key: the same as a substrate knows of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from reverie.substrate import END, Events, Token

HISTORY_TOKENS = 6
_HOUR_SECONDS, _DAY_SECONDS, _WEEK_DAYS = 3600, 86_400, 7


class CaseState(NamedTuple):
    """A key after one of its events. Times are NaN where they are not known."""

    tokens: tuple[int, ...] = (0,) * HISTORY_TOKENS  # numbered from 1, oldest first
    length: int = 0
    time: float = math.nan
    gap: float = math.nan
    age: float = math.nan
    attributes: Mapping[str, str | float] = {}  # the last value of each

    @property
    def hour(self) -> float:
        return self.time % _DAY_SECONDS // _HOUR_SECONDS

    @property
    def weekday(self) -> float:
        return self.time // _DAY_SECONDS % _WEEK_DAYS


class CaseStep(NamedTuple):
    key: str
    ends: bool
    before: CaseState
    after: CaseState


class Cases:
    def __init__(self) -> None:
        self._numbers: dict[Token, int] = {}
        self._open: dict[str, CaseState] = {}

    def follow(
        self,
        tokens: Sequence[Token],
        keys: Sequence[str] | None,
        times: Any,
        attributes: Mapping[str, Any] | None,
    ) -> Iterator[CaseStep]:
        events = Events.of(tokens, keys, times=times, attributes=attributes)
        seconds = repeat(math.nan) if events.times is None else events.times.tolist()
        rows = zip(
            events.tokens, events.keys or repeat(""), seconds, *events.attributes.values(), strict=False
        )
        for token, key, time, *values in rows:
            before = self._open.pop(key, CaseState())
            number = self._numbers.setdefault(token, len(self._numbers) + 1)
            given = {name: v for name, v in zip(events.attributes, values, strict=True) if _is_given(v)}
            gap = time - before.time
            age = 0.0 if math.isnan(before.age + gap) else before.age + gap
            after = CaseState(
                (*before.tokens[1:], number),
                before.length + 1,
                time,
                gap,
                age,
                {**before.attributes, **given},
            )
            if token is not END:
                self._open[key] = after
            yield CaseStep(key, token is END, before, after)


def _is_given(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, float) and math.isfinite(value))
