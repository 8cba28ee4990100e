"""Makes the pool smaller, when keys, times or attributes need memory that cells had taken."""

import numpy as np

from reverie.substrate.compiled import give_back
from reverie.substrate.engine.pool import CELL, SETS_AT_ONCE, WAYS, Pool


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
