"""How long finished keys took, from an even sample of them."""

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.oddness.hindsight import Verdicts

MAX_SAMPLE = 1 << 16
_MIN_KEYS = 3  # in a period, for its median to be worth drawing


class Durations:
    def __init__(self) -> None:
        self._hashes = np.zeros(0, np.uint64)  # the keys with the least hashes are the sample
        self.ends, self.seconds = np.zeros((2, 0))

    def take(self, verdicts: Verdicts) -> None:
        columns = verdicts.columns
        rows = verdicts.ended & columns.times["known"] & columns.states["whole"]
        hashes, times = np.append(self._hashes, columns.hashes[rows]), columns.times[rows]
        kept = np.argsort(hashes, kind="stable")[:MAX_SAMPLE]
        self._hashes, self.ends = hashes[kept], np.append(self.ends, times["last"])[kept]
        self.seconds = np.append(self.seconds, np.maximum(times["last"] - times["first"], 0))[kept]

    @property
    def median(self) -> float:
        """0 if none has finished."""
        return float(np.median(self.seconds)) if len(self.seconds) else 0.0

    def medians(self, edges: Array) -> Array:
        """Of those that ended between each two edges; NaN where too few did."""
        periods = np.searchsorted(edges, self.ends, "right")
        groups = (self.seconds[periods == period] for period in range(1, len(edges)))
        return np.array([np.median(group) if len(group) >= _MIN_KEYS else np.nan for group in groups])
