"""What a field's name, a column's name or the words before a number say of the values."""

import re
from functools import lru_cache

from reverie.clients.formats.units import SECONDS, unit_of_name
from reverie.substrate.meanings import INSTANCE, ROUTE, SERVICE, TENANT, VERSION

# For each attribute, the names that give it, best first and spelled as `plain_name` does.
NAMES_OF = {
    SERVICE: "service_name service svc",
    INSTANCE: "service_instance_id instance instance_id instance_name pod pod_name k_s_pod_name "
    "kubernetes_pod_name replica hostname host_name host_hostname host node node_name machine_name",
    ROUTE: "route http_route endpoint",
    TENANT: "tenant tenant_name tenant_id org org_name org_id organization organization_id organisation "
    "workspace workspace_id",
    VERSION: "service_version app_version version release ver build",
}
DURATION_NAME = re.compile(
    r"(?:^|_)(?:duration|dur|elapsed|latency|took|u?rt|rtt|time|time_taken|runtime|reqtime)$"
    r"|^delay$|^latencies_request$"
)
_NAME_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")

MAX_NAME_CHARS = 60  # of any width, so within a substrate's limit in bytes

_NOT_MEASURED = re.compile(
    r"(?:^|_)(?:[ptugs]?id|ids|uuid|port|version|ver|v|code|status|line|lineno|timestamp|ts|epoch|date|at"
    r"|(?:start|end|event|create|update|expire)d?_time|expires|timeout|ttl|uptime|interval|limit|ip|address|process"
    r"|class|number|no|seq|offset|index|lat|lon|latitude|longitude|proto|protocol)(?:_(?:ms|ns|us|s|seconds|nanos))?$"
    r"|^(?:log_)?level|^(?:msecs?|time_millis)$|created$|epoch_|of_second$"
)
_QUANTITY = re.compile(
    r"(?:^|_)(?:count|cnt|num|n|total|sum|size|len|length|depth|lag|backlog|pending|queued|active|idle|used|free"
    r"|usage|load|cpu|mem|memory|heap|rss|percent|pct|ratio|rate|temp|temperature|humidity|pressure|voltage"
    r"|amount|revenue|price|cost|quantity|qty|score|value|attempt|retry|age"
    r"|written|processed|exported|imported|copied|skipped|scanned)(?:_|$)|(?:^|_)rows_|[a-z]{2}[^s_]s$"
)
_WORD_BEFORE = re.compile(r"""([A-Za-z][\w.-]*)[\s=:("'~]*$""")
_SUBJECT = re.compile(
    r"""(?<![\w.-])(?:([A-Za-z]+) )?([A-Za-z][A-Za-z_.-]*)(?: (?:is|was|at|now|of))*[\s=:("']+$"""
)
_GAUGE = re.compile(
    r"(?:^|_)(?:depth|lag|backlog|pending|queued|active|idle|used|free|usage|load|cpu|mem|memory|heap|rss|disk"
    r"|cache|swap|count|total|temp|temperature|queue_(?:size|length|len))$"
)
_RESOURCE = re.compile(r"heap|mem|memory|rss|disk|cache|swap|cpu|queue|pool|buffer|replication|consumer")


def words(name: str) -> list[str]:
    return [word.lower() for word in _NAME_PARTS.findall(name)]


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`durationMs`, `Duration-MS` and `duration.ms` are all `duration_ms`."""
    return "_".join(words(name))


def names_duration(name: str) -> bool:
    unit = unit_of_name(words(name))
    return unit.base == SECONDS if unit else DURATION_NAME.search(plain_name(name)) is not None


@lru_cache(maxsize=4096)
def names_no_quality(name: str) -> bool:
    """Whether it names an id, a port, a time, a setting or the like, which would tell a substrate nothing."""
    return _NOT_MEASURED.search(plain_name(name)) is not None


def names_quantity(plain: str) -> bool:
    """A whole number under any other name is as likely to be an id."""
    return _QUANTITY.search(plain) is not None


def names_resource(plain: str) -> bool:
    return any(map(_RESOURCE.fullmatch, plain.split("_")))


@lru_cache(maxsize=4096)
def last_name(text: str) -> str:
    return plain_name(word[1]) if (word := _WORD_BEFORE.search(text)) else ""


@lru_cache(maxsize=4096)
def last_gauge(text: str) -> str:
    """The name at its end, if that is of a level that rises and falls: `heap`, `queue_depth`."""
    if not (words := _SUBJECT.search(text)):
        return ""
    first, name = (words[1] or "").lower(), plain_name(words[2])
    if name in ("is", "was", "at", "now", "of"):
        first, name = "", first
    if _RESOURCE.fullmatch(first) and (_GAUGE.search(name) or name in ("size", "length", "len")):
        return f"{first}_{name}"
    return name if _GAUGE.search(name) else ""
