"""Counts an event in its token's series, and in its source's."""

import math

from reverie.substrate.alerts.traffic import (
    beats,
    episodes,
    evidence,
    rate,
    silence,
    usual,
)
from reverie.substrate.alerts.traffic.cycles import DAY_SLOTS, is_stale
from reverie.substrate.alerts.traffic.state import (
    SILENT,
    SLOT_SECONDS,
    STUDY,
)
from reverie.substrate.compiled import Array, Record, flag, inline, routine, signed


@routine
def attend(head: Record, series: Record, source: Record, row: int, reading: float) -> None:
    """All that an event may lead to, beyond the sums."""
    if series.trouble:
        episodes.follow(head, series, source, reading, source.elapsed)
    elif series.rise > series.rise_limit or series.fall > series.fall_limit:
        rate.weigh(head, series, source, reading, source.elapsed)
    elif evidence.is_ripe(series):
        if head.learn and not (series.whole and source.changing):
            usual.learn_held(series, source, 1.0)
            if not (source.episodes or source.changing):
                usual.learn_peaks(series, source)
        evidence.drop_held(series)
        usual.tune(series, source)
    if series.trouble and not series.has_timer:
        silence.set_timer(series, source, row)
    if series.has_timer:
        source.due = min(source.due, silence.due(series, source))


@inline
def count(head: Record, series: Record, source: Record, row: int, reading: float) -> None:
    evidence.count_event(series, reading, source.elapsed)
    evidence.add_event(series)
    beyond = (series.rise > series.rise_limit) | (series.fall > series.fall_limit)
    if beyond | (series.trouble > 0) | (series.held_runs >= series.wanted_runs):
        attend(head, series, source, row, reading)


@inline
def _beat(head: Record, series: Record, source: Record, row: int) -> None:
    if series.trouble >= SILENT:
        reading = silence.clock_of(series, source, source.elapsed)
        episodes.end(head, series, source, flag(False), reading, source.elapsed)
        evidence.restart(series, reading, source.elapsed)
        source.resumed = source.elapsed if series.whole else source.resumed
    beats.hear(series, source.elapsed, source.resumed)
    if beats.is_regular(series):
        if not series.has_timer:
            silence.set_timer(series, source, row)
        source.due = min(source.due, beats.beat_due(series))


@inline
def _count_slot(head: Record, source: Record, whole: Record, cycle: Record) -> None:
    slot, size = math.floor(source.time / SLOT_SECONDS), len(cycle.counts)
    if slot != source.slot:
        if whole.count <= 1 or slot < source.slot - DAY_SLOTS:
            source.slot, source.studied_slot = slot - size, slot
        for empty in range(max(source.slot + 1, slot - size + 1), slot + 1):
            cycle.counts[empty % size] = 0.0 if source.slot > slot - size else -1.0
        cycle.counts[slot % size] = max(cycle.counts[slot % size], 0.0)
        source.slot = slot
        if is_stale(source, DAY_SLOTS):
            head.stop |= STUDY
    cycle.counts[slot % size] += head.learn


@routine
def count_in_time(
    head: Record, every_series: Array, source: Record, cycle: Record, row: int, late: bool
) -> None:
    whole = every_series[source.whole]
    if row != source.whole:
        _beat(head, every_series[row], source, row)
    _beat(head, whole, source, signed(source.whole))
    whole.rise -= whole.rise_step * late  # late events pile up at the source's time, which is no surge
    count(head, whole, source, signed(source.whole), source.elapsed)
    _count_slot(head, source, whole, cycle)
    source.due = min(source.due, whole.last_time + whole.patience)
    source.timed_count = source.count
