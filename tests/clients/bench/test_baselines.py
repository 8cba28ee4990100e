from random import Random

import numpy as np
import pytest

from reverie.clients.bench.ngram import NGram
from reverie.clients.bench.play import play
from reverie.clients.bench.tasks import TASKS
from reverie.substrate.tokens import END


def test_the_ngram_backs_off_to_the_longest_context_it_knows():
    model = NGram(order=2)
    model.observe(list("axb" "cxd" "cxd"))  # fmt: skip
    assert [model.predict(list(context))[0].token for context in ("ax", "cx", "?x")] == ["b", "d", "d"]


def test_the_ngrams_probabilities_sum_to_one():
    history = Random(0).choices("abc", k=50)

    def chance(token):
        return 2.0 ** -NGram().observe([*history, token]).surprise[-1]

    assert sum(map(chance, ["a", "b", "c", "new"])) == pytest.approx(1)


def test_the_ngram_keeps_keys_apart_and_starts_afresh_after_end():
    tokens, keys = ["a", "x", "b", "y", END, END] * 3, ["1", "2"] * 9
    scores = NGram().observe(tokens, keys)
    assert scores.fresh.tolist() == [True, True, False, False, False, False] * 3
    assert scores.hit[-4:].all()


def test_a_full_ngram_stops_growing_and_keeps_predicting():
    model = NGram(max_counts=100)
    model.observe(list("abcd") * 5)
    scores = model.observe([str(number) for number in Random(0).choices(range(200), k=2000)])
    assert sum(map(len, model.followers.values())) == 100
    assert np.isfinite(scores.surprise).all()
    assert model.predict(list("abc"))[0].token == "d"


def test_the_transformer_learns_the_sums_and_outgrows_its_vocabulary():
    pytest.importorskip("optax")
    from reverie.clients.bench.variants import VARIANTS

    baseline = VARIANTS["transformer"]
    model = baseline.build(seed=0, **baseline.options)
    assert 9_000 < sum(weights.size for weights in model.state[0].values()) < 11_000
    [recall] = play(TASKS["recall"], lambda: model, parameters={"facts": 2048}).measurements
    assert recall.value == 100

    model.stride = 10**6  # no more steps
    scores = model.observe([f"new{number}" for number in range(30)])
    assert scores.novel.all()
    assert not scores.hit.any()
    assert np.isfinite(scores.surprise).all()
    assert model.predict(["2", "+", "3", "="], top_k=1)[0].token == "5"
