"""The state of the attribute slots, as kernels see it."""

import numpy as np

from reverie.substrate.compiled import Array, Bundle, layout, reserve
from reverie.substrate.engine.attributes.values import COLUMNS
from reverie.substrate.engine.connections import CONNECTION
from reverie.substrate.engine.model import LEADERS

MAX_ATTRIBUTE_SLOTS = 12  # each costs every occasion some 20 ns
TRIAL = MAX_ATTRIBUTE_SLOTS  # the number of the slot that a dream is adopting

# A slot's form is what it keeps for each context and value:
HABITS = 1  # the token that usually follows, which is learned at a glance and need not be a leader
WEIGHTS = 2  # a connection for each token, which suits mere tendencies
RECENCY_WEIGHTS = 3  # one for each token and how lately the key had it
COUNT_WEIGHTS = 4  # one for each token and how often the key had it of late
FORMS = (HABITS, WEIGHTS, RECENCY_WEIGHTS, COUNT_WEIGHTS)

# A leader's tag is some of its hash, above these. A form ignores those that it does not ask about.
RECENCY_BITS, COUNT_BITS = 0o07, 0o70

# A slot's context is the last 0 to 3 tokens, or one of these.
SET_SO_FAR = 4  # the last token, and the set of all that the key has had
SET_OF_BURST = 5
CONTEXTS = 6

# A slot has up to two terms, and each takes one view of a column:
TERMS = 2
KEPT = 1  # its last value
LATEST = 2  # its value, if the last event gave one
CHANGES = 3  # which of the last events changed it
MAX_RANGES = 32

RATES = (0.06, 0.18, 0.5)  # a strong effect is learned best quickly, and a weak one slowly

TEMPLATE_FIELDS = {
    "form": "i8",  # 0 if the slot is free
    "context": "i8",
    "pace": "i8",  # which of RATES its weights learn at
    "columns": ("i8", TERMS),
    "views": ("i8", TERMS),  # 0 where there is no term
    "ranges": ("i8", TERMS),  # how many a number is cut into; 0 to take each value as a category
}
MAX_LEAD = 7
HABIT = layout(token="u4", check="u2", lead="u1", missed="u1")  # `lead` is as in a running majority vote
HABIT_LEVELS = 2 * (MAX_LEAD + 1)
SLOT = layout(
    **TEMPLATE_FIELDS,
    steady="?",  # its columns seldom change within a key, so it may have a say in steps further ahead
    edges=("u4", (TERMS, MAX_RANGES)),  # the values at which ranges start
    # How far a habit is to be trusted, by its level: the share that it earned, of so many tries.
    earned=("f8", HABIT_LEVELS),
    tries=("f8", HABIT_LEVELS),
    saved_bits="f8",  # of late...
    occasions="f8",  # ...on this many
    summed_bits="f8",  # unused, but format 2 has it
    variance="f8",  # of `saved_bits`, which is partly luck
)

# An occasion is an event of which the cells were in doubt, and whose key had values.
OCCASION = layout(
    key="u8",
    tokens=("u4", LEADERS),
    chances=("f4", LEADERS),
    tags=("u4", LEADERS),
    contexts=("u4", CONTEXTS),
    token="u4",  # the one that came; UNKNOWN if the occasion has been erased
    chance="f4",
)

# The workings of one correction.
CORRECTION = layout(
    tokens=("u4", LEADERS),
    tags=("u4", LEADERS),
    chances=("f8", LEADERS),
    odds=("f8", LEADERS),  # in bits, against the rest, before the weights
    scores=("f8", LEADERS),
    errors=("f8", LEADERS),
    top="f8",  # the highest chance before the correction
    rest="f8",  # the chance of all other tokens...
    scale="f8",  # ...and what each of theirs was multiplied by
    hashes=("u8", TRIAL + 1),
    habitual=("u4", TRIAL + 1),  # the token of each slot's habit...
    shares=("f8", TRIAL + 1),  # ...and what it took; 0 if it has none
    places=("u4", (TRIAL + 1, LEADERS)),
)
COUNTS = layout(
    recorded="i8",  # occasions
    live="i8",  # a bit for each slot that is in use...
    steady="i8",  # ...and for each that is steady
)
POWERS = 256
# What `categories.py` has the kernel watch for in a column.
NAMED_VALUES = 64
CATEGORY = layout(bodies=("u4", NAMED_VALUES), has_many="?", has_news="?")

# For each megabyte of `memory_mb`, and their bounds.
_OCCASIONS, _MAX_OCCASIONS = 128, 1 << 15
_PLACES, _LEAST_PLACES, _MAX_PLACES = 128, 1 << 10, 1 << 16
_SPARE_ROWS = 17  # one is used; the others keep the columns from sharing places in the processor's cache


class AttributeTables(Bundle):
    counts: Array
    slots: Array
    weights: Array  # [slot, place]
    habits: Array  # [slot, place]
    # [live or on trial, last token]: the power to which the vote's own odds are raised, less one.
    # Cells take for news much that an attribute explains, so they must often be believed less.
    powers: Array
    occasions: Array  # a ring of those that were learned, and then a spare row for one that is not
    values: Array  # [column, occasion]
    categories: Array  # by column
    correction: Array
    vocabulary: Array


def new_tables(vocabulary: Array, memory_mb: int) -> AttributeTables:
    occasions = min(_OCCASIONS * memory_mb, _MAX_OCCASIONS)
    places = 1 << min(max(_PLACES * memory_mb, _LEAST_PLACES), _MAX_PLACES).bit_length() - 1
    slots, rows = TRIAL + 1, occasions + _SPARE_ROWS
    return AttributeTables(
        np.zeros(1, COUNTS),
        np.zeros(slots, SLOT),
        reserve(slots * places, CONNECTION).reshape(slots, places),
        reserve(slots * places, HABIT).reshape(slots, places),
        np.zeros((2, POWERS), CONNECTION),
        reserve(occasions + 1, OCCASION),
        reserve(COLUMNS * rows, np.uint32).reshape(COLUMNS, rows),
        np.zeros(COLUMNS, CATEGORY),
        np.zeros(1, CORRECTION),
        vocabulary,
    )
