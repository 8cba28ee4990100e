"""The bounded pool of cells. A template can live in one set of eight; the least worthy of them makes way.

The pool starts small and doubles in place, and `shrinking.py` undoes that.
Which of its set's places a cell has decides nothing.
"""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import (
    Array,
    Bundle,
    give_back,
    index,
    inline,
    layout,
    lowest_bit,
    matches,
    prefetch,
    reserve,
    routine,
    signed,
)

WAYS = 8
WIDTH = 8  # preferences in a cell
FIRST_SETS = 64
SETS_AT_ONCE = 1024  # that numpy works on, so that its copies stay small
_SPLITS = 8
ABSENT = -1

# One cache line.
CELL = layout(
    template="u8",  # the top byte is the cell's kind
    tokens=("u4", WIDTH),  # by falling mass; UNKNOWN where there is none
    masses=("u2", WIDTH),  # discounted counts, in sixteenths
    total="u2",  # of the masses, those in overflow cells too
    escape="u2",  # the mass left for other tokens
    size="u1",  # how many preferences; one more than WIDTH if there are overflow cells
    latest="u1",  # the place of the token that came last; WIDTH if it has none
    run="u1",  # how many times in a row that token has come again
    trace="u1",  # a fingerprint of the whole window at that time
)
SET = layout(tags=("u1", WAYS), worth=("u1", WAYS))  # a tag is a byte of the template, or 0 for a free place
SET_BYTES = SET.itemsize + WAYS * CELL.itemsize
_SIZE = layout(sets="i8", mask="i8", cells="i8", max_sets="i8")


class Pool(Bundle):
    size: Array
    sets: Array
    cells: Array


def new_pool(max_sets: int) -> Pool:
    size = np.array([(FIRST_SETS, FIRST_SETS - 1, 0, max_sets)], _SIZE)
    return Pool(size, reserve(max_sets, SET), reserve(max_sets * WAYS, CELL))


@inline
def set_of(pool: Pool, template: Hash) -> int:
    size = pool.size[0]
    at = signed(template) & size.mask
    # A doubling may be under way, or have run out of room: some sets are not split.
    return int(at if at < size.sets else at & (size.mask >> 1))


@inline
def _tag(template: Hash) -> np.uint8:
    return max(np.uint8(template >> np.uint64(48)), np.uint8(1))


@inline
def locate(pool: Pool, template: Hash) -> int:
    """The cell with this template, or ABSENT."""
    home = set_of(pool, template)
    ways = matches(pool.sets[index(home)].tags, _tag(template))
    while ways:
        at = home * WAYS + lowest_bit(ways)
        if pool.cells[index(at)].template == template:
            return int(at)
        ways &= ways - 1
    return ABSENT


@inline
def _first_way(ways: int, template: Hash) -> int:
    """Start at a way that the template picks, so that cells spread over the processor's cache."""
    start = signed(template >> np.uint64(45)) & 7
    return int((start + lowest_bit((ways * 0x101 | 0x10000) >> start)) & 7)


@inline
def prefetch_cell(pool: Pool, template: Hash) -> None:
    """Fetch where the cell is, or where it would be put."""
    home = set_of(pool, template)
    tags = pool.sets[index(home)].tags
    found, free = matches(tags, _tag(template)), matches(tags, np.uint8(0))
    prefetch(pool.cells[index(home * WAYS + _first_way(found if found else free, template))])


@inline
def _least_worthy(pool: Pool, home: int, newcomer: Hash, spared: int) -> int:
    ways, first = pool.sets[home], home * WAYS
    way, least = 0, 1 << 20
    for other in range(WAYS):
        # Among equals, the newcomer's template picks as if at random.
        rank = signed(ways.worth[other]) << 8 | signed(ways.tags[other] ^ _tag(newcomer))
        if first + other != spared and (
            rank < least
            or (rank == least and pool.cells[first + other].template < pool.cells[first + way].template)
        ):
            way, least = other, rank
    return way


