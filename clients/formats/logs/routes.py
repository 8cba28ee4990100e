"""Makes routes of requests' paths: without their queries, and with ids and secrets masked."""

import re
from functools import lru_cache

import numpy as np

from reverie.clients.formats.logs.byte_classes import HIDDEN, Places
from reverie.clients.formats.logs.values import read_values
from reverie.clients.formats.secrets import hide_secrets, holders_of_secrets, is_secret_name
from reverie.clients.formats.shortening import MASK
from reverie.clients.formats.text import decode

_ORIGIN = re.compile("^://[^/]*")
_AFTER_HOOK = re.compile(rf"(hook[^/\n]*/{HIDDEN})/.*")  # a webhook's id is followed by its secret
_SLUG = re.compile(r"/[^/\n-]*+(?:-[^/\n-]++){3,}")  # a title of four words or more
_ACTION = re.compile(r"reset|refresh|change|forgot|verify|validate|revoke|new|create|update|confirm|check")
_TOP = re.compile(r"(?:/api|/v[\d.]+)*")

# How many different parts may follow the same start. A site has more at its top.
MAX_NEXT_PARTS, MAX_TOP_PARTS = 20, 100
_MAX_STARTS = 10_000


class Routes:
    """Masks the names of people and things, which show only by being many, as after `/users/`.

    A substrate watches few routes in each service, and those would crowd out the real ones.
    """

    def __init__(self) -> None:
        self._known: set[str] = set()  # the starts of routes
        self._room: dict[str, int] = {}  # for how many more parts after each
        self.capped = lru_cache(1 << 14)(self._capped)

    def _capped(self, route: str) -> str:
        start, *parts = route.split("/")
        for part in parts:
            longer = f"{start}/{part}"
            fits = longer in self._known or (self._room.get(start, 1) and self._add(start, longer))
            start = longer if fits else f"{start}/{MASK}"
        return start

    def _add(self, start: str, longer: str) -> bool:
        if has_room := len(self._known) < _MAX_STARTS:
            most = MAX_TOP_PARTS if _TOP.fullmatch(start) else MAX_NEXT_PARTS
            self._room[start] = self._room.get(start, most) - 1
            self._known.add(longer)
        return has_room


def routes_in(text: bytes, starts: Places, ends: Places) -> tuple[list[str], Places]:
    """The routes of the paths or URLs in those spans, and which each has. An empty span has END_INDEX."""
    written, indexes = read_values(text, starts, ends, are_routes=True)
    paths = _AFTER_HOOK.sub(r"\1", decode(b"\n".join([*written, b""]))).split("\n")[:-1]
    for at in holders_of_secrets(paths):
        paths[at] = _without_secrets(paths[at])
    return _SLUG.sub(f"/{HIDDEN}", "\n".join([*paths, ""])).replace(HIDDEN, MASK).split("\n")[:-1], indexes


def routes_of(paths: list[str]) -> tuple[list[str], Places]:
    encoded = [path.encode(errors="replace") for path in paths]
    bounds = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return routes_in(b"".join(encoded), bounds[:-1], bounds[1:])


@lru_cache(maxsize=1 << 14)
def _without_secrets(path: str) -> str:
    """In `/token/plumjam` the name of a secret is followed by one, and in `/token/refresh` it is not."""
    parts = _ORIGIN.sub("", hide_secrets(path, HIDDEN)).split("/")
    return "/".join(
        HIDDEN if HIDDEN in part or (is_secret_name(before) and not _ACTION.match(part)) else part
        for before, part in zip(["", *parts], parts, strict=False)
    )
