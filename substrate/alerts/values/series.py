"""The bounded table of series. Each is a numeric attribute of one of a source's tokens, or of all of them."""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, Bundle, index, inline, layout, routine, signed

# What can be wrong with a series: the three shifts, and after them each of a gauge's views.
RISE, FALL, TAIL, FIRST_VIEW = range(4)
SHIFTS = FIRST_VIEW

# What the kernel asks Python to do about a series' episode.
NOTHING, BEGIN, GROW, END, SETTLE = range(5)

SAMPLE_SIZE = 128  # its 85th percentile is then right to about 3 points
RECENT_VALUES = 32  # their median is the level that an alert states
TRAIL_POINTS = 32
KNOWN_VALUES = 32
EPISODES = 12  # of its past: enough to show a daily habit among other trouble
WAYS = 8  # a series may be in any of this many rows, whose subjects fill one cache line

# The more values a series has had, the longer it keeps its row without another.
_HOLD_POSITIONS_PER_VALUE, _MAX_HOLD_POSITIONS = 1000, 100_000

SERIES = layout(
    count="i8",  # of its values
    position="i8",  # of the last one
    clock="f8",  # seconds since the first. It never runs backwards.
    time="f8",  # the stream's, at the last value
    gap="f8",  # before the last value
    key="u8",  # of the last value
    first_key="u8",
    steadiness="f8",  # the share of values that were on a slow beat, and of the same key as the last
    timed="?",
    ready="?",  # it knows what is usual
    rising="?",  # it only rises, as a counter or an id does
    # For each shift: what counts as beyond the usual, and what a value beyond or within it is worth.
    bounds=("f8", SHIFTS),
    far_bounds=("f8", SHIFTS),
    gains=("f8", SHIFTS),
    losses=("f8", SHIFTS),
    # For each shift: the evidence in bits, its limit in this second, and when it was last 0.
    evidence=("f8", SHIFTS),
    ceilings=("f8", SHIFTS),
    doubt_clocks=("f8", SHIFTS),
    doubt_counts=("i8", SHIFTS),
    doubt_positions=("i8", SHIFTS),
    second_end="f8",
    # Its episode: a time in which it is not as usual, whether or not that raises an alert.
    troubled="?",
    announced="?",
    accepted="?",
    cause="i8",
    request="i8",
    began="f8",  # by its clock
    first_count="i8",
    first_position="i8",
    next_growth="i8",
    recovery="f8",  # bits of evidence that a shift is over, or a gauge's readings in a row that were usual
    recovery_ceiling="f8",
    recovery_clock="f8",  # when that was last 0
    recovery_count="i8",
    usual="f8",
    level="f8",
    extreme="f8",  # the value furthest from the usual
    # When it is next asked whether any values still come, and the count when it was last asked.
    due_time="f8",
    due_position="i8",
    asked_count="i8",
    # What is usual.
    until_sample="i8",
    first_sample_count="i8",
    first_sample_clock="f8",
    sampled="i8",
    last_sample="f8",
    rises="f8",  # fading counts of how one sample compared with the one before
    falls="f8",
    crossings="f8",  # the share of values that were across the median from the one before
    low="f8",
    median="f8",
    high="f8",
    readings="i8",  # that its gauge has had
    trail_count="i8",
    episode_count="i8",
    known=("u8", KNOWN_VALUES),  # hashes of recent keys, each with its value
    recent=("f8", RECENT_VALUES),
    trail_clocks=("f8", TRAIL_POINTS),  # at most one value a second, for charts
    trail_values=("f8", TRAIL_POINTS),
    sample=("f8", SAMPLE_SIZE),  # sorted
    past_began=("f8", EPISODES),
    past_seconds=("f8", EPISODES),
    past_usual=("f8", EPISODES),
    past_level=("f8", EPISODES),
    past_outcome=("u1", EPISODES),
)


class SeriesTable(Bundle):
    subjects: Array  # 0 in a free row. Their number is a power of two.
    series: Array
    words: Array  # the same rows as plain words: numba takes seconds to compile a copy of a large record


@inline
def first_way(subject: Hash, rows: int) -> int:
    return int((signed(subject >> np.uint64(8)) * WAYS) & (rows - 1))


@inline
def find_series(table: SeriesTable, subject: Hash, position: int, learn: bool) -> int:
    """Its row, which learning makes if there is room; or else -1."""
    first = first_way(subject, len(table.subjects))
    for row in range(first, first + WAYS):
        if table.subjects[index(row)] == subject:
            return row
    return _claim(table, subject, first, position) if learn else -1


@routine
def _claim(table: SeriesTable, subject: Hash, first: int, position: int) -> int:
    """Series that are in use stay: if too many took turns in the table, none would ever learn anything."""
    chosen, earliest = -1, position
    for row in range(first, first + WAYS):
        if table.subjects[row] == 0:
            chosen = row
            break
        series = table.series[row]
        held_until = series.position + min(series.count * _HOLD_POSITIONS_PER_VALUE, _MAX_HOLD_POSITIONS)
        if held_until < earliest and not series.troubled:
            chosen, earliest = row, held_until
    if chosen >= 0:
        table.subjects[chosen] = subject
        for word in range(table.words.shape[1]):
            table.words[index(chosen), word] = 0
    return chosen
