"""One call that is open on a gateway: the bytes that it holds, and what it is waiting for."""

import threading
import time
from collections import deque
from typing import Any

import grpc

from reverie.protos.errors import Unavailable

_STALL_SECONDS = 1.0
_SLOW_BYTES_PER_SECOND = 8 << 20  # a caller gets this much more time to take a large response


class RelayedCall:
    def __init__(
        self, context: grpc.ServicerContext, method_shape: str, changed: threading.Condition
    ) -> None:
        self.context = context
        self.is_stream = method_shape != "unary_unary"
        self.changed = changed
        self.is_endless = False
        self.is_over = False
        self.refusal: Unavailable | None = None  # why the gateway ends it
        self.upstream: Any = None  # its stream from the actor
        self.unanswered: deque[tuple[float, int]] = deque()  # when each request came, and its bytes
        self.last_request_bytes: int | None = None
        self.reserved_bytes = 0  # for the request that it reads next
        self.response_bytes = 0  # of the one that it is sending
        self.counted_bytes = 0
        self.reading_since: float | None = None
        self.sending_since: float | None = None

    @property
    def has_ended(self) -> bool:
        return self.is_over or self.refusal is not None

    @property
    def held_bytes(self) -> int:
        return sum(size for _, size in self.unanswered) + self.reserved_bytes

    @property
    def is_unread(self) -> bool:
        """Its caller has long left a response untaken."""
        return is_older(self.sending_since, _STALL_SECONDS + self.response_bytes / _SLOW_BYTES_PER_SECOND)

    @property
    def is_stalled(self) -> bool:
        return self.is_unread or is_older(self.reading_since, _STALL_SECONDS)

    def cut_if_quiet(self) -> None:
        if self.is_endless and self.upstream and not self.unanswered:
            self.upstream.cancel()

    def cut(self, why: str) -> None:
        self.refusal = Unavailable(why)
        if self.sending_since or (self.reading_since and not self.upstream):
            self.context.cancel()  # its thread is waiting for the caller, and cannot send a status
        if self.upstream:
            self.upstream.cancel()
        with self.changed:
            self.changed.notify_all()


def is_older(since: float | None, seconds: float) -> bool:
    return since is not None and time.monotonic() - since > seconds
