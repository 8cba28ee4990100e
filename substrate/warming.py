"""Compiles the kernels ahead of their first use."""

import numpy as np

from reverie.substrate.dreams.warming import warm_dreams
from reverie.substrate.limits import MAX_TICKS
from reverie.substrate.stream.texts import pack
from reverie.substrate.substrate import Substrate
from reverie.substrate.tokens import END

# For the first, second and third process: the parts that it compiles, in order. They take about equally long.
_SHARES = ("learner", "alerts timing oddness scoring", "timing oddness")
_FEW_ORDERS = 5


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
    warm_dreams(substrate)
    _use_times_and_attributes(substrate)
    Substrate.restore(substrate.snapshot())
    Substrate("frozen").observe(["a"])


def warm_up_share(share: int) -> None:
    """Compile the kernels that one of several processes starts with."""
    for name in _SHARES[share].split():
        # The research presets have next to no kernels, so with one a part need not wait for the engine's.
        substrate = Substrate(memory_mb=4) if name == "learner" else Substrate("frozen")
        substrate._running[:] = [substrate._parts[name]] if name in substrate._parts else []
        _use_times_and_attributes(substrate, orders=_FEW_ORDERS)


def _use_times_and_attributes(substrate: Substrate, orders: int = 300) -> None:
    """The kind of order decides its path, so that dreams find the attribute and put it to use."""
    kinds = np.random.default_rng(0).integers(2, size=orders).tolist()
    tokens = [token for kind in kinds for token in ("order", ("post", "carry")[kind], END)]
    steps = np.arange(len(tokens))
    attributes = {
        "kind": [str(kind) for kind in kinds for _ in range(3)],
        "amount": steps % 7,
        "level": ["info"] * len(tokens),
    }
    for start in 1e9, 1e9 + len(tokens):
        substrate.observe(
            tokens,
            [str(step // 3) for step in steps],
            times=start + steps,
            attributes=attributes,
            forecast=True,
        )
        substrate.excite(MAX_TICKS)
    substrate.observe(["order"], ["last"], top_k=2, times=[1e9 + 2 * len(tokens)])
    substrate.observe(["fail"], times=[1e9 + 2 * len(tokens)], attributes={"level": ["error"]})
    substrate.advance(1e9 + 10 * len(tokens))
    substrate.predict(key="last", explain=True)
    substrate.forecast("last")
    substrate.chance(["last"])
    substrate.generate(["order"], length=2)
