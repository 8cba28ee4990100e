"""Merges a topic's partitions by time. Each keeps its own order."""

import math
import time
import zlib
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter

QUIET_SECONDS = 1.0
STALL_SECONDS = 5.0  # a partition that gives nothing for this long holds up the others no more

Held = tuple[int, int, bytes, bytes]  # a message's time in milliseconds, its offset, its value and its key
Due = tuple[int, int, int, bytes, bytes]  # the same, after the number of its partition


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
    sent, _, value, key = message
    return zlib.crc32(b"%d %s %s" % (sent, key or b"", value or b""))


def take_due(partitions: dict[int, Partition], most: int) -> list[Due]:
    """The first messages that no partition can still precede."""
    now, due = time.monotonic(), list[tuple[int, int, int, int, bytes, bytes]]()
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
        partition.last = checksum(partition.held[count - 1])
        del partition.held[:count]
    return [each[1:] for each in due]
