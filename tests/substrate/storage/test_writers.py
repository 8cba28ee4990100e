"""Every token is learned once, however it is sent and sent again."""

import random

import numpy as np
import pytest
from stores import cases, crashed
from wire import assert_same_scores

from reverie.substrate import END, Events, Substrate
from reverie.substrate.batch import Batch
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.storage import held, limits
from reverie.substrate.storage.errors import OffsetGap, WriterExpired, WriterFenced


@pytest.mark.parametrize("seed", range(4))
def test_resends_in_any_batches_and_across_crashes_are_learned_once(directory, seed):
    rng = random.Random(seed)
    tokens, keys = cases(1500, seed)
    model = Substrate()
    expected = model.observe(tokens, keys, top_k=2)
    stored, reached = directory.create("s"), 0
    while reached < len(tokens):
        start = max(0, reached - rng.choice([0, 0, 1, 40, 400]))
        span = slice(start, min(len(tokens), start + rng.choice([1, 7, 100, 300])))
        scores = stored.observe(tokens[span], keys[span], top_k=2, writer="w", offset=start)
        assert_same_scores(scores, expected[span])
        reached = max(reached, span.stop)
        if rng.random() < 0.15:
            stored.checkpoint()
        if rng.random() < 0.2:
            directory = crashed(directory)
            stored.close()
            stored = directory.open("s")
        assert stored.position("w").offset == stored.tokens == reached
    assert stored.digest() == model.digest()
    stored.close()


def test_a_gap_is_refused(stored):
    stored.observe(["a", "b"], writer="w", offset=0)
    with pytest.raises(OffsetGap, match="offset 3, but its position is 2"):
        stored.observe(["d"], writer="w", offset=3)
    assert stored.tokens == 2


def test_a_bookmark_commits_with_its_batch(directory, stored):
    stored.observe(["a", "b"], writer="w", offset=0, bookmark=b"\x00\xff")
    stored.observe(["c"], writer="w")
    stored.observe(["c"], writer="unmarked")
    with crashed(directory).open("s") as recovered:
        position = recovered.position("w")
        assert (position, position.bookmark_offset) == ((3, b"\x00\xff"), 2)
        assert recovered.position("stranger") == (0, b"")
        assert recovered.writers() == {"w": position}


def test_a_resend_does_not_move_a_bookmark_back(stored):
    stored.observe(["a"], writer="w", offset=0, bookmark=b"first")
    stored.observe([], writer="w", offset=1, bookmark=b"second")
    stored.observe(["a"], writer="w", offset=0, bookmark=b"first")
    assert stored.position("w") == (1, b"second")


def test_a_newer_claim_fences_the_older(stored):
    older, newer = stored.claim("w"), stored.claim("w")
    refused, scores = stored.observe_all(
        [Batch(Events.of(["a"]), writer="w", claim=each) for each in (older, newer)]
    )
    assert isinstance(refused, WriterFenced)
    assert len(scores) == stored.tokens == 1


def test_one_commit_judges_each_batch_after_those_before_it(stored):
    fenced, _newer = stored.claim("w"), stored.claim("w")
    results = stored.observe_all(
        [
            Batch(Events.of(["a", "b"]), writer="w", offset=0),
            Batch(Events.of(["b", "c"]), writer="w", offset=1),
            Batch(Events.of(["d"]), writer="w", offset=3, claim=fenced),
            Batch(Events.of(["e"]), writer="w", offset=4),
            Batch(Events.of(["x"]), writer="other", offset=0),
        ]
    )
    assert results[1].surprise[0] == results[0].surprise[1]
    assert [type(result) for result in results[2:4]] == [WriterFenced, OffsetGap]
    model = Substrate()
    model.observe(["a", "b", "c", "x"])
    assert stored.digest() == model.digest()


def test_scores_that_are_no_longer_held_are_not_numbers(stored, monkeypatch):
    monkeypatch.setattr(held, "HELD_BATCHES", 2)
    sent = [stored.observe([token], writer="w").surprise[0] for token in "abcd"]
    again = stored.observe(list("abcd"), writer="w", offset=0)
    assert np.isnan(again.surprise[:2]).all()
    assert again.surprise[2:].tolist() == sent[2:]
    assert stored.tokens == 4


def test_the_longest_silent_writer_gives_up_its_scores_first(stored, monkeypatch):
    monkeypatch.setattr(limits, "HELD_BYTES", 30_000)
    for writer in "uvw":
        stored.observe(["a"] * 1000, writer=writer)
    unknown = [np.isnan(stored.observe(["a"], writer=writer, offset=0).surprise[0]) for writer in "uvw"]
    assert unknown == [True, False, False]


def test_changing_returned_scores_does_not_change_those_held(stored):
    first = stored.observe(["a"], writer="w")
    surprise, first.surprise[0] = first.surprise[0], -1
    assert stored.observe(["a"], writer="w", offset=0).surprise[0] == surprise


def test_an_expired_writer_is_told_and_bookmarks_outlast_the_rest(directory, stored, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WRITERS", 3)
    stored.observe(["a"], writer="file", bookmark=b"here")
    for number in range(5):
        stored.observe(["a"], writer=f"client-{number}")
    stored.checkpoint()
    with crashed(directory).open("s") as recovered:
        assert recovered.position("file") == (1, b"here")
        with pytest.raises(WriterExpired):
            recovered.observe(["a"], writer="client-0", offset=0)


def test_a_writer_from_before_a_reset_is_told(stored):
    stored.observe(["a"], writer="w")
    stored.reset()
    with pytest.raises(WriterExpired, match="reset"):
        stored.observe(["b"], writer="w", offset=1)


def test_a_retried_excite_runs_once(directory, stored):
    stored.observe(*cases(5000))
    assert stored.excite(3, "request") == stored.excite(3, "request") == 3
    with crashed(directory).open("s") as recovered:
        assert recovered.excite(3, "request") == recovered.stats().dream_ticks == 3


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"offset": 0}, InvalidInput),
        ({"bookmark": b"x"}, InvalidInput),
        ({"writer": ""}, InvalidInput),
        ({"writer": "w", "offset": -1}, InvalidInput),
        ({"writer": "w", "bookmark": "text"}, InvalidInput),
        ({"writer": "w" * 1025}, LimitExceeded),
        ({"writer": "w", "bookmark": bytes(limits.MAX_BOOKMARK_BYTES + 1)}, LimitExceeded),
        ({"keys": ["one", "too many"]}, InvalidInput),
        ({"keys": [END]}, InvalidInput),
        ({"keys": ["k" * 2000]}, LimitExceeded),
        ({"top_k": -1}, InvalidInput),
        ({"lines": [1, 2]}, InvalidInput),
    ],
)
def test_bad_input_reaches_neither_memory_nor_disk(directory, stored, arguments, error):
    with pytest.raises(error):
        stored.observe(["a"], **arguments)
    with crashed(directory).open("s") as recovered:
        assert stored.tokens == recovered.tokens == 0
