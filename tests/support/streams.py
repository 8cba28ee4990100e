"""Seeded streams for the substrate's tests."""

import random

import numpy as np

from reverie.substrate import END

FIELDS = ("surprise", "hit", "novel", "fresh", "alert")


def interleave(sequences, rng, width=8):
    """Tokens and keys of sequences that run `width` at a time, each closed by END."""
    waiting = [(f"case-{number}", iter([*steps, END])) for number, steps in enumerate(sequences)][::-1]
    running, tokens, keys = [], [], []
    while waiting or running:
        while waiting and len(running) < width:
            running.append(waiting.pop())
        key, steps = chosen = rng.choice(running)
        tokens.append(next(steps))
        keys.append(key)
        if tokens[-1] is END:
            running.remove(chosen)
    return tokens, keys


def order(rng):
    return ["place", rng.choice(["card", "invoice"]), *["pick"] * rng.randint(1, 3), "ship"]


def orders(count, seed=0):
    rng = random.Random(seed)
    return interleave([order(rng) for _ in range(count)], rng)


def noise(count, distinct, seed=0):
    return [f"n{number}" for number in np.random.default_rng(seed).integers(distinct, size=count).tolist()]


def medley(seed=0):
    """Keyed and unkeyed tokens with something for every kind of dream, and a few alerts."""
    rng = random.Random(seed)
    tokens, keys = orders(260, seed)
    tokens[-30] = "odd" if tokens[-30] is not END else END
    for number in range(120):
        a, b = rng.randrange(11), rng.randrange(11)
        tokens += [str(a), "+", str(b), "=", str((a + b) % 11), "open", f"x{number}", "close", f"x{number}"]
    return tokens, keys + [""] * (len(tokens) - len(keys))


def columns(*scores):
    """Scores joined end to end, in a form that compares with ==."""
    return {field: np.concatenate([getattr(part, field) for part in scores]).tolist() for field in FIELDS}
