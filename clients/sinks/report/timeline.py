"""Running means over a stream of any length, in a fixed number of spans."""

import numpy as np
from numpy.typing import NDArray

SPANS = 64


class Timeline:
    """Sums of one value. When the spans are used up, each pair of them becomes one."""

    def __init__(self) -> None:
        self.count = 0
        self.width = 16
        self.sums = np.zeros(SPANS)

    def add(self, values: NDArray[np.float32] | NDArray[np.bool_]) -> None:
        positions = np.arange(self.count, self.count + len(values))
        self.count += len(values)
        while self.count > self.width * SPANS:
            self.sums = np.append(self.sums.reshape(-1, 2).sum(axis=1), np.zeros(SPANS // 2))
            self.width *= 2
        self.sums += np.bincount(positions // self.width, values, SPANS)

    @property
    def total(self) -> float:
        return float(self.sums.sum())

    @property
    def mean(self) -> float:
        return self.total / max(self.count, 1)

    def curve(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The middle and the mean of each span. A short last one joins its neighbour, lest it look wild."""
        spans = max(round(self.count / self.width), 1)
        starts = np.arange(spans) * self.width
        sizes = np.diff(starts, append=max(self.count, 1))
        return starts + sizes / 2, np.add.reduceat(self.sums, np.arange(spans)) / sizes
