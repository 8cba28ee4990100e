"""Attributes and times improve predictions, and dreams find which of them matter."""

import numpy as np
import pytest

from reverie.substrate import END, Substrate
from reverie.substrate.errors import DamagedFile
from reverie.substrate.snapshot import Snapshot

REST = 10**6
FEW_TICKS = 200
MONDAY = 1_704_067_200.0
STEPS = 4  # open, check, the outcome, END


class Cases:
    """Each case opens with its attributes, is checked, and then has an outcome that `rule` decides."""

    def __init__(self, count, rule, seed=0, timed=False, **makers):
        rng = np.random.default_rng(seed)
        values = {name: make(rng, count) for name, make in makers.items()}
        opened = MONDAY + np.sort(rng.uniform(0, 365 * 86_400, count))
        waits = rng.exponential(600, count)
        facts = values | {"wait": waits, "hour": (opened + waits) % 86_400 // 3600, "rng": rng}
        self.outcomes = [str(outcome) for outcome in rule(facts)]
        self.tokens = [token for outcome in self.outcomes for token in ("open", "check", outcome, END)]
        self.keys = [f"{seed}-{case}" for case in range(count) for _ in range(STEPS)]
        self.times = (opened[:, None] + waits[:, None] * [0, 1, 1, 1]).ravel() if timed else None
        self.attributes = {
            name: [item for value in column.tolist() for item in (value, None, None, None)]
            for name, column in values.items()
        }

    def feed(self, substrate, span=slice(None), **options):
        return substrate.observe(
            self.tokens[span],
            self.keys[span],
            times=None if self.times is None else self.times[span],
            attributes={name: column[span] for name, column in self.attributes.items()},
            **options,
        )


def category(distinct):
    return lambda rng, count: rng.integers(distinct, size=count).astype(str)


def unique(rng, count):
    return rng.integers(1 << 60, size=count).astype(str)


def amount(rng, count):
    return rng.lognormal(7, 1, count)


def by_amount(facts):
    return np.where(facts["amount"] > 1500, "review", "approve")


def by_chance(facts):
    return facts["rng"].choice(["a", "b", "c"], len(facts["wait"]), p=[0.5, 0.3, 0.2])


def trained(rule, count=1500, ticks=REST, **columns):
    """Also gives the scores of 500 further outcomes."""
    substrate = Substrate()
    Cases(count, rule, **columns).feed(substrate)
    substrate.excite(ticks)
    scores = Cases(500, rule, seed=1, **columns).feed(substrate)
    return substrate, scores.hit[2::STEPS].mean(), scores.surprise[2::STEPS].mean()


def named(substrate):
    return {name for slot in substrate.stats().slots for name in slot.attributes}


NOISE = {"id": unique, "colour": category(5), "weight": amount, "site": category(1)}


@pytest.mark.parametrize("distinct", [2, 12, 150])
def test_a_category_that_decides_is_found_within_a_short_dream(distinct):
    substrate, hits, bits = trained(
        lambda facts: facts["desk"], ticks=FEW_TICKS, desk=category(distinct), **NOISE
    )
    assert hits >= 0.99 and bits < 0.2
    assert named(substrate) == {"desk"}


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (-1e-9, 0), (1, 1e5)])
def test_a_threshold_on_a_number_is_found_whatever_its_scale(scale, offset):
    substrate, hits, _ = trained(
        lambda facts: by_amount({"amount": (facts["size"] - offset) / scale}),
        size=lambda rng, count: amount(rng, count) * scale + offset,
        **NOISE,
    )
    assert hits >= 0.97 and named(substrate) == {"size"}


def test_numbers_may_be_codes():
    _, hits, _ = trained(
        lambda facts: facts["code"] % 7, code=lambda rng, count: rng.integers(100, size=count)
    )
    assert hits >= 0.99


def test_two_attributes_that_say_nothing_alone_are_joined():
    substrate, hits, _ = trained(
        lambda facts: facts["a"] == facts["b"], a=category(2), b=category(2), **NOISE
    )
    assert hits >= 0.99 and named(substrate) == {"a", "b"}


@pytest.mark.parametrize(
    ("rule", "names"),
    [
        (lambda facts: facts["wait"] > 400, ("gap", "pause", "age")),
        (lambda facts: facts["hour"] < 9, ("hour",)),
    ],
)
def test_gaps_and_hours_matter_too(rule, names):
    substrate, hits, _ = trained(rule, timed=True)
    best = substrate.stats().slots[0]
    assert hits >= 0.96 and best.kind == "time" and any(name in best.template for name in names)


