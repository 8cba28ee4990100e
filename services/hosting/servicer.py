"""The contract's calls on one open substrate. Knows nothing of Ray."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import grpc

from reverie.protos import convert
from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import decode_batch, decode_column, encode_scores
from reverie.protos.convert import decode, encode
from reverie.protos.errors import Unavailable
from reverie.protos.limits import FILE_PART_BYTES, MAX_FORECAST_KEYS, MAX_IMPORT_BYTES, MAX_REQUEST_TICKS
from reverie.services import rpc
from reverie.services.hosting.host import Host
from reverie.services.hosting.traffic import Released
from reverie.services.hosting.watching import watch_responses
from reverie.services.settings import check_memory
from reverie.substrate import (
    Changes,
    Cursor,
    InvalidInput,
    LimitExceeded,
    NotFound,
    ReverieError,
    Token,
    check_options,
)
from reverie.substrate.batch import Claim
from reverie.substrate.storage.database import writing
from reverie.substrate.storage.files import open_file
from reverie.substrate.storage.limits import MAX_WRITERS

T = TypeVar("T")

_WATCH_PERIOD_SECONDS = 0.05
_ITEMS_IN_A_RESPONSE = 1000
METHODS = [
    name
    for name in rpc.SERVICE.methods_by_name
    if name not in ("CreateSubstrate", "ListSubstrates", "DeleteSubstrate", "ImportSubstrate")
]


class Servicer:
    """Its capitalised methods are the calls of the same names. `scratch` is where exports are drafted.

    `absent` makes the error for a call that names another substrate, if that is not to be `NotFound`.
    """

    def __init__(
        self,
        host: Host,
        scratch: Path | None = None,
        max_memory_mb: int | None = None,
        absent: Callable[[], ReverieError] | None = None,
    ) -> None:
        self.host, self.stored, self._traffic = host, host.stored, host.traffic
        self._scratch = scratch
        self._max_memory_mb = max_memory_mb
        self._absent = absent

    def handle(self, method: str, request: Any, context: grpc.ServicerContext) -> Any:
        if method == "Observe":
            return self.Observe(request, context)
        if method == "ReplaceSubstrate":
            return self.ReplaceSubstrate(request)
        self._check_name(request.substrate)
        if method == "Watch":
            return self.Watch(request, context)
        with self._traffic:
            return getattr(self, method)(request)

    def _check_name(self, name: str) -> None:
        if name != self.stored.name:
            raise self._absent() if self._absent else NotFound(f"there is no substrate {name!r} here")

    def describe(self) -> pb.Substrate:
        return convert.encode_listing(convert.Listing(*self.stored.summary(), state="awake"))

    # Tokens

    def Observe(
        self, requests: Iterator[pb.ObserveRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.ObserveResponse]:
        """Reads a batch only when the last one is answered, so gRPC's flow control is the only queue."""
        claims: dict[str, Claim] = {}
        with ExitStack() as stack:
            held = False
            for number, request in enumerate(requests):
                if number == 0:
                    self._check_name(request.substrate)
                elif request.substrate not in ("", self.stored.name):
                    raise InvalidInput("a stream serves one substrate: open another for the next")
                if not request.writer and not held:  # with no writer it could not resume, so never cut it
                    stack.enter_context(self._traffic.hold())
                    held = True
                with self._traffic:
                    response = self._observe(request, claims)
                    if number == 0:
                        stack.enter_context(self._traffic.cut_on_closing(context.cancel))
                yield response

    def _observe(self, request: pb.ObserveRequest, claims: dict[str, Claim]) -> pb.ObserveResponse:
        batch = decode_batch(request)
        if batch.writer:
            if batch.writer not in claims:
                if len(claims) == MAX_WRITERS:
                    raise Unavailable(f"a stream may carry {MAX_WRITERS:,} writers: go on in a new one")
                claims[batch.writer] = self.stored.claim(batch.writer)
            batch.claim = claims[batch.writer]
        scores, next_offset = self.host.observe(batch)
        response = encode_scores(scores)
        response.next_offset = next_offset
        return response

    def Predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        has_context = request.context or request.context_indexes or request.empty_context
        answer = self.stored.predict(
            decode_column(request.context, request.context_indexes) if has_context else None,
            request.key if request.HasField("key") else None,
            request.top_k if request.HasField("top_k") else 5,
            request.explain,
        )
        return convert.encode_answer(answer)

    def GetForecasts(self, request: pb.GetForecastsRequest) -> pb.GetForecastsResponse:
        if len(request.keys) > MAX_FORECAST_KEYS:
            raise LimitExceeded(f"one request may ask for at most {MAX_FORECAST_KEYS:,} forecasts")
        top_k = request.top_k if request.HasField("top_k") else 5
        return pb.GetForecastsResponse(forecasts=encode(self.stored.forecasts(request.keys[:], top_k)))

    def Generate(self, request: pb.GenerateRequest) -> pb.GenerateResponse:
        length = request.length if request.HasField("length") else 200
        tokens = self.stored.generate(decode(request.context, list[Token]), length, request.seed)
        return pb.GenerateResponse(tokens=encode(tokens, list[Token]))

    def Advance(self, request: pb.AdvanceRequest) -> pb.AdvanceResponse:
        self.stored.advance(request.time)
        return pb.AdvanceResponse()

    def Pause(self, request: pb.PauseRequest) -> pb.PauseResponse:
        self.stored.pause(request.sources[:], request.lost)
        return pb.PauseResponse()

    def Excite(self, request: pb.ExciteRequest) -> pb.ExciteResponse:
        if request.ticks > MAX_REQUEST_TICKS:
            raise LimitExceeded(f"one request may ask for at most {MAX_REQUEST_TICKS:,} ticks")
        return pb.ExciteResponse(ticks=self.stored.excite(request.ticks, request.request_id or None))

    def Forget(self, request: pb.ForgetRequest) -> pb.ForgetResponse:
        self.stored.forget(list(request.keys))
        return pb.ForgetResponse()

    def UseTokeniser(self, request: pb.UseTokeniserRequest) -> pb.UseTokeniserResponse:
        self.stored.use_tokeniser(dict(sorted(request.tokeniser.settings.items())))
        return pb.UseTokeniserResponse()

    # State

    def GetSubstrate(self, _: pb.GetSubstrateRequest) -> pb.GetSubstrateResponse:
        return pb.GetSubstrateResponse(substrate=self.describe())

    def GetStats(self, _: pb.GetStatsRequest) -> pb.GetStatsResponse:
        return pb.GetStatsResponse(**encode(self.stored.stats()))

    def GetDigest(self, _: pb.GetDigestRequest) -> pb.GetDigestResponse:
        return pb.GetDigestResponse(digest=self.stored.digest())

    def GetPosition(self, request: pb.GetPositionRequest) -> pb.GetPositionResponse:
        return convert.encode_position(self.stored.position(request.writer))

    def ListWriters(self, _: pb.ListWritersRequest) -> list[pb.ListWritersResponse]:
        writers = self.stored.writers().items()
        return [pb.ListWritersResponse(writer=w, position=convert.encode_position(p)) for w, p in writers]

    def GetTokeniser(self, _: pb.GetTokeniserRequest) -> pb.GetTokeniserResponse:
        settings = self.stored.tokeniser
        return pb.GetTokeniserResponse(
            tokeniser=None if settings is None else pb.Tokeniser(settings=settings)
        )

    def ListOpenKeys(self, request: pb.ListOpenKeysRequest) -> Iterator[pb.ListOpenKeysResponse]:
        keys = self.stored.open_keys(request.quiet_since if request.HasField("quiet_since") else None)
        return (pb.ListOpenKeysResponse(keys=part) for part in _in_parts(keys))

    def ListTemplates(self, _: pb.ListTemplatesRequest) -> Iterator[pb.ListTemplatesResponse]:
        return (
            pb.ListTemplatesResponse(templates=encode(part)) for part in _in_parts(self.stored.templates())
        )

    def ConfigureSubstrate(self, request: pb.ConfigureSubstrateRequest) -> pb.ConfigureSubstrateResponse:
        options = convert.decode_options(request.options)
        check_memory(check_options(self.stored.preset, self.stored.options | options), self._max_memory_mb)
        self.stored.configure(**options)
        return pb.ConfigureSubstrateResponse(substrate=self.describe())

    def ResetSubstrate(self, request: pb.ResetSubstrateRequest) -> pb.ResetSubstrateResponse:
        preset, options = request.preset, convert.decode_options(request.options)
        if not preset:
            preset, options = self.stored.preset, self.stored.options | options
        check_memory(check_options(preset, options), self._max_memory_mb)
        self.stored.reset(preset, **options)
        return pb.ResetSubstrateResponse(substrate=self.describe())

    def ReplaceSubstrate(self, requests: Iterator[pb.ReplaceSubstrateRequest]) -> pb.ReplaceSubstrateResponse:
        if (first := next(requests, None)) is None:
            raise InvalidInput("a replacement needs a name and a file")
        self._check_name(first.substrate)
        with self._traffic, received(chain([first], requests), self._scratch) as path:
            with open_file(path) as file:
                check_memory(file.header.get("options", {}), self._max_memory_mb)
            self.stored.replace_with(path)
        return pb.ReplaceSubstrateResponse(substrate=self.describe())

    def ExportSubstrate(self, _: pb.ExportSubstrateRequest) -> Iterator[pb.ExportSubstrateResponse]:
        with self._traffic.hold(), ExitStack() as stack:
            # The open file outlives its name, so a stalled or killed export leaves no copy behind.
            with scratch_file(self._scratch) as path:
                self.stored.save(path)
                file = stack.enter_context(path.open("rb"))
            while data := file.read(FILE_PART_BYTES):
                yield pb.ExportSubstrateResponse(data=data)

    # Alerts

    def ListAlerts(self, request: pb.ListAlertsRequest) -> Iterator[pb.ListAlertsResponse]:
        alerts = self.stored.alerts(request.after)
        return (pb.ListAlertsResponse(alerts=encode(part)) for part in _in_parts(alerts))

    def ListIncidents(self, request: pb.ListIncidentsRequest) -> Iterator[pb.ListIncidentsResponse]:
        incidents = self.stored.incidents(request.after)
        return (pb.ListIncidentsResponse(incidents=encode(part)) for part in _in_parts(incidents))

    def GetChanges(self, request: pb.GetChangesRequest) -> pb.GetChangesResponse:
        return pb.GetChangesResponse(changes=encode(self.stored.changes(decode(request.after, Cursor))))

    def Watch(self, request: pb.WatchRequest, context: grpc.ServicerContext) -> Iterator[pb.WatchResponse]:
        """It does not keep the substrate awake, and ends with `Released` when that goes to sleep."""

        def follow(cursor: Cursor) -> Iterator[Changes]:
            while context.is_active():
                try:
                    changes = self.stored.changes(cursor)
                finally:  # an error from the closed file is none
                    if self._traffic.closed.is_set():
                        raise Released
                if changes.cursor != cursor:
                    cursor = changes.cursor
                    yield changes
                # Polling also sees timeouts and a local owner's writes.
                self._traffic.closed.wait(_WATCH_PERIOD_SECONDS)

        with self._traffic:
            return watch_responses(request, follow)

    def AcceptIncident(self, request: pb.AcceptIncidentRequest) -> pb.AcceptIncidentResponse:
        self.stored.accept_incident(request.incident_id)
        return pb.AcceptIncidentResponse()

    def Accept(self, request: pb.AcceptRequest) -> pb.AcceptResponse:
        self.stored.accept(request.alert_id)
        return pb.AcceptResponse()


