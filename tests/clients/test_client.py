"""The clients against a real gRPC host in this process, which needs no Ray."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import free_port
from stores import cases, directory_at, raise_alert
from wire import BreakingProxy, assert_same_scores, midway

from reverie.clients import (
    AsyncClient,
    AsyncRemoteSubstrate,
    Client,
    RemoteSubstrate,
    Unauthenticated,
    Unavailable,
)
from reverie.clients.remote import connection
from reverie.protos import reverie_pb2 as pb
from reverie.services import rpc
from reverie.services.hosting.host import Host
from reverie.services.hosting.servicer import share
from reverie.substrate import END, InvalidInput, LimitExceeded, NotFound, ReverieError, Substrate
from reverie.substrate.storage import limits
from reverie.substrate.storage.errors import OffsetGap, TokeniserMismatch, WriterExpired, WriterFenced

TOKEN = "the-token"


@pytest.fixture
def stored(tmp_path):
    with directory_at(tmp_path / "data").create("s") as substrate:
        yield substrate


@pytest.fixture
def address(stored):
    with share(Host(stored), TOKEN) as shared_at:
        yield shared_at


@pytest.fixture
def remote(address):
    with Client(address, TOKEN) as client:
        yield client.substrate("s")


@pytest.mark.parametrize("top_k", [0, 3])
def test_responses_that_are_lost_come_again_and_nothing_is_learned_twice(address, top_k):
    tokens, keys = cases(6000 if top_k else 150_000)
    local = Substrate()
    with BreakingProxy(address) as proxy, Client(proxy.address, TOKEN) as client:
        remote = client.substrate("s")
        for response_bytes in 0, 50_000, 300_000:
            proxy.break_after(response_bytes)
            assert_same_scores(
                remote.observe(tokens, keys, top_k=top_k), local.observe(tokens, keys, top_k=top_k)
            )
        assert proxy.breaks == 3
        assert remote.digest() == local.digest()


def test_an_excite_whose_answer_is_lost_runs_once(address, stored):
    with BreakingProxy(address) as proxy, Client(proxy.address, TOKEN) as client:
        remote = client.substrate("s")
        remote.observe(*cases(20_000))
        proxy.break_after(20)
        assert remote.excite(10) == stored.stats().dream_ticks == 10
        assert proxy.breaks == 1


def test_a_call_too_large_for_one_message_is_split_and_keeps_its_bookmark(remote):
    tokens = [f"{number:04}" * 1024 for number in range(5000)]
    assert_same_scores(remote.observe(tokens, writer="w", bookmark=b"end"), Substrate().observe(tokens))
    position = remote.position("w")
    assert (position, position.bookmark_offset) == ((5000, b"end"), 5000)
    assert remote.writers() == {"w": position}


def test_a_bad_token_late_in_a_long_call_teaches_nothing(remote):
    for bad, error in (1.5, InvalidInput), ("x" * 5000, LimitExceeded), ("\ud800", InvalidInput):
        with pytest.raises(error, match="token 100000"):
            remote.observe(["a"] * 100_000 + [bad])
    assert remote.stats().tokens == 0


@pytest.mark.parametrize(
    "mistake",
    [
        lambda s: s.observe("text"),
        lambda s: s.observe(["a"], ["k", "l"]),
        lambda s: s.observe(["a"], offset=0),
        lambda s: s.observe(["a"], writer="w", offset=2**70),
        lambda s: s.observe(["a"], writer="\ud800"),
        lambda s: s.predict(["a"], key="k"),
        lambda s: s.predict(key=7),
        lambda s: s.predict(top_k=0),
        lambda s: s.excite(-1),
        lambda s: s.excite(10**12),
        lambda s: s.alerts(after="x"),
        lambda s: s.forget("key"),
        lambda s: s.reset("default", no_such_option=1),
        lambda s: s.configure(memory_mb=object()),
    ],
)
def test_a_mistake_is_invalid_input_and_the_next_call_works(remote, mistake):
    remote.observe(["a"])
    with pytest.raises(InvalidInput):
        mistake(remote)
    assert not remote.observe(["a"]).novel[0]
    assert remote.stats().tokens == 2


def test_a_named_writer_goes_on_from_its_stored_offset(remote):
    first = remote.observe(["a", "b", "c"], writer="w", offset=0)
    assert_same_scores(remote.observe(["a", "b", "c"], writer="w", offset=0), first)
    remote.observe(["a"], writer="w", offset=0)
    remote.observe(["d"], writer="w")
    assert remote.position("w").offset == remote.stats().tokens == 4
    with pytest.raises(OffsetGap):
        remote.observe(["z"], writer="w", offset=9)


def test_a_newer_stream_fences_the_older_one(address, remote):
    remote.observe(["a"], writer="w")
    with Client(address, TOKEN) as other:
        other.substrate("s").observe(["b"], writer="w")
    with pytest.raises(WriterFenced):
        remote.observe(["c"], writer="w")
    assert remote.stats().tokens == 2


def test_after_a_reset_only_a_caller_who_gave_an_offset_is_told(remote, stored):
    remote.observe(["a"])
    remote.observe(["a"], writer="w", offset=0)
    stored.reset()
    assert remote.observe(["a"]).novel[0]
    with pytest.raises(WriterExpired):
        remote.observe(["b"], writer="w", offset=1)
    assert remote.stats().tokens == 1


def test_the_clients_own_writer_is_replaced_when_it_expires(remote, stored, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WRITERS", 2)
    remote.observe(["a"])
    for writer in "uvw":
        stored.observe(["b"], writer=writer)
    remote.observe(["c"])
    assert remote.stats().tokens == 5


def test_threads_may_share_a_substrate(remote):
    with ThreadPoolExecutor(8) as pool:
        lengths = list(pool.map(lambda n: len(remote.observe(["a"] * n)), range(100)))
    assert lengths == list(range(100))
    assert remote.stats().tokens == sum(lengths)


def test_queries_match_the_substrate_itself(remote, stored):
    alert = raise_alert(remote)
    remote.observe(["open"] * 2500, [f"key-{number}" for number in range(2500)])
    remote.excite(50)
    for query in {}, {"context": []}, {"context": ["ship", END]}, {"key": "key-1"}, {"key": "unknown"}:
        theirs, ours = remote.predict(**query, explain=True), stored.predict(**query, explain=True)
        assert (theirs, theirs.fresh, theirs.evidence) == (ours, ours.fresh, ours.evidence)
    assert remote.stats() == stored.stats()
    assert remote.open_keys() == stored.open_keys()
    assert remote.open_keys(stored.tokens - 5) == stored.open_keys(stored.tokens - 5)
    remote.accept(alert.id)
    assert remote.alerts() == stored.alerts()
    assert remote.alerts(alert.id - 1)[0].accepted
    with pytest.raises(NotFound):
        remote.accept(10**6)
    remote.forget(["odd-one"])
    assert "odd-one" not in stored.open_keys()


def test_settings_change_and_are_checked(remote):
    assert remote.tokeniser is None
    remote.use_tokeniser({"tokens": "words"})
    assert remote.tokeniser == {"tokens": "words"}
    with pytest.raises(TokeniserMismatch, match="words"):
        remote.use_tokeniser({"tokens": "chars"})
    remote.configure(memory_mb=512)
    assert remote.options["memory_mb"] == 512
    remote.reset("frozen", cells=8)
    assert (remote.preset, remote.options["cells"]) == ("frozen", 8)


def test_watch_resumes_from_its_last_alert(address, stored):
    first = raise_alert(stored)
    with BreakingProxy(address) as proxy, Client(proxy.address, TOKEN) as client:
        alerts = client.substrate("s").watch(after=first.id - 1)
        assert next(alerts) == first
        proxy.break_after(0)
        stored.observe(["open", "implode"], ["another"] * 2)
        assert next(alerts) == stored.alerts(first.id)[0]
        assert proxy.breaks == 1


def test_errors_name_the_cause_and_never_the_token(address):
    with Client(address, "not-the-token") as client, pytest.raises(Unauthenticated, match="wrong") as refusal:
        client.substrate("s")
    assert "the-token" not in str(refusal.value)
    with Client(address) as client, pytest.raises(Unauthenticated, match=r"missing.*REVERIE_TOKEN"):
        client.substrate("s")
    with pytest.raises(ReverieError, match="closed"):
        client.substrate("s")
    nobody = f"127.0.0.1:{free_port()}"
    with Client(nobody, TOKEN, retry_seconds=0.1) as client, pytest.raises(Unavailable, match=nobody):
        client.list()


def test_both_clients_have_the_same_methods():
    def methods(kind):
        return {
            n: list(inspect.signature(m).parameters)
            for n, m in inspect.getmembers(kind)
            if inspect.isfunction(m) and n[0] != "_"
        }

    assert methods(Client) == methods(AsyncClient)
    assert methods(RemoteSubstrate) | {"get_tokeniser": ["self"]} == methods(AsyncRemoteSubstrate)


async def test_concurrent_async_calls_keep_their_order_across_a_break(address):
    tokens, keys = cases(60_000)
    with BreakingProxy(address) as proxy:
        async with AsyncClient(proxy.address, TOKEN) as client:
            remote = await client.substrate("s")
            proxy.break_after(100_000)
            calls = [
                remote.observe(tokens[at : at + 20_000], keys[at : at + 20_000]) for at in (0, 20_000, 40_000)
            ]
            assert_same_scores(await asyncio.gather(*calls), Substrate().observe(tokens, keys))
        assert proxy.breaks == 1


async def test_a_cancelled_call_costs_the_next_one_nothing(address, monkeypatch):
    async with AsyncClient(address, TOKEN) as client:
        remote = await client.substrate("s")
        long_call = asyncio.create_task(remote.observe(["a"] * 200_000))
        midway(monkeypatch, long_call.cancel)
        await asyncio.wait([long_call])
        assert (await remote.observe(["b", "c"], ["k", "k"])).novel.all()
        assert long_call.cancelled()
        assert await remote.open_keys() == ["k"]


async def test_async_watch_and_export(address, stored, tmp_path):
    alert = raise_alert(stored)
    async with AsyncClient(address, TOKEN) as client:
        remote = await client.substrate("s")
        async for seen in remote.watch(after=alert.id - 1):
            assert seen == alert
            break
        await remote.save(tmp_path / "copy")
    assert Substrate.load(tmp_path / "copy").digest() == stored.digest()
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o600


def test_a_server_that_cancels_the_first_calls_is_waited_for(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_CONTACT_SECONDS", 0)
    calls = []

    def cancel_twice(request, context):
        calls.append(request)
        if len(calls) <= 2:
            context.cancel()
        return pb.ListSubstratesResponse().SerializeToString()

    server = rpc.make_server({"ListSubstrates": cancel_twice}, TOKEN)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with Client(f"127.0.0.1:{port}", TOKEN) as client:
            assert client.list() == [] and len(calls) == 3
    finally:
        server.stop(0)
