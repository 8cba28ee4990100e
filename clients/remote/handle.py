"""A served substrate as a whole: how to call it, its settings, and its file."""

from pathlib import Path
from typing import Any

from reverie.clients.remote.connection import Connection, PathLike, message
from reverie.clients.remote.pipeline import WritePipeline
from reverie.protos import convert
from reverie.protos import reverie_pb2 as pb
from reverie.substrate.files import replacing


class SubstrateHandle:
    def __init__(self, connection: Connection, pipeline: WritePipeline, described: pb.Substrate) -> None:
        self._connection = connection
        self._pipeline = pipeline
        self.name = described.name
        self._describe(described)

    def _describe(self, described: pb.Substrate) -> None:
        self.preset = described.preset
        self.options = convert.decode_options(described.options)
        self.dreams = described.dream
        self._contract = described.contract

    def __repr__(self) -> str:
        return f"<served substrate {self.name!r} at {self._connection.address}>"

    async def _call(self, method: str, **fields: Any) -> Any:
        return await self._connection.call(method, self._request(method, fields))

    async def _collect(self, method: str, **fields: Any) -> list[Any]:
        return await self._connection.collect(method, self._request(method, fields))

    def _request(self, method: str, fields: dict[str, Any]) -> Any:
        return message(getattr(pb, f"{method}Request"), substrate=self.name, **fields)

    async def configure(self, /, **options: Any) -> None:
        """Change options, and keep all that was learned."""
        response = await self._call("ConfigureSubstrate", options=convert.encode_options(options))
        self._describe(response.substrate)

    async def reset(self, /, preset: str | None = None, **options: Any) -> None:
        """Erase all that the substrate holds. With no arguments, it keeps its settings."""
        response = await self._call("ResetSubstrate", preset=preset, options=convert.encode_options(options))
        self._describe(response.substrate)
        self._pipeline.forget_offsets()

    async def replace_with(self, path: PathLike) -> None:
        """Put a file that `save` wrote in the place of all that the substrate holds, in one step."""
        first = self._request("ReplaceSubstrate", {})
        self._describe((await self._connection.upload("ReplaceSubstrate", first, path)).substrate)
        self._pipeline.forget_offsets()

    async def save(self, path: PathLike) -> None:
        """Export to a local file, for `Substrate.load` or `import_file`. Only its owner can read it."""
        request = self._request("ExportSubstrate", {})

        async def download() -> None:
            with replacing(Path(path)) as file:
                async for part in self._connection.stream("ExportSubstrate", request):
                    file.write(part.data)

        await self._connection.retry(download)
