"""The gateway's channels to actors, and which of them holds each awake substrate."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import grpc

from reverie.protos import reverie_pb2 as pb
from reverie.protos.access import authorization
from reverie.protos.errors import Unauthenticated, Unavailable
from reverie.protos.status import stated_error, transport_error
from reverie.services import rpc
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.link import SchedulerLink, SchedulerStatus, Watched
from reverie.services.hosting.traffic import Released
from reverie.substrate.errors import ReverieError
from reverie.substrate.storage.names import check_name

T = TypeVar("T")

_TRUST_SECONDS = 1.0  # an actor that was not used for longer is first asked whether it is still there
_PROBE_SECONDS = 2.0
_ATTEMPTS = 5  # at a substrate that goes to sleep again before the call is there
_LOOK_PERIOD_SECONDS = 1.0


class ActorChannel:
    """It serves each substrate that the actor holds in turn."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.opened_at = time.monotonic()
        self.channel = endpoint.connect()
        self.metadata = [authorization(endpoint.token)]
        self.methods = {
            method: getattr(self.channel, rpc.shape(method))(f"/{rpc.SERVICE.full_name}/{method}")
            for method in rpc.SERVICE.methods_by_name
        }


class Route:
    """Carries undecoded frames to one substrate."""

    def __init__(self, name: str, actor: ActorChannel) -> None:
        self.name = name
        self.opened_at = self.used_at = time.monotonic()
        self.is_released = False
        self._actor = actor

    def call(self, method: str, frames: Any, timeout: float | None = None) -> Any:
        try:
            return self._actor.methods[method](frames, timeout, self._actor.metadata)
        except grpc.RpcError as failure:
            raise self.error(failure) from None
        except ValueError:  # the channel has been closed, so nothing was sent
            self.is_released = True
            raise Released from None

    def error(self, failure: grpc.RpcError) -> ReverieError:
        error = stated_error(failure) or transport_error(failure, f"the actor of substrate '{self.name}'")
        if isinstance(error, Unauthenticated) or Released.was_sent_as(error):  # first: another has its port
            error, self.is_released = Released(), True
        if isinstance(error, Unavailable):
            self.used_at = 0.0
        return error

    def works(self) -> bool:
        if self.is_released or time.monotonic() - self.used_at <= _TRUST_SECONDS:
            return not self.is_released
        with suppress(ReverieError):
            probe = pb.GetSubstrateRequest(substrate=self.name).SerializeToString()
            self.call("GetSubstrate", probe, _PROBE_SECONDS)
            return True
        return False


class Routes:
    """`on_wake` is told the name of each substrate that it has had to look for."""

    def __init__(self, scheduler: SchedulerLink, on_wake: Callable[[str], None]) -> None:
        self._scheduler = scheduler
        self._on_wake = on_wake
        self._routes: dict[str, Route] = {}
        self._actors: dict[Endpoint, ActorChannel] = {}
        self._turns: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._lock = threading.Lock()

    def use(self, name: str, attempt: Callable[[Route], T]) -> T:
        """An attempt that finds the substrate released has done nothing, so it is made again."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(Released):
                return attempt(self.get(name))
        return attempt(self.get(name))

    def known(self, name: str) -> Route | None:
        """A route that works, if the substrate is awake and has been used from here."""
        route = self._routes.get(name)
        return route if route and route.works() else None

    def get(self, name: str) -> Route:
        """A route that works, if the substrate has to be woken for it."""
        route = self._routes.get(name)
        if route is None or route.is_released or time.monotonic() - route.used_at > _TRUST_SECONDS:
            with self._lock:
                turn = self._turns.setdefault(check_name(name), threading.RLock())
            with turn:  # a crowd of callers asks the scheduler once
                route = self.known(name) or self.locate(name)
                route.used_at = time.monotonic()
        route.used_at = time.monotonic()
        return route

    def locate(self, name: str) -> Route:
        """A new route. The substrate stays awake for the call that follows."""
        route = self._routes[name] = self.to(name, self._scheduler.call("locate", name))
        self._on_wake(name)
        return route

    def to(self, name: str, endpoint: Endpoint) -> Route:
        with self._lock:
            if endpoint not in self._actors:
                self._actors[endpoint] = ActorChannel(endpoint)
            return Route(name, self._actors[endpoint])

    def drop(self, name: str) -> None:
        self._routes.pop(name, None)

    def keep_only(self, status: SchedulerStatus, as_of: float) -> None:
        """Closing a channel also ends the calls that wait on an actor whose machine has vanished."""
        for name, route in self._routes.copy().items():
            if name not in status.awake and route.opened_at < as_of:
                self.drop(name)
        for endpoint, actor in self._actors.copy().items():
            if endpoint.address not in status.addresses and actor.opened_at < as_of:
                with self._lock:
                    self._actors.pop(endpoint).channel.close()


class Watchers:
    """The Watch streams whose substrates are asleep. They wait here, and so keep no actor."""

    def __init__(self) -> None:
        self._waiting: dict[threading.Event, Watched] = {}

    def wait(self, watched: Watched, is_wanted: Callable[[], bool]) -> None:
        """Return once the substrate may have changed, or the stream is no longer wanted."""
        self._waiting[stirred := threading.Event()] = watched
        while is_wanted() and not stirred.wait(_LOOK_PERIOD_SECONDS):
            pass
        del self._waiting[stirred]

    def watched(self) -> set[Watched]:
        return set(self._waiting.copy().values())

    def stir(self, news: Iterable[Watched]) -> None:
        news = set(news)
        for stirred, watched in self._waiting.copy().items():
            if watched in news:
                stirred.set()

    def stir_named(self, name: str) -> None:
        self.stir(watched for watched in self.watched() if watched.name == name)
