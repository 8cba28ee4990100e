"""Looks for places where two or three parts of a context decide the next token.

A site is the replayed events that have one common token, its anchor, at one position: all that follow `=`,
say. Facts of several layouts may end alike, so a site of the last position is also narrowed by a second
token. The events that are equally far into their keys are a site too. Tokens are only compared, so any layout
of a fact will do.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.compiled import (
    Array,
    Record,
    flag,
    index,
    inline,
    kernel,
    layout,
    lowest_bit,
    matches,
    routine,
    signed,
)
from reverie.substrate.dreams.kept import CLASH_WEIGHT, LUCK
from reverie.substrate.dreams.rectangles import BLANK
from reverie.substrate.engine.templates import FIRST_HELD, PARTS, token_at
from reverie.substrate.stream.rows import END_ID, START, UNKNOWN, WINDOW

ANCHORS = 48
ANCHOR_LIST = layout(tokens=("u4", ANCHORS))
# Each anchor has its whole site, and its parts with and without a second anchor at each near position.
NEAR = 8
SITES = ANCHORS * 2 * NEAR
BY_LENGTH = -1  # in place of an anchor's position
LEAST_FACTS = 6
# Operands are tested only where, by chance, so many of them would have come again with another answer.
_TESTABLE_CLASHES = 8
_DECISIVE_REPEATS = 12
_SAMPLE, _GLANCE, _PRIME = 2048, 128, 7919
_ANSWER = PARTS  # in a sample, the row after those of the parts
_TABLE = 4 * _SAMPLE
_FIXED_SHARE = 0.9
_SAMPLED_WORK, _CHOSEN_WORK = 500, 4  # for each event
SCRATCH = layout(
    sizes=("i8", ANCHORS),
    members=("u4", (ANCHORS, _SAMPLE)),  # the ages of each anchor's events, newest first
    newest="i8",  # the row of the replay buffer whose age is 0
    chosen=("u4", _SAMPLE),  # the rows of the site in hand
    chosen_size="i8",
    least_fixed="i8",  # tokens that must stand with the operands of a site too small to test
    sample=("u4", (PARTS + 1, _SAMPLE + 16)),  # padded, or its rows would share places in the cache
    distinct=("i8", PARTS + 1),
    plain_facts="i8",  # how few would do if one part decides the answer alone
    stamp="u8",  # entries of the table are live only if they carry it, which saves clearing it
    marks=("u8", _TABLE),
    answers=("u4", _TABLE),
)
_NONE = -1


def choose_anchors(replay: Array, rows: Array) -> Array:
    """The commonest last tokens of these events."""
    tokens, counts = np.unique(replay["window"][rows, 0], return_counts=True)
    common = tokens[np.argsort(-counts, kind="stable")]
    anchors = common[common > END_ID][:ANCHORS]
    return np.concatenate([anchors, np.full(ANCHORS - len(anchors), END_ID)])  # which is in no window


@routine
def _compare(scratch: Record, size: int, parts: tuple[int, int, int], patient: bool) -> tuple[int, int, int]:
    """Of the events that repeat another's tokens in these parts: how many share its answer, and how many do
    not. Last, how many were read, since it gives up when too many differ, unless `patient`."""
    scratch.stamp += GOLDEN
    same = different = 0
    far, middle, near = index(parts[0]), index(parts[1]), index(parts[2])
    for at in range(size):
        hashed = np.uint64(scratch.sample[far, at]) << np.uint64(32) | np.uint64(scratch.sample[near, at])
        hashed = (hashed * GOLDEN + np.uint64(scratch.sample[middle, at])) * GOLDEN
        place = (hashed >> np.uint64(40)) % np.uint64(_TABLE)
        if scratch.marks[place] != hashed ^ scratch.stamp:
            scratch.marks[place], scratch.answers[place] = hashed ^ scratch.stamp, scratch.sample[_ANSWER, at]
        elif scratch.answers[place] == scratch.sample[_ANSWER, at]:
            same += 1
        else:
            different += 1
            if not patient and CLASH_WEIGHT * different > same + LUCK:
                return same, different, at
    return same, different, size


@inline
def _take_sample(replay: Array, scratch: Record, size: int, parts: int) -> bool:
    """Counts each part's distinct tokens too. Returns whether the site may still hold a table."""
    for at in range(size):
        # A part of the site is taken from all over it, as facts may have come in order.
        event = replay[index(scratch.chosen[at * _PRIME % scratch.chosen_size])]
        for part in range(parts):
            scratch.sample[part, at] = 0 if WINDOW <= part < FIRST_HELD else token_at(event, part)
        scratch.sample[_ANSWER, at] = event.token
    scratch.plain_facts = _SAMPLE
    for turn in range(parts + 1):
        part = turn - 1 if turn else _ANSWER
        same, different, _ = _compare(scratch, size, (part, part, part), flag(True))
        scratch.distinct[part] = size - same - different
        if part != _ANSWER and same >= _DECISIVE_REPEATS and CLASH_WEIGHT * different <= same:
            scratch.plain_facts = min(scratch.plain_facts, scratch.distinct[part])
        if 2 * scratch.plain_facts <= LEAST_FACTS or not 2 <= scratch.distinct[_ANSWER] <= BLANK:
            return False
    return True


