"""Completes a table whose rows and columns fall into a few groups, where each pair of groups has one answer.

Each row in turn is taken out and put back into a group at random, the likelier the better it fits, and then
each column. (This is Gibbs sampling of an infinite relational model.) Of the groupings that it meets, the one
that describes the facts in the fewest bits wins. It is trusted only if it saves a fair share of them.
"""

import numpy as np

from reverie.substrate.arithmetic import exp2_closely, log2, mix
from reverie.substrate.compiled import Array, Record, index, inline, kernel, layout, real, routine, signed
from reverie.substrate.dreams.rectangles import BLANK, SIDE

GROUPS, MAX_ANSWERS = 16, 64
_SWEEPS_PER_START = 24  # a start may settle on a poor grouping, so there are several
SWEEPS = 3 * _SWEEPS_PER_START
_PRIOR = 0.25  # what all answers together weigh in a block that has no facts
# Groups must save a share of the bits that the facts take without them, and so many more.
_LEAST_SAVING, _LUCKY_BITS = 0.1, 20.0
_LEAST_FACTS_PER_LINE, _LEAST_GAIN = 2, 0.1
# The share of facts that must have their block's answer: in that block, and in all.
_PURITY, _LEAST_AGREEMENT = 0.7, 0.9

GROUPING = layout(
    sweeps="i8",
    plain_bits="f8",  # with no groups
    fewest_bits="f8",
    groups=("u1", (2, SIDE)),  # of the rows, and of the columns
    best=("u1", (2, SIDE)),
)
SCRATCH = layout(
    counts=("i4", (GROUPS, GROUPS, MAX_ANSWERS + 1)),  # of each block's answers, and last their sum
    sizes=("i4", (2, GROUPS)),
    bits=("f8", GROUPS),
    # The facts of the line in hand: the groups of the lines that cross it there, and their answers.
    facts="i8",
    crossing=("u1", SIDE),
    answers=("u1", SIDE),
    prior="f8",  # of one answer
)


def may_have_groups(facts: Array, answers: int) -> bool:
    """Like rows would repeat their answers in a column."""
    if np.count_nonzero(facts != BLANK) < _LEAST_FACTS_PER_LINE * sum(facts.shape):
        return False
    ordered = np.sort(facts, axis=0)
    return answers <= MAX_ANSWERS and bool(((ordered[1:] == ordered[:-1]) & (ordered[1:] != BLANK)).any())


@routine
def _take_line(facts: Array, groups: Array, scratch: Record, side: int, line: int) -> None:
    scratch.facts = 0
    for other in range(facts.shape[1 - side]):
        answer = facts[other, line] if side else facts[line, other]
        if answer != BLANK:
            scratch.crossing[scratch.facts], scratch.answers[scratch.facts] = groups[1 - side, other], answer
            scratch.facts += 1


@routine
def _move(scratch: Record, side: int, group: int, step: int) -> float:
    """Add the line in hand to a group, and return the bits that it takes there. A step of -1 takes it out."""
    chance, bits = 1.0, 0.0
    for at in range(scratch.facts):
        theirs, answer = index(scratch.crossing[at]), index(scratch.answers[at])
        row, column = (theirs, index(group)) if side else (index(group), theirs)
        if step > 0:
            chance *= scratch.counts[row, column, answer] + scratch.prior
            chance /= scratch.counts[row, column, MAX_ANSWERS] + _PRIOR
            if chance < 1e-100:
                chance, bits = 1.0, bits - log2(chance)
        scratch.counts[row, column, answer] += step
        scratch.counts[row, column, MAX_ANSWERS] += step
    return bits - log2(chance)


@routine
def _count(facts: Array, groups: Array, scratch: Record) -> float:
    """Count all blocks afresh. Returns the bits that the groups and the facts take."""
    for row in range(GROUPS):
        scratch.sizes[0, row] = scratch.sizes[1, row] = 0
        for column in range(GROUPS):
            for answer in range(MAX_ANSWERS + 1):
                scratch.counts[row, column, answer] = 0
    bits = 0.0
    for side in range(2):
        for line in range(facts.shape[side]):
            group = signed(groups[side, line])
            bits += log2((line + 1.0) / max(scratch.sizes[side, group], 1))
            scratch.sizes[side, group] += 1
            if side == 0:
                _take_line(facts, groups, scratch, side, line)
                bits += _move(scratch, side, group, signed(1))
    return bits


