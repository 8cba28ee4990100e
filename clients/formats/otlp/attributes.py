"""The attributes of OTLP records and resources, and the columns that events get from them and their ids."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Integers, Link
from reverie.clients.formats.logs.attributes import MAX_OTHER_CATEGORIES, MAX_OTHER_VALUES
from reverie.clients.formats.logs.categories import may_name_category
from reverie.clients.formats.names import plain_name
from reverie.clients.formats.otlp.wire import Parts
from reverie.clients.formats.secrets import hide_in_column
from reverie.clients.formats.shortening import shorten
from reverie.substrate import meanings
from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.columns import Attribute, Numbers
from reverie.substrate.errors import LimitExceeded
from reverie.substrate.stream.texts import Texts, read
from reverie.substrate.tokens import Column

MAX_ATTRIBUTES = 128  # of one record, as in OpenTelemetry's SDKs; the rest are left out
MAX_VALUE_BYTES = 1 << 20  # as for a line of a file; the rest is cut off
MAX_CATEGORY_CHARS = 200
UNKNOWN_SERVICE = "unknown_service"  # as OpenTelemetry's own SDKs say
_MAX_DEPTH, _MAX_ITEMS = 16, 1 << 18  # of the structures in the values that are read together
_MAX_FIELD_CHARS = 3000
_CACHED = 1 << 14

_STRING, _BOOLEAN, _INTEGER, _DOUBLE, _ARRAY, _MAP, _BYTES = range(1, 8)  # the fields of an AnyValue
_KEY, _VALUE = 1, 2

# The first of each that a resource has.
_OF_RESOURCES = {
    meanings.INSTANCE: ("service.instance.id", "k8s.pod.name", "container.name", "container.id", "host.name"),
    meanings.VERSION: ("service.version",),
    "region": ("cloud.region",),
    "zone": ("cloud.availability_zone",),
    "node": ("k8s.node.name",),
    "environment": ("deployment.environment.name", "deployment.environment"),
}
_WORKLOADS = (
    *(f"k8s.{kind}.name" for kind in ("deployment", "statefulset", "daemonset", "cronjob", "container")),
    "faas.name",
)
_TENANT = re.compile(r"(?:^|[._-])tenant(?:[._-]?(?:id|name))?$", re.IGNORECASE)
# These conventions say how an operation is made, which its token tells already.
CONVENTIONAL = re.compile(
    r"(?:https?|url|net|network|server|client|peer|user_agent|db|rpc|grpc|messaging|code|thread|process"
    r"|exception|error|otel|telemetry|log|asgi|express|next|hibernate|span|sampler)\."
)
_TAKEN = {value for name, value in vars(meanings).items() if name.isupper() and isinstance(value, str)}

TRACE_BYTES, SPAN_BYTES = 16, 8
_EXACT_BITS = 53  # that a float holds


def values_of(parts: Parts, depth: int = 0) -> list[Any]:
    """AnyValues as Python's own. Bytes are text too, and one that is not UTF-8 is read as �."""
    fields = parts.fields(_BYTES)
    values: list[Any] = [
        text.decode(errors="replace") for text in fields.part(_STRING).texts(MAX_VALUE_BYTES)
    ]
    if fields.has(_STRING).all():
        return values
    readers: dict[int, Callable[[Integers], list[Any]]] = {
        _BOOLEAN: lambda at: fields.integer(_BOOLEAN)[at].astype(bool).tolist(),
        _INTEGER: lambda at: fields.integer(_INTEGER)[at].tolist(),
        _DOUBLE: lambda at: fields.double(_DOUBLE)[at].tolist(),
        _ARRAY: lambda at: _structures(fields.part(_ARRAY)[at], list, depth),
        _MAP: lambda at: _structures(fields.part(_MAP)[at], dict, depth),
        _BYTES: lambda at: [
            each.decode(errors="replace") for each in fields.part(_BYTES)[at].texts(MAX_VALUE_BYTES)
        ],
    }
    for number, reader in readers.items():
        if len(places := np.flatnonzero(fields.has(number))):
            for at, value in zip(places.tolist(), reader(places), strict=True):
                values[at] = value
    return values


