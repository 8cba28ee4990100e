"""Keeps each source's time and the stream's, whatever the events claim.

A source is silent only as far as its own events, other sources or `advance` show time to have passed, less
how late it is apt to be. A clock that steps moves no series: they run on their source's `elapsed`.
"""

import math

from reverie.substrate.alerts.traffic.state import MIN_SECONDS, NEVER, SLOT_SECONDS
from reverie.substrate.compiled import Array, Record, inline, routine

READING, PAUSED, LOST = range(3)  # whether anybody reads a source
ON_TIME, LATE, STRAY, LEAP = range(4)  # an event's time

_LEAP_STEPS = 8.0  # a time this many usual steps ahead needs a second one to bear it out
_STEP_SMOOTHING = 1 / 16
_LATE_SECONDS = 1.0  # within this, events are merely out of order
_STRAY_SECONDS = 30.0  # this far back, they are not of the present at all
_STEP_STRAYS = 3  # this many in a row show that the clock has stepped
_DELAY_MARGIN, _DELAY_FADING = 1.5, 0.75  # a delay fades each time that it is measured...
_DELAY_SECONDS = 10.0  # ...and by two thirds in this long, while its source is ahead of all others
_ABANDONED_SECONDS = 5.0
_HOUR, _DAY = 3600.0, 86_400.0
# Summer time starts on a Saturday night or Sunday, in these days of the year, north or south.
_SPRING_DAYS, _SOUTHERN_SPRING_DAYS = (65, 98), (242, 282)
_YEAR_DAYS, _FIRST_SATURDAY = 365.2425, 2


@inline
def reached(now: float, source: Record) -> float:
    """How far the source's `elapsed` has surely come. Python calls it too."""
    passed = now - source["time"] - source["lateness"] - _DELAY_MARGIN * source["delay"]
    return float(source["elapsed"] + max(passed, 0.0) * (source["pause"] == READING and source["has_time"]))


@inline
def stream_due(source: Record) -> float:
    """The stream's time at which the source's next timer rings."""
    if source.pause != READING or not source.has_time:
        return NEVER
    return float(source.time + source.lateness + _DELAY_MARGIN * source.delay + source.due - source.elapsed)


@inline
def abandoned_at(source: Record) -> float:
    """When the episodes of a paused source end, if others are still being read."""
    return float(source.last_now + _ABANDONED_SECONDS if source.pause and source.episodes else NEVER)


@inline
def _is_summer_time(before: float, after: float, patience: float) -> bool:
    """Whether a gap is an ordinary one, but for one whole hour on a night when clocks go forward."""
    hour = math.ceil(before / _HOUR) * _HOUR
    if not (after >= hour + _HOUR and after - before - _HOUR <= patience < after - before):
        return False
    day = math.floor(hour / _DAY)
    of_year = day - math.floor(day / _YEAR_DAYS) * _YEAR_DAYS
    spring = _SPRING_DAYS[0] <= of_year <= _SPRING_DAYS[1]
    spring = spring or _SOUTHERN_SPRING_DAYS[0] <= of_year <= _SOUTHERN_SPRING_DAYS[1]
    return spring and (day - _FIRST_SATURDAY) % 7 <= 1


@routine
def step(head: Record, sources: Array, source: Record, time: float) -> None:
    """Set a source's clock with no time passing, for it or for any other."""
    if source.has_time and time < source.time:
        source.latest = max(source.latest, source.time)
    source.time, source.strays, source.pause = time, 0, READING
    source.slot_due = source.elapsed + SLOT_SECONDS - time % SLOT_SECONDS
    now = max(time, head.advanced)
    for other in sources[: head.sources]:
        if other.has_time and other.pause == READING:
            now = max(now, other.time)
    source.untimed_count = source.untimed_count if source.has_time else source.count
    if not head.has_time:
        head.has_time, head.now, head.first_time = True, now, time
    # A new source that is a little ahead shows that time has passed; only a leap shows another clock.
    if not 0 <= now - head.now <= MIN_SECONDS:
        for other in sources[: head.sources]:
            other.lateness = max(other.lateness + now - head.now, 0.0)
    head.now, head.due, head.first_time = now, now, min(head.first_time, time)
    source.delay = source.delay if source.has_time else now - time
    source.lateness, source.last_now, source.has_time = now - time, now, True


@inline
def _is_step(source: Record, whole: Record, time: float) -> bool:
    if not source.has_time or source.pause >= LOST:
        return True
    if time - source.time <= MIN_SECONDS:
        return False
    # After a run of old events, it is back where it was.
    back = source.time < source.latest - _STRAY_SECONDS and abs(time - source.latest) <= whole.patience
    return back or _is_summer_time(source.time, time, whole.patience)


@inline
def place(head: Record, sources: Array, source: Record, whole: Record, time: float) -> int:
    """Say how an event's time stands. If it is on time or late, `move` must follow."""
    behind = source.time - time
    if behind > _STRAY_SECONDS and source.pause < LOST and source.has_time:
        source.strays += 1
        if source.strays < _STEP_STRAYS:
            return STRAY
    if source.strays >= _STEP_STRAYS or _is_step(source, whole, time):
        step(head, sources, source, time)
        return ON_TIME
    if time - head.now > max(MIN_SECONDS, _LEAP_STEPS * head.usual_step):
        return LEAP
    return LATE if behind > _LATE_SECONDS else ON_TIME


@inline
def move(head: Record, source: Record, time: float) -> None:
    """Move the stream's time and the source's to an event's."""
    if head.now != source.last_now and source.pause == READING:  # time moved on while this was on its way
        source.delay = max(head.now - time - source.lateness, _DELAY_FADING * source.delay)
    if source.pause != READING:
        head.due = head.now
    if time > head.now:
        gap = min(time - head.now, _LEAP_STEPS * max(head.usual_step, MIN_SECONDS))
        head.usual_step += _STEP_SMOOTHING * (gap - head.usual_step)
        head.now = time
        source.delay = max(source.delay - gap * max(source.delay / _DELAY_SECONDS, 1.0), 0.0)
    if time > source.time:
        source.elapsed += time - source.time
        source.time = time
    source.lateness = head.now - source.time
    source.last_now = head.now
    source.strays = 0
    source.pause = READING
