"""A gateway's limits on calls and bytes, over real gRPC, with an echo in the place of the actors."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from types import SimpleNamespace

import grpc
import pytest
from grpc import StatusCode
from processes import wait_until
from wire import bearer, code_of

from reverie.services import rpc
from reverie.services.gateway import budget, memory_guard, open_calls, relayed_call

TOKEN = "the-token"
MB = 1 << 20


@pytest.fixture
def echo(monkeypatch):
    """It answers while `may_answer` is set. There is room for 4 MB of each kind."""
    for limit in "MAX_HELD_BYTES", "MAX_WAITING_BYTES", "MAX_UNSENT_BYTES":
        monkeypatch.setattr(budget, limit, 4 * MB)
    monkeypatch.setattr(relayed_call, "_STALL_SECONDS", 3600)
    calls, may_answer, held = open_calls.OpenCalls(), threading.Event(), []

    def relay(call, frames):
        for frame in frames:
            held.append(calls.budget.held_bytes)
            may_answer.wait()
            yield bytes(3 * MB) if frame == b"much" else frame
            if not call.is_stream:
                return

    may_answer.set()
    handlers = {method: calls.handler(method, relay) for method in ("Observe", "Predict")}
    server = rpc.make_server(handlers, TOKEN, all_streams=True)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    never = threading.Event()
    with grpc.insecure_channel(address, rpc.FIXED_WINDOW) as channel:

        def start(frames, method="Observe", stays_open=False):
            def requests():
                yield from frames
                if stays_open:
                    never.wait()

            return channel.stream_stream(f"/{rpc.SERVICE.full_name}/{method}")(
                requests(), metadata=bearer(TOKEN)
            )

        yield SimpleNamespace(calls=calls, start=start, may_answer=may_answer, held=held)
    may_answer.set()
    never.set()
    server.stop(None).wait()


def until_room_is_made(echo, condition):
    return wait_until(lambda: echo.calls.make_room() or condition())


@pytest.mark.parametrize("seed", range(2))
def test_callers_that_read_wait_for_room_and_none_is_refused(echo, seed):
    sizes = [random.Random(seed + number).randrange(MB // 4, MB // 2) for number in range(12)]
    with ThreadPoolExecutor(len(sizes)) as pool:
        answers = pool.map(lambda size: [len(each) for each in echo.start([bytes(size)] * 8)], sizes)
        assert list(answers) == [[size] * 8 for size in sizes]
    assert max(echo.held) <= 4 * MB
    wait_until(lambda: not echo.calls.streams)
    assert echo.calls.budget.held_bytes == echo.calls.budget.unsent_bytes == 0


def test_a_large_request_with_no_room_is_refused_and_a_small_one_never(echo):
    echo.may_answer.clear()
    calls = [echo.start([bytes(3 * MB)], "Predict") for _ in range(3)]
    [refused] = wait_until(lambda: [call for call in calls if call.done()])
    assert refused.code() == StatusCode.UNAVAILABLE
    small = echo.start([b"small"], "Predict")
    wait_until(lambda: len(echo.held) == 2)
    echo.may_answer.set()
    assert list(small) == [b"small"]


def test_a_stream_that_is_not_read_gives_its_room_to_one_that_waits(echo, monkeypatch):
    unread = echo.start(repeat(bytes(3 * MB)))
    wait_until(lambda: echo.calls.budget.unsent_bytes)
    monkeypatch.setattr(relayed_call, "_STALL_SECONDS", 0.5)
    waiting = echo.start([bytes(2 * MB)])
    with ThreadPoolExecutor(1) as pool:
        answers = pool.submit(list, waiting)
        until_room_is_made(echo, answers.done)
    assert answers.result() == [bytes(2 * MB)]
    assert code_of(lambda: unread) == StatusCode.CANCELLED


def test_a_stream_that_pauses_holds_nothing_and_is_not_ended(echo):
    pausing = echo.start([bytes(3 * MB)], stays_open=True)
    next(pausing)
    with ThreadPoolExecutor(1) as pool:
        answers = pool.submit(list, echo.start([bytes(3 * MB)]))
        until_room_is_made(echo, answers.done)
    assert len(answers.result()) == 1 and not pausing.done()


def test_large_responses_to_small_requests_are_bounded_too(echo):
    older = echo.start([b"much"], "Predict")
    wait_until(lambda: echo.calls.budget.unsent_bytes)
    newer = echo.start([b"much"], "Predict")
    assert len(next(newer)) == 3 * MB
    assert code_of(lambda: older) == StatusCode.CANCELLED


def test_only_a_stream_that_is_not_read_gives_up_its_place(echo, monkeypatch):
    monkeypatch.setattr(open_calls, "MAX_STREAMS", 2)
    quiet, unread = echo.start([], stays_open=True), echo.start([b"much"])
    wait_until(lambda: echo.calls.budget.unsent_bytes and len(echo.calls.streams) == 2)
    assert code_of(lambda: echo.start([b"early"])) == StatusCode.RESOURCE_EXHAUSTED
    monkeypatch.setattr(relayed_call, "_STALL_SECONDS", -1)
    assert list(echo.start([b"late"])) == [b"late"]
    assert code_of(lambda: unread) == StatusCode.CANCELLED and not quiet.done()


def test_single_calls_that_stall_give_up_their_threads(echo, monkeypatch):
    monkeypatch.setattr(rpc, "THREADS", 3)
    monkeypatch.setattr(relayed_call, "_STALL_SECONDS", 0)
    quiet = echo.start([], stays_open=True)
    wait_until(lambda: echo.calls.streams)
    stalled = [echo.start([], "Predict", stays_open=True) for _ in range(2)]
    until_room_is_made(echo, lambda: any(call.done() for call in stalled))
    assert not quiet.done()


def test_growing_memory_ends_the_newest_unknown_calls_and_spares_those_that_send_little(echo, monkeypatch):
    resident = [0]
    monkeypatch.setattr(memory_guard, "resident_bytes", lambda: resident[0])
    monkeypatch.setattr(memory_guard.gc, "freeze", lambda: None)
    unknown = []
    with memory_guard.guarding_memory(echo.calls):
        for count in range(1, 4):
            unknown.append(echo.start([], stays_open=True))
            wait_until(
                lambda count=count: (
                    sum(bool(each.reading_since) for each in echo.calls.streams.copy()) == count
                )
            )
        known = echo.start([b"little"], stays_open=True)
        next(known)
        resident[0] = memory_guard.MAX_GROWTH_BYTES + 1
        wait_until(lambda: len(echo.calls.streams) == 2 and unknown[1].done() and unknown[2].done())
    assert not unknown[0].done() and not known.done()


def test_calls_are_ended_in_proportion_while_tidying_is_stuck(echo, monkeypatch):
    resident, may_finish = [0], threading.Event()
    monkeypatch.setattr(memory_guard, "resident_bytes", lambda: resident[0])
    monkeypatch.setattr(memory_guard.gc, "freeze", lambda: None)
    monkeypatch.setattr(memory_guard, "return_freed_memory", may_finish.wait)
    with memory_guard.guarding_memory(echo.calls):
        calls = [echo.start([], stays_open=True) for _ in range(8)]
        wait_until(lambda: sum(bool(each.reading_since) for each in echo.calls.streams.copy()) == 8)
        resident[0] = memory_guard.MAX_GROWTH_BYTES + 6 * MB
        try:
            wait_until(lambda: sum(call.done() for call in calls) == 6)
        finally:
            may_finish.set()
