"""Limits the requests that are decoded at once, as each then takes many times the bytes of its frame."""

import threading
from contextlib import AbstractContextManager, nullcontext

_LANE_BYTES = 4 << 20  # of requests in each lane at once, or one request if that is larger
_FREE_BYTES = 16 << 10  # requests up to this size never wait
_SIZES = 128 << 10, 1 << 20, _LANE_BYTES


class Lanes:
    """Each size of request has a lane of its own, so that small ones never queue behind large ones."""

    def __init__(self) -> None:
        self._lanes = [threading.Semaphore(_LANE_BYTES // size) for size in _SIZES]

    def of(self, size_bytes: int) -> AbstractContextManager[object]:
        if size_bytes <= _FREE_BYTES:
            return nullcontext()
        return self._lanes[sum(size_bytes > size for size in _SIZES[:-1])]
