"""What is kept for each series and each source.

A series is one token of one source, or the source as a whole. It is counted against a clock: the whole source
against seconds, and a token against the source's other events, which needs no times and ignores swells.
"""

from reverie.substrate.compiled import Array, Bundle, layout
from reverie.substrate.stream.strings import Strings

NEVER = 1e300  # a time that does not come. Stored numbers must be finite.
MIN_SECONDS = 5.0  # anything briefer is a hiccup, and times may be rounded to a second
FAR = 2.5  # a rate or share is unusual only if it is this many times off
SLOT_SECONDS, WEEK_SLOTS = 900.0, 672  # cycles are kept by the quarter of an hour
PAST_POINTS = 12  # of a series' calm past, for a chart
MAX_TIMERS = 256  # for each source: its regular tokens and its open episodes

# What is wrong with a series. It has too many events in the first two, and too few in the rest.
CALM, NEW_ERROR, RISE, FALL, GONE, SILENT, MISSED_BEAT = range(7)
OPENED, GREW, RESOLVED = 1, 2, 3  # news of an episode

# A run is the events of a series at one reading of its clock. With the gap before each, these give the mean
# rate and how much burstier than chance it is.
_SUMS = ("count", "span", "seconds", "runs", "count_count", "count_span", "span_span")

SERIES = layout(
    last="f8",  # its clock at its last event
    fall="f8",  # bits of evidence that it has become much rarer...
    fall_slope="f8",  # ...which each unit of its clock adds to...
    fall_limit="f8",
    next="i4",  # the source's next series, or -1
    source="i4",
    trouble="u1",
    level="u1",
    whole="?",  # it is the source as a whole
    news="u1",
    muted="?",  # its episode is followed, but not reported
    has_timer="?",
    lasting="?",  # its last episode ended by becoming the usual
    timed="?",  # its source had times when its limits were set
    relapse="?",  # it began hard upon the one before
    cause="u1",  # the trouble of its last episode
    fall_step="f8",  # ...and each event takes from
    rise="f8",  # likewise, that it has become much more common
    rise_step="f8",
    rise_slope="f8",
    rise_limit="f8",
    count="f8",
    last_time="f8",  # all times of a series are on its source's `elapsed`
    run="f8",
    run_span="f8",
    # Where each evidence last stood at zero, and so where a change would have begun.
    **{f"{side}_{mark}": "f8" for side in ("rise", "fall") for mark in ("count", "clock", "time")},
    # Held apart from the usual until it is clear that they were no trouble.
    **{f"held_{name}": "f8" for name in (*_SUMS, "rise", "fall", "gap")},
    wanted_runs="f8",  # how many are held before that is looked at
    period="f8",
    beat_time="f8",
    beats="i8",  # how many have come on time of late
    longest_beat="f8",
    regular_seconds="f8",  # for how long in all it has come on time
    **{f"usual_{name}": "f8" for name in _SUMS},
    usual_timed_count="f8",  # the part of the count that `usual_seconds` covers
    usual_swing="f8",  # squared errors of whole lots of held events, which show slower swells...
    usual_swing_count="f8",  # ...and the events in those lots
    low="f8",  # the usual rate is surely between these
    high="f8",
    burstiness="f8",  # the variance of its counts, where chance alone gives 1
    patience="f8",  # the longest silence of a whole source that is no trouble
    # The most that calm times have reached: evidence, and a gap in seconds and in expected events.
    **{f"peak_{name}": "f8" for name in ("rise", "fall", "gap", "missing")},
    born="f8",
    token="u8",  # its hash
    # Its open episode, or else its last.
    **{f"{edge}_{mark}": "f8" for edge in ("start", "end") for mark in ("count", "clock", "time")},
    opened_time="f8",
    news_time="f8",
    troubled_seconds="f8",  # in all its episodes
    reported="f8",  # its size when it was last reported
    wavering="f8",  # its burstiness
    size="f8",  # its evidence, in the end
    alike="i8",  # how many such have come in close succession
    interval="f8",  # between the starts of the last two
    periodic="i8",  # how many in a row have come at that interval
    episodes="i8",
    start_rate="f8",  # the usual as it began, on its clock and in a second
    start_pace="f8",
    former="f8",  # the usual rate before a lasting change, or -1
    accepted_rise="f8",  # a rate
    accepted_fall="f8",  # a span
    points="i8",
    past_times=("f8", PAST_POINTS),
    past_rates=("f4", PAST_POINTS),
)

SOURCE = layout(
    count="f8",
    review_count="f8",  # when its series are next looked over
    timed_count="f8",  # its count at its last event with a time
    untimed_count="f8",  # and at its first
    errors="f8",
    cases="f8",  # how many keys it has started
    first="i4",  # its newest token's series, or -1
    whole="i4",  # its own series
    size="i8",  # how many series it has
    episodes="i8",  # how many are open
    peak_rise="f8",  # how far its tokens have gone beyond their own past, which new ones may do too
    peak_fall="f8",
    error_alerts="f8",  # how much of its allowance for new errors has been spent
    hash="u8",
    # Its clock.
    has_time="?",
    pause="u1",
    has_cycle="?",
    changing="?",  # its cycle has a sharp change about now
    time="f8",  # the latest that it has shown
    elapsed="f8",  # how long it has run, leaving out the steps of its clock
    resumed="f8",  # the `elapsed` at which its last silence ended
    latest="f8",  # the latest that it showed before its clock last stepped back
    strays="i8",  # how many events in a row have had a time far from its own
    last_now="f8",  # the stream's time at its last event...
    lateness="f8",  # ...and how far behind that it was
    delay="f8",  # how long its events are apt to be held up on their way
    due="f8",  # nothing falls due before this `elapsed`
    timer_count="i8",
    slot="i8",  # of its last event
    slot_due="f8",  # the `elapsed` at which its cycle moves on
    studied_slot="i8",  # when its cycle was last looked for
    timers=("i4", MAX_TIMERS),
)

# Events in each slot of the last two weeks, and what the cycle expects in each slot of a week.
CYCLE = layout(
    counts=("f4", 2 * WEEK_SLOTS + 1),
    days="i8",  # its length
    low=("f4", WEEK_SLOTS),  # the least
    changing=("u1", WEEK_SLOTS),
)

HEAD = layout(
    has_time="?",
    now="f8",  # the stream's time
    first_time="f8",
    advanced="f8",  # the last time that came with no event
    usual_step="f8",  # of `now`
    due="f8",  # nothing falls due before this `now`
    leap_time="f8",  # a time far ahead, which the next must bear out...
    leap_row="i8",  # ...and its series, or -1
    sources="i8",
    complete="?",  # every token that the stream has ever had has a series
    quiet_position="i8",  # before this, errors are new only because their tokens are made in a new way
    tokens_alert="?",  # their budget is not zero
    # These hold for one call.
    learn="?",
    normal="?",
    stop="i8",  # why the kernel must hand back
)
NEWS, FULL, STUDY = 1, 2, 4


class TrafficState(Bundle):
    head: Array
    names: Strings  # finds a series' row by its hash; it holds no text
    series: Array
    sources: Array
    cycles: Array
    sightings: Array  # of tokens that have no series yet
    spellings: Array  # of levels
