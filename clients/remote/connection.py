"""A client's way to its server: finding it, calling it, and riding out its absence."""

import os
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from reverie.clients.remote.transport import Transport
from reverie.protos import access
from reverie.protos import reverie_pb2 as pb
from reverie.protos.errors import Unauthenticated, Unavailable
from reverie.protos.limits import FILE_PART_BYTES, channel_options
from reverie.protos.reverie_pb2_grpc import SubstrateServiceStub
from reverie.protos.status import stated_error, transport_error
from reverie.substrate.errors import InvalidInput, ReverieError

T = TypeVar("T")
M = TypeVar("M", bound=Message)
PathLike = str | os.PathLike[str]

_OBSERVE = "/reverie.v1.SubstrateService/Observe"
RETRY_SECONDS = 30.0
_FIRST_CONTACT_SECONDS = 2.0  # a server that was never reached is more likely mistyped than restarting
# Between attempts. An actor is often back at once, and a server within seconds.
_FIRST_PAUSE_SECONDS, _PAUSE_SHARE, _LONGEST_PAUSE_SECONDS = 0.02, 0.25, 0.25


def message(kind: Callable[..., M], **fields: Any) -> M:
    """Build a request. Protobuf checks the types and ranges; name the field that it refuses."""
    try:
        return kind(**fields)
    except (TypeError, ValueError, OverflowError) as error:
        if len(fields) > 1:
            for name, value in fields.items():
                message(kind, **{name: value})
        raise InvalidInput(f"{', '.join(fields)} is not valid: {error}") from None


class Connection:
    def __init__(
        self,
        transport: Transport,
        address: str | None,
        token: str | None,
        data_dir: PathLike | None,
        tls: bool | None,
        ca_file: PathLike | None,
        retry_seconds: float,
    ) -> None:
        self.transport = transport
        self.retry_seconds = retry_seconds
        self.reached = False
        self._data_dir = Path(data_dir) if data_dir else access.default_data_dir()
        self._given_address = address or os.environ.get("REVERIE_SERVER")
        self._token = token
        self._closed = False
        self._channel: Any = None
        self._stub: Any = None
        self._lock = threading.Lock()

        self.address = self._given_address or access.find_server(self._data_dir) or access.DEFAULT_ADDRESS
        access.split_address(self.address)
        ca_file = ca_file or os.environ.get("REVERIE_CA_FILE")
        self._roots = Path(ca_file).read_bytes() if ca_file and tls is not False else None
        self._tls = tls

    def _uses_tls(self) -> bool:
        if self._tls is not None:
            return self._tls
        if self.address == access.find_server(self._data_dir):  # plain, also beside a public TLS address
            return False
        plain_is_fine = access.is_loopback(self.address) or os.environ.get("REVERIE_PLAINTEXT") == "1"
        return bool(self._roots) or not plain_is_fine

    def _connect(self) -> Any:
        api, tls = self.transport.api, self._uses_tls()
        options = channel_options(direct=not tls or access.is_loopback(self.address))
        if tls:
            return api.secure_channel(self.address, grpc.ssl_channel_credentials(self._roots), options)
        return api.insecure_channel(self.address, options)

    def start(self, method: str, requests: Any) -> Any:
        """Begin a call. Await it through the transport, and pass its failure to `error`."""
        call = self._method(method)
        try:
            return call(requests)
        except ValueError:
            raise Unavailable(f"the connection to {self.address} was closed") from None  # by another thread

    def _method(self, method: str) -> Callable[[Any], Any]:
        with self._lock:
            if self._closed:
                raise ReverieError("the client is closed")
            if self._channel is None:  # not sooner, as an asynchronous channel belongs to the running loop
                self._channel = self._connect()
                self._stub = SubstrateServiceStub(self._channel)
                # Its responses stay bytes, for `decode_scores`.
                self._stub.Observe = self._channel.stream_stream(
                    _OBSERVE, pb.ObserveRequest.SerializeToString
                )
            if self._token is None:  # this machine's token is never offered to another machine
                self._token = access.read_token(self._data_dir if access.is_loopback(self.address) else None)
            metadata = [access.authorization(self._token)] if self._token else []
            return partial(getattr(self._stub, method), metadata=metadata)

    def error(self, failure: grpc.RpcError) -> ReverieError:
        if (error := stated_error(failure)) is None:
            # A server that is short of memory cancels calls, and may well do so to the first.
            self.reached |= failure.code() == grpc.StatusCode.CANCELLED
            return transport_error(failure, f"the server at {self.address}")
        self.reached = True
        if isinstance(error, Unauthenticated):
            return Unauthenticated(f"{error}: set REVERIE_TOKEN, or use the server's data directory")
        return error

    def need_contract(self, contract: int, needed: int = 2) -> None:
        if contract < needed:
            ignored = "times, attributes, forecasts and incidents" if needed == 2 else "among and exclude"
            raise ReverieError(
                f"the server at {self.address} is an earlier release,"
                f" which would ignore {ignored}: upgrade it"
            )

    async def call_once(self, method: str, request: Any) -> Any:
        try:
            response = await self.transport.result(self.start(method, request))
        except grpc.RpcError as failure:
            raise self.error(failure) from None
        self.reached = True
        return response

    async def call(self, method: str, request: Any) -> Any:
        """For a request that is safe to repeat."""
        return await self.retry(lambda: self.call_once(method, request))

    async def read(self, call: Any) -> Any:
        """The next response of a stream, or None at its end."""
        try:
            response = await self.transport.read(call)
        except grpc.RpcError as failure:
            raise self.error(failure) from None
        self.reached = True
        return response

    async def stream(self, method: str, request: Any) -> AsyncGenerator[Any, None]:
        call = self.start(method, request)
        try:
            while (response := await self.read(call)) is not None:
                yield response
        finally:
            call.cancel()

    async def collect(self, method: str, request: Any) -> list[Any]:
        """All the responses to a request that is safe to repeat."""

        async def attempt() -> list[Any]:
            return [response async for response in self.stream(method, request)]

        return await self.retry(attempt)

    async def upload(self, method: str, first: Any, path: PathLike) -> Any:
        """Send a request, and then a file in parts, as the `data` of more like it."""

        async def attempt() -> Any:
            with Path(path).open("rb") as file:

                def parts() -> Iterator[Any]:
                    yield first
                    with suppress(ValueError):  # a refusal closes the file under gRPC's reading thread
                        while data := file.read(FILE_PART_BYTES):
                            yield type(first)(data=data)

                return await self.call_once(method, parts())

        return await self.retry(attempt)

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failing_since = None
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                failing_since = await self.back_off(error, failing_since)

    async def back_off(self, error: Unavailable, failing_since: float | None) -> float:
        """Wait before another attempt, or raise `error` if it has lasted too long. Returns when it began."""
        failing_since = failing_since or time.monotonic()
        waited = time.monotonic() - failing_since
        if waited >= self.retry_seconds or (not self.reached and waited >= _FIRST_CONTACT_SECONDS):
            raise error
        await self.transport.sleep(min(_FIRST_PAUSE_SECONDS + waited * _PAUSE_SHARE, _LONGEST_PAUSE_SECONDS))
        if not self._given_address:  # the data directory's server may be back on another port
            address = access.find_server(self._data_dir) or self.address
            if address != self.address:
                self.address = address
                await self._disconnect()
        return failing_since

    async def _disconnect(self) -> None:
        with self._lock:
            channel, self._channel = self._channel, None
        if channel is not None:
            await self.transport.result(channel.close())

    async def close(self) -> None:
        self._closed = True
        await self._disconnect()