def _structures(parts: Parts, kind: type, depth: int) -> list[Any]:
    """They are cut short where they are too deep, or hold too much between them."""
    try:
        items, owners = parts.repeated(1, limit=_MAX_ITEMS >> depth // 2)
    except LimitExceeded:
        items, owners = parts.repeated(1, each=(_MAX_ITEMS >> depth // 2) // len(parts))
    if depth >= _MAX_DEPTH or not len(items):
        return [kind() for _ in range(len(parts))]
    values = values_of(items, depth + 1) if kind is list else _pairs_of(items, depth + 1)
    return _gathered(values, owners, len(parts), kind)


def _pairs_of(pairs: Parts, depth: int = 0) -> list[tuple[str, Any]]:
    fields = pairs.fields(_VALUE)
    return list(zip(names_of(fields.part(_KEY)), values_of(fields.part(_VALUE), depth), strict=True))


def _gathered(items: list[Any], owners: Integers, count: int, kind: type) -> list[Any]:
    bounds = np.searchsorted(owners, np.arange(count + 1)).tolist()
    return [kind(items[start:end]) for start, end in pairwise(bounds)]


def names_of(strings: Parts) -> list[str]:
    return [text.decode(errors="replace") for text in strings.texts(4 * MAX_CATEGORY_CHARS)]


def as_text(value: Any) -> str:
    """A structure is JSON, which the log format reads."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_field(value: Any) -> str | float:
    """A long text loses its middle, lest it crowd out the others. A trace names its error at one end."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    text, half = as_text(value), _MAX_FIELD_CHARS // 2
    if len(text) <= _MAX_FIELD_CHARS:
        return text
    return text[:half] + "\n" + text[-half:].partition("\n")[2]


def distinct_attributes(records: Parts, number: int) -> tuple[list[dict[str, Any]], Integers]:
    """The different sets of attributes, as numbers and text, and which each record has in this field."""
    pairs, owners = records.repeated(number, MAX_ATTRIBUTES)
    # Records whose bytes are the same from their first attribute to their last have the same set.
    stretches = Parts(records.raw, records.starts.copy(), records.starts.copy())
    stretches.starts[owners[::-1]], stretches.ends[owners] = pairs.starts[::-1], pairs.ends
    which = stretches.distinct()[1]
    pairs, owners = records[np.unique(which, return_index=True)[1]].repeated(number, MAX_ATTRIBUTES)
    different, indexes = pairs.distinct()
    items = [(name, _as_field(value)) for name, value in _pairs_of(different)]
    return _gathered(
        [items[at] for at in indexes.tolist()], owners, int(which.max(initial=-1)) + 1, dict
    ), which


def dictionaries(records: Parts, number: int) -> list[dict[str, Any]]:
    """Each record's attributes. Those that have the same ones share a dictionary."""
    different, which = distinct_attributes(records, number)
    return [different[at] for at in which.tolist()]


class Attributes:
    """Those of many records, to be read a name at a time."""

    def __init__(self, records: Parts, number: int) -> None:
        pairs, self._owners = records.repeated(number, MAX_ATTRIBUTES)
        fields = pairs.fields(_VALUE)
        keys, self._keys = fields.part(_KEY).distinct()
        self.names = {name: at for at, name in enumerate(names_of(keys))}
        self._values, self._count = fields.part(_VALUE), len(records)

    def first_of(self, names: Sequence[str], among: Any = None) -> tuple[list[Any], Integers]:
        """The distinct values of the first of these that each record has, and which it has, or -1."""
        chosen = np.full(self._count, -1)
        if not (keys := [self.names[name] for name in reversed(names) if name in self.names]):
            return [], chosen
        for key in keys:
            at = np.flatnonzero(self._keys == key)
            chosen[self._owners[at]] = at
        if among is not None:
            chosen[~among] = -1
        has = chosen >= 0
        different, chosen[has] = self._values[chosen[has]].distinct()
        return values_of(different), chosen


def category(values: list[str], indexes: Integers) -> Texts:
    """An empty value is a missing one, as is the index -1."""
    known: list[Any] = [value or None for value in values]
    return read(Column(known, indexes.astype(np.int32)), "value")


class Categories:
    """Makes the categories of one feed's events. `shown` hides what its masks and the secret rules hide."""

    def __init__(self, shown: Callable[[str], str], has_masks: bool) -> None:
        self._shown, self._has_masks = shown, has_masks
        self._others: dict[str, set[str] | None] = {}  # the values of each so far; None once they are many
        self.safe = lru_cache(_CACHED, typed=True)(self._safe)
        self._of_resource = lru_cache(_CACHED // 16)(self._read_resource)

    def _safe(self, value: Any) -> str:
        text = " ".join(as_text(value)[: 4 * MAX_CATEGORY_CHARS].split())
        return shorten(self._shown(hide_in_column("", [text], "attribute")[0]), MAX_CATEGORY_CHARS)

    def hidden(self, names: list[str]) -> list[str]:
        """For names that will lose their ids, after which a secret might not be known. It is quick."""
        return list(map(self.safe, names)) if self._has_masks else hide_in_column("", names, "token")

    def of_resources(self, resources: Parts, owners: Integers) -> dict[str, Texts]:
        """For records that belong to these resources."""
        used, owners = np.unique(owners, return_inverse=True)
        different, indexes = resources[used].distinct()
        found, indexes = list(map(self._of_resource, different.texts(1 << 16))), indexes[owners]
        names = dict.fromkeys([meanings.INSTANCE, *(name for each in found for name in each)])
        return {name: category([each.get(name, "") for each in found], indexes) for name in names}

    def _read_resource(self, raw: bytes) -> dict[str, str]:
        given = {name: value for name, value in dictionaries(Parts.of([raw]), 1)[0].items() if value != ""}
        parts = given.get("service.namespace"), _service_name(given)
        found = {meanings.SERVICE: "/".join(str(part) for part in parts if part is not None)}
        for name, keys in (_OF_RESOURCES | {meanings.TENANT: tenant_names(given)}).items():
            if key := next((key for key in keys if key in given), None):
                # The workers of one host each count for themselves.
                pid = given.get("process.pid") if key == "host.name" else None
                found[name] = f"{given[key]}:{pid}" if pid else given[key]
        return {name: self.safe(value) for name, value in found.items()}

    def of_records(self, attributes: Attributes) -> dict[str, Texts]:
        """Their tenant, and those of the application's own attributes that have few values."""
        columns, tenants = {}, tenant_names(attributes.names)
        if tenants:
            values, indexes = attributes.first_of(tenants)
            columns[meanings.TENANT] = category(list(map(self.safe, map(as_text, values))), indexes)
        for name in attributes.names:
            if name not in tenants and (seen := self._values_of(name)) is not None:
                values, indexes = attributes.first_of([name])
                texts = [as_text(value) if isinstance(value, str | bool) else "" for value in values]
                seen.update(text[:MAX_CATEGORY_CHARS] for text in texts)
                if len(seen) > MAX_OTHER_VALUES or not any(texts):
                    self._others[name] = None
                else:
                    columns[plain_name(name)] = category(list(map(self.safe, texts)), indexes)
        return columns

    def _values_of(self, name: str) -> set[str] | None:
        others = self._others
        is_new = name not in others and len(others) < 4 * MAX_OTHER_CATEGORIES and _may_be_category(name)
        if is_new and sum(values is not None for values in others.values()) < MAX_OTHER_CATEGORIES:
            others[name] = set() if self.safe(name) == name else None
        return others.get(name)


def _service_name(given: dict[str, Any]) -> str:
    """The logs that a Collector reads from a node's files name only their workloads."""
    name = str(given.get("service.name", UNKNOWN_SERVICE))
    workloads = (str(given[key]) for key in _WORKLOADS if key in given)
    return next(workloads, name) if name.startswith(UNKNOWN_SERVICE) else name


def tenant_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(name for name in names if _TENANT.search(name)))


@lru_cache(1024)
def _may_be_category(name: str) -> bool:
    plain = plain_name(name)
    return plain not in _TAKEN and not CONVENTIONAL.match(name) and may_name_category(plain)


def links_of(traces: Parts, spans: Parts | None, parents: Parts) -> dict[str, Attribute]:
    """Each is missing where an id is: OTLP writes that as empty, or as zeros. A log has no `spans`."""
    ids = np.hstack([traces.ids(TRACE_BYTES), (spans or parents).ids(SPAN_BYTES)])
    high, low, span = ids.view(np.uint64).T
    parent = parents.ids(SPAN_BYTES).view(np.uint64)[:, 0]
    has_trace, trace = (high | low) != 0, _mixed(_mixed(high) ^ low)
    letters = np.frombuffer(ids.tobytes().hex().encode(), np.uint8).reshape(len(ids), -1)
    keys = np.insert(letters, [2 * TRACE_BYTES, letters.shape[1]], [ord("/"), ord(" ")], axis=1)
    return {
        Link.KEY: category(keys.tobytes().decode().split(), np.where(has_trace, np.arange(len(ids)), -1)),
        Link.TRACE: _as_numbers(trace, has_trace),
        Link.SPAN: _as_numbers(_mixed(trace ^ span), has_trace & (span != 0) & bool(spans)),
        Link.PARENT: _as_numbers(_mixed(trace ^ parent), has_trace & (parent != 0)),
    }


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        words = (words ^ words >> np.uint64(32)) * GOLDEN
    return words


def _as_numbers(hashes: NDArray[np.uint64], known: NDArray[np.bool_]) -> Numbers:
    return np.where(known, hashes >> np.uint64(64 - _EXACT_BITS), np.nan)


def seconds_of(nanoseconds: NDArray[np.int64]) -> Numbers:
    """A time that was left out is 0."""
    return np.where(nanoseconds > 0, (nanoseconds + 500) // 1000 / 1e6, np.nan)
