"""Completes a table of two operands by the rectangle rule, with tokens as opaque symbols.

    a . . b      In the table of a group, however its elements are named, three corners of a rectangle
    .     .      decide the fourth. So rectangles that are whole give rules (a, b, c) → d, and the rules
    c . . d      vote on the gaps. Each pass fills more of the table, and so finds more rules.

Every entry is decided afresh in each pass, which lets the votes overrule wrong facts and early mistakes.
"""

import numpy as np

from reverie.substrate.compiled import Array, Record, inline, kernel, layout, signed

SIDE = 256
BLANK = SIDE - 1  # so there are at most 255 operands on a side, and 255 answers

RULE = layout(check="u1", answer="u1", support="u1", source="u1")  # source: a hash of the entry d
GRID = layout(
    tokens=("u4", (3, SIDE)),  # of its rows, its columns and its answers
    facts=("u1", (SIDE, SIDE)),  # as they were seen
    known=("u1", (SIDE, SIDE)),  # after the last pass
    next=("u1", (SIDE, SIDE)),
)
PROGRESS = layout(
    height="i8",
    width="i8",
    answers="i8",
    rules="i8",  # how much of the table of rules is in use
    passes="i8",
    filling="?",  # the second half of a pass
    cursor="i8",  # within the pass
    agreed="i8",  # rectangles that a rule from another one foretold
    disagreed="i8",
)

_MAX_SHARED = 14  # columns used for a pair of rows: a dense table has far more rectangles than rules
_ENOUGH_VOTES, _MAX_PROBES = 12, 1500


@inline
def _rule(rules: Array, answers: int, a: int, b: int, c: int) -> tuple[int, int]:
    """Where the rule for these corners goes, and what tells it from others that go there."""
    code = (signed(a) * answers + signed(b)) * answers + signed(c)
    return code & (len(rules) - 1), (code >> 15) & 255


@inline
def _note(rules: Array, progress: Record, a: int, b: int, c: int, d: int, source: int) -> None:
    # Equal neighbours come from constant lines, as in multiplying by zero, and decide nothing.
    if a in (b, c) or d in (b, c):
        return
    place, check = _rule(rules, progress.answers, a, b, c)
    rule = rules[place]
    if rule.support == 0 or rule.check != check:
        rule.check, rule.answer, rule.support, rule.source = check, d, 1, source & 255
    elif rule.answer == d:
        progress.agreed += rule.source != source & 255  # an entry cannot vouch for itself
        rule.support = min(rule.support + 1, 255)
    else:
        progress.disagreed += 1
        rule.support -= 1


@kernel
def gather_rules(grids: Array, rules: Array, progresses: Array, shared: Array, budget: int) -> int:
    """Go on through the pairs of rows until the budget is spent. Returns the work done."""
    known, progress, work = grids[0].known, progresses[0], 0
    height, width = progress.height, progress.width
    while progress.cursor < height * height and work < budget:
        top, bottom = divmod(progress.cursor, height)
        progress.cursor += 1
        if top >= bottom:
            continue
        count, column = 0, (7 * top + 13 * bottom) % width
        for _ in range(width):
            column = column + 1 if column + 1 < width else 0
            shared[count] = column
            count += (known[top, column] != BLANK) & (known[bottom, column] != BLANK)
            if count == _MAX_SHARED:
                break
        for left in range(count):
            for right in range(count):
                a, b = known[top, shared[left]], known[top, shared[right]]
                c, d = known[bottom, shared[left]], known[bottom, shared[right]]
                _note(rules, progress, a, b, c, d, 17 * bottom + shared[right])
                _note(rules, progress, c, d, a, b, 17 * top + shared[right])
        work += 2 * width + 16 * count * count
    return work


@inline
def _poll(
    known: Array, rules: Array, progress: Record, row: int, column: int, scratch: Array
) -> tuple[int, int, int, int]:
    """The leading answer for one entry, its votes, all the votes, and the work done."""
    votes, columns = scratch[:SIDE], scratch[SIDE:]
    count = 0
    for other in range(progress.width):
        columns[count] = other
        count += (known[row, other] != BLANK) & (other != column)
    for answer in range(SIDE):
        votes[answer] = 0
    leader, cast, probes, top = BLANK, 0, 0, (5 * row + 11 * column) % progress.height
    for _ in range(progress.height):
        top = top + 1 if top + 1 < progress.height else 0
        b = known[top, column]
        if b == BLANK or top == row:
            continue
        # Few votes from each row, so that one wrong fact cannot carry the poll.
        enough, at = cast + 2, (top + column) % max(count, 1)
        for _ in range(count):
            at = at + 1 if at + 1 < count else 0
            a, c = known[top, columns[at]], known[row, columns[at]]
            probes += 1
            if a != BLANK and a != b and a != c:
                place, check = _rule(rules, progress.answers, a, b, c)
                rule = rules[place]
                if rule.support and rule.check == check:
                    votes[rule.answer] += 1
                    leader = signed(rule.answer) if votes[rule.answer] > votes[leader] else leader
                    cast += 1
                    if cast == enough:
                        break
        if cast >= _ENOUGH_VOTES or probes > _MAX_PROBES:
            break
    return leader, signed(votes[leader]), cast, 3 * progress.width + 5 * probes


@kernel
def fill_gaps(grids: Array, rules: Array, progresses: Array, scratch: Array, budget: int) -> int:
    """Go on through the entries, deciding `next` from `known`. Returns the work done."""
    grid, progress, work = grids[0], progresses[0], 0
    while progress.cursor < progress.height * progress.width and work < budget:
        row, column = divmod(progress.cursor, progress.width)
        progress.cursor += 1
        leader, votes, cast, done = _poll(grid.known, rules, progress, row, column, scratch)
        fact = grid.facts[row, column]
        decided = 2 * votes > cast and (fact == BLANK or votes >= 3)
        grid.next[row, column] = leader if decided else fact
        work += done
    return work


def fill_constant_lines(facts: Array, known: Array) -> None:
    """A row or column whose facts are nearly all alike is taken to be constant."""
    for lines, targets in (facts, known), (facts.T, known.T):
        ordered = np.sort(lines, axis=1)
        seen = (lines != BLANK).sum(axis=1)
        middle = ordered[np.arange(len(lines)), np.minimum(seen // 2, lines.shape[1] - 1)]
        alike = (lines == middle[:, None]).sum(axis=1)
        constant = (seen >= 3) & (alike >= 3) & (5 * alike >= 4 * seen)
        targets[constant] = middle[constant, None]


def fill_mirror_images(facts: Array, known: Array, tokens: Array, least_pairs: int) -> None:
    """If enough pairs of facts show that the operands can be swapped, each entry gives its mirror image."""
    height, width = facts.shape
    _, rows, columns = np.intersect1d(tokens[0, :height], tokens[1, :width], return_indices=True)
    square = np.ix_(rows, columns)
    seen, entries = facts[square], known[square]
    both = np.triu((seen != BLANK) & (seen.T != BLANK), 1)
    if both.sum() >= least_pairs and (seen == seen.T)[both].mean() >= 0.85:
        known[square] = np.where(entries == BLANK, entries.T, entries)
