"""A served substrate's verbs. They have the names and results of a local one's."""

import uuid
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import aclosing
from copy import copy
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import NDArray

from reverie.clients.remote.connection import Connection, PathLike, message
from reverie.clients.remote.pipeline import WritePipeline
from reverie.protos import convert
from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import needs_contract
from reverie.protos.convert import decode, encode
from reverie.protos.errors import Unavailable
from reverie.protos.limits import MAX_FORECAST_KEYS, MAX_REQUEST_TICKS
from reverie.substrate import END, Alert, Predictions, Scores, Stats, Token, pack
from reverie.substrate.arguments import (
    check_count,
    check_lines,
    check_sampling,
    check_span,
    check_time,
    check_within,
    sequence_of,
)
from reverie.substrate.batch import Batch
from reverie.substrate.files import replacing
from reverie.substrate.interface import Observer
from reverie.substrate.limits import MAX_TICKS, MAX_TOP_K
from reverie.substrate.results import Changes, Cursor, Forecast, Incident, LearnedToken, Line, Service, Update
from reverie.substrate.storage.writers import Position
from reverie.substrate.stream.texts import read

P = ParamSpec("P")

_KEYS_IN_A_REQUEST = 8192  # of the longest kind, they still fit one message
_REWATCH_SECONDS = 0.25  # between attempts, while the server is away


def _awaited(method: Callable[P, Any]) -> Callable[P, Coroutine[Any, Any, Scores]]:
    """So that a bad argument is raised where the call is awaited, as any other error is."""

    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> Scores:
        scores: Scores = await method(*args, **kwargs)
        return scores

    return call


