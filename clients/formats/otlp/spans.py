"""A span is an event of its service, at its end. Its token is its operation."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from reverie.clients.blocks import Integers, Link, Quote
from reverie.clients.formats.otlp.attributes import Attributes, Categories, category, dictionaries, names_of
from reverie.clients.formats.otlp.links import TRACE_BYTES, links_of, seconds_of
from reverie.clients.formats.otlp.wire import Parts
from reverie.clients.formats.shortening import MASK
from reverie.clients.formats.text import distinct
from reverie.substrate import Events
from reverie.substrate.meanings import LEVEL, ROUTE, SPAN, STATUS
from reverie.substrate.stream.texts import read
from reverie.substrate.tokens import Column

# The fields of a Span, of its Status and of its Events.
_TRACE, _SPAN, _PARENT, _NAME, _KIND, _START, _END, _ATTRIBUTES, _EVENTS, _STATUS, _FLAGS = (
    1, 2, 4, 5, 6, 7, 8, 9, 11, 15, 16,
)  # fmt: skip
_MESSAGE, _CODE, _EVENT_ATTRIBUTES = 2, 3, 3
_ERROR = 2
_REMOTE_PARENT = 0x300  # the flags say that it is known, and that it is so
_KINDS = ["", "internal", "server", "client", "producer", "consumer"]
_INTERNAL, _SERVER, _CLIENT, _PRODUCER, _CONSUMER = range(1, 6)

# Each has the names of today's conventions, and then older ones.
_STATUSES = "http.response.status_code", "http.status_code"
_PATHS = "url.path", "http.target"
_URLS = "url.full", "http.url"
_PEERS = "service.peer.name", "peer.service", "server.address", "net.peer.name", "http.host", *_URLS
_PEERS_BY_KIND = "db.system.name", "db.system", "messaging.system"

_HOST = re.compile(r"(?:[a-z][a-z0-9+.-]*://)?(?:[^/?#]*@)?([^/?#]*)")
_ADDRESS = re.compile(r"(?:[\d.]+|\[.*\]|localhost)(:\d+)?|[\da-f]*:[\da-f]*:[\da-f:.]*")
_HOST_NUMBER = re.compile(r"(?:-[a-z\d]{8,10})-[a-z\d]{5}(?=\.|$)(?<!service)|(?:-\d+)+(?=\.|$)")
_PATH = re.compile(r"(?:^| )(/[^\s?#]*)")
_QUERY = re.compile(r"(?<=\S)[?#][^\s=]*=\S*")
# A word with a digit in it is an id, unless it is as short as v2, s3 or oauth2.
_ID = re.compile(
    r"(?<![^\W_])(?:[\da-fA-F]{8}(?:-[\da-fA-F]{4}){4}[\da-fA-F]{8}|(?![^\W\d_]+\d{1,2}[^\W\d_]*\b)[^\W\d_]*\d[^\W_]*)"
)


def mask_ids(name: str) -> str:
    return _ID.sub(MASK, _QUERY.sub("", name))


class Spans:
    def __init__(self, categories: Categories) -> None:
        self._categories = categories
        self._token = lru_cache(1 << 14)(self._make_token)

    def read(self, spans: Parts) -> tuple[Events, Integers]:
        """Their events, and which of them gave one: all that are whole."""
        fields = spans.fields(_FLAGS)
        attributes, kinds = Attributes(spans, _ATTRIBUTES), fields.integer(_KIND)
        kinds = np.where((kinds > 0) & (kinds < len(_KINDS)), kinds, 0)
        calls = (kinds == _CLIENT) | (kinds == _PRODUCER)
        is_remote = fields.integer(_FLAGS) & _REMOTE_PARENT == _REMOTE_PARENT
        start, end = fields.integer(_START), fields.integer(_END)

        different, named = fields.part(_NAME).distinct()
        names, named = _renumbered([mask_ids(name) for name in names_of(different)], named)
        peers, peered = self._peers(attributes, calls)
        routes, routed = self._routes(attributes, ~calls & (kinds != _INTERNAL), names, named)
        served = np.where(kinds == _SERVER, routed, -1)
        _, firsts, indexes = np.unique(
            (named << 40) + (peered + 1 << 20) + served, return_index=True, return_inverse=True
        )
        triples = np.stack([named, peered, served], 1)[firsts].tolist()
        peers, routes = [*peers, ""], [*routes, ""]
        tokens = [self._token(names[name], peers[peer], routes[route]) for name, peer, route in triples]

        values, indexes_of_codes = attributes.first_of(_STATUSES)
        statuses = [str(value) if re.fullmatch(r"[1-5]\d\d", str(value)) else "" for value in values]
        classes = np.array([int(status[:1] or 0) for status in [*statuses, ""]])[indexes_of_codes]
        # A client marks each 4xx as an error, though the fault is that of whoever asked.
        failed = (classes == 5) | (
            (fields.part(_STATUS).fields(_CODE).integer(_CODE) == _ERROR) & (classes != 4)
        )

        columns: dict[str, Any] = self._categories.of_records(attributes)
        columns |= links_of(fields.part(_TRACE), fields.part(_SPAN), fields.part(_PARENT))
        columns |= {
            LEVEL: category(["info", "error"], failed.astype(np.int64)),
            SPAN: category(_KINDS, kinds),
            STATUS: category(statuses, indexes_of_codes),
            ROUTE: category(list(map(self._categories.safe, routes)), routed),
            Link.SECONDS: np.where((start > 0) & (end >= start), (end - start) / 1e9, np.nan),
            Link.ENTERS: ((kinds == _SERVER) | (kinds == _CONSUMER) | is_remote).astype(np.float64),
            Link.NAMES_PEER: (peered >= 0).astype(np.float64),
        }
        events = Events(
            read(Column(tokens, indexes), "token"),
            times=seconds_of(np.maximum(start, end)),
            attributes=columns,
        )
        at = np.flatnonzero(~fields.damaged & ~np.isnan(columns[Link.SPAN]))
        return (events if len(at) == len(events) else events[at]), at

    def _make_token(self, name: str, peer: str, route: str) -> str:
        """A server's span may be named by its method alone."""
        is_bare = route and name.isupper() and "/" not in name
        return self._categories.safe(f"{name} {route if is_bare else peer}") or "span"

    def _peers(self, attributes: Attributes, calls: Any) -> tuple[list[str], Integers]:
        values, indexes = attributes.first_of((*_PEERS, *_PEERS_BY_KIND), calls)
        hosts, indexes = _renumbered([_HOST.match(str(value))[1] for value in values], indexes)  # type: ignore[index]
        return _renumbered(list(map(_peer, hosts)), indexes)

    def _routes(
        self, attributes: Attributes, serves: Any, names: list[str], named: Integers
    ) -> tuple[list[str], Integers]:
        """The first that a span has: a route, a path, or a name that is a path or a remote procedure's."""
        routes, indexes = attributes.first_of(["http.route"])
        routes = list(map(str, routes))
        paths, at = attributes.first_of((*_PATHS, *_URLS), serves & (indexes < 0))
        indexes = np.where(at >= 0, len(routes) + at, indexes)
        routes += (mask_ids(re.split("[?#]", path[_HOST.match(path).end() :])[0]) for path in map(str, paths))  # type: ignore[union-attr]
        indexes = np.where(serves & (indexes < 0), len(routes) + named, indexes)
        routes += (path[1] if (path := _PATH.search(name)) else name * ("/" in name) for name in names)
        return _renumbered(routes, indexes)


