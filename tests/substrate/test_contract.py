"""What every substrate promises: each preset, and the default one also stored and served."""

import math
import pickle
import random
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from stores import directory_at
from streams import columns, interleave, medley, orders

from reverie.clients import Client
from reverie.services.hosting.host import Host
from reverie.services.hosting.servicer import share
from reverie.substrate import (
    END,
    PRESETS,
    AnySubstrate,
    Column,
    InvalidInput,
    LimitExceeded,
    NotFound,
    Scores,
    Substrate,
    pack,
)

TOKEN = "the-token"


@pytest.fixture(params=PRESETS, scope="module")
def preset(request):
    return request.param


@pytest.fixture(params=[*PRESETS, "stored", "served"])
def make(request, tmp_path):
    """Makes a new substrate. A served one is reached over gRPC, and answers as an actor does."""
    with ExitStack() as stack:

        def make(**options):
            if request.param in PRESETS:
                return Substrate(request.param, **options)
            directory = directory_at(tmp_path / "data")
            stored = stack.enter_context(directory.create(f"s{len(directory.names())}", **options))
            if request.param == "stored":
                return stored
            address = stack.enter_context(share(Host(stored), TOKEN))
            return stack.enter_context(Client(address, TOKEN)).substrate(stored.name)

        yield make


def test_it_has_every_verb(make):
    verbs = [verb for verb in dir(AnySubstrate) if not verb.startswith("_")]
    substrate = make()
    assert [callable(getattr(substrate, verb)) for verb in verbs] == [
        callable(getattr(AnySubstrate, verb)) for verb in verbs
    ]


def test_a_new_substrate_predicts_nothing_and_finds_everything_new(make):
    substrate = make()
    assert substrate.predict() == [] and substrate.predict(["a"]) == []
    assert len(substrate.observe([])) == 0
    scores = substrate.observe(["a", "b", "a", END])
    assert scores.novel.tolist() == [True, True, False, False]
    assert scores.fresh.tolist() == [True, False, False, False]
    assert np.isfinite(scores.surprise).all() and not scores.alert.any()


def test_it_learns_a_cycle(make):
    substrate = make()
    scores = substrate.observe(list("abcdefgh") * 40)
    assert scores.hit[-80:].all()
    assert substrate.predict()[0].token == "a"
    assert substrate.predict(list("cdef"))[0].token == "g"


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_batch_sizes_change_nothing(make, size):
    tokens, keys = medley()
    whole, split = make(), make()
    parts = [
        split.observe(tokens[at : at + size], keys[at : at + size]) for at in range(0, len(tokens), size)
    ]
    assert columns(*parts) == columns(whole.observe(tokens, keys))
    assert whole.excite(60) == sum(split.excite(ticks) for ticks in (1, 0, 9, 50))
    assert split.digest() == whole.digest()


