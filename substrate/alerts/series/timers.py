"""Notices what does not come: a service, a slice or a token that is missing, and a job that is late."""

from reverie.substrate.alerts.series import clocks
from reverie.substrate.alerts.series.evidence import BITS_PER_NAT, least_rate, misses_of
from reverie.substrate.alerts.series.state import (
    DAY,
    HOUR,
    LATE,
    LOOK,
    MARGIN,
    MIN_SECONDS,
    MINUTE,
    MISSING,
    NEVER,
    READING,
    RUNS,
    SeriesState,
)
from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Record, inline, kernel, routine, signed

REGULAR_BEATS, _MAX_BEATS = 10, 20  # in a row make a series regular; beyond that, it survives a few odd ones
_LOST_BEATS = 3  # for each that is off
_BEAT_TOLERANCE = 0.1  # of the period, either way
_ROUNDING_SECONDS = 1.0
_MIN_PERIOD_SECONDS = 1.5  # below this, any busy series with rounded times would seem regular
JOB_RUNS = 4  # at one time of day make a job
JOB_TOLERANCE_SECONDS = HOUR + 10 * MINUTE  # clocks change by an hour
SLUMP_FACTOR = 8.0
_SLUMP_BITS = 3.0  # that one event takes from the evidence of such a slump
_LEAST_WAIT_SHARE = 0.125  # each look walks all the series of a service
# A service with very many series has them walked less often, or each event would cost as much as they all do.
_FREE_WALK_SERIES, _WALK_SERIES_PER_EVENT, _MOST_WALK_WAIT_SECONDS = 512, 8, 10 * MINUTE
_SPARE_SIGNALS = 160  # for what one event can signal


@inline
def signal(state: SeriesState, row: int, why: int) -> None:
    head = state.head[0]
    if head.signals < len(state.signals):
        state.signals[head.signals].row, state.signals[head.signals].why = row, why
        head.signals += 1


@routine
def _start_run(series: Record, clock: float) -> None:
    for at in range(RUNS - 1, 0, -1):
        series.run_times[at], series.run_sizes[at] = series.run_times[at - 1], series.run_sizes[at - 1]
        series.run_seconds[at] = series.run_seconds[at - 1]
    series.run_times[0], series.run_sizes[0], series.runs = clock, 0.0, series.runs + 1
    is_daily = series.runs >= JOB_RUNS
    for at in range(JOB_RUNS - 1):
        interval = series.run_times[at] - series.run_times[at + 1]
        is_daily &= abs(interval - max(round(interval / DAY), 1) * DAY) <= JOB_TOLERANCE_SECONDS
    if is_daily:
        series.job_due = clock + MIN_SECONDS


@inline
def hear(series: Record, service: Record, instance: Hash) -> None:
    """Follow a series' beat and its runs. This comes before it counts the hit."""
    clock, gap = service.clock, service.clock - series.last_time
    if gap >= HOUR or not series.runs:
        _start_run(series, clock)
    series.run_sizes[0] += 1.0
    series.run_seconds[0] = clock - series.run_times[0]
    if instance != series.instance:  # several instances keep a beat together only until one of them leaves
        series.instance, series.beats = instance, 0 if series.instance else series.beats
    interval = clock - series.beat_time
    if gap > series.period / 4 or interval > 2 * series.period:  # else it is one more line of the same beat
        tolerance = max(_BEAT_TOLERANCE * series.period, _ROUNDING_SECONDS * (series.period >= MIN_SECONDS))
        if abs(interval - series.period) <= tolerance and interval >= _MIN_PERIOD_SECONDS:
            series.beats = min(series.beats + 1, _MAX_BEATS)
            series.period += (interval - series.period) / (series.beats + 1)
        else:
            # What comes by chance on a grid, as a prober's routes do, skips beats before it seems regular.
            if _LOST_BEATS <= series.beats < REGULAR_BEATS and interval > 1.5 * series.period:
                series.longest_beat = max(
                    series.longest_beat, min(2 * interval, REGULAR_BEATS * series.period)
                )
            series.beats = max(series.beats - _LOST_BEATS, 0)
            series.period = series.period if series.beats else interval if gap > series.period / 4 else gap
        series.beat_time = clock
    wait = min(series.wait, series.period) if series.beats >= REGULAR_BEATS else series.wait
    service.due = min(service.due, clock + wait, series.job_due if series.job_due else NEVER)


