"""A given context may hold names that were never learned."""

import random

from reverie.substrate import Substrate


def test_a_copy_slot_answers_with_a_name_from_the_context():
    substrate, rng = Substrate(), random.Random(0)
    substrate.observe([t for n in range(300) for t in ("I", "am", f"n{n}", rng.choice("abc"), "hi", f"n{n}")])
    substrate.excite(10**6)
    digest, vocabulary = substrate.digest(), substrate.stats().vocabulary
    prompt = ["I", "am", "Ann", "a", "hi"]
    best = substrate.predict(prompt, explain=True)
    assert (best[0].token, best.evidence[0].kind) == ("Ann", "copy") and substrate.digest() == digest
    assert substrate.predict(prompt, exclude=["Ann"])[0].token != "Ann"
    substrate.observe(prompt, learn=False)
    assert substrate.stats().vocabulary == vocabulary
