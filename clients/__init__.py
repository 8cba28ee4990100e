"""Clients of a Reverie server, the sources that feed it, and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reverie.clients.frames import observe_table
    from reverie.clients.remote.async_client import AsyncClient
    from reverie.clients.remote.client import Client, RemoteSubstrate
    from reverie.clients.remote.substrate import AsyncRemoteSubstrate
    from reverie.protos.errors import Exhausted, NodeLost, Unauthenticated, Unavailable

__all__ = [
    "AsyncClient",
    "AsyncRemoteSubstrate",
    "Client",
    "Exhausted",
    "NodeLost",
    "RemoteSubstrate",
    "Unauthenticated",
    "Unavailable",
    "observe_table",
]

_MODULES = {
    "AsyncClient": "reverie.clients.remote.async_client",
    "AsyncRemoteSubstrate": "reverie.clients.remote.substrate",
    "Client": "reverie.clients.remote.client",
    "RemoteSubstrate": "reverie.clients.remote.client",
    "observe_table": "reverie.clients.frames",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without gRPC."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "reverie.protos.errors")), name)
