"""Calls that send and never read."""

import threading
from contextlib import contextmanager
from itertools import repeat, takewhile

import grpc
from wire import bearer

from reverie.protos import reverie_pb2 as pb
from reverie.services.rpc import SERVICE

LONG_TOKEN = "x" * 4000
KINDS = ["small", "large", "late", "amplified", "single"]


def prepare(substrate):
    """It then predicts the long token, so a response is as large as its batch."""
    substrate.observe([LONG_TOKEN] * 100)
    return substrate


def _frames(name, kind):
    """The method, the first frame, and the one that follows it without end."""

    def batch(count, **fields):
        return pb.ObserveRequest(substrate=name, tokens=[LONG_TOKEN] * count, top_k=1, **fields)

    if kind == "single":  # 12 MB in, and 8 MB out
        context = [{"text": LONG_TOKEN}] * 3000
        return "Generate", pb.GenerateRequest(substrate=name, context=context, length=2000), None
    if kind == "late":  # every stream is past its first batch when the large ones come
        return "Observe", batch(1), batch(4000)
    if kind == "amplified":  # 20 KB in, and 16 MB out
        return "Observe", *[batch(1, token_indexes=[0] * 4000)] * 2
    return "Observe", *[batch(50 if kind == "small" else 4000)] * 2


@contextmanager
def flood(server, name, kind, count):
    """Yields the calls."""
    method, *messages = _frames(name, kind)
    first, later = (message and message.SerializeToString() for message in messages)
    all_open, over = threading.Event(), threading.Event()

    def frames():
        yield first
        all_open.wait()
        yield from takewhile(lambda frame: frame and not over.is_set(), repeat(later))

    # With a small fixed window, this end takes little of what it does not read.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(server.address, options) as channel:
        start = channel.stream_stream(f"/{SERVICE.full_name}/{method}")
        try:
            calls = [start(frames(), metadata=bearer(server.token)) for _ in range(count)]
            all_open.set()
            yield calls
        finally:
            all_open.set()
            over.set()
