"""Keeps each service's own clock, and how much time has surely passed for them all.

A service believes its own times, but for a few that are far off. It is found silent by the time that others
show. One service alone moves that only in small steps, so its wrong times cannot silence the rest.
"""

import math

from reverie.substrate.alerts.series.state import LOST, MARGIN, MIN_SECONDS, NEVER, READING, WEEK, SeriesState
from reverie.substrate.compiled import Record, inline, routine

UNTIMED_STEP_SECONDS = 0.25
_UNTIMED_EVENTS = 1000  # a service that has had this many in a row with no time counts as having none
_LEAP_EVENTS, _STEP_BACK_EVENTS = 4, 32  # in a row, before their time is believed
_LATE_SECONDS = 120.0  # a run of events that is less far behind is only late
_USUAL_STEPS = 8.0  # a step of so many usual ones is a leap
_DELAY_MEMORY_SECONDS = 600.0


@inline
def reach(head: Record, service: Record) -> float:
    """How far a service's clock has surely come, though it may have had no event."""
    return float(service["clock"] + max(head["elapsed"] - service["heard"] - MARGIN * service["delay"], 0.0))


@inline
def due_elapsed(service: Record) -> float:
    """When its next timer falls due, on the shared axis. Whole seconds spare many services many visits."""
    if not service["timed"] or service["due"] >= NEVER:
        return NEVER
    return float(math.ceil(service["heard"] + MARGIN * service["delay"] + service["due"] - service["clock"]))


@routine
def _start(state: SeriesState, service: Record, time: float) -> None:
    """Set a service's time, with none passing. One that starts behind the others has a backlog."""
    head, behind = state.head[0], 0.0
    if head.last >= 0 and state.series[state.services[head.last].whole].paused == READING:
        behind = max(state.services[head.last].time - time, 0.0)
    if not service.timed:  # the seconds that it had were made up
        service.delay, whole = min(behind, _DELAY_MEMORY_SECONDS), state.series[service.whole]
        whole.usual_hits = whole.usual_seconds = whole.usual_second_squares = whole.peak_gap = 0.0
        whole.held_hits = whole.held_seconds = whole.held_second_squares = whole.wanted_hits = 0.0
    service.timed, service.time, service.strays = True, time, 0
    service.place, service.heard = head.elapsed - behind, head.elapsed


@routine
def _passed(head: Record, service: Record, time: float, count: float) -> float:
    """The seconds that this time shows to have passed since the service's last; or -1 if it is in doubt."""
    gap, slack = float(time - service.time), max(MIN_SECONDS, MARGIN * service.longest_gap)
    if gap < -_LATE_SECONDS:
        service.strays = min(service.strays, 0) - 1
        if service.strays > -_STEP_BACK_EVENTS:
            return -1.0
        service.furthest, service.stepped_back, service.time = service.time, service.clock, time
        return 0.0
    if gap - (head.elapsed - service.heard) <= slack or count < _LEAP_EVENTS:
        return max(gap, 0.0)
    # After a run of old events, it is back where it was, or as much later as those took.
    if -slack <= time - service.furthest <= service.clock - service.stepped_back + slack:
        service.furthest, service.time = -NEVER, time
        return 0.0
    if service.strays <= 0:
        service.strays, service.heard_other, service.leap_time = 0, False, time
    service.strays, service.stray_time = service.strays + 1, time
    is_borne_out = head.other_time >= time - slack
    if service.strays < _LEAP_EVENTS and not is_borne_out:
        return -1.0
    if service.heard_other and not is_borne_out:  # its clock was set
        gap = max(head.elapsed - service.heard, 0.0)
        service.time = time - gap
    service.back = service.clock + service.leap_time - service.time
    return gap


@inline
def _settle_claim(head: Record, claimant: Record, place: float) -> None:
    """Another witness has come so far, so as much of the claimant's leap was real."""
    head.elapsed = max(head.elapsed, min(claimant.place, place))
    claimant.heard = max(claimant.heard, min(claimant.place, head.elapsed))


@inline
def _keep_up(head: Record, service: Record) -> None:
    """An event with no time to believe still shows that its service is alive now."""
    passed = reach(head, service) - service.clock
    service.clock += passed
    service.time += passed
    service.place += passed
    service.heard += passed


@inline
def hear(state: SeriesState, number: int, time: float) -> None:
    """Take an event's time, which may be NaN."""
    head, service = state.head[0], state.services[number]
    if math.isnan(time):
        service.untimed += 1
        service.timed &= service.untimed < _UNTIMED_EVENTS
        if service.timed:
            _keep_up(head, service)
        else:
            service.clock += UNTIMED_STEP_SECONDS
        return
    pause, service.untimed = state.series[service.whole].paused, 0
    if not service.timed or pause == LOST:
        _start(state, service, time)
    changes_speaker = head.last != number and head.last >= 0
    if changes_speaker:
        head.other_time = head.last_time
        service.heard_other |= head.last_time < time - MIN_SECONDS
    passed = _passed(head, service, time, state.series[service.whole].count)
    if service.strays < 0 and passed < 0:
        _keep_up(head, service)
    if passed >= 0:
        held_up = head.elapsed - service.heard - passed if pause == READING else 0.0
        service.delay = max(held_up, service.delay / (1.0 + passed / _DELAY_MEMORY_SECONDS))
        service.longest_gap = max(passed, service.longest_gap / (1.0 + passed / WEEK))
        service.time, service.strays = max(service.time, time), 0
        service.clock += passed
        service.place += passed
        if changes_speaker:
            claimant = state.services[head.last]
            _settle_claim(head, claimant, service.place)
            claimant.place = min(claimant.place, head.elapsed)
        if service.place > head.elapsed:
            longest = max(MIN_SECONDS, _USUAL_STEPS * head.usual_step)
            step = min(service.place - head.elapsed, passed)
            head.usual_step += (min(step, longest) - head.usual_step) / _USUAL_STEPS
            head.elapsed += step if step <= longest or head.services == 1 else 0.0
    service.heard, head.last, head.last_time = head.elapsed, number, time


@inline
def spoken_time(service: Record) -> float:
    """The time that a caller takes for the service's latest, even if that is not believed yet."""
    return float(service["stray_time"] if service["strays"] > 0 else service["time"])


@inline
def advance(state: SeriesState, time: float) -> None:
    """The caller is a second witness. Its time counts from that of the service which spoke last."""
    head = state.head[0]
    service = state.services[head.last]
    place = service.place + time - spoken_time(service)
    _settle_claim(head, service, place)
    head.elapsed = max(head.elapsed, place)
