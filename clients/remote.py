"""A served substrate's verbs. They have the names and results of a local one's."""

import os
import tempfile
import uuid
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any

from reverie.clients.connection import Connection, PathLike, message
from reverie.clients.pipeline import Pipeline, split
from reverie.protos import convert
from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import decode_scores
from reverie.protos.errors import Unavailable
from reverie.protos.limits import MAX_REQUEST_TICKS
from reverie.substrate import Alert, Predictions, Scores, Stats, Token, pack
from reverie.substrate.arguments import check_count
from reverie.substrate.limits import MAX_TICKS, MAX_TOP_K
from reverie.substrate.storage.batch import Batch
from reverie.substrate.storage.writers import Position

_KEYS_IN_A_REQUEST = 8192  # of the longest kind, they still fit one message


class AsyncRemoteSubstrate:
    """Get one from `AsyncClient`. Concurrent `observe` calls are learned in the order in which they began."""

    def __init__(self, connection: Connection, pipeline: Pipeline, described: pb.Substrate) -> None:
        self._connection = connection
        self._pipeline = pipeline
        self.name = described.name
        self._describe(described)

    def _describe(self, described: pb.Substrate) -> None:
        self.preset = described.preset
        self.options = convert.decode_options(described.options)
        self.dream = described.dream

    async def _call(self, method: str, **fields: Any) -> Any:
        return await self._connection.call(method, self._request(method, fields))

    async def _collect(self, method: str, **fields: Any) -> list[Any]:
        return await self._connection.collect(method, self._request(method, fields))

    def _request(self, method: str, fields: dict[str, Any]) -> Any:
        return message(getattr(pb, f"{method}Request"), substrate=self.name, **fields)

    async def observe(
        self,
        tokens: Sequence[Token],
        keys: Sequence[str] | None = None,
        learn: bool = True,
        normal: bool = False,
        top_k: int = 0,
        source: str = "",
        lines: Sequence[int] | Any = None,
        writer: str | None = None,
        offset: int | None = None,
        bookmark: bytes | None = None,
    ) -> Scores:
        """Score and learn any number of tokens. They are on disk, once, when this returns.

        To go on from another process, name a `writer` and give the `offset` of the first token. A
        `bookmark` commits with the last token.
        """
        batch = Batch(tokens, keys, learn, normal, top_k, source, lines, writer, offset, bookmark).check()
        message(pb.ObserveRequest, writer=writer, offset=offset)  # refuses what the wire cannot carry
        parts = split(self.name, batch)
        return decode_scores(
            await self._pipeline.send(parts, writer, None if offset is None else batch.offset)
        )

    async def predict(
        self,
        context: Sequence[Token] | None = None,
        key: str | None = None,
        top_k: int = 5,
        explain: bool = False,
    ) -> Predictions:
        """The likeliest next tokens after `context`, or for `key`. Changes nothing."""
        top_k = check_count("top_k", top_k, 1, MAX_TOP_K)
        fields: dict[str, Any] = {"key": key, "top_k": top_k, "explain": bool(explain)}
        if context is not None:
            column = pack(context)
            fields.update(
                context=column.values, context_indexes=column.indexes.tolist(), empty_context=not column
            )
        return convert.decode_answer(await self._call("Predict", **fields))

    async def excite(self, ticks: int, request_id: str | None = None) -> int:
        """Dream for up to `ticks`, and return the ticks used. The same `request_id` runs once."""
        ticks = check_count("ticks", ticks, 0, MAX_TICKS)
        request_id = request_id or uuid.uuid4().hex
        used = 0
        for start in range(0, ticks, MAX_REQUEST_TICKS):
            asked = min(ticks - start, MAX_REQUEST_TICKS)
            part_id = f"{request_id}+{start}" if start else request_id
            used += (await self._call("Excite", ticks=asked, request_id=part_id)).ticks
            if used < start + asked:
                break
        return used

    async def digest(self) -> str:
        """A hash of the logical state."""
        return str((await self._call("GetDigest")).digest)

    async def stats(self) -> Stats:
        return convert.decode_stats(await self._call("GetStats"))

    async def position(self, writer: str) -> Position:
        """How many of `writer`'s tokens are committed, and its last bookmark."""
        return convert.decode_position(await self._call("GetPosition", writer=writer))

    async def writers(self) -> dict[str, Position]:
        return {r.writer: convert.decode_position(r.position) for r in await self._collect("ListWriters")}

    async def open_keys(self, quiet_since: int | None = None) -> list[str]:
        """The keys that have a context, oldest first."""
        return [
            key for part in await self._collect("ListOpenKeys", quiet_since=quiet_since) for key in part.keys
        ]

    async def alerts(self, after: int = 0) -> list[Alert]:
        """The stored alerts whose id is above `after`."""
        parts = await self._collect("ListAlerts", after=after)
        return [convert.decode_alert(alert) for part in parts for alert in part.alerts]

    async def watch(self, after: int = 0) -> AsyncGenerator[Alert, None]:
        """As `alerts`, then each new one. It never ends, and outwaits any restart of the server."""
        while True:
            try:
                request = self._request("Watch", {"after": after})
                async with aclosing(self._connection.stream("Watch", request)) as responses:
                    async for response in responses:
                        after = response.alert.id
                        yield convert.decode_alert(response.alert)
            except Unavailable as error:
                await self._connection.transport.sleep(0.25)
                await self._connection.back_off(error, None)

    async def accept(self, alert_id: int) -> None:
        """Declare that what an alert saw is normal."""
        await self._call("Accept", alert_id=alert_id)

    async def forget(self, keys: Sequence[str]) -> None:
        """Erase keys from contexts, replay, alerts and disk."""
        keys = list(pack(keys, "key"))
        for start in range(0, len(keys), _KEYS_IN_A_REQUEST):
            await self._call("Forget", keys=keys[start : start + _KEYS_IN_A_REQUEST])

    async def use_tokeniser(self, settings: Mapping[str, str]) -> None:
        """Store the settings that turn text into tokens; later, refuse any that differ."""
        await self._call("UseTokeniser", tokeniser={"settings": settings})

    async def get_tokeniser(self) -> dict[str, str] | None:
        response = await self._call("GetTokeniser")
        return dict(response.tokeniser.settings) if response.HasField("tokeniser") else None

    async def configure(self, /, **options: Any) -> None:
        """Change options, and keep all that was learned."""
        response = await self._call("ConfigureSubstrate", options=convert.encode_options(options))
        self._describe(response.substrate)

    async def reset(self, /, preset: str | None = None, **options: Any) -> None:
        """Erase all that the substrate holds. With no arguments, it keeps its settings."""
        response = await self._call("ResetSubstrate", preset=preset, options=convert.encode_options(options))
        self._describe(response.substrate)

    async def save(self, path: PathLike) -> None:
        """Export to a local file, for `Substrate.load` or `import_file`. Only its owner can read it."""
        request = self._request("ExportSubstrate", {})

        async def download() -> None:
            with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".export-") as folder:
                draft = Path(folder, "draft")
                draft.touch(0o600)
                with draft.open("wb") as file:
                    async for part in self._connection.stream("ExportSubstrate", request):
                        file.write(part.data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)

        await self._connection.retry(download)