@inline
def has_slumped(whole: Record, service: Record) -> bool:
    """Sums the evidence that a whole service has far fewer events. This comes before it counts one."""
    if service.fall <= 0:
        service.fall, service.fall_time, service.fall_count = 0.0, whole.last_time, whole.count
    expected = least_rate(whole.usual_hits, whole.usual_seconds) * (service.clock - whole.last_time)
    limit = max(whole.limit, MARGIN * service.fall_peak)
    service.fall = (
        min(service.fall + (1 - 1 / SLUMP_FACTOR) * BITS_PER_NAT * expected, 2 * limit) - _SLUMP_BITS
    )
    return bool(service.fall > limit and not service.slumped)


@inline
def beat_due(series: Record, service: Record) -> float:
    """A program that starts again also starts its timers again."""
    if series["beats"] < REGULAR_BEATS:
        return NEVER
    grace = max(series["period"] / 2, MIN_SECONDS, MARGIN * series["longest_beat"] - series["period"])
    return float(max(series["last_time"], service["resumed"]) + series["period"] + grace)


@inline
def _missing_at(state: SeriesState, series: Record, service: Record, clock: float) -> tuple[float, bool]:
    """When to look at a series next, and whether it is missing if it has had no hit by then."""
    whole, due = state.series[service.whole], beat_due(series, service) if service.timed else NEVER
    if series.parent < 0:
        due = min(due, series.last_time + series.wait)
        return (due if service.timed and not series.last_time < service.back < due else NEVER), True
    if whole.missing or whole.paused:  # that says it all
        return NEVER, False
    is_outlived = whole.last_time > series.last_time + series.period
    wanting = series.patience - (misses_of(state, series) - series.last_misses)
    if (due <= clock and is_outlived) or (wanting <= 0 and series.last_time + series.wait <= clock):
        return clock, True
    # It takes more events of the others, which cannot come much sooner than this.
    soonest = (
        series.wait * min(max(wanting / series.patience, _LEAST_WAIT_SHARE), 1.0) if wanting > 0 else 0.0
    )
    soonest = min(soonest, series.period / 4) if due <= clock else soonest
    later = max(clock + max(soonest, 1.0, clock - whole.last_time), series.last_time + MIN_SECONDS)
    return min(later, due if due > clock else NEVER), False


@routine
def ring(state: SeriesState, service: Record, until: float) -> None:
    """Do what falls due up to that clock, in order. It stops at any signal."""
    head = state.head[0]
    while service.due <= until and not head.signals:
        clock = service.now = max(service.due, min(service.now, service.clock))
        if service.look_at <= clock:
            signal(state, signed(service.whole), signed(LOOK))
            service.look_at = NEVER
        is_brief, walked = clock < service.walk_at, 0
        service.due = min(service.look_at, service.walk_at) if is_brief else service.look_at
        row = service.whole if is_brief else service.first
        while row >= 0:
            series, walked = state.series[row], walked + 1
            if series.paused == READING and (series.job_due or not series.missing):
                due, is_sure = (
                    (NEVER, False) if series.missing else _missing_at(state, series, service, clock)
                )
                if head.signals + _SPARE_SIGNALS > len(state.signals):
                    due = clock
                elif 0 < series.job_due <= clock:
                    signal(state, signed(row), signed(LATE))
                    series.job_due = 0.0
                elif is_sure and due <= clock and head.elapsed < head.excused:
                    due = until + 1.0
                elif is_sure and due <= clock:
                    signal(state, signed(row), signed(MISSING))
                    series.missing, due = True, NEVER
                service.due = min(service.due, due, series.job_due if series.job_due else NEVER)
            row = -1 if is_brief else series.next
        if walked > _FREE_WALK_SERIES and service.due > clock:
            events = (walked - _FREE_WALK_SERIES) / _WALK_SERIES_PER_EVENT
            gap_seconds = service.clock / state.series[service.whole].count
            service.walk_at = clock + min(events * gap_seconds, _MOST_WALK_WAIT_SECONDS)


@routine
def ring_all(state: SeriesState) -> None:
    """The same for every service, as far as each has surely come."""
    head, due = state.head[0], NEVER
    for service in state.services[: head.services]:
        while clocks.due_elapsed(service) <= head.elapsed:
            ring(state, service, service.due)
            if head.signals:
                return
        due = min(due, clocks.due_elapsed(service))
    head.due = due


@kernel
def advance(state: SeriesState, time: float) -> None:
    """Call it again for as long as it signals."""
    clocks.advance(state, time)
    ring_all(state)