def _renumbered(values: list[str], indexes: Integers) -> tuple[list[str], Integers]:
    """With each value once, and -1 for one that is empty."""
    different, places = distinct(["", *values])
    return different[1:], np.append(places[1:] - 1, -1).astype(np.int64)[indexes]


@lru_cache(1024)
def _peer(host: str) -> str:
    """Without what changes when a service moves. Only a port tells apart those that have no name."""
    if address := _ADDRESS.fullmatch(host := host.lower()[:255]):
        return MASK + (address[1] or "")
    return _HOST_NUMBER.sub("", host.partition(":")[0])


def quote_span(span: Parts) -> Quote:
    fields, own = span.fields(_FLAGS), dictionaries(span, _ATTRIBUTES)[0]
    status = fields.part(_STATUS).fields(_CODE)
    milliseconds = int(fields.integer(_END)[0] - fields.integer(_START)[0]) / 1e6
    target = next((str(own[name]) for name in (*_URLS, *_PATHS, *_PEERS) if name in own), "")
    words = [
        f"{names_of(fields.part(_NAME))[0]} {target.partition('?')[0]}".strip(),
        f"{milliseconds:,.1f} ms",
    ]
    words += [f"status {own[name]}" for name in _STATUSES if name in own][:1]
    problems = [
        exception_of(each) for each in dictionaries(span.repeated(_EVENTS, 128)[0], _EVENT_ATTRIBUTES)
    ]
    problem = next(filter(None, reversed(problems)), "") or names_of(status.part(_MESSAGE))[0]
    if problem or status.integer(_CODE)[0] == _ERROR:
        words.append(problem or "failed")
    return Quote(", ".join(words), fields.part(_TRACE).texts(TRACE_BYTES)[0].hex())


def exception_of(attributes: dict[str, Any]) -> str:
    parts = (attributes.get(name) for name in ("exception.type", "exception.message"))
    return ": ".join(str(part) for part in parts if part)
