"""The contract's calls that are one verb of the substrate: from the request, to the verb, to the response."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeVar

from reverie.protos import convert
from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import decode_column
from reverie.protos.convert import decode, encode
from reverie.protos.limits import MAX_FORECAST_KEYS, MAX_REQUEST_TICKS
from reverie.services.settings import check_memory
from reverie.substrate import END, Changes, Cursor, LimitExceeded, Line, Token, check_options
from reverie.substrate.alerts.tail import AlertTail
from reverie.substrate.storage.stored import StoredSubstrate

T = TypeVar("T")

_DEFAULT_TOP_K = 5
_DEFAULT_LENGTH = 200
_ITEMS_IN_A_RESPONSE = 1000


class Answers:
    """Its capitalised methods are the calls of the same names."""

    def __init__(self, stored: StoredSubstrate, max_memory_mb: int | None) -> None:
        self._stored = stored
        self._max_memory_mb = max_memory_mb

    def describe(self) -> pb.Substrate:
        return convert.encode_listing(convert.Listing(*self._stored.summary(), state="awake"))

    # Tokens

    def Predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        has_context = request.context or request.context_indexes or request.empty_context
        answer = self._stored.predict(
            decode_column(request.context, request.context_indexes) if has_context else None,
            request.key if request.HasField("key") else None,
            request.top_k if request.HasField("top_k") else _DEFAULT_TOP_K,
            request.explain,
            among=_tokens(request, "among"),
            exclude=_tokens(request, "exclude"),
        )
        return convert.encode_answer(answer)

    def GetForecasts(self, request: pb.GetForecastsRequest) -> pb.GetForecastsResponse:
        if len(request.keys) > MAX_FORECAST_KEYS:
            raise LimitExceeded(f"one request may ask for at most {MAX_FORECAST_KEYS:,} forecasts")
        top_k = request.top_k if request.HasField("top_k") else _DEFAULT_TOP_K
        return pb.GetForecastsResponse(forecasts=encode(self._stored.forecasts(request.keys[:], top_k)))

    def GetChances(self, request: pb.GetChancesRequest) -> pb.GetChancesResponse:
        if len(request.keys) > MAX_FORECAST_KEYS:
            raise LimitExceeded(f"one request may ask for at most {MAX_FORECAST_KEYS:,} chances")
        reach = decode(request.reach, Token) if request.HasField("reach") else END
        seconds = request.within_seconds[:]
        within = seconds[0] if len(seconds) == 1 else seconds or None
        return pb.GetChancesResponse(chances=self._stored.chance(request.keys[:], reach, within).tolist())

    def Generate(self, request: pb.GenerateRequest) -> pb.GenerateResponse:
        length = request.length if request.HasField("length") else _DEFAULT_LENGTH
        tokens = self._stored.generate(decode(request.context, list[Token]), length, request.seed)
        return pb.GenerateResponse(tokens=encode(tokens, list[Token]))

    def Advance(self, request: pb.AdvanceRequest) -> pb.AdvanceResponse:
        self._stored.advance(request.time)
        return pb.AdvanceResponse()

    def Pause(self, request: pb.PauseRequest) -> pb.PauseResponse:
        self._stored.pause(request.sources[:], request.lost)
        return pb.PauseResponse()

    def Excite(self, request: pb.ExciteRequest) -> pb.ExciteResponse:
        if request.ticks > MAX_REQUEST_TICKS:
            raise LimitExceeded(f"one request may ask for at most {MAX_REQUEST_TICKS:,} ticks")
        return pb.ExciteResponse(ticks=self._stored.excite(request.ticks, request.request_id or None))

    def Forget(self, request: pb.ForgetRequest) -> pb.ForgetResponse:
        self._stored.forget(list(request.keys))
        return pb.ForgetResponse()

    def UseTokeniser(self, request: pb.UseTokeniserRequest) -> pb.UseTokeniserResponse:
        self._stored.use_tokeniser(dict(sorted(request.tokeniser.settings.items())))
        return pb.UseTokeniserResponse()

    # State

    def GetSubstrate(self, _: pb.GetSubstrateRequest) -> pb.GetSubstrateResponse:
        return pb.GetSubstrateResponse(substrate=self.describe())

    def GetStats(self, _: pb.GetStatsRequest) -> pb.GetStatsResponse:
        return pb.GetStatsResponse(**encode(self._stored.stats()))

    def GetDigest(self, _: pb.GetDigestRequest) -> pb.GetDigestResponse:
        return pb.GetDigestResponse(digest=self._stored.digest())

    def GetPosition(self, request: pb.GetPositionRequest) -> pb.GetPositionResponse:
        return convert.encode_position(self._stored.position(request.writer))

    def ListWriters(self, _: pb.ListWritersRequest) -> list[pb.ListWritersResponse]:
        writers = self._stored.writers().items()
        return [pb.ListWritersResponse(writer=w, position=convert.encode_position(p)) for w, p in writers]

    def GetTokeniser(self, _: pb.GetTokeniserRequest) -> pb.GetTokeniserResponse:
        settings = self._stored.tokeniser
        return pb.GetTokeniserResponse(
            tokeniser=None if settings is None else pb.Tokeniser(settings=settings)
        )

    def ListOpenKeys(self, request: pb.ListOpenKeysRequest) -> Iterator[pb.ListOpenKeysResponse]:
        keys = self._stored.open_keys(request.quiet_since if request.HasField("quiet_since") else None)
        return (pb.ListOpenKeysResponse(keys=part) for part in _in_parts(keys))

    def ListTemplates(self, _: pb.ListTemplatesRequest) -> Iterator[pb.ListTemplatesResponse]:
        return (
            pb.ListTemplatesResponse(templates=encode(part)) for part in _in_parts(self._stored.templates())
        )

    def ConfigureSubstrate(self, request: pb.ConfigureSubstrateRequest) -> pb.ConfigureSubstrateResponse:
        options = convert.decode_options(request.options)
        check_memory(check_options(self._stored.preset, self._stored.options | options), self._max_memory_mb)
        self._stored.configure(**options)
        return pb.ConfigureSubstrateResponse(substrate=self.describe())

    def ResetSubstrate(self, request: pb.ResetSubstrateRequest) -> pb.ResetSubstrateResponse:
        preset, options = request.preset, convert.decode_options(request.options)
        if not preset:
            preset, options = self._stored.preset, self._stored.options | options
        check_memory(check_options(preset, options), self._max_memory_mb)
        self._stored.reset(preset, **options)
        return pb.ResetSubstrateResponse(substrate=self.describe())

    # Alerts

    def ListAlerts(self, request: pb.ListAlertsRequest) -> Iterator[pb.ListAlertsResponse]:
        alerts = self._stored.alerts(request.after)
        return (pb.ListAlertsResponse(alerts=encode(part)) for part in _in_parts(alerts))

    def ListIncidents(self, request: pb.ListIncidentsRequest) -> Iterator[pb.ListIncidentsResponse]:
        incidents = self._stored.incidents(request.after)
        return (pb.ListIncidentsResponse(incidents=encode(part)) for part in _in_parts(incidents))

    def GetChanges(self, request: pb.GetChangesRequest) -> pb.GetChangesResponse:
        return pb.GetChangesResponse(changes=encode(self._stored.changes(decode(request.after, Cursor))))

    def AcceptIncident(self, request: pb.AcceptIncidentRequest) -> pb.AcceptIncidentResponse:
        self._stored.accept_incident(request.incident_id)
        return pb.AcceptIncidentResponse()

    def UndoAccept(self, request: pb.UndoAcceptRequest) -> pb.UndoAcceptResponse:
        self._stored.undo_accept(request.incident_id)
        return pb.UndoAcceptResponse()

    def ReadOutbox(self, request: pb.ReadOutboxRequest) -> pb.ReadOutboxResponse:
        return pb.ReadOutboxResponse(updates=encode(self._stored.outbox(request.after)))

    def Quote(self, request: pb.QuoteRequest) -> pb.QuoteResponse:
        self._stored.quote(decode(request.lines, list[Line]))
        return pb.QuoteResponse()

    def ListServices(self, request: pb.ListServicesRequest) -> Iterator[pb.ListServicesResponse]:
        services = self._stored.services(*[request.seconds] * request.HasField("seconds"))
        return (pb.ListServicesResponse(services=encode(part)) for part in _in_parts(services))

    def Accept(self, request: pb.AcceptRequest) -> pb.AcceptResponse:
        self._stored.accept(request.alert_id)
        return pb.AcceptResponse()


def _tokens(request: pb.PredictRequest, field: Literal["among", "exclude"]) -> Sequence[Token] | None:
    tokens: pb.Tokens = getattr(request, field)
    return decode_column(tokens.values, tokens.indexes) if request.HasField(field) else None


def _in_parts(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + _ITEMS_IN_A_RESPONSE] for at in range(0, len(items), _ITEMS_IN_A_RESPONSE))


def watch_responses(
    request: pb.WatchRequest, follow: Callable[[Cursor], Iterator[Changes]]
) -> Iterator[pb.WatchResponse]:
    """`follow` gives all that changes after a cursor, for as long as the caller is there."""
    if request.HasField("changes_after"):
        for changes in follow(decode(request.changes_after, Cursor)):
            yield pb.WatchResponse(changes=encode(changes), life=changes.cursor.life)
        return
    tail = AlertTail(request.after, request.life if request.HasField("life") else None)
    for changes in follow(tail.cursor):
        for alert in tail.take(changes).raised:
            yield pb.WatchResponse(alert=encode(alert), life=changes.cursor.life)