def timed_orders(count=1500):
    """Arguments for `observe` with every column, some of their values missing."""
    tokens, keys = orders(count // 4)
    dice = random.Random(2)
    attributes = {
        "channel": [dice.choice(["web", "shop", None, ""]) for _ in tokens],
        "amount": [dice.choice([1, 2.5, None]) for _ in tokens],
    }
    times = [None if at % 97 == 0 else 1e9 + at for at in range(len(tokens))]
    sources = [dice.choice("ab") for _ in tokens]
    return {"tokens": tokens, "keys": keys, "times": times, "source": sources, "attributes": attributes}


def test_times_and_attributes_give_a_local_ones_results_however_they_are_split(make):
    given, substrate = timed_orders(), make()
    local = Substrate(substrate.preset)
    whole, parts = local.observe(**given, forecast=True), []
    for at in range(0, len(given["tokens"]), 211):
        part = {name: column[at : at + 211] for name, column in given.items() if name != "attributes"}
        attributes = {name: column[at : at + 211] for name, column in reversed(given["attributes"].items())}
        parts.append(substrate.observe(**part, attributes=attributes, forecast=True))
    for name, column in Scores.join(parts).columns().items():
        np.testing.assert_array_equal(column, whole.columns()[name], name)
    for twin in local, substrate:
        twin.observe(["place"], ["open"], times=[1e9 + 5000], source="a")
        twin.pause(["b"])
        twin.advance(1e9 + 9000)
    assert substrate.digest() == local.digest() and substrate.templates() == local.templates()
    assert substrate.forecast("open") == local.forecast("open")
    assert substrate.generate(["place"], 5, seed=3) == local.generate(["place"], 5, seed=3)
    assert substrate.incidents() == local.incidents() and substrate.alerts() == local.alerts()


def test_a_long_timed_batch_that_two_threads_share_gives_what_short_ones_do():
    tokens, keys = orders(4000)
    places = np.arange(len(tokens))
    times = 1e9 + places + 5000.0 * (places > 9000)  # a silence, in which keys fall overdue
    levels = np.where((places > 12_000) & (places < 12_300), "error", "info")
    whole, split = Substrate(), Substrate()
    for substrate, size in (whole, len(tokens)), (split, 500):
        for span in (slice(at, at + size) for at in range(0, len(tokens), size)):
            substrate.observe(tokens[span], keys[span], times=times[span], attributes={"level": levels[span]})
    assert {"silence", "overdue"} <= {alert.kind for alert in whole.alerts()}
    assert whole.outbox() == split.outbox() and whole.digest() == split.digest()


def test_changes_tell_each_opening_ending_and_acceptance_once(make):
    substrate, cursor, states = make(), None, []
    for token, start, stop in ("ok", 0, 6000), ("failed", 6000, 6600), ("ok", 6600, 12_000), ("ok", 0, 0):
        substrate.observe([token] * (stop - start), times=1e9 + np.arange(start, stop) / 20)
        changes = substrate.changes(cursor)
        cursor = changes.cursor
        states.append([(each.id, each.open) for each in changes.incidents])
    assert states == [[], [(1, True)], [(1, False)], []]
    substrate.accept_incident(1)
    assert [each.accepted for each in substrate.changes(cursor).incidents] == [True]
    with pytest.raises(NotFound):
        substrate.accept_incident(2)


def fail_a_while(substrate, start):
    """Five calm minutes, half a minute of errors, and five calm minutes more."""
    failing = [6000 <= at < 6600 for at in range(12_000)]
    substrate.observe(
        ["failed" if fails else "ok" for fails in failing],
        source="web.log",
        lines=np.arange(1, 12_001),
        times=start + np.arange(12_000) / 20,
        attributes={
            "level": ["error" if fails else "info" for fails in failing],
            "service": ["web"] * 12_000,
        },
    )


def test_the_outbox_tells_an_incident_from_its_opening_to_its_end(make):
    substrate = make()
    assert substrate.outbox() == []
    fail_a_while(substrate, 1e9)
    updates = substrate.outbox()
    assert [update.number for update in updates] == list(range(1, len(updates) + 1))
    assert (updates[0].change, updates[-1].change) == ("opened", "ended")
    assert updates[0].incident.open and not updates[-1].incident.open
    assert updates[0].incident.service == "web" and updates[0].incident.suspects == ("web",)
    assert substrate.outbox(after=1) == updates[1:] and substrate.outbox(after=len(updates)) == []
    fail_a_while(local := Substrate(substrate.preset), 1e9)
    assert updates == local.outbox()
    with pytest.raises(InvalidInput, match="after"):
        substrate.outbox(-1)


def test_a_quote_replaces_the_text_of_its_own_line(make):
    fail_a_while(substrate := make(), 1e9)
    first, *others = substrate.incidents()[0].lines
    assert (first.text, first.source, first.quoted) == ("failed", "web.log", False)
    quoted = first._replace(text="ERROR payment 7 failed", trace_id="4bf92f35")
    substrate.quote([quoted, quoted._replace(text="a line of another file", source="db.log")])
    assert substrate.incidents()[0].lines == (quoted._replace(quoted=True), *others)
    with pytest.raises(InvalidInput):
        substrate.quote(["only a text"])


@pytest.mark.parametrize("undone", [False, True])
def test_an_accepted_fault_pages_again_only_if_that_was_undone(make, undone):
    fail_a_while(substrate := make(), 1e9)
    substrate.accept_incident(1)
    if undone:
        substrate.undo_accept(1)
    assert [(each.accepted, each.open) for each in substrate.incidents()] == [(not undone, False)]
    fail_a_while(substrate, 1e9 + 600)
    assert any(each.raised for each in substrate.incidents(after=1)) == undone
    with pytest.raises(NotFound):
        substrate.undo_accept(99)


def test_services_show_their_real_rates_and_failures(make):
    substrate = make()
    assert substrate.services() == []
    fail_a_while(substrate, 1e9)
    [web] = substrate.services(600)
    assert (web.name, web.instances, web.duration) == ("web", 1, ())
    assert np.median([point.value for point in web.rate]) == pytest.approx(20, rel=0.05)
    failing = [point.time - 1e9 for point in web.failures if point.value]
    assert failing and all(240 <= time <= 390 for time in failing)
    fail_a_while(local := Substrate(substrate.preset), 1e9)
    assert [web] == local.services(600)
    with pytest.raises(InvalidInput):
        substrate.services(-1)


def test_a_chance_depends_on_the_token_and_the_time_allowed(make):
    """One order in four is refunded. Each step takes a minute."""
    substrate = make()
    tokens = [token for n in range(400) for token in ("order", "ship" if n % 4 else "refund", END)]
    keys = [str(at // 3) for at in range(1200)]
    substrate.observe([*tokens, "order"], [*keys, "open"], times=1e9 + 60 * np.arange(1201))
    refunded, unknown = substrate.chance(["open", "nobody"], reach="refund")
    assert refunded == pytest.approx(0.25, abs=0.1) and math.isnan(unknown)
    soon, later = substrate.chance(["open", "open"], within=[10, 3600])
    assert soon < 0.1 and later > 0.9
    with pytest.raises(InvalidInput, match="within"):
        substrate.chance(["open"], within=[1, 2])


def test_a_prediction_lists_only_the_tokens_that_are_allowed(make):
    substrate = make()
    substrate.observe([token for follower in "bbbbccd" * 20 for token in ("a", follower, END)])
    every = substrate.predict([END, "a"], top_k=10)
    first, second, third = (each.token for each in every[:3])
    assert {first, second, third} == set("bcd")
    assert substrate.predict([END, "a"], among=[third, second, "unheard of"]) == every[1:3]
    assert substrate.predict([END, "a"], top_k=1, exclude=[first, END]) == every[1:2]
    assert substrate.predict([END, "a"], among=[first, third], exclude=[first]) == every[2:3]
    assert substrate.predict([END, "a"], among=[]) == []


def test_predict_only_predicts_alike_and_does_nothing_else(make, tmp_path):
    given, whole, lean = timed_orders(), make(), make(predict_only=True)
    for _ in range(2):
        scores, expected = lean.observe(**given), whole.observe(**given)
        assert scores.surprise.tolist() == expected.surprise.tolist()
        assert np.isnan(scores.key_score).all() and not scores.alert.any()
        lean.excite(100_000), whole.excite(100_000)
    assert lean.predict(["place"]) == whole.predict(["place"])
    assert lean.generate(["place"], 5) == whole.generate(["place"], 5)
    fail_a_while(lean, 2e9)
    lean.advance(2e9 + 9000)
    assert lean.incidents() == lean.alerts() == lean.outbox() == lean.services() == []
    assert lean.stats().due is None
    before = lean.digest()
    for ask in lean.forecasts, lean.chance, lambda tokens: lean.observe(tokens, forecast=True):
        with pytest.raises(InvalidInput, match="predict_only"):
            ask(["a"])
    lean.save(tmp_path / "lean")
    assert Substrate.load(tmp_path / "lean").digest() == lean.digest() == before
    with pytest.raises(InvalidInput, match="predict_only"):
        Substrate.load(tmp_path / "lean", predict_only=False)


def test_queries_and_saving_leave_no_mark(make, tmp_path):
    tokens, keys = medley()
    quiet, busy = make(), make()
    quiet.observe(tokens, keys)
    busy.observe(tokens[:900], keys[:900], top_k=2)
    for number in range(1000):
        busy.predict(key=keys[number])
        busy.predict([*tokens[number : number + 5], "unheard of"], explain=number % 100 == 0)
    busy.stats(), busy.alerts(), busy.open_keys(), busy.digest(), busy.save(tmp_path / "twin")
    loaded = Substrate.load(tmp_path / "twin")
    for twin in busy, loaded:
        twin.observe(tokens[900:], keys[900:])
        assert twin.digest() == quiet.digest()


def test_the_digest_tells_different_histories_apart(make):
    digests = set()
    for tokens in ["a", "b"], ["b", "a"], ["a", "b", END]:
        substrate = make()
        substrate.observe(tokens)
        digests.add(substrate.digest())
    assert len(digests) == 3


def test_no_context_crosses_keys(make):
    rng = random.Random(1)
    sequences = [rng.choice([["a", "b"], ["x", "y", "z"]]) for _ in range(600)]
    tokens, keys = interleave(sequences, rng, width=100)
    substrate = make()
    scores = substrate.observe(tokens, keys)
    assert scores.fresh.sum() == 600
    assert scores.hit[1000:][~scores.fresh[1000:]].all()
    substrate.observe(["a", "x", "y"], ["one", "two", "two"])
    assert [substrate.predict(key=key)[0].token for key in ("one", "two")] == ["b", "z"]
    assert substrate.open_keys() == ["one", "two"]
    assert substrate.open_keys(quiet_since=substrate.stats().tokens - 2) == ["one"]


def test_a_key_starts_afresh_after_end(make):
    substrate = make()
    substrate.observe(*orders(50))
    assert substrate.observe(["place", END, "place"], ["k"] * 3).fresh.tolist() == [True, False, True]
    unknown = substrate.predict(key="nobody")
    assert unknown.fresh and unknown[0].token == "place"
    assert not substrate.predict(key="k").fresh


def test_scores_agree_with_predictions(make):
    tokens, keys = medley()
    substrate, asked = make(), 0
    substrate.observe(tokens, keys)
    substrate.excite(500)
    for token, key in list(zip(*medley(1), strict=True))[1400:1900]:
        expected = substrate.predict(key=key, top_k=1000)
        chances = [prediction.probability for prediction in expected]
        assert chances == sorted(chances, reverse=True) and sum(chances) < 1 + 1e-9
        assert substrate.predict(key=key, top_k=3) == expected[:3]
        scores = substrate.observe([token], [key], top_k=2)
        assert scores.predictions == [substrate.predict(key=key, top_k=2)]
        assert scores.hit[0] == (bool(expected) and expected[0].token == token)
        if token in dict(expected):
            asked += 1
            assert scores.surprise[0] == pytest.approx(-math.log2(dict(expected)[token]), abs=1e-4)
    assert asked > 100


def test_scoring_without_learning_moves_contexts_and_teaches_nothing(make):
    substrate = make()
    substrate.observe(*orders(100))
    before = substrate.predict(["place"]), substrate.stats().cells, substrate.stats().vocabulary
    scores = substrate.observe(["place", "other"] * 50 + [END, "place"], ["k"] * 102, learn=False)
    assert scores.novel[1:100:2].all()
    assert (substrate.predict(["place"]), substrate.stats().cells, substrate.stats().vocabulary) == before
    assert substrate.predict(key="k")[0].token in ("card", "inrole")


def test_no_text_is_end(make):
    texts = ["END", "", "\0", "None", "End.END"]
    substrate = make()
    assert substrate.observe(texts, ["k"] * 5).novel.all()
    assert substrate.open_keys() == ["k"]
    assert pickle.loads(pickle.dumps(END)) is END


def test_any_sequence_will_do(make):
    tokens, keys = ["é", "b", "日本"] * 30, ["1", "2"] * 45
    digests = set()
    for form in list, tuple, iter, np.array, pack, lambda items: pack(items * 3)[: len(items)]:
        substrate = make()
        substrate.observe(form(tokens), form(keys))
        digests.add(substrate.digest())
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"tokens": ["a", 1.5]}, InvalidInput, "token 1 must be a string, not float"),
        ({"tokens": ["a", None]}, InvalidInput, "not NoneType"),
        ({"tokens": "abc"}, InvalidInput, "not one str"),
        ({"tokens": 5}, InvalidInput, "not one int"),
        ({"tokens": ["a", "\ud800"]}, InvalidInput, "not valid Unicode"),
        ({"tokens": ["a", "é" * 2049]}, LimitExceeded, "4096 bytes"),
        ({"tokens": ["a"], "keys": ["k" * 1025]}, LimitExceeded, "1024 bytes"),
        ({"tokens": ["a"], "keys": [END]}, InvalidInput, "key 0 must be a string"),
        ({"tokens": ["a", "b"], "keys": ["k"]}, InvalidInput, "2 tokens but 1 keys"),
        ({"tokens": ["a"], "top_k": -1}, InvalidInput, "top_k"),
        ({"tokens": ["a"], "top_k": 1001}, LimitExceeded, "top_k"),
        ({"tokens": ["a"], "lines": [1.5]}, InvalidInput, "lines"),
        ({"tokens": Column(["a"], np.array([0, 1], np.int32))}, InvalidInput, "index"),
        ({"tokens": Column(["a"], np.array([0] * 99 + [-2], np.int32))}, InvalidInput, "index"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(make, arguments, error, cause):
    substrate = make()
    before = substrate.digest()
    with pytest.raises(error, match=cause):
        substrate.observe(**arguments)
    assert substrate.digest() == before


def test_bad_options_are_named(preset):
    with pytest.raises(InvalidInput, match="no option 'colour'"):
        Substrate(preset, colour=1)
    with pytest.raises(InvalidInput, match="key_timeout_seconds"):
        Substrate(preset, key_timeout_seconds=-1)
    with pytest.raises(InvalidInput, match="no preset"):
        Substrate(preset + "x")


def test_threads_may_share_one(make):
    substrate = make()
    work = [
        threading.Thread(
            target=lambda key=key: [substrate.observe(["a", "b"] * 50, [key] * 100) for _ in range(5)]
        )
        for key in "wxyz"
    ]
    for thread in work:
        thread.start()
    for thread in work:
        thread.join()
    assert substrate.stats().tokens == 2000
    assert {substrate.predict(key=key)[0].token for key in "wxyz"} == {"a"}


EVENT = st.tuples(
    st.sampled_from(["a", "b", "c", END]) | st.text(max_size=12), st.sampled_from(["", "p", "q"])
)
STEP = st.tuples(st.lists(EVENT, max_size=60), st.booleans(), st.integers(0, 4))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(steps=st.lists(STEP, max_size=6))
@example(steps=[([(END, "")], False, 0), ([("a", "")], False, 0)])
def test_restoring_at_any_point_changes_nothing(preset, steps):
    unbroken, restored = Substrate(preset), Substrate(preset)
    for events, learn, ticks in steps:
        tokens, keys = [token for token, _ in events], [key for _, key in events]
        assert columns(restored.observe(tokens, keys, learn)) == columns(
            unbroken.observe(tokens, keys, learn)
        )
        assert restored.excite(ticks) == unbroken.excite(ticks)
        restored = Substrate.restore(restored.snapshot())
    assert restored.digest() == unbroken.digest()
