"""One client's concurrent calls share batches, and each caller still gets what it would alone."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from stores import cases, directory_at
from wire import assert_same_scores

from reverie.clients import AsyncClient, Client
from reverie.services.hosting.host import Host
from reverie.services.hosting.servicer import share
from reverie.services.hosting.traffic import Released
from reverie.substrate import InvalidInput, LimitExceeded, Substrate
from reverie.substrate.storage.errors import DiskFull, WriterExpired

TOKEN = "the-token"


@pytest.fixture
def host(tmp_path):
    """Its `sizes` are those of the batches with tokens that it got, and it calls `before` ahead of each."""
    with directory_at(tmp_path / "data").create("s") as stored, share(host := Host(stored), TOKEN) as address:
        observe, host.address, host.sizes, host.before = host.observe, address, [], lambda: None

        def counted(batch):
            if len(batch):
                host.sizes.append(len(batch))
                host.before()
            return observe(batch)

        host.observe = counted
        yield host


@pytest.fixture
async def remote(host):
    async with AsyncClient(host.address, TOKEN) as client:
        yield await client.substrate("s")


@pytest.mark.parametrize("seed", range(3))
async def test_calls_of_all_kinds_give_the_results_that_they_would_in_series(host, remote, seed):
    rng, (tokens, keys), calls, kind = random.Random(seed), cases(1000, seed), [], 0
    for at in range(0, 900, 3):
        size, kind = rng.randint(0, 3), kind if rng.random() < 0.9 else rng.randrange(8)
        times = [1e9 + at] * size
        extra = [
            {},
            {"learn": False},
            {"top_k": 2},
            {"times": times, "forecast": True},
            {"times": times, "attributes": {"size": [float(at)] * size}},
            {"attributes": {"size": [str(at % 3)] * size}},
            {"source": "a.log", "lines": range(at, at + size)},
            {"writer": "w"},
        ][kind]
        calls.append({"tokens": tokens[at : at + size], "keys": keys[at : at + size], **extra})
    local = Substrate()
    for call, scores in zip(calls, await asyncio.gather(*(remote.observe(**c) for c in calls)), strict=True):
        expected = local.observe(**call | {"writer": None})
        assert_same_scores(scores, expected)
        np.testing.assert_array_equal(scores.next_seconds, expected.next_seconds)
    assert await remote.digest() == local.digest()
    assert len(host.sizes) < 0.6 * len(calls)


async def test_a_callers_mistake_is_its_own(host, remote):
    calls = [remote.observe([str(number)]) for number in range(400)]
    calls[100:100] = remote.observe(["a"], ["two", "keys"]), remote.observe(["x" * 5000])
    calls.insert(200, remote.observe(["a"], writer="new", offset=3))
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    errors = {at: type(each) for at, each in enumerate(outcomes) if isinstance(each, Exception)}
    assert errors == {100: InvalidInput, 101: LimitExceeded, 200: WriterExpired}
    assert "start at 0" in str(outcomes[200])
    assert host.stored.tokens == 400
    assert len(host.sizes) == 4


async def test_a_failed_commit_is_told_to_all_who_shared_it(host, remote):
    def fail_the_second():
        if len(host.sizes) == 2:
            raise DiskFull("\N{FLOPPY DISK}" * 5000)  # which must also fit gRPC's 8 KB for a status

    host.before = fail_the_second
    first, *rest = await asyncio.gather(*(remote.observe(["a"]) for _ in range(9)), return_exceptions=True)
    assert len(first) == host.stored.tokens == 1
    assert [type(each) for each in rest] == [DiskFull] * 8
    assert len(str(rest[0]).encode()) == 1000
    assert len(await remote.observe(["b"])) == 1


def test_a_stream_that_is_cut_for_a_sleep_fails_no_client_that_will_not_wait(host):
    def sleep_at_the_second():
        if len(host.sizes) == 2:
            raise Released

    host.before = sleep_at_the_second
    with Client(host.address, TOKEN, retry_seconds=0) as client:
        remote = client.substrate("s")
        assert [len(remote.observe([token])) for token in "ab"] == [1, 1]
    assert (host.sizes, host.stored.tokens) == ([1, 1, 1], 2)


async def test_when_the_sender_of_a_shared_batch_is_cancelled_the_others_get_their_scores(host, remote):
    tokens, loop = [str(number % 5) for number in range(20)], asyncio.get_running_loop()
    host.before = lambda: len(host.sizes) == 2 and loop.call_soon_threadsafe(calls[1].cancel)
    calls = [asyncio.create_task(remote.observe([token])) for token in tokens]
    await asyncio.sleep(0)
    calls.pop().cancel()  # before it was sent, so it is left out
    await asyncio.wait(calls)
    assert_same_scores([call.result() for call in calls[2:]], Substrate().observe(tokens[:-1])[2:])
    assert host.stored.tokens == 19


def test_threads_get_their_own_scores(host):
    with Client(host.address, TOKEN) as client, ThreadPoolExecutor(16) as pool:
        remote = client.substrate("s")
        remote.observe(["old"])
        calls = [["old"] * (number % 4) + [f"new {number}"] for number in range(200)]
        for call, scores in zip(calls, pool.map(remote.observe, calls), strict=True):
            assert scores.novel.tolist() == [token != "old" for token in call]
    assert host.stored.tokens == 1 + sum(map(len, calls))
