"""Looks for places where two positions decide the next token.

A site is the replayed events that have one common token, its anchor, at one position: all that follow `=`,
say. Tokens are only compared, so any layout of a fact will do.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.compiled import (
    Array,
    Record,
    flag,
    inline,
    kernel,
    layout,
    lowest_bit,
    matches,
    routine,
    signed,
)
from reverie.substrate.dreams.rectangles import BLANK
from reverie.substrate.stream.rows import END_ID, START, UNKNOWN, WINDOW

ANCHORS = 48
LEAST_FACTS = 12
SAMPLE, _GLANCE = 2048, 768
ANCHOR_LIST = layout(tokens=("u4", ANCHORS))
_ANSWER = WINDOW  # in a sample, the row after those of the window's positions
_TABLE = 4 * SAMPLE
SCRATCH = layout(
    sample=("u4", (WINDOW + 1, SAMPLE + 16)),  # padded, or its rows would share places in the cache
    distinct=("i8", WINDOW + 1),
    stamp="u8",  # entries of the table are live only if they carry it, which saves clearing it
    marks=("u8", _TABLE),
    answers=("u4", _TABLE),
)


def choose_anchors(replay: Array, first: int, events: int) -> Array:
    """The commonest tokens of a sample, and the start of a key."""
    picks = np.arange(min(events, 4096)) * 1_000_003 % events  # by a prime, so that no period hides a token
    tokens, counts = np.unique(replay["token"][(first + picks) % len(replay)], return_counts=True)
    common = tokens[np.argsort(-counts, kind="stable")]
    anchors = [*common[common > END_ID][: ANCHORS - 1], START]
    return np.pad(anchors, (0, ANCHORS - len(anchors)), "edge")


@kernel
def mark_anchors(replay: Array, first: int, back: int, anchors: Array, marks: Array) -> None:
    """Note which anchor each event has at this position. ANCHORS or more means none."""
    for at in range(len(marks)):
        event = replay[(first + at) % len(replay)]
        marks[at] = lowest_bit(matches(anchors[0].tokens, event.window[back])) if event.token else ANCHORS


@routine
def _compare(scratches: Array, size: int, one: int, other: int, patient: bool) -> tuple[int, int, int]:
    """Of the events that repeat another's tokens at two positions: how many share its answer, and how many do
    not. Last, how many were read, since it gives up when too many differ, unless `patient`."""
    scratch = scratches[0]
    scratch.stamp += GOLDEN
    same = different = 0
    for at in range(size):
        pair = np.uint64(scratch.sample[one, at]) << np.uint64(32) | np.uint64(scratch.sample[other, at])
        place = ((pair * GOLDEN) >> np.uint64(40)) % np.uint64(_TABLE)
        if scratch.marks[place] != pair ^ scratch.stamp:
            scratch.marks[place], scratch.answers[place] = pair ^ scratch.stamp, scratch.sample[_ANSWER, at]
        elif scratch.answers[place] == scratch.sample[_ANSWER, at]:
            same += 1
        else:
            different += 1
            if not patient and 4 * different > same + 8:
                return same, different, at
    return same, different, size


@inline
def _is_operand(distinct: int, size: int) -> bool:
    """Whether a table this wide is dense enough in the sample to have rectangles."""
    return 3 <= distinct <= BLANK and 4 * size * size >= distinct * distinct * distinct


@routine
def _take_sample(replay: Array, rows: Array, scratch: Record, first: int, stop: int) -> int:
    """Newest first. Returns the work done."""
    for at in range(first, stop):
        event = replay[rows[len(rows) - 1 - at]]
        for back in range(WINDOW):
            scratch.sample[back, at] = event.window[back]
        scratch.sample[_ANSWER, at] = event.token
    return 30 * (stop - first)


@kernel
def find_operands(replay: Array, rows: Array, scratches: Array) -> tuple[int, int, int, int]:
    """The two positions that best decide the answers of these events, or -1; how many repeats bear that out;
    and the work done."""
    scratch, size = scratches[0], min(len(rows), SAMPLE)
    glance, best, best_merit = min(size, _GLANCE), (-1, -1, 0), -(1 << 30)
    work = _take_sample(replay, rows, scratch, signed(0), glance)
    # Most sites fail here, and soonest at the nearest positions.
    for turn in range(WINDOW + 1):
        back = turn - 1 if turn else _ANSWER
        same, different, _ = _compare(scratches, glance, back, back, flag(True))
        scratch.distinct[back] = glance - same - different
        work += 4 * glance
        decides_alone = back != _ANSWER and same >= LEAST_FACTS and 4 * different <= same
        if decides_alone or not 3 <= scratch.distinct[_ANSWER] <= BLANK:
            return -1, -1, 0, work
    work += _take_sample(replay, rows, scratch, glance, size)
    for far in range(WINDOW):
        for near in range(far if _is_operand(scratch.distinct[far], size) else 0):
            if _is_operand(scratch.distinct[near], size):
                same, different, read = _compare(scratches, size, far, near, flag(False))
                work += 50 + 5 * read
                if read == size and same - 4 * different > best_merit:
                    best, best_merit = (far, near, same), same - 4 * different
    return best[0], best[1], best[2], work


def guards_of(windows: Array, far: int, near: int, anchor: int) -> Array:
    """The token that each position of a fact must have, such as its operator; UNKNOWN where any will do.

    Nothing further back than is needed counts, because a prompt may leave it out.
    """
    guards = np.full(WINDOW, UNKNOWN, np.uint32)
    for back in {*range(max(far, anchor) + 1)} - {far, near}:
        column = windows[-256:, back]
        middle = np.sort(column)[len(column) // 2]
        if 2 * (column == middle).sum() > len(column) and (middle > END_ID or back == anchor):
            guards[back] = middle
    return guards


def facts_of(replay: Array, rows: Array, guards: Array, far: int, near: int) -> tuple[Array, Array]:
    """Which of these events have the guards, and their first operands, second operands and answers."""
    windows = replay["window"]
    facts = np.stack([windows[rows, far], windows[rows, near], replay["token"][rows]])
    chosen: Array = facts.min(axis=0) >= END_ID
    for back in np.flatnonzero(guards):
        chosen &= windows[rows, back] == guards[back]
    return chosen, facts[:, chosen]