@routine
def claim(pool: Pool, template: Hash, spared: int) -> int:
    """Make an empty cell for an absent template, without evicting the cell at `spared`."""
    home = set_of(pool, template)
    ways = pool.sets[home]
    free = matches(ways.tags, np.uint8(0))
    if free:
        way = _first_way(free, template)
        pool.size[0].cells += 1
    else:
        way = _least_worthy(pool, home, template, spared)
        # Those that stay pay the evicted cell's worth, so that worth earned long ago runs out.
        price = ways.worth[way]
        for other in range(WAYS):
            ways.worth[other] -= min(price, ways.worth[other])
    ways.tags[way], ways.worth[way] = _tag(template), 0
    cell = pool.cells[home * WAYS + way]
    for place in range(WIDTH):
        cell.tokens[place] = cell.masses[place] = 0
    cell.template = template
    cell.total = cell.escape = cell.size = cell.latest = cell.run = cell.trace = 0
    return int(home * WAYS + way)


@inline
def credit(pool: Pool, at: int, amount: int, ceiling: int) -> None:
    worth = pool.sets[index(at >> 3)].worth
    worth[at & 7] = max(signed(worth[at & 7]), min(signed(worth[at & 7]) + amount, ceiling))


@inline
def is_crowded(pool: Pool) -> bool:
    """Or in the middle of doubling. A small pool grows early: it costs little, and spares evictions."""
    size = pool.size[0]
    crowded = size.cells > (2 if size.sets < 8192 else 4) * size.sets
    return bool((crowded or size.sets <= size.mask) and size.sets < size.max_sets)


@routine
def grow(pool: Pool) -> None:
    """Split a few more sets, so that no one token or tick pays for a whole doubling."""
    size = pool.size[0]
    if size.sets > size.mask:
        size.mask = 2 * size.mask + 1
    half = (size.mask + 1) // 2
    first, size.sets = size.sets, min(size.sets + _SPLITS, size.mask + 1, size.max_sets)
    for old in range(first - half, size.sets - half):
        for way in range(WAYS):
            new = set_of(pool, pool.cells[old * WAYS + way].template)
            if pool.sets[old].tags[way] and new != old:
                pool.cells[new * WAYS + way] = pool.cells[old * WAYS + way]
                pool.sets[new].tags[way] = pool.sets[old].tags[way]
                pool.sets[new].worth[way] = pool.sets[old].worth[way]
                pool.sets[old].tags[way] = 0


def shrink(pool: Pool) -> None:
    """Undo splits until it is within `max_sets`. Of each two sets that merge, the worthiest cells stay."""
    size = pool.size[0]
    if size["sets"] <= size["max_sets"]:
        return
    while (stop := int(size["sets"])) > size["max_sets"]:
        half = (int(size["mask"]) + 1) // 2
        first = max(stop - SETS_AT_ONCE, int(size["max_sets"]), half)
        size["cells"] -= _merge(pool, slice(first - half, stop - half), slice(first, stop))
        size["sets"], size["mask"] = first, size["mask"] >> (first == half)
    give_back(pool.cells, int(size["sets"]) * WAYS)


def _merge(pool: Pool, staying: slice, going: slice) -> int:
    """Returns how many cells were lost."""
    whole_cells = pool.cells.view(f"V{CELL.itemsize}").reshape(-1, WAYS)  # numpy would copy field by field
    tables = pool.sets["tags"], pool.sets["worth"], whole_cells
    tags, worth, cells = both = [np.hstack([table[staying], table[going]]) for table in tables]
    # The templates break ties, as places must decide nothing.
    order = np.lexsort((cells.view(CELL)["template"], worth, tags != 0))[:, -WAYS:]
    for table, rows in zip(tables, both, strict=True):
        table[staying] = np.take_along_axis(rows, order, axis=1)
    pool.sets["tags"][going] = 0
    return int(np.count_nonzero(tags) - np.count_nonzero(pool.sets["tags"][staying]))
