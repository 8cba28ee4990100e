"""What the name of a log's field or a table's column says of its values."""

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


def words(name: str) -> list[str]:
    return [word.lower() for word in _NAME_PARTS.findall(name)]


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`durationMs`, `Duration-MS` and `duration.ms` are all `duration_ms`."""
    return "_".join(words(name))


def names_duration(name: str) -> bool:
    unit = unit_of_name(words(name))
    return unit.base == SECONDS if unit else DURATION_NAME.search(plain_name(name)) is not None
