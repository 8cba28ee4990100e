"""What dreams say that they found, and how they back off when they find nothing."""

import math
import random
import re

import pytest
from streams import noise

from reverie.substrate import END, Substrate

REST = 10**6
PRIME = 23


def sums(share=0.35):
    """Facts to learn, and the others."""
    facts = [[str(a), "+", str(b), "=", str((a + b) % PRIME)] for a in range(PRIME) for b in range(PRIME)]
    random.Random(0).shuffle(facts)
    cut = int(share * len(facts))
    return facts[:cut], facts[cut:]


def learn(substrate, facts):
    substrate.observe([token for fact in facts for token in fact])
    substrate.excite(REST)
    return substrate


def test_a_relation_says_what_it_inferred():
    seen, unseen = sums()
    substrate = Substrate.restore(learn(Substrate(), seen).snapshot())
    slot = next(slot for slot in substrate.stats().slots if slot.kind == "relation")
    assert slot.gain_bits == pytest.approx(math.log2(PRIME), abs=0.01)
    assert f"From {len(seen)} facts seen, {len(unseen)} more were inferred" in slot.detail
    assert len(set(slot.examples)) == 8
    assert all(example.replace("→ ", "").split() in unseen for example in slot.examples)


def test_a_slot_gives_its_most_telling_case():
    rng = random.Random(0)
    rounds = [
        [f"cue-{cue}", *noise(rng.randrange(2, 30), 20, rng.randrange(10**6)), "?", f"answer-{cue}"]
        for cue in rng.choices("ab", k=200)
    ]
    rules = [slot.rule for slot in learn(Substrate(), rounds).stats().slots]
    assert any(re.search(r"after “cue-(.) … \?” came “answer-\1”, (\d+) of \2 times", rule) for rule in rules)


def loans(cases, desks=("north", "south", "east")):
    rng, substrate = random.Random(0), Substrate()
    for case in range(cases):
        amount, desk = rng.uniform(0, 2000), desks[0] if case % 3 == 0 else rng.choice(desks[1:])
        steps = [
            "apply",
            "review" if amount > 1000 else "approve",
            "pay",
            "post" if desk == "north" else "mail",
        ]
        attributes = {"amount": [amount, None, None, None], "desk": [None, None, desk, None]}
        substrate.observe(steps, [f"case-{case}"] * 4, attributes=attributes)
        if case % 200 == 199:
            substrate.excite(REST)
    return substrate


@pytest.mark.parametrize("others", [2, 500])
def test_a_planted_rule_is_told_once_with_its_values(others):
    substrate = loans(600, ["north", *map(str, range(others))])
    told = " ".join(slot.rule for slot in Substrate.restore(substrate.snapshot()).stats().slots)
    assert told.count("amount is") == 1
    assert re.search(
        r"amount is over 1,000, “review” comes next after “apply”: (\d+) of \1 times, against 0", told
    )
    assert "When desk is “north”, “post” comes next after “pay”" in told


def test_a_forgotten_keys_category_is_erased():
    substrate = loans(30)
    substrate.observe(["apply"], ["secret case"], attributes={"desk": ["only its desk"]})

    def is_stored(text):
        chunks = substrate.snapshot().chunks
        return any(text in column.tobytes() for _, columns in chunks for column in columns.values())

    assert is_stored(b"only its desk")
    substrate.forget(["secret case"])
    assert is_stored(b"north") and not is_stored(b"only its desk")


def test_explain_counts_only_what_was_seen():
    seen, unseen = sums()
    substrate = learn(Substrate(), [*seen, seen[0], seen[0]])

    def counts(fact):
        evidence = substrate.predict(fact[:-1], explain=True).evidence[0]
        return evidence.kind, evidence.count, evidence.total

    assert counts(unseen[0]) == ("relation", 0, 0)
    assert counts(seen[0]) == ("skip", 3, 3)
    assert counts(seen[1]) == ("skip", 1, 1)


def rounds_of_searching(substrate, chunks):
    """How many of these chunks were followed by more dreaming than their consolidation takes."""
    searched = 0
    for chunk in chunks:
        substrate.observe(chunk)
        searched += substrate.excite(REST) > 20
    return searched


def steady_chunks(count, size=2500):
    return [noise(size, 3, seed=seed) for seed in range(count)]


def test_searches_that_find_nothing_come_less_often():
    substrate, chunks = Substrate(), steady_chunks(20)
    assert rounds_of_searching(substrate, chunks[:3]) == 3
    assert rounds_of_searching(substrate, chunks[3:]) <= 6


def test_a_change_in_the_stream_wakes_them():
    substrate, (seen, unseen) = Substrate(), sums(share=0.8)
    rounds_of_searching(substrate, steady_chunks(12))
    learn(substrate, seen)
    assert all(substrate.predict(fact[:-1])[0].token == fact[-1] for fact in unseen)


def test_predictions_along_a_batch_keep_their_names_when_tokens_are_dropped():
    tokens = [token for number in range(4500) for token in ("a", f"new-{number}", "b", END)]
    predictions = Substrate(memory_mb=4).observe(tokens, top_k=2).predictions
    assert len(predictions) == len(tokens)
    assert {row[0].token for row in predictions[403::4]} == {"a"}
    assert {row[0].token for row in predictions[402::4]} == {END}


def test_a_relation_retires_when_events_contradict_its_table():
    seen, _ = sums()
    substrate, rng = learn(Substrate(), seen), random.Random(0)
    learn(substrate, [[*fact[:-1], str(rng.randrange(PRIME))] for fact in seen * 3])
    assert "relation" not in {slot.kind for slot in substrate.stats().slots}
    assert any("contradicted" in slot.detail for slot in substrate.stats().retired_slots)


def test_nothing_is_inferred_where_one_operand_decides():
    seen, _ = sums()
    facts = [[a, "+", b, "=", b] for a, _, b, *_ in seen]
    assert not any(slot.examples for slot in learn(Substrate(), facts).stats().slots)