@inline
def _dice(sweeps: int, side: int, line: int) -> float:
    return real(mix(np.uint64((2 * sweeps + side + 1) * SIDE + line)) >> np.uint64(11)) * 2.0**-53


@inline
def _choose_group(scratch: Record, side: int, dice: float) -> int:
    least, has_new = 1e300, False
    for group in range(GROUPS):
        size, scratch.bits[group] = scratch.sizes[side, group], 1e300
        if size or not has_new:  # all empty groups are alike
            has_new |= size == 0
            scratch.bits[group] = _move(scratch, side, group, signed(1)) - log2(max(size, 1.0))
            _move(scratch, side, group, signed(-1))
            least = min(least, scratch.bits[group])
    total, chosen = 0.0, 0
    for group in range(GROUPS):
        total += exp2_closely(least - scratch.bits[group])
    left = dice * total
    for group in range(GROUPS):
        chosen = group if left >= 0.0 and scratch.bits[group] < 1e300 else chosen
        left -= exp2_closely(least - scratch.bits[group])
    return chosen


@kernel
def sweep(facts: Array, answers: int, groupings: Array, scratches: Array) -> None:
    """Give each row and column one chance to move."""
    grouping, scratch = groupings[0], scratches[0]
    groups, scratch.prior = grouping.groups, _PRIOR / answers
    if grouping.sweeps == 0:
        grouping.fewest_bits = _count(facts, groups, scratch)
        evenly = scratch.counts[0, 0, MAX_ANSWERS] * log2(real(answers))
        grouping.plain_bits = min(grouping.fewest_bits, evenly)
    for side in range(2 if grouping.sweeps % _SWEEPS_PER_START == 0 else 0):
        for line in range(SIDE):
            groups[side, line] = int(GROUPS * _dice(SWEEPS + grouping.sweeps, side, line))
    _count(facts, groups, scratch)
    for side in range(2):
        for line in range(facts.shape[side]):
            _take_line(facts, groups, scratch, side, line)
            _move(scratch, side, signed(groups[side, line]), signed(-1))
            scratch.sizes[side, groups[side, line]] -= 1
            group = groups[side, line] = _choose_group(scratch, side, _dice(grouping.sweeps, side, line))
            _move(scratch, side, group, signed(1))
            scratch.sizes[side, group] += 1
    bits = _count(facts, groups, scratch)
    if bits < grouping.fewest_bits:
        grouping.fewest_bits = bits
        for line in range(SIDE):
            grouping.best[0, line], grouping.best[1, line] = groups[0, line], groups[1, line]
    grouping.sweeps += 1


def share_of_one_operand(facts: Array) -> float:
    """The share of the facts that have their row's commonest answer, or their column's if that is more."""
    seen = facts != BLANK
    counts = (np.bincount(lines * SIDE + facts[seen], minlength=SIDE * SIDE) for lines in np.nonzero(seen))
    return float(max(each.reshape(SIDE, SIDE).max(axis=1).sum() for each in counts) / seen.sum())


def fill_blocks(facts: Array, known: Array, grouping: Record) -> bool:
    """Fill each gap with its block's answer. Returns whether the groups explain the table."""
    if not grouping["fewest_bits"] < (1 - _LEAST_SAVING) * grouping["plain_bits"] - _LUCKY_BITS:
        return False
    rows, columns = grouping["best"][0, : facts.shape[0]], grouping["best"][1, : facts.shape[1]]
    blocks, seen = rows[:, None].astype(np.int64) * GROUPS + columns, facts != BLANK
    counts = np.bincount((blocks * MAX_ANSWERS + facts)[seen], minlength=GROUPS * GROUPS * MAX_ANSWERS)
    counts = counts.reshape(-1, MAX_ANSWERS)
    is_pure = counts.max(axis=1) > np.maximum(_PURITY * counts.sum(axis=1), 1)
    agreeing, total = counts.max(axis=1).sum(), counts.sum()
    if agreeing < _LEAST_AGREEMENT * total:
        return False
    # If one operand does nearly as well alone, then the other's groups are luck, and a skip slot will do.
    if share_of_one_operand(facts) > agreeing / total - _LEAST_GAIN:
        return False
    known[:] = np.where(seen | ~is_pure[blocks], facts, counts.argmax(axis=1)[blocks])
    return True
