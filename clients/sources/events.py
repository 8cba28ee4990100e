"""What every source yields."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.tokens import Column


@dataclass(frozen=True, eq=False)
class Events:
    """A run of events from one file or pipe."""

    source: str  # the file's path, or "-"
    tokens: Column
    keys: Column | None
    lines: NDArray[np.int64]  # where each event starts, counted from 1
    bookmark: bytes = b""  # lets the source carry on after these events
    # The bookmark after the first so many of them, from a source that can tell.
    bookmark_at: Callable[[int], bytes] | None = field(default=None, kw_only=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
