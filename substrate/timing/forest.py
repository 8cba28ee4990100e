"""Finds the precedents that are most like a key, with a forest of randomised trees.

There is a forest for each token, and for each rough length of the wait since. Each tree takes a random part
of the precedents that waited so long. It splits them by the feature that best tells their answers apart, for
as long as one clearly does. A key's neighbours are the precedents that share its leaves. With no evidence
there are no splits, so a forecast is then the token's plain percentiles.

A forest is planted, and a node split, only when a key first comes to it. All dice follow from the precedents,
so it does not matter in which order keys come, or how often the grove is cleared.
"""

import itertools
import math

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    bits_float,
    float_bits,
    index,
    inline,
    layout,
    real,
    routine,
    signed,
)
from reverie.substrate.timing.situations import BITS, CATEGORY, CODES, FEATURES, UNUSED

_TREES = 16
_TREE_SHARE, _LEAST_TREE_ROWS, _MAX_TREE_ROWS = 0.6, 24, 2048  # of a forest's precedents, that one tree takes
_POOL_TREES, _MAX_POOL = 3, 8192  # a forest's trees draw on about this many trees' worth of precedents
_LEAF_ROWS, _LEAF_SAMPLE = 6, 128  # a leaf has at least the first, and at most the second are weighed
_TRIED_ROWS, _TRIES = 768, 4  # a split is chosen on this many rows, from this many tries at each feature
_LEAST_WAITERS = 3  # with fewer that waited as long, a key is beyond all experience
_BANDS, _FIRST_BAND = 22, 1023 - 12  # of waits: each is four times as long as the last, from 2^-10 s on
ANY_WAIT = 1e-9
_TARGET_RANGE = _NO_TARGET = 1024
_YOUNG_SHARE = 0.8  # a row is young until it is older than this quantile of the times
_CAPPED_SHARE = 0.97  # the longest times pull a split no more than this quantile does
_QUESTION_NUMBERS = itertools.count()
_TREE_WEIGHT = 1 << 24  # weights are whole numbers, which are quick to sum

_ANSWER = {
    "seconds": "f4",  # until what is asked about: infinite if that never came
    "wait": "f4",  # until its key's next event came, or NaN
    "weight": "f4",
    "age": "f4",  # seconds since it came
    "place": "u4",  # in the ring
    "target": "u4",  # what splits should tell apart: a label, or else a number that follows from the seconds
    "pending": "?",  # its key is still waiting for its next event, and both times are those so far
}
ANSWER = layout(**_ANSWER, lot="u4")  # a tree takes all of a lot, or none
_POOLED = layout(**_ANSWER, answer="u4")
_QUESTION = layout(
    number="i8",  # no other question of the grove has it
    labelled="?",
    evidence="f8",  # a split must gain this many times what chance would
)
ASKED = layout(token="i8", waited="f8", codes=CODES)  # the token is its number in the question, or -1
_FOREST = layout(owner="i8", first="i4", stop="i4", root="i4", trees="i4")  # its range is one of the pool
_NODE = layout(dice="u8", first="i4", stop="i4", child="i4", feature="u2", mask="u2", low="u2", width="u2")
_UNGROWN, _LEAF = 0, -1
_MAX_NEW_NODES = 2 * _TREES * _MAX_POOL // _LEAF_ROWS
_STATE = layout(
    forests="i8",
    pool="i8",
    members="i8",
    nodes="i8",
    errors=("i4", _TRIED_ROWS),
    columns=("u2", FEATURES * _TRIED_ROWS),
)


class Grove(Bundle):
    """Room for forests. It is cleared when it is full."""

    state: Array
    ring: Array
    forests: Array
    pool: Array
    members: Array  # of trees, as places in their forest's part of the pool
    nodes: Array
    weights: Array  # by the same places: of the neighbours of the key that was last weighed


class Question(Bundle):
    head: Array
    kinds: Array  # of the features
    answers: Array  # in order of token, and then of seconds
    bounds: Array  # the answers of token `i` start at `bounds[i]`
    planted: Array  # [token, band]: where its forest was put in the grove


