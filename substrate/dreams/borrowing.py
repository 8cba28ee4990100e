"""Explains a table by others that are known well: by one with its roles swapped, or by two that are nested.

Each function returns the facts that follow, or None. An explanation is not fitted to the facts that test it,
so a few of them can prove it.
"""

from collections.abc import Sequence
from itertools import permutations, product

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.dreams.kept import ANSWER, LEAD, OPERANDS, Table, keys_of
from reverie.substrate.stream.rows import UNKNOWN

_TESTED_FACTS = 256
_LEAST_AGREEMENT = 0.9
_ODDS_OF_LUCK = 1 << 18  # to one, against so many facts agreeing by chance
_ROLES = (0, 1, ANSWER)


def _is_borne_out(donor: Table, operands: Array, wanted: Array) -> bool:
    """Whether the donor has these answers for these operands, where it has any."""
    found = donor.look_up(operands)
    agreeing, tested = int(np.count_nonzero(found == wanted)), np.count_nonzero(found)
    if agreeing < _LEAST_AGREEMENT * tested or 4 * tested < len(wanted):
        return False
    commonest = int(np.unique(donor.facts[:, ANSWER], return_counts=True)[1].max())
    return bool(len(donor.facts) ** agreeing >= _ODDS_OF_LUCK * commonest**agreeing)


def _inferred(operands: Array, answers: Array) -> Array:
    facts = np.zeros((len(answers), LEAD + 1), np.uint32)
    facts[:, : operands.shape[1]], facts[:, ANSWER] = operands, answers
    known: Array = facts[answers != UNKNOWN]
    return known


def by_swapping(table: Table, donors: Sequence[Table]) -> Array | None:
    """As `a - b = c` holds where `c + b = a` does."""
    facts = table.seen[:_TESTED_FACTS]
    for donor, (first, second, answer) in product(donors, permutations(_ROLES)):
        if _is_borne_out(donor, facts[:, [first, second]], facts[:, answer]):
            swapped = np.zeros_like(donor.facts)
            swapped[:, [first, second, answer]] = donor.facts[:, _ROLES]
            # Where the swap gives two answers, as in dividing by zero, it gives none.
            _, places, counts = np.unique(keys_of(swapped[:, :2]), return_index=True, return_counts=True)
            unambiguous: Array = swapped[places[counts == 1]]
            return unambiguous
    return None


def by_nesting(table: Table, donors: Sequence[Table], max_facts: int) -> Array | None:
    """One table's answer for two of the operands is, with the third, looked up in another or the same."""
    facts = table.seen[:_TESTED_FACTS]
    for inner, (first, second, third) in product(donors, permutations(range(OPERANDS))):
        pairs = np.column_stack([facts[:, third], inner.look_up(facts[:, [first, second]])])
        for outer, side in product(donors if pairs[:, 1].any() else (), (0, 1)):
            if not _is_borne_out(outer, pairs[:, [side, 1 - side]], facts[:, ANSWER]):
                continue
            thirds = np.unique(outer.facts[:, side])
            known = inner.facts[: max_facts // len(thirds)].repeat(len(thirds), axis=0)
            operands = np.empty((len(known), OPERANDS), np.uint32)
            operands[:, [first, second]], operands[:, third] = known[:, :2], np.resize(thirds, len(known))
            pairs = np.column_stack([operands[:, third], known[:, ANSWER]])
            return _inferred(operands, outer.look_up(pairs[:, [side, 1 - side]]))
    return None


def by_identity(table: Table) -> Array:
    """A row or column that always answers with the other operand, as in adding zero, does so throughout."""
    facts, lines = table.seen, [table.facts[:0]]
    for side in 0, 1:
        tokens, numbers, counts = np.unique(facts[:, side], return_inverse=True, return_counts=True)
        echoes = np.bincount(numbers, facts[:, ANSWER] == facts[:, 1 - side])
        others = np.unique(facts[:, 1 - side])
        for token in tokens[(echoes == counts) & (counts >= 3)]:
            pairs = np.column_stack([np.full_like(others, token), others])
            lines.append(_inferred(pairs[:, [side, 1 - side]], others))
    return np.concatenate(lines)
