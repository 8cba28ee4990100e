"""Finds the period of a series that comes regularly, alone or in bursts, and says when its beat is missed."""

from typing import Any

from reverie.substrate.alerts.traffic.evidence import MARGIN
from reverie.substrate.alerts.traffic.state import MIN_SECONDS, NEVER
from reverie.substrate.compiled import Record, inline

_REGULAR_BEATS, _MAX_BEATS = 5, 12  # in a row make it regular; beyond that, it survives a few odd ones
_ODD_BEAT_COST = 2
_TOLERANCE = 0.2  # of the period, either way
_ROUNDING_SECONDS = 1.0
_MIN_ROUNDED_PERIOD = 2.5  # below this, any busy series with rounded times would seem regular
_BURST_SHARE = 0.25  # events this early in a period belong to the beat before
_SMOOTHING = 0.2
# A beat is missed only if it has gone on for this much of its source's past, within these bounds.
_ESTABLISHED_SHARE, _ESTABLISHED_SECONDS = 0.25, (15.0, 6 * 3600.0)
_PEAK_FADING = 0.999  # for each beat


@inline
def is_regular(series: Record) -> Any:
    return series["beats"] >= _REGULAR_BEATS


@inline
def hear(series: Record, time: float, resumed: float) -> None:
    if series.beat_time < resumed and is_regular(series):  # the gap was its source's silence
        series.beat_time = time
        return
    since, period = time - series.beat_time, series.period
    slow = period >= _MIN_ROUNDED_PERIOD
    if slow and since < _BURST_SHARE * period:
        return
    series.beat_time = time
    if since > 0 and abs(since - period) <= max(_TOLERANCE * period, _ROUNDING_SECONDS if slow else 0.0):
        series.beats = min(series.beats + 1, _MAX_BEATS)
        series.period += _SMOOTHING * (since - period)
        series.longest_beat *= _PEAK_FADING
        series.regular_seconds += since * (series.beats > 1)
    elif is_regular(series):
        series.beats -= _ODD_BEAT_COST
    else:
        series.beats, series.period = 0, since
    if series.count > 0:
        series.longest_beat = max(series.longest_beat, since)


@inline
def beat_due(series: Record) -> float:
    """When the next beat counts as missed."""
    least, most = _ESTABLISHED_SECONDS
    established = series.regular_seconds >= min(max(_ESTABLISHED_SHARE * series.beat_time, least), most)
    if not (is_regular(series) and established):
        return NEVER
    wait = MARGIN * max(series.period, series.longest_beat) + _ROUNDING_SECONDS
    return float(series.beat_time + max(wait, MIN_SECONDS))
