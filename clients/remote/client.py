"""The blocking client: the asynchronous one's methods, run to their end on the caller's thread."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from reverie.clients.remote.async_client import AsyncClient
from reverie.clients.remote.connection import RETRY_SECONDS, PathLike
from reverie.clients.remote.substrate import AsyncRemoteSubstrate
from reverie.clients.remote.transport import BlockingTransport, finish
from reverie.substrate import Alert, Changes, Cursor
from reverie.substrate.interface import SubstrateVerbs

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._inner, *args, **kwargs))

    return call


class RemoteSubstrate(SubstrateVerbs):
    """A served substrate. Get one from `Client`. Threads may share it; their `observe` calls take turns."""

    def __init__(self, inner: AsyncRemoteSubstrate) -> None:
        self._inner = inner
        self.name = inner.name
        self.dreams = inner.dreams

    observe_batch = _blocking(AsyncRemoteSubstrate.observe_batch)
    predict = _blocking(AsyncRemoteSubstrate.predict)
    forecasts = _blocking(AsyncRemoteSubstrate.forecasts)
    generate = _blocking(AsyncRemoteSubstrate.generate)
    advance = _blocking(AsyncRemoteSubstrate.advance)
    pause = _blocking(AsyncRemoteSubstrate.pause)
    incidents = _blocking(AsyncRemoteSubstrate.incidents)
    accept_incident = _blocking(AsyncRemoteSubstrate.accept_incident)
    undo_accept = _blocking(AsyncRemoteSubstrate.undo_accept)
    outbox = _blocking(AsyncRemoteSubstrate.outbox)
    quote = _blocking(AsyncRemoteSubstrate.quote)
    services = _blocking(AsyncRemoteSubstrate.services)
    chance = _blocking(AsyncRemoteSubstrate.chance)
    changes = _blocking(AsyncRemoteSubstrate.changes)
    templates = _blocking(AsyncRemoteSubstrate.templates)
    excite = _blocking(AsyncRemoteSubstrate.excite)
    digest = _blocking(AsyncRemoteSubstrate.digest)
    stats = _blocking(AsyncRemoteSubstrate.stats)
    position = _blocking(AsyncRemoteSubstrate.position)
    writers = _blocking(AsyncRemoteSubstrate.writers)
    open_keys = _blocking(AsyncRemoteSubstrate.open_keys)
    alerts = _blocking(AsyncRemoteSubstrate.alerts)
    accept = _blocking(AsyncRemoteSubstrate.accept)
    forget = _blocking(AsyncRemoteSubstrate.forget)
    use_tokeniser = _blocking(AsyncRemoteSubstrate.use_tokeniser)
    configure = _blocking(AsyncRemoteSubstrate.configure)
    reset = _blocking(AsyncRemoteSubstrate.reset)
    replace_with = _blocking(AsyncRemoteSubstrate.replace_with)
    save = _blocking(AsyncRemoteSubstrate.save)

    @property
    def preset(self) -> str:
        return self._inner.preset

    @property
    def options(self) -> dict[str, Any]:
        return self._inner.options

    @property
    def rested(self) -> bool:
        return self.stats().rested

    @property
    def tokeniser(self) -> dict[str, str] | None:
        return finish(self._inner.get_tokeniser())

    def watch(self, after: int = 0) -> Iterator[Alert]:
        """As `alerts`, then each new one. It never ends, and outwaits any restart of the server."""
        return _each(self._inner.watch(after))

    def watch_changes(self, after: Cursor | None = None) -> Iterator[Changes]:
        """As `changes`, and again whenever an alert or an incident opens, grows or ends."""
        return _each(self._inner.watch_changes(after))

    def __repr__(self) -> str:
        return repr(self._inner)


def _each(items: AsyncGenerator[T, None]) -> Iterator[T]:
    try:
        while True:
            yield finish(anext(items))
    finally:
        finish(items.aclose())


def _opening(
    method: Callable[Concatenate[Any, P], Awaitable[AsyncRemoteSubstrate]],
) -> Callable[Concatenate[Any, P], RemoteSubstrate]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> RemoteSubstrate:
        return RemoteSubstrate(finish(method(self._inner, *args, **kwargs)))

    return call


class _BlockingClient(AsyncClient):
    _transport = BlockingTransport()


class Client:
    """A connection to a Reverie server. It has `AsyncClient`'s arguments. Threads may share it."""

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        data_dir: PathLike | None = None,
        tls: bool | None = None,
        ca_file: PathLike | None = None,
        retry_seconds: float = RETRY_SECONDS,
    ) -> None:
        self._inner = _BlockingClient(
            address, token, data_dir=data_dir, tls=tls, ca_file=ca_file, retry_seconds=retry_seconds
        )

    create = _opening(AsyncClient.create)
    substrate = _opening(AsyncClient.substrate)
    import_file = _opening(AsyncClient.import_file)
    list = _blocking(AsyncClient.list)
    summaries = _blocking(AsyncClient.summaries)
    delete = _blocking(AsyncClient.delete)
    close = _blocking(AsyncClient.close)

    @property
    def address(self) -> str:
        return self._inner.address

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