class AsyncRemoteSubstrate(Observer[Coroutine[Any, Any, Scores]]):
    """Get one from `AsyncClient`. Concurrent `observe` calls are learned in the order in which they began."""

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

    observe = _awaited(Observer.observe)

    async def observe_batch(self, batch: Batch) -> Scores:
        if batch.writer is not None:  # refuses what the wire cannot carry
            message(pb.ObserveRequest, writer=batch.writer, offset=batch.offset)
        if needs_contract(batch):
            self._connection.need_contract(self._contract)
        # A caller that is not blocked may reuse its lists meanwhile.
        own = copy(batch) if self._connection.transport.is_blocking else batch.part(0, len(batch))
        return await self._pipeline.observe(own)

    async def predict(
        self,
        context: Sequence[Token] | None = None,
        key: str | None = None,
        top_k: int = 5,
        explain: bool = False,
        *,
        among: Iterable[Token] | None = None,
        exclude: Iterable[Token] | None = None,
    ) -> Predictions:
        """The likeliest next tokens after `context`, or for `key`. Changes nothing."""
        top_k = check_count("top_k", top_k, 1, MAX_TOP_K)
        fields: dict[str, Any] = {"key": key, "top_k": top_k, "explain": bool(explain)}
        if context is not None:
            column = pack(context)
            fields.update(
                context=column.values, context_indexes=column.indexes.tolist(), empty_context=not column
            )
        for name, tokens in ("among", among), ("exclude", exclude):
            if tokens is not None:
                self._connection.need_contract(self._contract, 3)
                column = pack(sequence_of(tokens))
                fields[name] = {"values": column.values, "indexes": column.indexes.tolist()}
        return convert.decode_answer(await self._call("Predict", **fields))

    async def forecast(self, key: str = "") -> Forecast:
        """When and how this key will go on. Changes nothing."""
        return (await self.forecasts([key]))[0]

    async def forecasts(self, keys: Sequence[str], top_k: int = 5) -> list[Forecast]:
        keys, top_k = list(pack(keys, "key")), check_count("top_k", top_k, 1, MAX_TOP_K)
        forecasts = []
        for start in range(0, len(keys), MAX_FORECAST_KEYS):
            response = await self._call(
                "GetForecasts", keys=keys[start : start + MAX_FORECAST_KEYS], top_k=top_k
            )
            forecasts += decode(response.forecasts, list[Forecast])
        return forecasts

    async def chance(
        self, keys: Sequence[str], reach: Token = END, within: Any = None
    ) -> NDArray[np.float64]:
        """The probability that each open key comes to `reach`, within so many seconds from now."""
        keys, token = list(pack(keys, "key")), encode(read([reach], "token")[0], Token)
        seconds, chances = check_within(within, len(keys)).tolist(), []
        for start in range(0, len(keys), MAX_FORECAST_KEYS):
            part = slice(start, start + MAX_FORECAST_KEYS)
            response = await self._call(
                "GetChances", keys=keys[part], reach=token, within_seconds=seconds[part]
            )
            chances += response.chances[:]
        return np.array(chances, np.float64)

    async def generate(self, context: Sequence[Token] = (), length: int = 200, seed: int = 0) -> list[Token]:
        """A sampled continuation of `context`, up to END. Changes nothing."""
        tokens = encode(list(read(context, "token")), list[Token])
        length, seed = check_sampling(length, seed)
        response = await self._call("Generate", context=tokens, length=length, seed=seed)
        return list(decode(response.tokens, list[Token]))

    async def advance(self, time: Any) -> None:
        """Say that it is this late, and that no event has come. The server then leaves the time to you."""
        await self._call("Advance", time=check_time(time))

    async def pause(self, sources: Sequence[str], lost: bool = False) -> None:
        """Say that nobody reads these sources until their next event."""
        await self._call("Pause", sources=pack(sources, "source").values, lost=bool(lost))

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
        stats: Stats = decode(await self._call("GetStats"), Stats)
        return stats

    async def position(self, writer: str) -> Position:
        """How many of `writer`'s tokens are committed, and its last bookmark."""
        return convert.decode_position(await self._call("GetPosition", writer=writer))

    async def writers(self) -> dict[str, Position]:
        return {r.writer: convert.decode_position(r.position) for r in await self._collect("ListWriters")}

    async def open_keys(self, quiet_since: int | None = None) -> list[str]:
        """The keys that have a context, oldest first."""
        parts = await self._collect("ListOpenKeys", quiet_since=quiet_since)
        return [key for part in parts for key in part.keys]

    async def templates(self) -> list[LearnedToken]:
        parts = await self._collect("ListTemplates")
        return [decode(each, LearnedToken) for part in parts for each in part.templates]

    async def forget(self, keys: Iterable[str]) -> None:
        """Erase keys from contexts, replay, alerts and disk."""
        keys = list(pack(sequence_of(keys), "key"))
        for start in range(0, len(keys), _KEYS_IN_A_REQUEST):
            await self._call("Forget", keys=keys[start : start + _KEYS_IN_A_REQUEST])

    async def use_tokeniser(self, settings: Mapping[str, str]) -> None:
        """Store the settings that turn text into tokens; later, refuse any that differ."""
        await self._call("UseTokeniser", tokeniser={"settings": settings})

    async def get_tokeniser(self) -> dict[str, str] | None:
        response = await self._call("GetTokeniser")
        return dict(response.tokeniser.settings) if response.HasField("tokeniser") else None

    async def alerts(self, after: int = 0) -> list[Alert]:
        """The stored alerts whose id is above `after`."""
        parts = await self._collect("ListAlerts", after=after)
        return [decode(alert, Alert) for part in parts for alert in part.alerts]

    async def watch(self, after: int = 0) -> AsyncGenerator[Alert, None]:
        """As `alerts`, then each new one. It never ends, and outwaits any restart of the server."""
        fields = {"after": after}
        async with aclosing(self._watch(fields)) as responses:
            async for response in responses:
                fields.update(after=response.alert.id, life=response.life)
                yield decode(response.alert, Alert)

    async def watch_changes(self, after: Cursor | None = None) -> AsyncGenerator[Changes, None]:
        """As `changes`, and again whenever an alert or an incident opens, grows or ends."""
        self._connection.need_contract(self._contract)
        fields = {"changes_after": encode(after or Cursor())}
        async with aclosing(self._watch(fields)) as responses:
            async for response in responses:
                fields.update(changes_after=response.changes.cursor)
                yield decode(response.changes, Changes)

    async def _watch(self, fields: dict[str, Any]) -> AsyncGenerator[pb.WatchResponse, None]:
        """After a break it asks again with the `fields` as they are by then."""
        while True:
            try:
                request = self._request("Watch", fields)
                async with aclosing(self._connection.stream("Watch", request)) as responses:
                    async for response in responses:
                        yield response
            except Unavailable as error:
                await self._connection.transport.sleep(_REWATCH_SECONDS)
                await self._connection.back_off(error, None)

    async def incidents(self, after: int = 0) -> list[Incident]:
        """The stored incidents whose id is above `after`."""
        parts = await self._collect("ListIncidents", after=after)
        return [decode(incident, Incident) for part in parts for incident in part.incidents]

    async def changes(self, after: Cursor | None = None) -> Changes:
        """The alerts and incidents that have changed since the cursor of an earlier answer."""
        changes: Changes = decode((await self._call("GetChanges", after=encode(after))).changes, Changes)
        return changes

    async def accept_incident(self, incident_id: int) -> None:
        await self._call("AcceptIncident", incident_id=incident_id)

    async def undo_accept(self, incident_id: int) -> None:
        """Take back an acceptance. The incident stays closed, and similar events alert again."""
        await self._call("UndoAccept", incident_id=incident_id)

    async def outbox(self, after: int = 0) -> list[Update]:
        """The next openings, rises and endings of incidents after this number, up to 200 at a time."""
        return list(decode((await self._call("ReadOutbox", after=after)).updates, list[Update]))

    async def quote(self, lines: Sequence[Line]) -> None:
        """Give incidents' lines their raw text and trace id."""
        await self._call("Quote", lines=encode(check_lines(lines)))

    async def services(self, seconds: float = 3600.0) -> list[Service]:
        """Each service's rate, failures and duration, over so many seconds up to the stream's time."""
        parts = await self._collect("ListServices", seconds=check_span(seconds))
        return [decode(service, Service) for part in parts for service in part.services]

    async def accept(self, alert_id: int) -> None:
        """Declare that what an alert saw is normal."""
        await self._call("Accept", alert_id=alert_id)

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