@routine
def _next_varying(scratch: Record, back: int) -> int:
    while back < WINDOW - 1 and scratch.distinct[back] == 1:
        back += 1
    return min(back, WINDOW - 1)


@inline
def _decides(scratch: Record, size: int, whole: int, far: int, middle: int, near: int, is_rigid: bool) -> int:
    """How many repeats bear out that these parts decide the answer. _NONE if they do not, or if the site has
    too few facts to show it. `size` of its `whole` are in the sample. For two parts, `middle` is `near`."""
    most = max(scratch.distinct[far], scratch.distinct[middle], scratch.distinct[near])
    least = min(scratch.distinct[far], scratch.distinct[middle], scratch.distinct[near])
    entries = (
        scratch.distinct[far] * scratch.distinct[near] * (scratch.distinct[middle] if middle != near else 1)
    )
    if (
        least < 3 - (most >= 8)
        or most > BLANK
        or not (is_rigid or whole * whole >= 2 * _TESTABLE_CLASHES * entries)
    ):
        return _NONE
    same, different, read = _compare(scratch, size, (far, middle, near), flag(False))
    facts = (size - same - different) * whole // size
    is_tested = facts * facts >= 2 * (_TESTABLE_CLASHES + max(CLASH_WEIGHT * different - same, 0)) * entries
    if read < size or size - same - different >= 2 * scratch.plain_facts:
        return _NONE
    if not (is_tested or (is_rigid and CLASH_WEIGHT * different <= same)):
        return _NONE
    return same - CLASH_WEIGHT * different + LUCK


@inline
def _find_operands(scratch: Record, size: int, whole: int, parts: int) -> tuple[int, int, int]:
    first = _next_varying(scratch, signed(0))
    second = _next_varying(scratch, first + 1)
    third = _next_varying(scratch, second + 1)
    # Two operands among nothing but fixed tokens look like facts, however few they are.
    may_be_rigid = third - 2 >= scratch.least_fixed and scratch.distinct[_ANSWER] > 2
    best, best_merit = (_NONE, _NONE, _NONE), -PARTS
    for far in range(parts):
        for near in range(far):
            is_rigid = near == first and far == second and may_be_rigid
            repeats = _decides(scratch, size, whole, far, near, near, is_rigid)
            if repeats != _NONE and repeats - far > best_merit:  # a few repeats may be luck
                best, best_merit = (far, near, near), repeats - far
    if best[0] != _NONE or not first < second < third:
        return best
    is_table = _decides(scratch, size, whole, third, second, first, flag(False)) != _NONE
    return (third, second, first) if is_table else best


@inline
def _row(replay: Array, scratch: Record, age: int) -> int:
    row = scratch.newest - signed(age)
    return index(row + len(replay) * (row < 0))


