"""Merges a topic's partitions by time. Each keeps its own order."""

import math
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

QUIET_SECONDS = 1.0
STALL_SECONDS = 5.0  # a partition that gives nothing for this long holds up the others no more

# A message's partition, its time in milliseconds, its offset, its value and its key.
Held = tuple[int, int, int, bytes, bytes]


@dataclass
class Partition:
    offset: int  # of the next message to pass on
    last: int | None = None  # the checksum of the one before, which tells if the topic is still the same
    is_checked: bool = True  # if not, that one is being read again
    held: list[Held] = field(default_factory=list)
    heard_at: float = field(default_factory=time.monotonic)
    at_end: bool = False
    is_paused: bool = False

    def was_quiet(self, now: float) -> bool:
        """Since it passed on its last message, and for as long as it takes to make a topic again."""
        has_passed_all = self.at_end and self.is_checked and self.last is not None and not self.held
        return has_passed_all and now - self.heard_at > QUIET_SECONDS


def checksum(message: Held) -> int:
    _, sent, _, value, key = message
    return zlib.crc32(b"%d %s %s" % (sent, key or b"", value or b""))


def take_due(partitions: dict[int, Partition], most: int) -> list[Held]:
    """The first messages that no partition can still precede."""
    now, rising = time.monotonic(), {}
    for number, each in sorted(partitions.items()):
        rising[number] = np.maximum.accumulate(np.fromiter(map(itemgetter(1), each.held), np.int64))
    horizon = min(
        (
            rising[number][-1] if each.held else -math.inf
            for number, each in partitions.items()
            if not each.at_end and (each.held or now - each.heard_at < STALL_SECONDS)
        ),
        default=math.inf,
    )
    ready = {number: times[times <= horizon][:most] for number, times in rising.items()}
    if not (messages := [each for n, times in ready.items() for each in partitions[n].held[: len(times)]]):
        return []
    order = np.argsort(np.concatenate(list(ready.values())), kind="stable")[:most]
    due = list(map(messages.__getitem__, order.tolist()))
    for number, count in Counter(map(itemgetter(0), due)).items():
        partition = partitions[number]
        partition.offset, partition.heard_at = partition.held[count - 1][2] + 1, now
        partition.last = checksum(partition.held[count - 1])
        del partition.held[:count]
    return due
