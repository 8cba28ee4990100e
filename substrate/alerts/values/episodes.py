"""A series' past episodes, and whether they show a new one to be no news."""

from collections.abc import Iterator
from typing import NamedTuple

from reverie.substrate.alerts.values.series import EPISODES
from reverie.substrate.compiled import Record

PASSED, LASTED, ACCEPTED = range(3)

_HOUR_SECONDS, _DAY_SECONDS = 3600.0, 86400.0
_MEMORY_SECONDS = 30 * _DAY_SECONDS
_WORSE_FACTOR = 2.0  # an episode this much larger or longer than another is not like it
_MAX_STRENGTH = 1000.0
_SLACK_SECONDS = 30.0  # in the lengths of brief ones
_HABIT_EPISODES = 4  # in one day
_HABIT_DAYS = 2  # at the same time of day
_RECURRING_EPISODES = 2
_NEAR_SHARE = 1 / 3  # of the way from one level to another
_LATE_VALUES = 64  # it takes a series fewer than this to notice a shift


class Episode(NamedTuple):
    began: float  # by its series' clock
    seconds: float
    usual: float
    level: float
    outcome: int = PASSED

    @property
    def change(self) -> float:
        return self.level - self.usual

    @property
    def strength(self) -> float:
        """How many times the usual it is, or the inverse."""
        smaller = min(abs(self.level), abs(self.usual))
        return min(1 + abs(self.change) / smaller, _MAX_STRENGTH) if smaller else _MAX_STRENGTH

    def is_no_larger_than(self, other: "Episode") -> bool:
        same_way = (self.change > 0) == (other.change > 0)
        return same_way and abs(self.change) <= _WORSE_FACTOR * abs(other.change)


def current(series: Record, outcome: int = PASSED) -> Episode:
    began, usual, level = (float(series[name]) for name in ("began", "usual", "level"))
    return Episode(began, float(series["clock"]) - began, usual, level, outcome)


def past(series: Record) -> list[Episode]:
    columns = (series[f"past_{name}"][: series["episode_count"]].tolist() for name in Episode._fields)
    return [Episode(*fields) for fields in zip(*columns, strict=True)]


def remember(series: Record, episode: Episode) -> None:
    """The oldest makes room, but accepted ones go last."""
    kept = past(series)
    if len(kept) == EPISODES:
        kept.remove(min(kept, key=lambda old: (old.outcome == ACCEPTED, old.began)))
    kept.append(episode)
    series["episode_count"] = len(kept)
    for name, column in zip(Episode._fields, zip(*kept, strict=True), strict=True):
        series[f"past_{name}"][: len(kept)] = column


def _ages_of_alike(series: Record) -> Iterator[float]:
    now = current(series)
    for old in past(series):
        no_longer = now.seconds <= _WORSE_FACTOR * old.seconds + _SLACK_SECONDS
        if now.is_no_larger_than(old) and no_longer and now.began - old.began <= _MEMORY_SECONDS:
            yield now.began - old.began


def was_accepted(series: Record) -> bool:
    now = current(series)
    return any(old.outcome == ACCEPTED and now.is_no_larger_than(old) for old in past(series))


def is_covered(series: Record, source: Record) -> bool:
    """The alert of its whole source stands for it, or one like it was accepted there."""
    now = current(series)
    if source["troubled"] and (source["announced"] or source["accepted"]):
        return (current(source).change > 0) == (now.change > 0)
    return any(
        (old.change > 0) == (now.change > 0) and now.strength <= _WORSE_FACTOR * old.strength
        for old in past(source)
        if old.outcome == ACCEPTED
    )


def is_habit(series: Record) -> bool:
    """It has often done this of late, or did so at this time on earlier days."""
    ages = list(_ages_of_alike(series))
    days = {
        day for age in ages if abs(age - (day := round(age / _DAY_SECONDS)) * _DAY_SECONDS) <= _HOUR_SECONDS
    }
    return sum(age <= _DAY_SECONDS for age in ages) >= _HABIT_EPISODES or len(days - {0}) >= _HABIT_DAYS


def recurs(series: Record) -> bool:
    return len(list(_ages_of_alike(series))) >= _RECURRING_EPISODES


def is_recovery(series: Record) -> bool:
    """It has undone its last lasting change."""
    now, lasting = current(series), [old for old in past(series) if old.outcome == LASTED]
    return any(
        (now.change > 0) != (old.change > 0)
        and abs(now.level - old.usual) <= _NEAR_SHARE * abs(old.change)
        and now.began - old.began <= _MEMORY_SECONDS
        for old in lasting[-1:]
    )


def follows_source(series: Record, source: Record) -> bool:
    """Its whole source has changed this way for good, and it is too rare to have found that out till now."""
    rising, gap_seconds = current(series).change > 0, series["clock"] / series["count"]
    return any(
        (old.change > 0) == rising and source["clock"] - old.began - old.seconds <= _LATE_VALUES * gap_seconds
        for old in past(source)
        if old.outcome == LASTED
    )
