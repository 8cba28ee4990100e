"""The predictions after each token of a batch, kept as arrays until they are read."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.results import Prediction
from reverie.substrate.tokens import Token


class RankedRows(Sequence[list[Prediction]]):
    """Acts as a list of lists. Making those takes longer than predicting does, so it is put off."""

    def __init__(self, count: int, top_k: int) -> None:
        self._numbers, self._chances = np.zeros((count, top_k), np.int64), np.zeros((count, top_k))
        self._tokens: list[Token] = []
        self.top_k, self._filled, self._named = top_k, 0, 0

    def add(self, ids: NDArray[np.int64], chances: NDArray[np.float64]) -> None:
        """The next rows, best first. A chance of 0 means no prediction."""
        rows = slice(self._filled, self._filled + len(ids))
        self._numbers[rows], self._chances[rows], self._filled = ids, chances, rows.stop

    def name(self, token_of: Callable[[int], Token]) -> None:
        """Look up the tokens of the rows added so far. Call it before ids change, and at the end."""
        ids = self._numbers[self._named : self._filled]
        used = np.flatnonzero(np.bincount(ids.ravel()))
        numbers = np.zeros(used.max(initial=0) + 1, np.int64)
        numbers[used] = len(self._tokens) + np.arange(len(used))
        ids[...], self._named = numbers[ids], self._filled
        self._tokens += map(token_of, used.tolist())

    @cached_property
    def _lists(self) -> list[list[Prediction]]:
        return [
            [Prediction(self._tokens[number], chance) for number, chance in zip(*row, strict=True) if chance]
            for row in zip(self._numbers.tolist(), self._chances.tolist(), strict=True)
        ]

    def __len__(self) -> int:
        return len(self._chances)

    def __getitem__(self, at: Any) -> Any:
        return self._lists[at]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | RankedRows) and self._lists == other[:]

    def __add__(self, other: Sequence[list[Prediction]]) -> list[list[Prediction]]:
        return [*self._lists, *other]

    def __repr__(self) -> str:
        return repr(self._lists)
