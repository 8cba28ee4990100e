"""The gateway's channels to awake substrates."""

import threading
import time
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import grpc

from reverie.protos import reverie_pb2 as pb
from reverie.protos.access import authorization
from reverie.protos.errors import Unauthenticated, Unavailable
from reverie.protos.status import stated_error, transport_error
from reverie.services import rpc
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.link import SchedulerLink
from reverie.services.settings import MIN_RELEASE_SECONDS
from reverie.substrate.errors import ReverieError
from reverie.substrate.storage.names import check_name

# An actor that was just used is not about to be released, so a call on it cannot race with that.
_TRUST_SECONDS = MIN_RELEASE_SECONDS / 2


class Route:
    """Carries undecoded frames to one actor."""

    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self.name, self.endpoint = name, endpoint
        self.opened_at = self.used_at = time.monotonic()
        self._channel = endpoint.connect()
        self._metadata = [authorization(endpoint.token)]
        self._methods = {
            method: getattr(self._channel, rpc.shape(method))(f"/{rpc.SERVICE.full_name}/{method}")
            for method in rpc.SERVICE.methods_by_name
        }

    def call(self, method: str, frames: Any, timeout: float | None = None) -> Any:
        try:
            return self._methods[method](frames, timeout, self._metadata)
        except grpc.RpcError as failure:
            raise self.error(failure) from None
        except ValueError:  # the channel has been closed
            raise Unavailable(f"the actor of substrate '{self.name}' has stopped") from None

    def error(self, failure: grpc.RpcError) -> ReverieError:
        error = stated_error(failure) or transport_error(failure, f"the actor of substrate '{self.name}'")
        if isinstance(error, Unauthenticated):  # another actor has its port now
            error = Unavailable(f"the actor of substrate '{self.name}' has stopped")
        if isinstance(error, Unavailable):
            self.used_at = 0.0
        return error

    def answers(self) -> bool:
        with suppress(ReverieError):
            self.call(
                "GetSubstrate", pb.GetSubstrateRequest(substrate=self.name).SerializeToString(), timeout=2
            )
            return True
        return False

    def close(self) -> None:
        self._channel.close()


class Routes:
    def __init__(self, scheduler: SchedulerLink) -> None:
        self._scheduler = scheduler
        self._routes: dict[str, Route] = {}
        self._turns: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, name: str) -> Route:
        """A route that works, if the substrate has to be woken for it."""
        route = self._routes.get(name)
        if route is None or time.monotonic() - route.used_at > _TRUST_SECONDS:
            with self._lock:
                turn = self._turns.setdefault(check_name(name), threading.RLock())
            with turn:  # a crowd of callers asks the scheduler once
                route = self._renew(name)
        route.used_at = time.monotonic()
        return route

    def _renew(self, name: str) -> Route:
        route = self._routes.get(name)
        if route and (time.monotonic() - route.used_at <= _TRUST_SECONDS or route.answers()):
            return route
        endpoint = self._scheduler.call("locate", name)
        if route and route.endpoint == endpoint and route is self._routes.get(name):
            return route
        self.drop(name)
        route = self._routes[name] = Route(name, endpoint)
        return route

    def drop(self, name: str) -> None:
        if route := self._routes.pop(name, None):
            route.close()

    def keep_only(self, awake: set[str], as_of: float) -> None:
        for name, route in self._routes.copy().items():
            if name not in awake and route.opened_at < as_of:
                self.drop(name)
