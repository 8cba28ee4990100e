"""The tables of the timing part, each within its share of memory."""

import numpy as np

from reverie.substrate.compiled import Array, Bundle, layout, reserve
from reverie.substrate.timing.estimator import ESTIMATOR, ROW_LABEL, WORKINGS, Weights
from reverie.substrate.timing.features import MAX_NAMED_FEATURES, NAMED_FEATURE, SITUATION
from reverie.substrate.timing.lanes import LANES

# For each megabyte of `memory_mb`, rounded down to a power of two.
_PROFILES, _WEIGHT_ROWS, _SAMPLES = 4, 256, 128
_LEAST_PROFILES = 32
# More than this would not be filled by any stream that a person can read the forecasts of.
_MAX_SCALE_MB = 1024
_FIRST_ALLOWANCE = 10.0  # overdue keys, before any budget has been earned
NEVER = -1e18  # earlier than any time, yet finite as all that is stored must be

HEAD = layout(
    events="i8",  # learned since the first that had a time
    attributes="i8",  # how many have a feature
    samples="i8",  # the number of the last pending sample
    clock="f8",  # the latest time
    leaping="?",  # the last time was far ahead of the clock
    behind="i8",  # how many events in a row were older than the clock
    allowance="f8",  # how many more overdue keys the alert budget covers
    learn="?",  # as of the last event, for when time passes without one
    normal="?",
)

# What is known of the time after one token.
WAIT, REMAINING = range(2)
PROFILE = layout(
    token="u8",  # its hash
    uses="i8",  # 0 if the profile is free
    ends="?",  # a key has ended right after it
    # For overdue keys:
    waits="f8",  # how many keys have moved on from it of late
    misses="f8",  # how many ran out of time and have not moved on
    first_time="f8",
    latest_left="f8",  # when the latest key came that has moved on since
    stopped="?",  # a key has run out of time, and none has moved on since
    stop_charged="?",  # to the allowance
    longest_seconds="f8",  # about the longest normal wait
    longest_time="f8",  # when an overdue wait last raised that
    overdue_seconds="f8",  # the last wait that was overdue
    estimators=(ESTIMATOR, 2),
)

NO_TIMER, RUNNING, PAUSED = range(3)
ALONE, TOGETHER = 1, 2
KEY_TIMING = layout(
    token="u8",  # the hash of its last
    source="u8",
    time="f8",  # of its last event that had one
    due="f8",
    last_sample="i8",  # 0 if it has none
    timed="?",  # its last event had a time
    sampled="?",  # its last event is its last sample
    timer="u1",
    missed="u1",  # whether it has run out of time: ALONE, or TOGETHER with all keys at its token
    **SITUATION,
)

# An event whose remaining time will be known when its key ends.
SAMPLE = layout(number="i8", previous="i8", key="u8", token="u8", time="f8", chance="f4", **SITUATION)


class TimingTables(Bundle):
    head: Array
    profiles: Array  # the last is for all tokens that have too little of their own
    named: Array
    weights: Weights
    samples: Array
    keys: Array
    vocabulary: Array


def new_tables(scale_mb: int, keys: Array, vocabulary: Array) -> TimingTables:
    scale = 1 << (min(scale_mb, _MAX_SCALE_MB).bit_length() - 1)
    rows = _WEIGHT_ROWS * scale
    head = np.zeros(1, HEAD)
    head["clock"], head["allowance"] = NEVER, _FIRST_ALLOWANCE
    return TimingTables(
        head,
        reserve(max(_PROFILES * scale, _LEAST_PROFILES) + 1, PROFILE),
        reserve(MAX_NAMED_FEATURES, NAMED_FEATURE),
        Weights(
            reserve(rows, ROW_LABEL),
            reserve(rows * LANES, np.float32).reshape(rows, LANES),
            np.zeros(1, WORKINGS),
        ),
        reserve(_SAMPLES * scale, SAMPLE),
        keys,
        vocabulary,
    )
