"""A span is an event of its service, at its end. Its token is its operation."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from google.rpc.code_pb2 import Code
from numpy.typing import NDArray

from reverie.clients.blocks import Integers, Link, Mask, Quote
from reverie.clients.formats.logs.routes import Routes, routes_of
from reverie.clients.formats.otlp.attributes import (
    TRACE_BYTES,
    Attributes,
    Categories,
    category,
    dictionaries,
    links_of,
    names_of,
    seconds_of,
)
from reverie.clients.formats.otlp.wire import Parts
from reverie.clients.formats.shortening import MASK
from reverie.clients.formats.text import distinct
from reverie.substrate import Events
from reverie.substrate.columns import Numbers
from reverie.substrate.meanings import LEVEL, ROUTE, SPAN, STATUS
from reverie.substrate.stream.texts import Texts, read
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
_GRPC_STATUSES = "rpc.response.status_code", "rpc.grpc.status_code"
_PATHS = "url.path", "http.target"
_URLS = "url.full", "http.url"
_PEERS = "service.peer.name", "peer.service", "server.address", "net.peer.name", "http.host", *_URLS
_PORTS = "server.port", "net.peer.port"
_SYSTEMS = "db.system.name", "db.system", "messaging.system"

# The HTTP status that stands for each of gRPC's, in their order, so that refusals are told from failures.
_OF_GRPC = 200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401
_AS_HTTP = {key: str(_OF_GRPC[code]) for name, code in Code.items() for key in (name, str(code))}

_CODES = re.compile("[1-5][0-9][0-9]")
_HOST = re.compile(r"(?:[a-z][a-z0-9+.-]*://)?(?:[^/?#]*@)?([^/?#]*)")
_ADDRESS = re.compile(r"(?:[\d.]+|\[.*\]|localhost)(?::\d+)?|[\da-f]*:[\da-f]*:[\da-f:.]*")
_HOST_NUMBER = re.compile(r"(?:-[b-df-hj-np-tv-z\d]{8,10}-[b-df-hj-np-tv-z\d]{5}|(?:-\d{1,3}){1,4})(?=\.|$)")
_PATH = re.compile(r"(?:^| )(/[^\s?#]*)")
_QUERY = re.compile(r"(?<=\S)[?#][^\s=]*=\S*")
# A word with a digit in it is an id, unless it is as short as v2, s3 or oauth2.
_ID = re.compile(
    r"(?<![^\W_])(?:[\da-fA-F]{8}(?:-[\da-fA-F]{4}){4}[\da-fA-F]{8}|(?![^\W\d_]+\d{1,2}[^\W\d_]*\b)[^\W\d_]*\d[^\W_]*)"
)


def mask_ids(name: str) -> str:
    return _ID.sub(MASK, _QUERY.sub("", name))


class _Coded(NamedTuple):
    """Distinct texts, and which each span has. -1 is none, and the last text is the empty one for that."""

    values: list[str]
    indexes: Integers

    @staticmethod
    def of(values: list[str], indexes: NDArray[Any]) -> "_Coded":
        different, places = distinct(["", *values])
        return _Coded([*different[1:], ""], np.append(places[1:] - 1, -1).astype(np.int64)[indexes])

    def where(self, chosen: Mask) -> "_Coded":
        return _Coded(self.values, np.where(chosen, self.indexes, -1))

    def or_else(self, other: "_Coded") -> "_Coded":
        others = np.where(other.indexes < 0, -1, other.indexes + len(self.values))
        return _Coded(self.values + other.values, np.where(self.indexes < 0, others, self.indexes))

    def mapped(self, change: Callable[[str], str]) -> "_Coded":
        return _Coded.of([value and change(value) for value in self.values], self.indexes)


def _first_of(attributes: Attributes, names: Sequence[str], among: Mask | None = None) -> _Coded:
    values, indexes = attributes.first_of(names, among)
    texts = (f"{value:g}" if isinstance(value, float) else str(value) for value in values)  # 503.0 is 503
    return _Coded([*texts, ""], indexes)


class Spans:
    def __init__(self, categories: Categories) -> None:
        self._categories, self._routes = categories, Routes()

    def read(self, spans: Parts) -> tuple[Events, Integers]:
        """Their events, and which of them gave one: all that are whole."""
        fields, attributes = spans.fields(_FLAGS), Attributes(spans, _ATTRIBUTES)
        kinds, start, end = fields.integer(_KIND), fields.integer(_START), fields.integer(_END)
        kinds = np.where((kinds > 0) & (kinds < len(_KINDS)), kinds, 0)
        calls = (kinds == _CLIENT) | (kinds == _PRODUCER)
        is_remote = fields.integer(_FLAGS) & _REMOTE_PARENT == _REMOTE_PARENT

        statuses = _statuses(attributes)
        codes = np.array([int(code or 0) for code in statuses.values])[statuses.indexes]
        says_error = fields.part(_STATUS).fields(_CODE).integer(_CODE) == _ERROR
        says_error |= _first_of(attributes, ["error.type"]).indexes >= 0
        # A client marks each 4xx as an error, though the fault is that of whoever asked.
        failed = (codes >= 500) | (says_error & (codes < 400))

        different, indexes = fields.part(_NAME).distinct()
        names = _Coded.of(list(map(mask_ids, self._categories.hidden(names_of(different)))), indexes)
        peers, addresses = _peers(attributes, calls)
        serves = ~calls & (kinds != _INTERNAL)
        routes = _routes(attributes, names, serves, self._routes).mapped(self._categories.safe)
        # A server's span may be named by its method alone. A path that was not found could be anything.
        is_bare = np.array([name.isupper() and "/" not in name for name in names.values])[names.indexes]
        tokens = self._tokens(
            names, peers.or_else(routes.where(is_bare & (kinds == _SERVER) & (codes != 404)))
        )

        columns: dict[str, Any] = self._categories.of_records(attributes)
        columns |= links_of(fields.part(_TRACE), fields.part(_SPAN), fields.part(_PARENT))
        columns |= {
            LEVEL: category(["info", "error"], failed.astype(np.int64)),
            SPAN: category(_KINDS, kinds),
            STATUS: category(*statuses),
            ROUTE: category(*routes),
            Link.SECONDS: np.where((start > 0) & (end >= start), (end - start) / 1e9, np.nan),
            Link.ENTERS: ((kinds == _SERVER) | (kinds == _CONSUMER) | is_remote).astype(np.float64),
            Link.ADDRESS: np.where(peers.indexes < 0, addresses, Link.NAMED),
        }
        events = Events(tokens, times=seconds_of(np.maximum(start, end)), attributes=columns)
        at = np.flatnonzero(~fields.damaged & ~np.isnan(columns[Link.SPAN]))
        return (events if len(at) == len(events) else events[at]), at

    def _tokens(self, names: _Coded, objects: _Coded) -> Texts:
        pairs, indexes = np.unique((names.indexes + 1 << 32) + objects.indexes + 1, return_inverse=True)
        words = [
            (names.values[(pair >> 32) - 1], objects.values[pair % 2**32 - 1]) for pair in pairs.tolist()
        ]
        return read(
            Column(
                [self._categories.safe(" ".join(each)) or "span" for each in words], indexes.astype(np.int32)
            ),
            "token",
        )


def _statuses(attributes: Attributes) -> _Coded:
    of_http = _first_of(attributes, _STATUSES).mapped(lambda code: code if _CODES.fullmatch(code) else "")
    return _first_of(attributes, _GRPC_STATUSES).mapped(lambda code: _AS_HTTP.get(code, "")).or_else(of_http)


def _peers(attributes: Attributes, calls: Mask) -> tuple[_Coded, Numbers]:
    """Whom each call names; and, of one that gives only an address, a hash of that with its port."""
    hosts = _first_of(attributes, _PEERS, calls).mapped(lambda peer: _HOST.findall(peer)[0].lower())
    named = hosts.mapped(lambda host: "" if _ADDRESS.fullmatch(host) else _without_numbers(host))
    addresses = np.full(len(calls), np.nan)
    if (is_address := (hosts.indexes >= 0) & (named.indexes < 0)).any():
        parts = hosts, _first_of(attributes, _PORTS, is_address)
        hashes = sum(
            np.array([crc32(value.encode()) for value in each.values])[each.indexes] for each in parts
        )
        addresses = np.where(is_address, hashes, np.nan)
    return named.or_else(_first_of(attributes, _SYSTEMS, calls & (named.indexes < 0))), addresses


def _without_numbers(host: str) -> str:
    """Those of a port, a replica or a pod, which change when a service moves."""
    return _HOST_NUMBER.sub("", host[:255].partition(":")[0])


def _routes(attributes: Attributes, names: _Coded, serves: Mask, known: Routes) -> _Coded:
    """The first that a span has: a route, a path, or a name that is a path or a remote procedure's."""
    routes = _first_of(attributes, ["http.route"]).mapped(str)
    if not (serves := serves & (routes.indexes < 0)).any():
        return routes
    paths = _first_of(attributes, (*_PATHS, *_URLS), serves)
    masked, which = routes_of(paths.values)
    routes = routes.or_else(_Coded.of(list(map(known.capped, masked)), which[paths.indexes]))
    return routes.or_else(names.mapped(_route_in).where(serves))


def _route_in(name: str) -> str:
    return path[1] if (path := _PATH.search(name)) else name if "/" in name else ""


def quote_span(span: Parts) -> Quote:
    fields, own = span.fields(_FLAGS), dictionaries(span, _ATTRIBUTES)[0]
    status = fields.part(_STATUS).fields(_CODE)
    milliseconds = int(fields.integer(_END)[0] - fields.integer(_START)[0]) / 1e6
    name = _QUERY.sub("", names_of(fields.part(_NAME))[0])
    # A path may hold a secret that has no name, so only its route is shown.
    attributes, is_call = Attributes(span, _ATTRIBUTES), np.isin(fields.integer(_KIND), (_CLIENT, _PRODUCER))
    peer, path = (
        _first_of(attributes, _PEERS, is_call).values[0],
        _first_of(attributes, (*_PATHS, *_URLS)).values[0],
    )
    target = _HOST.findall(peer)[0] + (routes_of([path])[0][0] if path and "/" not in name else "")
    words = [f"{name} {target}".strip(), f"{milliseconds:,.1f} ms"]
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
