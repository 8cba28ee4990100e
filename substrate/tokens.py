"""Tokens, and the packed form in which many of them travel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Final, overload

import numpy as np
from numpy.typing import NDArray


class End(Enum):
    """The type of `END`. It is not a string, so no text can equal it."""

    END = "END"

    def __repr__(self) -> str:
        return "END"

    __str__ = __repr__


END: Final = End.END
END_INDEX: Final = -1

Token = str | End


@dataclass(frozen=True, slots=True, eq=False)
class Column(Sequence[Any]):
    """Tokens or keys with each string held once: item `i` is `values[indexes[i]]`, or `END` at `END_INDEX`.

    `observe` takes one wherever it takes a list, and then reads each distinct string only once.
    """

    values: list[str]
    indexes: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.indexes)

    @overload
    def __getitem__(self, at: int) -> Any: ...
    @overload
    def __getitem__(self, at: slice) -> "Column": ...
    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return Column(self.values, self.indexes[at])
        index = self.indexes[at]
        return END if index == END_INDEX else self.values[index]

    def __iter__(self) -> Iterator[Any]:
        return (END if index == END_INDEX else self.values[index] for index in self.indexes.tolist())
