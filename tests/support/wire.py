"""For tests of the served path: raw calls, a connection that breaks, and comparisons with a local run."""

import socket
import threading
from contextlib import contextmanager, suppress

import grpc
import numpy as np

from reverie.clients.remote import pipeline
from reverie.protos.reverie_pb2_grpc import SubstrateServiceStub
from reverie.substrate import Scores


def assert_same_scores(actual, expected):
    """Either side may be a list of consecutive calls' scores."""
    actual, expected = (Scores.join(s) if isinstance(s, list) else s for s in (actual, expected))
    for field in "surprise", "hit", "novel", "fresh", "alert":
        np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field), field)
    assert actual.predictions == expected.predictions


def bearer(token):
    return [("authorization", f"Bearer {token}")]


@contextmanager
def raw_stub(address):
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        yield SubstrateServiceStub(channel)


def code_of(call):
    """The status code that `call()` ends with. A stream is read to its end."""
    try:
        result = call()
        if isinstance(result, grpc.Call):
            list(result)
    except grpc.RpcError as failure:
        return failure.code()
    return grpc.StatusCode.OK


class BreakingProxy:
    """Relays TCP to a loopback address. After `break_after(n)`, it drops a connection n response bytes on."""

    def __init__(self, target):
        self._target = ("127.0.0.1", int(target.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.breaks = 0
        self._allowance = None
        threading.Thread(target=self._accept, daemon=True).start()

    def break_after(self, response_bytes):
        self._allowance = response_bytes

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._target)
                for source, sink in (near, far), (far, near):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(
                        target=self._pump, args=[source, sink, sink is near], daemon=True
                    ).start()

    def _pump(self, source, sink, responses):
        with source, suppress(OSError):
            while data := source.recv(4096):
                if responses and self._allowance is not None:
                    self._allowance -= len(data)
                    if self._allowance < 0:
                        self._allowance, self.breaks = None, self.breaks + 1
                        break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def midway(monkeypatch, action):
    """Act within a long call to `observe`: some of its batches are answered, some sent and some not."""
    split = pipeline.split

    def split_and_act(*arguments):
        for number, piece in enumerate(split(*arguments)):
            if number == 6:
                action()
            yield piece

    monkeypatch.setattr(pipeline, "split", split_and_act)
