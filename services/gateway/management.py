"""The contract's calls that the scheduler answers. They wake no substrate."""

from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import decode_options, encode_listing
from reverie.protos.limits import MAX_PAGE_SIZE
from reverie.services.cluster.link import SchedulerLink
from reverie.services.gateway.routes import Routes

METHODS = "CreateSubstrate", "GetSubstrate", "ListSubstrates", "DeleteSubstrate"
_DEFAULT_PAGE_SIZE = 100


class Management:
    def __init__(self, scheduler: SchedulerLink, routes: Routes) -> None:
        self._scheduler = scheduler
        self._routes = routes

    def CreateSubstrate(self, request: pb.CreateSubstrateRequest) -> pb.CreateSubstrateResponse:
        dream = request.dream or not request.HasField("dream")
        settings = request.preset or "default", dream, decode_options(request.options)
        listing = self._scheduler.call("create", request.substrate, *settings, request.exist_ok)
        return pb.CreateSubstrateResponse(substrate=encode_listing(listing))

    def GetSubstrate(self, request: pb.GetSubstrateRequest) -> pb.GetSubstrateResponse:
        listing = self._scheduler.call("describe", request.substrate)
        return pb.GetSubstrateResponse(substrate=encode_listing(listing))

    def ListSubstrates(self, request: pb.ListSubstratesRequest) -> pb.ListSubstratesResponse:
        size = min(request.page_size or _DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        listings, token = self._scheduler.call("page", request.page_token, size)
        return pb.ListSubstratesResponse(substrates=map(encode_listing, listings), next_page_token=token)

    def DeleteSubstrate(self, request: pb.DeleteSubstrateRequest) -> pb.DeleteSubstrateResponse:
        self._scheduler.call("delete", request.substrate, request.abandon)
        self._routes.drop(request.substrate)
        return pb.DeleteSubstrateResponse()