def _in_parts(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + _ITEMS_IN_A_RESPONSE] for at in range(0, len(items), _ITEMS_IN_A_RESPONSE))


@contextmanager
def scratch_file(folder: Path | None) -> Iterator[Path]:
    if folder:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as private:
        yield Path(private, "transfer")


@contextmanager
def received(requests: Iterable[Any], folder: Path | None) -> Iterator[Path]:
    """The file whose parts the requests carry. Errors in the block do not give its path away."""
    with scratch_file(folder) as path:
        with writing(path), path.open("wb") as file:
            for request in requests:
                if file.tell() + len(request.data) > MAX_IMPORT_BYTES:
                    raise LimitExceeded(f"an import may have at most {MAX_IMPORT_BYTES >> 30} GB")
                file.write(request.data)
        try:
            yield path
        except ReverieError as error:
            raise type(error)(str(error).replace(str(path), "the imported file")) from None


def handlers(servicer: Callable[[], Servicer]) -> dict[str, rpc.Handler]:
    def handle(method: str, request: Any, context: grpc.ServicerContext) -> Any:
        return servicer().handle(method, request, context)

    return {method: rpc.decoded(method, partial(handle, method)) for method in METHODS}


@contextmanager
def share(host: Host, token: str) -> Iterator[str]:
    """Serve a substrate that the caller owns on a loopback port, and yield the address.

    Dreams, timeouts and closing stay with the caller.
    """
    servicer = Servicer(host)
    server = rpc.make_server(handlers(lambda: servicer), token)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(grace=1).wait()
