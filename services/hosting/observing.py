"""One Observe stream: the writers that it has claimed, and its hold on the substrate."""

from collections.abc import Callable
from contextlib import ExitStack

from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import decode_batch
from reverie.protos.errors import Unavailable
from reverie.protos.scores import encode_scores
from reverie.services.hosting.host import Host
from reverie.substrate import InvalidInput
from reverie.substrate.batch import Claim
from reverie.substrate.storage.limits import MAX_WRITERS


class ObserveStream:
    """`stack` lasts as long as the stream, and `cut` ends it."""

    def __init__(self, host: Host, stack: ExitStack, cut: Callable[[], object]) -> None:
        self.is_new = True
        self._host = host
        self._stack = stack
        self._cut = cut
        self._claims: dict[str, Claim] = {}
        self._holds = False

    def answer(self, request: pb.ObserveRequest) -> bytes:
        traffic = self._host.traffic
        if request.substrate not in ("", self._host.stored.name):
            raise InvalidInput("a stream serves one substrate: open another for the next")
        if not request.writer and not self._holds:  # with no writer it could not resume, so never cut it
            self._stack.enter_context(traffic.hold())
            self._holds = True
        with traffic:
            batch = decode_batch(request)
            if batch.writer:
                batch.claim = self._claim(batch.writer)
            scores, next_offset = self._host.observe(batch)
            if self.is_new:
                self._stack.enter_context(traffic.cut_on_closing(self._cut))
                self.is_new = False
            return encode_scores(scores, next_offset)

    def _claim(self, writer: str) -> Claim:
        if writer not in self._claims:
            if len(self._claims) == MAX_WRITERS:
                raise Unavailable(f"a stream may carry {MAX_WRITERS:,} writers: go on in a new one")
            self._claims[writer] = self._host.stored.claim(writer)
        return self._claims[writer]
