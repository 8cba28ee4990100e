"""Predictions among some tokens only."""

import random

import pytest
from streams import noise

from reverie.substrate import END, Substrate


@pytest.mark.parametrize("preset", ["default", "frozen"])
def test_choosing_only_filters_the_whole_ranking(preset):
    rng, substrate = random.Random(0), Substrate(preset)
    substrate.observe([*noise(3000, 80), END, "n1", "n2"])
    digest, names = substrate.digest(), [END, "never seen", *(f"n{number}" for number in range(80))]
    for context in None, ["n3"], ["n4", "n5"]:
        chances = dict(substrate.predict(context, top_k=1000))
        for _ in range(10):
            among, exclude = rng.choice([None, rng.sample(names, 12)]), rng.sample(names, rng.choice([0, 40]))
            allowed = {token for token in among or names if token in chances and token not in exclude}
            listed = substrate.predict(context, among=among, exclude=exclude)
            assert {token for token, _ in listed} <= allowed
            best = sorted((chances[token] for token in allowed), reverse=True)[:5]
            assert [chance for _, chance in listed] == pytest.approx(best)
    assert substrate.predict(among=[]) == [] and substrate.digest() == digest


def test_the_rarest_of_many_tokens_can_be_chosen():
    substrate = Substrate()
    substrate.observe(["rare", *noise(30_000, 3000)])
    assert [token for token, _ in substrate.predict(among=["rare"])] == ["rare"]
    others = [f"n{number}" for number in range(3000)]
    assert [token for token, _ in substrate.predict(exclude=others)] == ["rare"]


def test_an_attribute_brings_back_no_excluded_token():
    desks, substrate = random.Random(0).choices("abc", k=300), Substrate()
    substrate.observe(
        [token for desk in desks for token in ("ask", desk)],
        attributes={"desk": [value for desk in desks for value in (desk, None)]},
    )
    substrate.excite(10**6)
    substrate.observe(["ask"], attributes={"desk": ["b"]})
    whole = substrate.predict()
    assert whole[0].token == "b" and substrate.predict(top_k=2, exclude=["b"]) == whole[1:3]
