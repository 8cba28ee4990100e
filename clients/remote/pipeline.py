"""The client's half of exactly-once: split a call into batches, keep a few in flight, resend the rest."""

import uuid
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from reverie.clients.remote.connection import Connection
from reverie.clients.remote.merging import MergedCalls, WaitingCalls
from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import encode_batch, needs_contract
from reverie.protos.errors import Unavailable
from reverie.protos.limits import MAX_BATCH_PREDICTIONS, MAX_BATCH_TOKENS, MAX_MESSAGE_BYTES
from reverie.protos.scores import decode_scores
from reverie.substrate import ReverieError, Scores
from reverie.substrate.batch import Batch
from reverie.substrate.storage.errors import WriterExpired

# Together these stay within the scores that the server holds for a resend.
_BATCH_TOKENS = 16_384
_BATCHES_IN_FLIGHT = 4
_BATCH_BYTES = MAX_MESSAGE_BYTES - 2048  # leaves room for the writer and the offset


class Piece(NamedTuple):
    start: int  # of its first token, within the call
    request: pb.ObserveRequest


def split(substrate: str, call: Batch) -> Iterator[Piece]:
    """The batches of one call. Only the last has its bookmark, and their offsets are set as they are sent."""
    total, top_k = len(call), call.top_k
    size = max(_BATCH_TOKENS // max(top_k, 1), 1)
    if (call.bookmark or call.other_bookmarks) and total * top_k <= MAX_BATCH_PREDICTIONS:
        size = MAX_BATCH_TOKENS  # one commit where possible, so that the bookmark covers every token

    def parts(start: int, stop: int) -> Iterator[Piece]:
        batch = call if stop - start == total else replace(call, offset=None).part(start, stop)
        request = encode_batch(substrate, batch)
        if stop - start > 1 and request.ByteSize() > _BATCH_BYTES:
            yield from parts(start, (start + stop) // 2)
            yield from parts((start + stop) // 2, stop)
        else:
            yield Piece(start, request)

    for start in range(0, max(total, 1), size):
        yield from parts(start, min(start + size, total))


def _new_name() -> str:
    return f"client-{uuid.uuid4().hex}"


class _ObserveCall:
    """One Observe call. While it lasts it fences out other streams, so the offsets that it has seen hold."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.send, requests = connection.transport.outbox()
        self.call = connection.start("Observe", requests)
        self.offsets: dict[str, int] = {}
        self.was_answered = False
        weakref.finalize(self, self.send, None).atexit = False  # for a client that is dropped unclosed

    def send_at(self, writer: str, offset: int, part: Piece) -> None:
        part.request.writer, part.request.offset = writer, offset + part.start
        self.send(part.request)

    async def receive(self, writer: str, needs_contract: bool = False) -> Scores:
        if (frame := await self._connection.read(self.call)) is None:
            raise Unavailable("the server ended the stream")
        scores, response = decode_scores(frame)
        self.offsets[writer], self.was_answered = response.next_offset, True
        if needs_contract:  # the server may have been swapped for an older one
            self._connection.need_contract(response.contract)
        return scores

    async def offset(self, substrate: str, writer: str) -> int:
        while (offset := self.offsets.get(writer)) is None:
            # Unlike GetPosition, an empty batch also fences out what an older stream still has on its way.
            self.send(pb.ObserveRequest(substrate=substrate, writer=writer))
            await self.receive(writer)
        return offset


class WritePipeline:
    """One client's writes to one substrate. Calls take turns on a stream that outlives them."""

    def __init__(self, connection: Connection, substrate: str) -> None:
        self._own_writer = _new_name()
        self._connection = connection
        self._substrate = substrate
        self._turn = connection.transport.lock()
        self._waiting = WaitingCalls()
        self._stream: _ObserveCall | None = None

    async def observe(self, call: Batch) -> Scores:
        """With no writer, it writes under its own name. With no offset, it goes on from the stored one."""
        group = self._waiting.add(call)
        try:
            async with self._turn:
                while group.outcome is None:
                    await self._settle(*self._waiting.first())
        finally:
            self._waiting.remove(group, call)
        return group.scores_of(call)

    async def _settle(self, group: MergedCalls, batch: Batch) -> None:
        """If this caller is interrupted, another of the group sends the same batch again."""
        if self._stream and self._stream.call.done():
            self.close()
        try:
            group.outcome = Scores.join(await self._send(batch))
        except BaseException as error:
            self.close()  # responses may be on their way that nobody will read
            if not isinstance(error, ReverieError):
                raise
            group.outcome = error

    async def _send(self, batch: Batch) -> list[Scores]:
        """Once for each piece, however often it was sent."""
        parts, name, offset = split(self._substrate, batch), batch.writer, batch.offset
        unanswered: deque[Piece] = deque()
        responses: list[Scores] = []
        may_start_over = offset is None  # until some of this call may have been learned
        failing_since = None
        while True:
            writer = name or self._own_writer
            try:
                stream = self._stream = self._stream or _ObserveCall(self._connection)
                if offset is None:
                    offset = batch.offset = await stream.offset(self._substrate, writer)
                for part in unanswered:
                    stream.send_at(writer, offset, part)
                while True:
                    for part in islice(parts, _BATCHES_IN_FLIGHT - len(unanswered)):
                        unanswered.append(part)
                        stream.send_at(writer, offset, part)
                    if not unanswered:
                        return responses
                    responses.append(await stream.receive(writer, needs_contract(batch)))
                    unanswered.popleft()
                    may_start_over, failing_since = False, None
            except Unavailable as error:
                has_worked = self._stream and self._stream.was_answered
                self.close()
                may_start_over &= not unanswered
                if not has_worked:  # else its substrate may only have gone to sleep, which is no outage
                    failing_since = await self._connection.back_off(error, failing_since)
            except WriterExpired:
                if name is None:
                    self._own_writer = _new_name()
                if not may_start_over:
                    raise
                self.close()  # the offset that went stale was ours, not the caller's: ask again
                may_start_over, offset, batch.offset = False, None, None

    def forget_offsets(self) -> None:
        """The substrate's writers have changed. Finding that out from a refusal would cost a new stream."""
        if stream := self._stream:
            stream.offsets = {}

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.call.cancel()
            stream.send(None)  # frees the thread or task that gRPC has waiting for requests
