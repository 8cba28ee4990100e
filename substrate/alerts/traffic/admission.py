"""Gives a new token or source its series."""

import numpy as np

from reverie.substrate.alerts.traffic import evidence, silence, usual
from reverie.substrate.alerts.traffic.levels import ERROR, NO_LEVEL
from reverie.substrate.alerts.traffic.state import (
    FULL,
    NEVER,
    TrafficState,
)
from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import index, inline, routine, signed
from reverie.substrate.stream import strings


@inline
def series_hash(source: Hash, token: Hash, level: int) -> Hash:
    """An error has a series of its own, even if its token also comes at other levels."""
    return mix(source + GOLDEN) + token + np.uint64(level == ERROR)


@routine
def _add_series(state: TrafficState, hashed: Hash, number: int, token: Hash, level: int) -> int:
    """A token has been absent so far, which is its usual. A level of -1 stands for the source as a whole."""
    row = strings.add(state.names, hashed, signed(0), signed(0))
    series, source = state.series[row], state.sources[number]
    series.source, series.token, series.level, series.whole = number, token, max(level, NO_LEVEL), level < 0
    series.former, series.next = -1.0, -1
    if series.whole:
        source.whole, source.first, source.due = row, -1, NEVER
        silence.set_timer(series, source, row)
    else:
        series.next, source.first = source.first, row
        series.born, series.beat_time = source.count, source.elapsed
        series.usual_span = min(source.count, usual.MEMORY_EVENTS)
        series.usual_seconds = source.elapsed * series.usual_span / max(source.count, 1.0)
        source.size += 1
    evidence.restart(series, source.count, source.elapsed)
    usual.tune(series, source)
    return row


@routine
def admit(state: TrafficState, hashed: Hash, source_hash: Hash, token: Hash, level: int) -> int:
    """The row for a token that has no series: its new one, or its source's own, or -1 if room is needed."""
    head, whole_hash = state.head[0], mix(source_hash)
    whole, rows = strings.find(state.names, whole_hash), state.names.head[0].count
    if rows + 2 > len(state.series) or (whole < 0 and head.sources == len(state.sources)):
        head.stop |= FULL
        return -1
    if whole < 0:
        state.sources[head.sources].hash = source_hash
        whole = _add_series(state, whole_hash, head.sources, np.uint64(0), signed(-1))
        head.sources += 1
    # When room is short, a token must come twice in quick succession, or noise would crowd out the rest.
    sighting = hashed % index(len(state.sightings))
    if 2 * rows > len(state.series) and level != ERROR and state.sightings[sighting] != hashed:
        state.sightings[sighting], head.complete = hashed, False
        return whole
    return _add_series(state, hashed, signed(state.series[whole].source), token, level)
