"""A served substrate's verbs. They have the names and results of a local one's."""

import uuid
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from copy import copy
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import NDArray

from reverie.clients.remote.alerts import AlertVerbs
from reverie.clients.remote.connection import message
from reverie.protos import convert
from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import needs_contract
from reverie.protos.convert import decode, encode
from reverie.protos.limits import MAX_FORECAST_KEYS, MAX_REQUEST_TICKS
from reverie.substrate import END, Predictions, Scores, Stats, Token, pack
from reverie.substrate.arguments import check_count, check_sampling, check_time, check_within, sequence_of
from reverie.substrate.batch import Batch
from reverie.substrate.interface import Observer
from reverie.substrate.limits import MAX_TICKS, MAX_TOP_K
from reverie.substrate.results import Forecast, LearnedToken
from reverie.substrate.storage.writers import Position
from reverie.substrate.stream.texts import read

P = ParamSpec("P")

_KEYS_IN_A_REQUEST = 8192  # of the longest kind, they still fit one message


def _awaited(method: Callable[P, Any]) -> Callable[P, Coroutine[Any, Any, Scores]]:
    """So that a bad argument is raised where the call is awaited, as any other error is."""

    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> Scores:
        scores: Scores = await method(*args, **kwargs)
        return scores

    return call


class AsyncRemoteSubstrate(AlertVerbs, Observer[Coroutine[Any, Any, Scores]]):
    """Get one from `AsyncClient`. Concurrent `observe` calls are learned in the order in which they began."""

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
