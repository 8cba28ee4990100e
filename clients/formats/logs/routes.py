"""Makes routes of requests' paths: without their queries, and with ids and secrets masked."""

import re
from functools import lru_cache

import numpy as np

from reverie.clients.formats.logs.byte_classes import HIDDEN, Places
from reverie.clients.formats.logs.values import read_values
from reverie.clients.formats.secrets import hide_secrets, holders_of_secrets, is_secret_name
from reverie.clients.formats.shortening import MASK
from reverie.clients.formats.text import decode, distinct
from reverie.substrate.tokens import END_INDEX

_ORIGIN = re.compile("^://[^/]*")
_AFTER_HOOK = re.compile(rf"(hook[^/\n]*/{HIDDEN})/.*")  # a webhook's id is followed by its secret
_SLUG = re.compile(r"/[^/\n-]*+(?:-[^/\n-]++){3,}")  # a title of four words or more
_ACTION = re.compile(r"reset|refresh|change|forgot|verify|validate|revoke|new|create|update|confirm|check")
_TOP = re.compile(r"(?:/api|/v[\d.]+)*")

# How many different parts may follow the same start. A site has more at its top.
MAX_NEXT_PARTS, MAX_TOP_PARTS = 20, 100
_MAX_STARTS = 10_000


class _Start:
    """The start of some routes, and the parts that have followed it."""

    def __init__(self, route: str) -> None:
        self.route, self.next = route, dict[str, _Start]()
        self.other: _Start | None = None  # where new parts lead once there is no room for more


class Routes:
    """Masks the names of people and things, which show only by being many, as after `/users/`.

    A substrate watches few routes in each service, and those would crowd out the real ones.
    """

    def __init__(self) -> None:
        self._top, self._relative, self._count = _Start(""), _Start(""), 0

    def read(self, text: bytes, starts: Places, ends: Places) -> tuple[list[str], Places]:
        """As `routes_in`. A path that adds nothing to the known routes is spared the search for secrets."""
        paths, indexes = _paths_in(text, starts, ends)
        found = list(map(self._known, paths))
        new = [at for at, route in enumerate(found) if not route]
        for at, route in zip(new, _masked([paths[at] for at in new]), strict=True):
            found[at] = self.capped(route)
        routes, places = distinct(found)
        return routes, np.append(places, np.int32(END_INDEX))[indexes]

    def _known(self, path: str) -> str:
        start = self._top
        if path[:1] != "/":
            return ""
        for part in path[1:].split("/"):
            if (longer := start.next.get(part, start.other)) is None:
                return ""
            start = longer
        return start.route

    def capped(self, route: str) -> str:
        first, *parts = route.split("/")
        if first and not parts:
            return route
        start = self._after(self._relative, first, first, _MAX_STARTS) if first else self._top
        for part in parts:
            most = MAX_TOP_PARTS if _TOP.fullmatch(start.route) else MAX_NEXT_PARTS
            start = self._after(start, part, f"{start.route}/{part}", most)
        return start.route

    def _after(self, start: _Start, part: str, route: str, most: int) -> _Start:
        part = HIDDEN if part == MASK else part
        if part not in start.next and (len(start.next) >= most or self._count >= _MAX_STARTS):
            start.other = start.next.setdefault(HIDDEN, _Start(f"{start.route}/{MASK}"))
            return start.other
        self._count += part not in start.next
        return start.next.setdefault(part, _Start(route))


def routes_in(text: bytes, starts: Places, ends: Places) -> tuple[list[str], Places]:
    """The routes of the paths or URLs in those spans, and which each has. An empty span has END_INDEX."""
    paths, indexes = _paths_in(text, starts, ends)
    return _masked(paths), indexes


def _paths_in(text: bytes, starts: Places, ends: Places) -> tuple[list[str], Places]:
    written, indexes = read_values(text, starts, ends, are_routes=True)
    return _AFTER_HOOK.sub(r"\1", decode(b"\n".join([*written, b""]))).split("\n")[:-1], indexes


def _masked(paths: list[str]) -> list[str]:
    for at in holders_of_secrets(paths):
        paths[at] = _without_secrets(paths[at])
    return _SLUG.sub(f"/{HIDDEN}", "\n".join([*paths, ""])).replace(HIDDEN, MASK).split("\n")[:-1]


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