@pytest.mark.parametrize("seed", range(3))
def test_useless_columns_cost_nothing_and_are_not_named(seed):
    noise = NOISE | {f"flag-{number}": category(2 + seed) for number in range(8)}
    outcomes = by_chance({"rng": np.random.default_rng(seed), "wait": range(1500)})
    plain, _, plain_bits = trained(lambda facts: outcomes[-len(facts["wait"]) :])
    substrate, _, bits = trained(lambda facts: outcomes[-len(facts["wait"]) :], timed=True, **noise)
    assert bits <= plain_bits + 0.005
    assert substrate.stats().slots == plain.stats().slots


def opened(substrate, key, **attributes):
    substrate.observe(
        ["open", "check"], [key] * 2, attributes={name: [value, None] for name, value in attributes.items()}
    )


def test_a_prediction_is_the_chance_that_the_token_is_then_scored_with():
    substrate, _, _ = trained(lambda facts: facts["desk"], desk=category(30))
    for token in "7", "8", "29":
        opened(substrate, token, desk="7")
        predictions = substrate.predict(key=token, top_k=40)
        scores = substrate.observe([token], [token], learn=False)
        assert predictions[0].token == "7" and scores.hit[0] == (token == "7")
        assert 2.0 ** -scores.surprise[0] == pytest.approx(dict(predictions)[token], rel=0.01)
        assert 0.98 < sum(chance for _, chance in predictions) <= 1.001


def test_explain_names_the_attribute_and_counts_the_like_cases():
    substrate, _, _ = trained(by_amount, amount=amount)
    opened(substrate, "large", amount=5000.0)
    evidence = substrate.predict(key="large", explain=True).evidence[0]
    assert (evidence.token, evidence.kind) == ("review", "attribute")
    assert "{amount " in evidence.template and evidence.weight > 0
    assert 0 < evidence.count <= evidence.total < 2000


def test_a_key_keeps_the_last_value_until_it_ends():
    substrate, _, _ = trained(by_amount, amount=amount)
    substrate.observe(["open", "check"], ["k"] * 2, attributes={"amount": [10.0, 9000.0]})
    assert substrate.predict(key="k")[0].token == "review"
    substrate.observe(["review", END, "open", "check"], ["k"] * 4)
    opened(substrate, "never had one")
    assert substrate.predict(key="k") == substrate.predict(key="never had one")


def test_a_column_that_stops_mattering_is_retired():
    substrate = Substrate(memory_mb=16)
    Cases(600, by_amount, amount=amount).feed(substrate)
    substrate.excite(REST)
    assert named(substrate) == {"amount"}
    for seed in range(1, 9):
        Cases(4000, by_chance, seed, amount=amount).feed(substrate)
        substrate.excite(REST)
    assert "Retired" in next(slot for slot in substrate.stats().retired_slots if slot.attributes).detail


def mixed_cases():
    """Times and columns first appear part of the way through."""
    cases = Cases(700, lambda facts: facts["desk"], timed=True, desk=category(9), amount=amount, **NOISE)
    cases.times[:37] = np.nan
    for start, name in enumerate(reversed(cases.attributes)):
        cases.attributes[name][: 90 * start] = [None] * (90 * start)
    return cases


@pytest.mark.parametrize("size", [7, 1000])
def test_splits_and_restores_change_nothing(size):
    cases, whole, broken = mixed_cases(), Substrate(memory_mb=8), Substrate(memory_mb=8)
    for start in 0, 1400:
        expected = cases.feed(whole, slice(start, start + 1400)).surprise
        parts = [slice(at, min(at + size, start + 1400)) for at in range(start, start + 1400, size)]
        assert np.array_equal(np.concatenate([cases.feed(broken, part).surprise for part in parts]), expected)
        while whole.excite(23):
            broken.excite(23)
            broken = Substrate.restore(broken.snapshot())
    assert "desk" in named(broken) and broken.digest() == whole.digest()


def test_it_keeps_what_it_knows_when_given_more_memory():
    substrate = Substrate(memory_mb=4)
    Cases(900, lambda facts: facts["desk"], desk=category(20)).feed(substrate)
    substrate.excite(REST)
    larger, later = (
        Substrate.restore(substrate.snapshot(), memory_mb=64),
        Cases(50, by_chance, 1, desk=category(20)),
    )
    assert np.array_equal(
        later.feed(larger, learn=False).surprise, later.feed(substrate, learn=False).surprise
    )


def test_it_outlasts_a_full_vocabulary():
    substrate, rule = Substrate(memory_mb=4), lambda facts: facts["desk"]
    substrate.observe([f"early-{number}" for number in range(1000)])
    Cases(900, rule, desk=category(20)).feed(substrate)
    substrate.excite(REST)
    substrate.observe([f"late-{number}" for number in range(5000)])
    assert Cases(100, rule, 1, desk=category(20)).feed(substrate).hit[2::STEPS].mean() >= 0.95


def test_columns_past_the_limit_are_ignored():
    substrate = Substrate()
    for call in range(3):
        substrate.observe(["a"], attributes={f"{call}-{number}": [1.0] for number in range(40)})
    assert Substrate.restore(substrate.snapshot()).digest() == substrate.digest()


