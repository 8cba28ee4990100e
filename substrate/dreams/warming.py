"""Runs those kernels of the learner and its dreams that an ordinary stream would not."""

from random import Random

from reverie.substrate.limits import MAX_TICKS
from reverie.substrate.substrate import Substrate


def warm_dreams(substrate: Substrate) -> None:
    """A cue at a varying distance makes a set, and a table of like rows makes groups."""
    random = Random(0)
    for cue in random.choices("ab", k=100):
        substrate.observe([cue, *random.choices("xyz", k=random.randrange(8, 20)), "?", cue.upper()])
    substrate.excite(MAX_TICKS)
    for row, column in random.sample([divmod(entry, 12) for entry in range(144)], 100):
        substrate.observe([f"row {row}", "and", f"column {column}", "give", "pq"[(row + column) % 2]])
    substrate.excite(MAX_TICKS)
    substrate.predict(exclude=["a"])
