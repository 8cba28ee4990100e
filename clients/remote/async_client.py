"""The client for asyncio. `Client` runs the same code, blocking."""

import builtins
from contextlib import suppress
from typing import Any, Self

from reverie.clients.remote.connection import RETRY_SECONDS, Connection, PathLike, message
from reverie.clients.remote.pipeline import WritePipeline
from reverie.clients.remote.substrate import AsyncRemoteSubstrate
from reverie.clients.remote.transport import Transport
from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import Listing, decode_listing, encode_options
from reverie.protos.errors import Unavailable
from reverie.protos.limits import MAX_PAGE_SIZE
from reverie.substrate.errors import NotFound
from reverie.substrate.storage.errors import AlreadyExists


class AsyncClient:
    """A connection to a Reverie server, made on first use.

    `address` defaults to REVERIE_SERVER, then to the server that owns `data_dir`, then to 127.0.0.1:7878.
    `token` defaults to REVERIE_TOKEN and then, for a server on this machine, to the one in `data_dir`.
    `tls` is on for any address but loopback, and with a `ca_file` (REVERIE_CA_FILE) to trust.
    A call rides out a lost server or actor for `retry_seconds`, and then raises `Unavailable`.
    """

    _transport = Transport()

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
        self._connection = Connection(self._transport, address, token, data_dir, tls, ca_file, retry_seconds)
        self._pipelines: dict[str, WritePipeline] = {}

    @property
    def address(self) -> str:
        return self._connection.address

    def _handle(self, described: pb.Substrate) -> AsyncRemoteSubstrate:
        pipeline = self._pipelines.setdefault(described.name, WritePipeline(self._connection, described.name))
        return AsyncRemoteSubstrate(self._connection, pipeline, described)

    async def create(
        self,
        /,
        name: str,
        preset: str = "default",
        dream: bool = True,
        exist_ok: bool = False,
        **options: Any,
    ) -> AsyncRemoteSubstrate:
        """Make a substrate. With `dream=False`, it dreams only when excited."""
        fields = {"preset": preset, "options": encode_options(options), "dream": dream, "exist_ok": exist_ok}
        request = message(pb.CreateSubstrateRequest, substrate=name, **fields)
        try:
            response = await self._connection.call_once("CreateSubstrate", request)
        except Unavailable:
            request.exist_ok = True  # the lost attempt may have made it
            response = await self._connection.call("CreateSubstrate", request)
            if response.substrate.tokens and not exist_ok:
                raise AlreadyExists(f"substrate '{name}' already exists") from None
        return self._handle(response.substrate)

    async def substrate(self, name: str) -> AsyncRemoteSubstrate:
        """An existing substrate."""
        response = await self._connection.call(
            "GetSubstrate", message(pb.GetSubstrateRequest, substrate=name)
        )
        return self._handle(response.substrate)

    async def summaries(self) -> builtins.list[Listing]:
        """Describe every substrate, and wake none."""
        request = pb.ListSubstratesRequest(page_size=MAX_PAGE_SIZE)
        listings: list[Listing] = []
        while True:
            page = await self._connection.call("ListSubstrates", request)
            listings += map(decode_listing, page.substrates)
            if not page.next_page_token:
                return listings
            request.page_token = page.next_page_token

    async def list(self) -> builtins.list[str]:
        """The names of the substrates."""
        return [listing.name for listing in await self.summaries()]

    async def delete(self, name: str, abandon: bool = False) -> None:
        """Remove a substrate and its file. With `abandon`, give up one whose node is lost."""
        request = message(pb.DeleteSubstrateRequest, substrate=name, abandon=abandon)
        try:
            await self._connection.call_once("DeleteSubstrate", request)
        except Unavailable:
            with suppress(NotFound):  # the lost attempt may have removed it
                await self._connection.call("DeleteSubstrate", request)
        if pipeline := self._pipelines.get(name):
            pipeline.close()

    async def import_file(self, /, name: str, path: PathLike, **options: Any) -> AsyncRemoteSubstrate:
        """Make a substrate from a local file that `save` wrote."""
        first = message(pb.ImportSubstrateRequest, substrate=name, options=encode_options(options))
        return self._handle((await self._connection.upload("ImportSubstrate", first, path)).substrate)

    async def close(self) -> None:
        for pipeline in self._pipelines.values():
            pipeline.close()
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
