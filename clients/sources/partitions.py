"""Merges a topic's partitions by time. Each keeps its own order."""

import math
import time
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter

STALL_SECONDS = 5.0  # a partition that gives nothing for this long holds up the others no more

Held = tuple[int, int, bytes]  # a message's time in milliseconds, its offset and its body
Due = tuple[int, int, int, bytes]  # the same, after the number of its partition


@dataclass
class Partition:
    offset: int  # of the next message to pass on
    held: list[Held] = field(default_factory=list)
    heard_at: float = field(default_factory=time.monotonic)
    at_end: bool = False
    is_paused: bool = False


def take_due(partitions: dict[int, Partition], most: int) -> list[Due]:
    """The first messages that no partition can still precede."""
    now, due = time.monotonic(), list[tuple[int, int, int, int, bytes]]()
    behind = [
        each
        for each in partitions.values()
        if not each.at_end and (each.held or now - each.heard_at < STALL_SECONDS)
    ]
    horizon = min((max(each.held)[0] if each.held else -math.inf for each in behind), default=math.inf)
    for number, partition in partitions.items():
        rising = list(accumulate(map(itemgetter(0), partition.held), max))
        ready = zip(rising[: bisect_right(rising, horizon)], partition.held, strict=False)
        due += ((order, number, *each) for order, each in ready)
    due.sort()
    del due[most:]
    for number, count in Counter(map(itemgetter(1), due)).items():
        partition = partitions[number]
        partition.offset, partition.heard_at = partition.held[count - 1][1] + 1, now
        del partition.held[:count]
    return [each[1:] for each in due]
