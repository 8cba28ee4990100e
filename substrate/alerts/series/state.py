"""What is kept of each service, series and number.

A series counts hits among the trials of its parent: a route's events among its service's, or its failures
among its requests. A series' times are on its service's own clock, which never goes back.
"""

import numpy as np

from reverie.substrate.compiled import Array, Bundle, layout
from reverie.substrate.stream.strings import Strings

NEVER = 1e300  # a time that does not come. Stored numbers must be finite.
NO_HASH = np.uint64(0)
MINUTE, HOUR, DAY, WEEK = 60.0, 3600.0, 86_400.0, 604_800.0
MIN_SECONDS = 5.0  # anything briefer is a hiccup, and times may be rounded to a second
SETTLING_SECONDS = 30.0  # what comes sooner is how a service starts
MARGIN = 1.5  # between a limit and the most that calm times have reached

# What a series is of. An attribute's series only counts how many of its values have one.
WHOLE, INSTANCE, SLICE, TOKEN, SHAPE, NUMBER, ATTRIBUTE = range(7)
# What it counts. The first three are trials, and each of the others is a share of one of those.
EVENTS, REQUESTS, TIMED, ERRORS, FAILED, REFUSED, SLOW, HIGH, LOW = range(9)
MEASURES = 9
# Why the loop hands a series to Python. LOOK is for a service whose episodes are due to be looked at.
RISEN, FALLEN, MISSING, LATE, STRAYED, ARRIVED, LOOK = range(7)
# How a source stands. What a lost one writes meanwhile will never be seen.
READING, PAUSED, LOST = range(3)

RISE_FACTORS = (3.0, 20.0, 400.0)  # the changes of odds that evidence is summed for
RISES = len(RISE_FACTORS)
RUNS = 8  # of a daily job: the last ones
MAX_SLICES = 8  # of one event, its instance included
SAMPLE_SIZE = 64
KNOWN_VALUES = 32
VIEWS, HOURS = 6, 24  # of a gauge
BUCKET_SECONDS, BUCKETS = (5.0, 60.0, 1800.0), (72, 150, 768)  # six minutes, 2.5 hours and 16 days
TIERS = len(BUCKETS)

# Hits, the trials and seconds that they came in, and the squares of the gaps, which show how bursty they are.
SUMS = ("hits", "trials", "seconds", "trial_squares", "second_squares")
PLACE = {"token": "u8", "file": "u8", "line": "i8", "position": "i8", "event_time": "f8"}  # 0: none

SERIES = layout(
    count="f8",
    last_time="f8",
    last_misses="f8",  # how many trials had been no hit, at its last hit
    service="i4",
    parent="i4",  # -1 for a whole service's events
    next="i4",  # the next of its service's series that may be missed, or -1
    history="i4",  # its row there, or -1
    number="i4",  # likewise
    kin=("i4", MEASURES),  # the other measures of the same subject, or -1
    subject="u1",
    measure="u1",
    level="u1",
    paused="u1",
    troubled="?",  # it has risen, and an episode follows it
    missing="?",
    wakes="?",  # each hit is news
    needed="?",  # it is harm if it stops coming
    # Bits of evidence for each size of rise, and where each last stood at zero.
    evidence=("f8", RISES),
    gains=("f8", RISES),  # for each hit
    losses=("f8", RISES),  # for each other trial
    rise_counts=("f8", RISES),
    rise_misses=("f8", RISES),
    rise_times=("f8", RISES),
    rise_positions=("i8", RISES),
    limit="f8",
    quiet_until="f8",
    # Held apart from the usual until it is clear that they were no trouble.
    **{f"held_{name}": "f8" for name in (*SUMS, "peak", "gap")},
    wanted_hits="f8",  # how many are held before that is looked at
    **{f"usual_{name}": "f8" for name in SUMS},
    share="f8",  # of its trials, at most
    pace="f8",  # hits a second, at most; 0 if time does not count
    patience="f8",  # the longest gap that is no trouble: in trials, or for a whole service in seconds
    wait="f8",  # it cannot be missed sooner than this after a hit
    peak="f8",  # the most evidence in calm times...
    peak_gap="f8",  # ...the longest gap...
    peak_missing="f8",  # ...and the most hits that a gap should have held
    # While it is troubled: the evidence that this goes on, and the last hit that showed it fully.
    persistence="f8",
    persistence_gain="f8",
    persistence_loss="f8",
    persistence_pace="f8",
    bad_time="f8",
    bad_count="f8",
    bad_misses="f8",
    # Its beat, if it is regular, and its runs, if it comes once a day.
    period="f8",
    beat_time="f8",
    beats="i8",
    longest_beat="f8",  # it has been this late, and come back
    job_due="f8",  # when its run is next looked at; 0: never
    run_times=("f8", RUNS),  # newest first
    run_sizes=("f4", RUNS),
    run_seconds=("f4", RUNS),
    runs="i8",
    born="f8",
    first_count="f8",  # of a whole service: its count when tokens were last cut anew
    name="u8",  # of its attribute
    value="u8",  # a slice's value, or a token
    source="u8",  # of its last hit
    instance="u8",
    key="u8",
    unusual_count="f8",  # its count at the last line that may have been a farewell
    **PLACE,
)

