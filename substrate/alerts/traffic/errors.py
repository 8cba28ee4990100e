"""The detector of errors that were never seen before."""

from reverie.substrate.alerts.traffic.rate import PAST_SECONDS
from reverie.substrate.compiled import Record, inline

_PAST_EVENTS, _UNTIMED_PAST_EVENTS = 10.0, 50.0  # what comes sooner is how the source starts
_DENSE_PAST_EVENTS = 2000.0  # will do for a past, however few seconds they took
_TIED_PAST_EVENTS = 200.0  # this many at one time are more than a first second: the times say nothing
_STREAM_PAST_EVENTS = 100  # an error log may be empty until things go wrong, so the stream's past counts too
# A source whose errors are all different may alert on this many, then on one in so many events or seconds.
_MAX_ALLOWANCE, _ALLOWANCE_EVENTS, _ALLOWANCE_SECONDS = 20.0, 10_000.0, 86_400.0


@inline
def _has_past(head: Record, source: Record, position: int) -> bool:
    if position < head.quiet_position or not head.tokens_alert:
        return False
    if (source.untimed_count if source.has_time else source.count) >= _UNTIMED_PAST_EVENTS:
        return True
    if not source.has_time or source.time == head.first_time:
        return bool(source.count >= _TIED_PAST_EVENTS)
    if source.time - head.first_time < PAST_SECONDS:
        return bool(source.count >= _DENSE_PAST_EVENTS)
    return bool(source.count >= _PAST_EVENTS or position >= _STREAM_PAST_EVENTS)


@inline
def may_alert(head: Record, source: Record, position: int) -> bool:
    """Whether a new error alerts now."""
    earned = source.count / _ALLOWANCE_EVENTS + source.elapsed / _ALLOWANCE_SECONDS
    source.error_alerts = max(source.error_alerts, earned)
    if head.normal or not _has_past(head, source, position) or source.error_alerts >= earned + _MAX_ALLOWANCE:
        return False
    source.error_alerts += 1.0
    return True
