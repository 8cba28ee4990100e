"""Figures and names, as they are written in reasons and summaries."""

from collections import Counter
from collections.abc import Iterable

from reverie.substrate.meanings import COUNTER, VALUE

_UNITS = (
    ("s", "a second", 1.0),
    ("min", "a minute", 60.0),
    ("h", "an hour", 3600.0),
    ("days", "a day", 86_400.0),
)
_MAX_TOKEN_CHARACTERS = 120


def figure(value: float) -> str:
    """To two figures, or whole."""
    return f"{value:,.0f}" if value >= 10 else f"{float(f'{value:.2g}'):.10f}".rstrip("0").rstrip(".")


def percent(share: float) -> str:
    return f"{figure(100 * share)}%"


def duration(seconds: float) -> str:
    """In the largest unit of which there are two."""
    name, _, size = next((unit for unit in reversed(_UNITS) if seconds >= 2 * unit[2]), _UNITS[0])
    return f"{figure(seconds / size)} {name}"


def per_time(rate: float) -> str:
    """In the shortest unit that holds one."""
    _, name, size = next((unit for unit in _UNITS if rate * unit[2] >= 1), _UNITS[-1])
    return f"{figure(rate * size)} {name}" if rate else "none"


def time_of_day(time: float) -> str:
    minutes, seconds = divmod(int(time % 86_400), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02} UTC"


def quoted(token: str) -> str:
    """A long token keeps both its ends, where levels, messages and statuses are."""
    half = _MAX_TOKEN_CHARACTERS // 2
    return f"'{token[:half]}…{token[-half:]}'" if len(token) > _MAX_TOKEN_CHARACTERS else f"'{token}'"


def times(count: int) -> str:
    return f", {count:,} times" if count > 1 else ""


def number_title(attribute: str, token: str, is_counter: bool = False) -> str:
    """Its figures have their own units, so the name needs none."""
    name = attribute.removesuffix("_seconds").removesuffix("_bytes")
    title = (
        name
        if not token
        else quoted(token)
        if attribute in (VALUE, COUNTER)
        else f"{name} of {quoted(token)}"
    )
    return f"the rate of {title}" if is_counter else title


def short_names(sources: Iterable[str]) -> dict[str, str]:
    """Each path by as few of its last parts as tell it from the others."""
    names: dict[str, str] = {}
    paths, parts = set(sources), 1
    while paths:
        tails = {path: "/".join(path.split("/")[-parts:]) if path.startswith("/") else path for path in paths}
        uses = Counter(tails.values())
        names |= {path: tail for path, tail in tails.items() if (tail and uses[tail] == 1) or tail == path}
        paths, parts = paths - names.keys(), parts + 1
    return names
