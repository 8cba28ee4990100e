"""Compiles the kernels ahead of their first use."""

import numpy as np

from reverie.substrate.limits import MAX_TICKS
from reverie.substrate.stream.texts import pack
from reverie.substrate.substrate import Substrate
from reverie.substrate.tokens import END


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, so that no later call waits for that."""
    substrate = Substrate(memory_mb=4)
    substrate.observe(pack([str(number) for number in range(5000)]))  # enough to overflow the vocabulary
    numbers = np.random.default_rng(0).integers(9, size=(60, 2)).tolist()
    substrate.observe(
        [
            token if token is END else str(token)
            for a, b in numbers
            for token in (a, "+", b, "=", (a + b) % 9, "_", b, END)
        ]
    )
    substrate.excite(MAX_TICKS)
    substrate.predict(["a"])
    substrate.predict()
    Substrate.restore(substrate.snapshot())
