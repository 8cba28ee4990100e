"""Made-up traffic with times."""

import numpy as np

from reverie.substrate import Substrate

MONDAY = 1_767_571_200.0  # 5 January 2026
HOUR, DAY = 3600, 86_400
_TOKENS = np.array(["get", "post", "login", "search", "cart", "500"], object)
_SHARES = [0.5, 0.2, 0.12, 0.1, 0.076, 0.004]


def arrivals(rate, seconds, seed=0, step=10.0):
    """Seconds from 0, by chance. `rate` may be a function of the time."""
    rng, starts = np.random.default_rng(seed), np.arange(0, seconds, step)
    counts = rng.poisson((rate(starts) if callable(rate) else np.full(len(starts), rate)) * step)
    return np.sort(np.repeat(starts, counts) + rng.random(counts.sum()) * step)


def requests(count, seed=0):
    return np.random.default_rng(seed).choice(_TOKENS, count, p=_SHARES)


def between(seconds, start, end):
    return (seconds >= start) & (seconds < end)


def fed(seconds, tokens=None, substrate=None, source="web.log", **more):
    substrate = substrate or Substrate(memory_mb=16)
    tokens = requests(len(seconds)) if tokens is None else tokens
    substrate.observe(list(tokens), times=MONDAY + np.asarray(seconds), source=source, **more)
    return substrate


def spans(substrate, unit=1):
    """Of its incidents, from MONDAY. An open one ends at None."""
    return [
        (round((one.start - MONDAY) / unit), one.end and round((one.end - MONDAY) / unit))
        for one in substrate.incidents()
    ]
