"""Durations, as they are typed in options."""

import re

from reverie.clients.blocks import LATEST_SECONDS
from reverie.substrate.errors import InvalidInput

_UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def read_seconds(text: str, option: str) -> float:
    """Of a text such as 7d, 36h or 2 weeks."""
    if found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)", text.strip().lower()):
        for unit, seconds in _UNIT_SECONDS.items():
            if unit.startswith(found[2]):
                return min(float(found[1]) * seconds, LATEST_SECONDS)
    raise InvalidInput(f"{option} takes a number and s, m, h, d or w, such as 7d, not {text!r}")