def new_grove(ring: Array) -> Grove:
    rows = 2 * len(ring) + _MAX_POOL
    return Grove(
        np.zeros(1, _STATE),
        ring,
        np.empty(rows // 8, _FOREST),
        np.empty(rows, _POOLED),
        np.empty(_TREES * (len(ring) + _MAX_POOL), np.uint16),
        np.empty(len(ring) + _MAX_NEW_NODES, _NODE),
        np.zeros(_MAX_POOL, np.int32),
    )


def new_question(
    kinds: Array, answers: Array, bounds: Array, evidence: float, labelled: bool = False
) -> Question:
    head = np.array([(next(_QUESTION_NUMBERS), labelled, evidence)], _QUESTION)
    return Question(head, kinds, answers, bounds, np.zeros((len(bounds), _BANDS), np.int32))


def owners(bounds: Array) -> Array:
    """The number of each answer's token."""
    return np.arange(len(bounds) - 1).repeat(np.diff(bounds))


@inline
def _below(dice: Hash, count: int) -> int:
    return (signed(dice >> index(32)) * count) >> 32


@inline
def _is_drawn(dice: Hash, chance: float) -> bool:
    return bool(signed(mix(dice) >> index(40)) < chance * (1 << 24))


@inline
def _has_waited(row: Record, waited: float) -> bool:
    return not (waited > 0 and row.wait < waited)


@inline
def _add_node(grove: Grove, first: int, stop: int, dice: Hash) -> None:
    node = grove.nodes[grove.state[0].nodes]
    node.first, node.stop, node.child, node.dice = first, stop, _UNGROWN, dice
    grove.state[0].nodes += 1


@inline
def _set_targets(pool: Array) -> None:
    """Partly the rank, which tells short times apart, and partly the size, for long ones.

    A young row can only show a short time. It gets no target, or whatever is new would seem quick.
    """
    finite, rank = len(pool), 0
    while finite and pool[finite - 1].seconds == math.inf:
        finite -= 1
    cap = pool[int(_CAPPED_SHARE * finite)].seconds
    oldest = 0.0
    for at in range(len(pool)):
        oldest = max(oldest, pool[at].age)
    young = min(pool[int(_YOUNG_SHARE * finite)].seconds, oldest / 2)
    for at in range(len(pool)):
        seconds = pool[at].seconds
        rank = at if at and seconds > pool[at - 1].seconds else rank
        size = min(seconds / cap, 1.0) if seconds > 0 else 0.0
        pool[at].target = (_TARGET_RANGE - 1) * ((rank / len(pool) + size) / 3 if at < finite else 1.0)
        if pool[at].age < young:
            pool[at].target = _NO_TARGET


@routine
def _plant(grove: Grove, question: Question, token: int, waited: float, forest: Record) -> None:
    """Heavier answers are taken more often. Only what that cannot make up for stays as their weight."""
    state, answers, count, total = grove.state[0], question.answers, 0, 0.0
    for at in range(question.bounds[token], question.bounds[token + 1]):
        if _has_waited(answers[index(at)], waited):
            count, total = count + 1, total + answers[index(at)].weight
    forest.trees = _TREES if count >= 2 * _LEAF_ROWS else 1
    scale = min(max(_TREE_SHARE * count, _LEAST_TREE_ROWS), _MAX_TREE_ROWS) / total
    forest.first, forest.root, pool, count = state.pool, state.nodes, grove.pool[state.pool :], 0
    for at in range(question.bounds[token], question.bounds[token + 1]):
        given, row = answers[index(at)], pool[index(count)]
        if _has_waited(given, waited) and _is_drawn(index(at), _POOL_TREES * scale * given.weight):
            row.seconds, row.wait, row.place, row.target = (
                given.seconds,
                given.wait,
                given.place,
                given.target,
            )
            row.age, row.pending, row.answer = given.age, given.pending, at
            row.weight = max(scale * given.weight, 1 / _POOL_TREES)
            count += count < _MAX_POOL - 1
    forest.stop = state.pool = state.pool + count
    if not question.head[0].labelled:
        _set_targets(pool[:count])
    for tree in range(forest.trees):
        first, dice = state.members, mix(index(pool[0].place) + index(tree + 1) * GOLDEN)
        for at in range(count):
            grove.members[index(state.members)] = at
            lot = index(answers[pool[index(at)].answer].lot)
            state.members += (forest.trees == 1) | _is_drawn(dice + lot, real(pool[index(at)].weight))
        _add_node(grove, first, state.members, dice)
    for at in range(count if forest.trees > 1 else 0):
        pool[index(at)].weight = max(pool[index(at)].weight, 1.0)


@routine
def _forest_for(grove: Grove, question: Question, token: int, waited: float) -> int:
    state = grove.state[0]
    band = min(max((float_bits(waited) >> 52) - _FIRST_BAND, 0) // 2, _BANDS - 1)
    owner, at = (question.head[0].number << 32) + token * _BANDS + band, signed(question.planted[token, band])
    is_there = at < state.forests and grove.forests[at].owner == owner
    is_full = state.pool + _MAX_POOL > len(grove.pool) or state.members + _TREES * _MAX_POOL > len(
        grove.members
    )
    if state.nodes + _MAX_NEW_NODES > len(grove.nodes) or (
        not is_there and (is_full or state.forests == len(grove.forests))
    ):
        state.forests = state.pool = state.members = state.nodes = 0
        is_there = False
    if not is_there:
        at = question.planted[token, band] = state.forests
        state.forests += 1
        grove.forests[at].owner = owner
        _plant(
            grove,
            question,
            token,
            bits_float((_FIRST_BAND + 2 * band) << 52) if band else 0.0,
            grove.forests[at],
        )
    return at


@inline
def _passes(code: int, mask: int, low: int, width: int) -> bool:
    return bool(np.uint16((code & mask) - low) <= np.uint16(width))


@inline
def _take_sample(grove: Grove, question: Question, pool: Array, node: Record) -> tuple[int, float]:
    """Copy some of a node's codes, and its targets less their mean. Returns their number and variance."""
    state, size = grove.state[0], node.stop - node.first
    tried, count, total, squares = min(size, _TRIED_ROWS), 0, 0, 0.0
    for at in range(tried):
        row = pool[grove.members[index(node.first + (at if tried == size else at * size // _TRIED_ROWS))]]
        target, codes = signed(row.target), grove.ring[row.place].codes
        if question.head[0].labelled:  # each node sets the labels in another order
            target = _below(mix(node.dice + index(target)), _TARGET_RANGE)
        if target != _NO_TARGET:
            for feature in range(len(question.kinds)):
                state.columns[index(feature * _TRIED_ROWS + count)] = codes[feature]
            state.errors[index(count)], count, total = target, count + 1, total + target
    if count < 2 * _LEAF_ROWS:
        return 0, 0.0
    mean = (total + count // 2) // count
    for at in range(count):
        state.errors[index(at)] -= mean
        squares += state.errors[index(at)] ** 2
    return count, squares / count - (total / count - mean) ** 2


@inline
def _try_test(column: Array, errors: Array, mask: int, low: int, width: int) -> tuple[int, int]:
    """How many rows pass, and the sum of their errors."""
    passed = total = np.int32(0)
    for at in range(len(column)):
        passes = np.int32(_passes(column[at], mask, low, width))
        passed, total = np.int32(passed + passes), np.int32(total + (errors[at] & -passes))
    return signed(passed), signed(total)


@inline
def _odd_row(errors: Array, dice: Hash, draws: int) -> int:
    """The furthest from the mean of a few. That is how a rare value that matters gets tried."""
    chosen = _below(dice, len(errors))
    for draw in range(1, draws):
        other = _below(mix(dice + index(draw)), len(errors))
        chosen = other if abs(errors[index(other)]) > abs(errors[index(chosen)]) else chosen
    return chosen


@inline
def _choose_test(grove: Grove, question: Question, pool: Array, node: Record) -> bool:
    state, (count, variance) = grove.state[0], _take_sample(grove, question, pool, node)
    best, found, dice, errors = (
        question.head[0].evidence * variance + 1,
        False,
        node.dice,
        state.errors[:count],
    )
    whole = errors.sum()
    for feature in range(len(question.kinds)):
        kind, column = question.kinds[feature], state.columns[feature * _TRIED_ROWS :][:count]
        varying = np.uint16(0)
        for at in range(count):
            varying = np.uint16(varying | (column[at] ^ column[0]))
        for attempt in range(_TRIES if varying and kind != UNUSED else 0):
            dice = mix(dice + GOLDEN)
            value = signed(column[index(_odd_row(errors, dice, 1 + attempt * attempt))])
            mask, low, width = 0xFFFF, value * (kind == CATEGORY), value * (kind != CATEGORY)
            if kind == BITS:
                later = signed(varying) >> _below(dice, 16) << _below(dice, 16) or signed(varying)
                mask, width = later & -later, 0
            passed, total = _try_test(column, errors, mask, low, width)
            if _LEAF_ROWS <= passed <= count - _LEAF_ROWS:
                gain = float(total * count - whole * passed) ** 2 / (count * passed * (count - passed))
                if gain > best:
                    best, found = gain, True
                    node.feature, node.mask, node.low, node.width = feature, mask, low, width
    return found


@routine
def _grow(grove: Grove, question: Question, pool: Array, node: Record) -> None:
    node.child = _LEAF
    if node.stop - node.first < 2 * _LEAF_ROWS or not _choose_test(grove, question, pool, node):
        return
    members, middle = grove.members, signed(node.first)
    for at in range(node.first, node.stop):
        member = members[index(at)]
        members[index(at)], members[index(middle)] = members[index(middle)], member
        middle += _passes(grove.ring[pool[member].place].codes[node.feature], node.mask, node.low, node.width)
    node.child = grove.state[0].nodes
    _add_node(grove, signed(node.first), middle, mix(node.dice + index(1)))
    _add_node(grove, middle, signed(node.stop), mix(node.dice + index(2)))


@inline
def _enough_waited(rows: Array, members: Array, waited: float, enough: int) -> bool:
    for at in range(len(members)):
        enough -= _has_waited(rows[members[at]], waited)
        if not enough:
            break
    return enough <= 0


@inline
def _is_beyond(answers: Array, waited: float) -> bool:
    wanted = min(_LEAST_WAITERS, len(answers))
    for at in range(len(answers) - 1, -1, -1):
        wanted -= _has_waited(answers[at], waited)
        if not wanted:
            return False
    return True


@inline
def _add_neighbours(grove: Grove, pool: Array, node: Record, waited: float, tree: int) -> int:
    """Each tree shares out the same weight, over an even sample of a large leaf. Returns its rounded sum.

    Any other node is taken whole, as its members' order changes whenever a key makes a node below it split.
    """
    members = grove.members[node.first : node.stop]
    step = 1 + len(members) // _LEAF_SAMPLE if node.child == _LEAF else 1
    while step > 1 and not _enough_waited(pool, members[tree % step :: step], waited, _LEAF_SAMPLE // 4):
        step //= 2
    whole, total = 0.0, 0
    for at in range(tree % step, len(members), step):
        row = pool[members[index(at)]]
        whole += row.weight * np.float32(_has_waited(row, waited))
    scale = _TREE_WEIGHT / whole if whole else 0.0
    for at in range(tree % step, len(members), step):
        row = pool[members[index(at)]]
        weight = int(row.weight * scale) * _has_waited(row, waited)
        grove.weights[members[index(at)]] += weight
        total += weight
    return total


@routine
def weigh(grove: Grove, question: Question, key: Record, waited: float) -> tuple[int, int, int, bool]:
    """Set the weights of a key's neighbours, who waited at least as long as it has.

    Returns their forest's range of the pool, the sum of the weights, and whether the key has waited longer
    than nearly all precedents. Then any wait will do.
    """
    token, codes = key.token, key.codes
    answers, total = question.answers[question.bounds[token] : question.bounds[token + 1]], 0
    beyond = _is_beyond(answers, waited)
    if beyond:
        waited = 0.0 if _is_beyond(answers, ANY_WAIT) else ANY_WAIT
    forest = grove.forests[_forest_for(grove, question, token, waited)]
    pool = grove.pool[forest.first : forest.stop]
    grove.weights[: len(pool)] = 0
    for tree in range(forest.trees):
        node = grove.nodes[index(forest.root + tree)]
        while True:
            if node.child == _UNGROWN:
                _grow(grove, question, pool, node)
            if node.child == _LEAF:
                break
            fails = not _passes(codes[node.feature], node.mask, node.low, node.width)
            child = grove.nodes[index(node.child + fails)]
            if waited and not _enough_waited(
                pool, grove.members[child.first : child.stop], waited, _LEAF_ROWS
            ):
                break
            node = child
        total += _add_neighbours(grove, pool, node, waited, tree)
    if not total:  # no tree took one of the few
        beyond, total = True, len(pool)
        grove.weights[: len(pool)] = 1
    return signed(forest.first), signed(forest.stop), total, beyond
