"""A copy slot answers with names that were never learned."""

import random

import pytest

from reverie.substrate import END, Substrate


def greeting(name):
    return ["I", "am", name, random.Random(name).choice("abc"), "hello", name]


@pytest.fixture
def substrate():
    substrate = Substrate(memory_mb=4)
    substrate.observe([token for number in range(300) for token in greeting(f"n{number}")])
    substrate.excite(10**6)
    return substrate


def test_a_name_is_copied_without_being_learned(substrate):
    scores = substrate.observe(greeting("Ann"), learn=False, top_k=1)
    assert scores.hit[-1] and scores.novel.tolist() == [False, False, True, False, False, True]
    assert scores.predictions[-2][0].token == "Ann"
    assert not substrate.observe([*greeting("Bea")[:-1], "Cy"], learn=False).hit[-1]
    assert substrate.observe(["Ann", "Ann"]).novel.tolist() == [True, False]


def test_an_open_keys_name_is_stored_and_forgotten(substrate):
    substrate.observe(greeting("Ann")[:-1], ["Ann"] * 5, learn=False)
    restored = Substrate.restore(substrate.snapshot())
    assert restored.digest() == substrate.digest() and restored.predict(key="Ann")[0].token == "Ann"
    restored.forget(["Ann"])
    assert "Ann" not in {each.token for each in restored.templates()}


def test_many_names_push_out_no_learned_token_however_they_are_split(substrate):
    twin = Substrate.restore(substrate.snapshot())
    tokens = [token for number in range(5000) for token in (*greeting(f"guest {number}"), END)]
    keys = [str(at // 7) for at in range(len(tokens))]
    assert substrate.observe(tokens, keys, learn=False).hit[5::7].all()
    for start in range(0, len(tokens), 999):
        twin.observe(tokens[start : start + 999], keys[start : start + 999], learn=False)
    assert twin.digest() == substrate.digest()
    assert not substrate.observe([f"n{number}" for number in range(300)], learn=False).novel.any()