def test_many_keys_and_many_attributes_do_not_both_get_the_memory():
    def crowd(substrate):
        substrate.observe(["open"] * 6000, [str(number) for number in range(6000)])

    def widen(substrate):
        substrate.observe(["open"], ["wide"], attributes={f"number {number}": [1.0] for number in range(64)})

    wide, crowded = Substrate(memory_mb=8), Substrate(memory_mb=8)
    whole = wide.stats().key_capacity
    widen(wide), crowd(wide), crowd(crowded), widen(crowded)
    for first, second in (wide, crowded), (Substrate.restore(each.snapshot()) for each in (wide, crowded)):
        assert first.stats().open_keys <= first.stats().key_capacity < whole == second.stats().key_capacity
        assert not first._learner.contents().unwatched and second._learner.contents().unwatched


def test_forget_erases_the_values_of_a_key():
    substrates = Substrate(), Substrate()
    for substrate, secret in zip(substrates, (1234.0, 98765.0), strict=True):
        Cases(50, by_amount, amount=amount).feed(substrate)
        opened(substrate, "private", amount=secret)
        substrate.observe(["review"], ["private"])

    def kept(substrate):
        tables = substrate.snapshot().chunks
        return [
            column.tobytes()
            for name, table in tables
            if "values" in name.split("_")[1:2]
            for column in table.values()
        ]

    assert kept(substrates[0]) != kept(substrates[1])
    for substrate in substrates:
        substrate.forget(["private"])
    assert kept(substrates[0]) == kept(substrates[1])


@pytest.mark.parametrize("top_k", [1, 6])
def test_predictions_along_a_batch_are_those_made_one_by_one(top_k):
    along, apart = (trained(lambda facts: facts["desk"], 400, desk=category(12))[0] for _ in range(2))
    cases = Cases(40, lambda facts: facts["desk"], 2, timed=True, desk=category(12), new=unique)
    cases.keys = [f"{step // 2 % 3}" for step in range(len(cases.keys))]  # so that keys interleave and recur
    expected = []
    for at, key in enumerate(cases.keys):
        cases.feed(apart, slice(at, at + 1))
        expected.append(list(apart.predict(key=key, top_k=top_k)))
    assert cases.feed(along, top_k=top_k).predictions == expected
    assert along.digest() == apart.digest()


def test_a_steady_attribute_decides_an_outcome_that_is_steps_away():
    substrate, _, _ = trained(by_amount, amount=amount)
    substrate.observe(["open", "open"], ["large", "small"], attributes={"amount": [9000.0, 200.0]})
    assert substrate.forecast("large").outcomes["review"] > 0.9
    assert substrate.forecast("small").outcomes["approve"] > 0.9


def test_a_new_column_wakes_a_search_that_had_backed_off():
    substrate = Substrate()
    for seed in range(4):
        Cases(7000, by_chance, seed, colour=category(5)).feed(substrate)
        substrate.excite(REST)
    Cases(2500, by_amount, 9, amount=amount).feed(substrate)
    substrate.excite(REST)
    assert "amount" in named(substrate)


def test_damaged_attribute_tables_are_refused_or_harmless():
    substrate, cases, rng = Substrate(memory_mb=4), mixed_cases(), np.random.default_rng(0)
    cases.feed(substrate, slice(0, 1400))
    substrate.excite(REST)
    cases.feed(substrate, slice(1400, 2002))
    substrate.excite(20)
    header, chunks = substrate.snapshot()
    chunks = [(name, {field: column.copy() for field, column in table.items()}) for name, table in chunks]
    columns = [
        column
        for name, table in chunks
        if name.startswith(("attribute", "occasions"))
        for column in table.values()
        if column.dtype.kind in "iu"
    ]
    refused = 0
    for column in columns:
        sound = column.copy()
        column[...] = np.array(rng.choice([-1, 40, 100_000])).astype(column.dtype)
        try:
            restored = Substrate.restore(Snapshot(header, chunks))
            assert np.isfinite(cases.feed(restored, slice(2002, 2200)).surprise).all()
            restored.excite(10)
            restored.stats()
        except DamagedFile:
            refused += 1
        column[...] = sound
    assert refused > len(columns) / 2


def test_cells_give_up_memory_to_times_and_attributes():
    substrate, capacities = Substrate(memory_mb=4), []
    for extra in {}, {"times": [MONDAY]}, {"attributes": {str(number): [1.0] for number in range(64)}}:
        substrate.observe(["a"], **extra)
        capacities.append(substrate.stats().cell_capacity)
    assert capacities[0] > capacities[1] > capacities[2]
    substrate.observe(np.random.default_rng(0).integers(500, size=30_000).astype(str).tolist())
    restored = Substrate.restore(substrate.snapshot()).stats()
    assert 0.9 * capacities[2] < restored.cells <= restored.cell_capacity == capacities[2]
