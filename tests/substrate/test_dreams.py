"""Slots, relations and consolidation."""

import random

import pytest
from streams import interleave, medley, noise, orders

from reverie.substrate import END, Substrate

REST = 10**6
PRIME = 41
OPERATIONS = {
    "+": lambda a, b: (a + b) % PRIME,
    "-": lambda a, b: (a - b) % PRIME,
    "*": lambda a, b: a * b % PRIME,
    "~": lambda a, b: (a * a + a * b + b * b) % PRIME,
    "?": lambda a, b: random.Random(a * PRIME + b).randrange(PRIME),
}


def rested(tokens, keys=None, **options):
    substrate = Substrate(**options)
    substrate.observe(tokens, keys)
    substrate.excite(REST)
    return substrate


def fillers(rng, count):
    return [f"filler-{rng.randrange(20)}" for _ in range(count)]


def test_it_rests_and_wakes():
    substrate = Substrate()
    assert substrate.rested and substrate.excite(10) == 0
    substrate.observe(*orders(200))
    assert substrate.excite(3) == 3 and not substrate.rested
    assert 0 < substrate.excite(REST) < REST and substrate.rested
    digest = substrate.digest()
    assert substrate.excite(REST) == 0 and substrate.digest() == digest
    substrate.observe(["place"], ["one more"])
    assert substrate.excite(REST) == 1


def test_a_copy_slot_binds_values_never_seen_before():
    rng = random.Random(0)
    rounds = [["open", f"x{number}", *fillers(rng, 3), "close", f"x{number}"] for number in range(400)]
    substrate = rested([token for tokens in rounds[:300] for token in tokens])
    assert all(substrate.observe(tokens).hit[-1] for tokens in rounds[300:])
    substrate.observe(["open", "brand new", *fillers(rng, 3), "close"])
    best = substrate.predict(explain=True)
    assert best[0].token == "brand new"
    assert (best.evidence[0].kind, best.evidence[0].template[-19:]) == ("copy", "$x _ _ _ close → $x")
    assert "copy" in {slot.kind for slot in substrate.stats().slots}


def cued(rng, gap):
    cue = rng.randrange(8)
    return [f"cue-{cue}", *fillers(rng, gap), "?", f"answer-{cue}"]


@pytest.mark.parametrize("gap", [6, 14])
def test_a_skip_slot_reaches_across_noise(gap):
    rng = random.Random(gap)
    substrate = rested([token for _ in range(600) for token in cued(rng, gap)])
    assert all(substrate.observe(cued(rng, gap)).hit[-1] for _ in range(100))


def test_a_skip_slot_joins_two_cues_that_say_nothing_alone():
    rng = random.Random(0)
    answers = [[(a + b) % 4 for b in range(4)] for a in range(4)]

    def trial():
        a, b = rng.randrange(4), rng.randrange(4)
        return [f"a{a}", *fillers(rng, 3), f"b{b}", *fillers(rng, 3), "?", f"c{answers[a][b]}"]

    substrate = rested([token for _ in range(600) for token in trial()])
    assert all(substrate.observe(trial()).hit[-1] for _ in range(100))


def test_an_association_suggests_what_only_ever_came_before():
    rng = random.Random(0)
    baskets = [
        [f"{shelf}.{item}" for item in rng.sample(range(6), 3)] for shelf in rng.choices(range(150), k=900)
    ]
    substrate = rested(*interleave([*baskets, *[["camera", "tripod"]] * 3], rng))
    best = substrate.predict(["tripod"], exclude=[END], explain=True)
    assert (best[0].token, best.evidence[0].kind) == ("camera", "association")


@pytest.mark.parametrize("distinct", [3, 12, 200])
def test_dreaming_on_noise_finds_no_relation_and_costs_nothing(distinct):
    past, future = noise(20_000, distinct), noise(10_000, distinct, seed=1)
    dreamt, awake = rested(past), Substrate()
    awake.observe(past)
    assert all(slot.kind != "relation" for slot in dreamt.stats().slots)
    assert dreamt.observe(future).surprise.mean() <= 1.003 * awake.observe(future).surprise.mean()


def test_a_slot_that_stops_paying_retires():
    rng = random.Random(0)
    substrate = rested([token for _ in range(60) for token in cued(rng, 8)], memory_mb=4)
    assert substrate.stats().slots
    substrate.observe(["tick", "tock"] * 1_200_000)
    substrate.excite(REST)
    assert substrate.stats().slots == ()
    assert "stopped saving" in substrate.stats().retired_slots[0].detail