SERVICE = layout(
    name="u8",
    seed="u8",  # of its series' keys. It stays when the service is renamed.
    whole="i4",
    first="i4",  # of its series that may be missed, or -1
    timed="?",
    heard_other="?",  # another service has kept to the old time since this one leapt
    clock="f8",  # seconds since it began. With no times, each event moves it a little.
    time="f8",  # what its events said at that moment
    now="f8",  # the clock at which its series last signalled
    due="f8",
    look_at="f8",
    walk_at="f8",  # until then, only the whole service is checked for silence
    place="f8",  # its clock, on the axis that all services share
    heard="f8",  # how far that axis had come at its last event
    delay="f8",  # how long its events are apt to be held up on their way
    furthest="f8",  # its time before it last stepped back...
    stepped_back="f8",  # ...and its clock then
    longest_gap="f8",
    strays="i8",  # how many events in a row have been far ahead, or (below zero) far behind
    stray_time="f8",  # of the last that was ahead...
    leap_time="f8",  # ...and of the first
    back="f8",  # its clock at the first event of the last leap that it believed
    untimed="i8",  # how many in a row have had no time
    recut="f8",  # when its tokens were last cut by new rules
    resumed="f8",  # when its last silence ended
    arrivals="f8",  # how many instances have come since it began...
    arrived="f8",  # ...and when the last did
    troubles=("i4", MEASURES),  # how many of its series have an episode
    fall="f8",  # bits of evidence that it has slumped
    fall_time="f8",
    fall_count="f8",
    fall_peak="f8",
    slumped="?",
    cycle_days="i8",  # as a dream last found...
    dreamt="f8",  # ...at this clock
)

GAUGE = {
    "view_counts": ("i8", VIEWS),
    **dict.fromkeys(
        (
            "levels",
            "calm_levels",  # as they were before the trouble
            "lows",  # the limits
            "highs",
            "lowest",  # in this term
            "highest",
            "earlier_lowest",  # in the last
            "earlier_highest",
            "wild_lowest",  # while it is frozen
            "wild_highest",
        ),
        ("f8", VIEWS),
    ),
    "previous": "f8",
    "sustained": "f8",  # the highest that two readings in a row have been...
    "wild_sustained": "f8",  # ...and the same while it is frozen
    "term_time": "f8",
    "term_count": "i8",
    "hour": "i8",
    "hour_sum": "f8",
    "hour_count": "i8",
    "hour_means": ("f8", HOURS),
    "hour_days": ("i8", HOURS),
}

NUMBER_ROW = layout(
    kind="i8",
    noise="f8",  # a change this small never matters
    latest="f8",
    raw="f8",  # the last as it was given, which for a counter is not its rate
    gap="f8",
    key="u8",
    first_key="u8",
    steadiness="f8",  # the share of values that were on a slow beat
    jitter="f8",  # the mean distance between one value and the next
    rises="f8",  # fading counts of how one value compared with the one before
    falls="f8",
    crossings="f8",  # the share of values that were across the median from the one before
    ready="?",
    counter="?",
    strayed="?",  # as a gauge, it has an episode
    frozen="?",  # and its ranges learn nothing
    low="f8",  # the bounds of what is usual
    median="f8",
    high="f8",
    recent=("f8", 2),  # the means of its last few values above, and below, the bounds
    record="f8",  # it is not looked at for a climb until its median is above this
    until_sample="i8",
    sampled="i8",
    sample_count="f8",  # its series' count and time at the first sample
    sample_time="f8",
    view="i8",  # the one that left its range...
    excess="f8",  # ...and by how many widths of it, at most
    extreme="f8",
    glaring_readings="i8",
    calm_readings="i8",  # in a row
    bad_time="f8",
    quiet_count="f8",
    sample=("f8", SAMPLE_SIZE),  # sorted
    known=("u8", KNOWN_VALUES),  # hashes of recent keys, each with its value
    **GAUGE,
)

HISTORY = layout(
    since="f8",  # the time from which it is whole
    newest=("i8", TIERS),  # the number of each tier's newest bucket
    weights=("f8", TIERS),  # how many values that has had
    buckets=("f4", sum(BUCKETS)),
)

# A recent event that failed or was slow. These give an incident its slice and its lines.
HARM = layout(
    service="u8",
    measures="i8",  # a bit for each
    clock="f8",
    value="f8",  # its duration...
    usual="f8",  # ...and that of its kind
    kind="u8",  # the key of that number's series
    slices=("u8", MAX_SLICES),  # their keys; 0 past the last
    **PLACE,
)

HEAD = layout(
    services="i8",
    numbers="i8",
    histories="i8",
    harms="i8",  # there have been
    elapsed="f8",  # how much time has surely passed
    usual_step="f8",
    excused="f8",  # nothing is found missing until so much has passed
    due="f8",
    last="i8",  # the service that spoke last, or -1
    last_time="f8",  # what it said
    other_time="f8",  # what the one before it said
    first_position="i8",  # where the stream last changed its rules for tokens
    scan_time="f8",
    scan_position="i8",
    scan_values="i8",  # since then, of numbers that belong to no case
    tidy_position="i8",  # before this, no more room can be made
    unwatched_services="i8",  # counts of events that found no room
    unwatched_series="i8",
    unwatched_numbers="i8",
    crowded_attributes="?",
    # These hold for one call.
    learn="?",
    normal="?",
    is_heard="?",  # the clocks have taken the next event's time
    is_full="?",
    stopped="?",  # Python has something to see to
    signals="i8",
    births="i8",
)
CALL_FIELDS = ("normal", "is_heard", "is_full", "stopped", "signals", "births")

SIGNAL = layout(row="i8", why="i8")
BIRTH = layout(row="i8", at="i8", column="i8")  # a series whose text is still to be taken from its event
KEY_SHAPE = layout(calls="u8", reworded="?")  # a bit for each of its spans; whether it had a new line


class SeriesState(Bundle):
    head: Array
    keys: Strings  # finds a series' row; it holds no text
    series: Array
    services: Array
    numbers: Array
    histories: Array
    harms: Array
    sightings: Array  # of keys that have no series yet
    key_shapes: Array
    levels: Array
    signals: Array
    births: Array
    subjects: Array  # the rows of one event's service and slices