@inline
def _second_anchor(replay: Array, scratch: Record, members: Array, back: int) -> int:
    """START if some of these events' keys began just there, or else the token that most have, or UNKNOWN."""
    starts = lead = 0
    leader = np.uint32(UNKNOWN)
    for age in members:
        event = replay[_row(replay, scratch, age)]
        starts += event.length == back
        leader = leader if lead else event.window[back]
        lead += 1 if event.window[back] == leader else -1
    return signed(
        START if LEAST_FACTS <= starts < len(members) else leader if lead < len(members) else UNKNOWN
    )


@inline
def _choose(replay: Array, scratch: Record, anchor: int, back: int, with_it: bool) -> int:
    """Take a site in hand, narrowed by a second anchor unless `back` is 0. Returns its size."""
    members, count = scratch.members[anchor][: scratch.sizes[anchor]], 0
    second = _second_anchor(replay, scratch, members, back) if back else UNKNOWN
    for age in members:
        row = scratch.chosen[count] = _row(replay, scratch, age)
        count += (not back or replay[row].window[back] == second) == with_it
    having = count if with_it else len(members) - count
    return count if second == START or 2 * having > len(members) else 0


@kernel
def gather(replay: Array, ages: Array, back: int, anchors: Array, scratches: Array) -> None:
    """Sort events, newest first, by the anchor that they have at this position."""
    scratch = scratches[0]
    for anchor in range(ANCHORS):
        scratch.sizes[anchor] = 0
    for age in ages:
        event = replay[_row(replay, scratch, age)]
        if back == BY_LENGTH:
            anchor = event.length if 0 < event.length < WINDOW else ANCHORS
        else:
            anchor = lowest_bit(matches(anchors[0].tokens, event.window[index(back)]))
        if anchor < ANCHORS and scratch.sizes[anchor] < _SAMPLE:
            scratch.members[anchor, scratch.sizes[anchor]] = age
            scratch.sizes[anchor] += 1


@kernel
def find_site(
    replay: Array, back: int, first_site: int, parts: int, budget: int, scratches: Array
) -> tuple[int, int, int, int, int]:
    """Go through the gathered sites until one has operands, or the budget is spent.

    Returns the next site to try, the work done, and the operands, which are below 0 if there are none.
    """
    scratch, work = scratches[0], 0
    for site in range(first_site, SITES):
        anchor, second, with_it = site // (2 * NEAR), site % NEAR, site // NEAR % 2 == 0
        if scratch.sizes[anchor] < LEAST_FACTS or (back and site % (2 * NEAR)):
            continue
        if work >= budget:
            return site, work, _NONE, _NONE, _NONE
        whole = scratch.chosen_size = _choose(replay, scratch, anchor, second, with_it)
        size = min(whole, _GLANCE)  # most sites fail at a glance
        work += _CHOSEN_WORK * scratch.sizes[anchor]
        while size >= LEAST_FACTS and _take_sample(replay, scratch, size, parts):
            far, middle, near = _find_operands(scratch, size, whole, parts)
            work += _SAMPLED_WORK * size
            if far == _NONE:
                break
            if size == whole:
                return site + 1, work, far, middle, near
            size = min(4 * size, whole)
    return SITES, work, _NONE, _NONE, _NONE


def guards_of(windows: Array, operands: list[int], anchor: int) -> Array:
    """The token that each position of a fact must have, such as its operator; UNKNOWN where any will do."""
    middle = np.sort(windows, axis=0)[len(windows) // 2]
    shares = (windows == middle).mean(axis=0)
    span = max([anchor, *(part for part in operands if part < WINDOW)])
    # Fixed tokens just before a fact are part of it, back to the start of its key.
    while (
        operands[0] < WINDOW
        and span + 1 < WINDOW
        and middle[span] != START
        and shares[span + 1] > _FIXED_SHARE
    ):
        span += 1
    is_guard = (shares > 0.5) & (np.arange(WINDOW) <= span) & ~np.isin(np.arange(WINDOW), operands)
    return np.where(is_guard, middle, UNKNOWN)