def table(layout, operators="+", share=0.25, wrong=0.0, seed=0):
    """Facts to learn and facts to ask for, as token lists. Numbers get names that mean nothing."""
    rng = random.Random(seed)
    names = [f"{rng.getrandbits(32):x}" for _ in range(PRIME)]
    facts = []
    for operator in operators:
        for a in range(PRIME):
            for b in range(PRIME):
                parts = {"a": names[a], "b": names[b], "o": operator}
                prompt = [fillers(rng, 1)[0] if part == "f" else parts.get(part, part) for part in layout]
                facts.append([*prompt, names[OPERATIONS[operator](a, b)]])
    rng.shuffle(facts)
    cut = int(share * len(facts))
    for fact in rng.sample(facts[:cut], int(wrong * cut)):
        fact[-1] = rng.choice(names)
    return facts[:cut], facts[cut : cut + 300]


def accuracy(substrate, facts):
    return sum(substrate.predict(fact[:-1])[0].token == fact[-1] for fact in facts) / len(facts)


def joined(facts):
    return [token for fact in facts for token in fact]


@pytest.mark.parametrize(
    ("layout", "operators"),
    [("aob=", "+"), ("oab", "-"), ("afofb=f", "*"), ("aob=", "+-*"), ("o(a,b)=", "+-")],
)
def test_relations_complete_a_table_in_any_layout(layout, operators):
    seen, unseen = table(layout, operators)
    substrate = Substrate()
    substrate.observe(joined(seen))
    assert accuracy(substrate, unseen) < 0.2
    substrate.excite(REST)
    assert accuracy(substrate, unseen) >= 0.99
    assert substrate.predict(unseen[0][:-1], explain=True).evidence[0].kind == "relation"


def test_relations_find_facts_among_other_traffic_and_across_keys():
    rng = random.Random(0)
    seen, unseen = table("aob=")
    busy = [[*fillers(rng, rng.randrange(12)), *fact] for fact in seen]
    assert accuracy(rested(joined(busy)), unseen) >= 0.99
    assert accuracy(rested(*interleave(busy, rng)), unseen) >= 0.99


def test_wrong_facts_spoil_no_inference_and_still_outrank_one():
    seen, unseen = table("aob=", share=0.35, wrong=0.02)
    substrate = rested(joined(seen))
    assert accuracy(substrate, unseen) >= 0.97
    assert accuracy(substrate, seen) >= 0.99
    substrate.observe([*unseen[0][:-1], "told so"])
    assert substrate.predict(unseen[0][:-1])[0].token == "told so"
    substrate.observe(joined(unseen[1:]))
    substrate.excite(REST)
    assert substrate.predict(unseen[0][:-1])[0].token == "told so"


def test_a_table_without_structure_is_remembered_and_not_guessed_at():
    seen, unseen = table("aob=", "?", share=0.4)
    substrate = rested(joined(seen))
    assert accuracy(substrate, seen) >= 0.99
    assert max(substrate.predict(fact[:-1])[0].probability for fact in unseen) < 0.4


def test_an_operand_that_hardly_matters_makes_no_groups():
    pairs = random.Random(0).sample([(a, b) for a in range(30) for b in range(20)], 300)
    facts = [[f"a{a}", f"b{b}", "=", "odd" if a < 5 and b < 8 else f"c{b}"] for a, b in pairs]
    assert not any(slot.examples for slot in rested(joined(facts)).stats().slots)


def test_a_table_that_is_only_symmetric_gives_its_mirror_images():
    seen, unseen = table("aob=", "~", share=0.4)
    operands = {(a, b) for a, _, b, *_ in seen}
    assert accuracy(rested(joined(seen)), [fact for fact in unseen if (fact[2], fact[0]) in operands]) == 1


@pytest.mark.parametrize("distinct", [300, 100_000])
def test_a_pattern_survives_noise_at_ten_times_capacity(distinct):
    facts = [[str(a), "+", str(b), "=", str(a + b)] for a in range(6) for b in range(6)]
    substrate = rested(joined(random.Random(0).choices(facts, k=800)), memory_mb=4)
    substrate.observe(noise(10 * substrate.stats().cell_capacity, distinct))
    assert accuracy(substrate, facts) == 1


def test_an_unfinished_dream_is_stored_whole():
    unbroken, broken = Substrate(), Substrate()
    for substrate in unbroken, broken:
        substrate.observe(*medley())
    while unbroken.excite(3):
        broken.excite(3)
        broken = Substrate.restore(broken.snapshot())
    assert broken.digest() == unbroken.digest()
    assert {"copy", "relation"} <= {slot.kind for slot in broken.stats().slots}


def test_a_search_through_many_sites_takes_many_ticks_and_resumes_from_any():
    unbroken, broken, midway = Substrate(memory_mb=8), Substrate(memory_mb=8), 0
    for substrate in unbroken, broken:
        substrate.observe(noise(4000, 60))
    for tick in range(40):
        for substrate in unbroken, broken:
            substrate.excite(3)
            substrate.observe(noise(5, 60, seed=tick))
        midway += any("members" in name for name, _ in broken.snapshot().chunks)
        broken = Substrate.restore(broken.snapshot())
    assert midway > 5 and broken.digest() == unbroken.digest()
