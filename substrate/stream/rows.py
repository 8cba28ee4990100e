"""An event is one token together with the context that it came in. It is all that a learner sees."""

import numpy as np

from reverie.substrate.compiled import Array, layout

# Token ids. The vocabulary numbers real tokens after these three.
UNKNOWN = 0  # never learned, or dropped since
START = 1  # fills a window back from the start of its key
END_ID = 2
FIRST_ID = 3

WINDOW = 16
EXPECTED = 3
# Dreams may learn a few sets of tokens. A key holds its latest few of each, however far back they came.
SETS, SET_DEPTH = 2, 4
HELD = SETS * SET_DEPTH

CONTEXT = {
    "window": ("u4", WINDOW),  # the key's last tokens, most recent first
    "held": ("u4", HELD),  # set by set, most recent first; UNKNOWN where the key has had none
    "counts": "u8",  # a hash of how often the key has had each token
    "members": "u8",  # a hash of the set of its tokens
    "length": "i8",  # how many it has had; -1 if its start is not known
}

# What an alert says about one token.
STEP_FIELDS = {
    "token": "u4",
    "surprise": "f4",
    "expected": ("u4", EXPECTED),  # the likeliest tokens, padded with UNKNOWN; needed only after a miss
    "chances": ("f4", EXPECTED),
}

# What kind of key an event has.
_KEY_FLAGS = {
    "own_stream": "?",  # it is no case but a whole log: the key equals its source, or is the empty key
    "resumed": "?",  # it came back after making room for others, so its start is lost and it gets no verdict
}

EVENT = layout(
    **CONTEXT,
    key="u8",  # a hash, so that replay holds no key's text
    text="u8",  # the token's hash, which it has even if it is UNKNOWN
    **STEP_FIELDS,
    key_row="u4",
    sure="?",  # the learner had no doubt, before it saw the token
    hit="?",
    novel="?",
    fresh="?",
    **_KEY_FLAGS,
)

# What the replay buffer keeps of an event.
REPLAYED = layout(**CONTEXT, key="u8", token="u4", surprise="f4", sure="?")

KEY = layout(
    **CONTEXT,
    seen=("u8", 4),  # a Bloom filter of its tokens, behind `members`
    last_position="i8",
    # For the verdict: its most surprising step so far, where that was, and where its last line was.
    **STEP_FIELDS,
    text="u8",
    source="u8",
    line="i8",
    last_source="u8",
    last_line="i8",
    **_KEY_FLAGS,
    # How its last event was observed. An END that is made for it is observed likewise.
    unlearned="?",
    normal="?",
)

SLICE_ROWS = 1024  # copied at a time, so that no table is copied whole


def renumber_ids(ids: Array, new_ids: Array) -> None:
    """A slice at a time, as numpy makes copies three times as large, and the allocator keeps them."""
    for start in range(0, len(ids), SLICE_ROWS):
        ids[start : start + SLICE_ROWS] = new_ids.take(ids[start : start + SLICE_ROWS])


def move_down(table: Array, kept: Array) -> None:
    """Move some rows, which must rise, to the front, and clear the rest. Likewise a slice at a time."""
    rows = bytes_of(table)
    for start in range(0, len(kept), SLICE_ROWS):
        moved = rows.take(kept[start : start + SLICE_ROWS], axis=0)
        rows[start : start + len(moved)] = moved
    rows[len(kept) :] = 0


def renumber_rows(table: Array, new_ids: Array) -> None:
    """For a table that has a row for each token id."""
    move_down(table[: len(new_ids)], np.append(UNKNOWN, np.flatnonzero(new_ids)))


def bytes_of(table: Array) -> Array:
    """numpy would otherwise go field by field."""
    return table.view(np.uint8).reshape(len(table), table.itemsize)
