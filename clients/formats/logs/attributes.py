"""Gathers the levels and measurements of a block's events into columns."""

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Integers
from reverie.clients.formats.logs.levels import LEVEL_NAMES, NO_LEVEL
from reverie.clients.formats.logs.lines import LogLines
from reverie.clients.formats.logs.measures import BARE_DURATION, DURATION, SIZE, LogMeasure
from reverie.clients.formats.logs.numbers import read_numbers
from reverie.substrate.tokens import Column

LEVEL = "level"
MAX_NAMES = 16  # each costs time at every event


class AttributeNames:
    """The names of a file's attributes: the usual ones, and the first others that its events have."""

    def __init__(self) -> None:
        self._names = {LEVEL, DURATION, BARE_DURATION, SIZE}

    def admits(self, name: str) -> bool:
        if admitted := self.has_room_for(name):
            self._names.add(name)
        return admitted

    def has_room_for(self, name: str) -> bool:
        return name != LEVEL and (name in self._names or len(self._names) < MAX_NAMES)


def attributes_of(
    lines: LogLines, level_lines: Integers, measures_lines: Integers, names: AttributeNames
) -> dict[str, Column | NDArray[np.float64]]:
    """The two arrays say, for each event, which line to take them from."""
    columns: dict[str, Column | NDArray[np.float64]] = {}
    if ((levels := lines.levels[level_lines]) != NO_LEVEL).any():
        columns[LEVEL] = Column(list(LEVEL_NAMES), levels)
    if not any(reading.measures for reading in lines.readings):
        return columns
    kinds = lines.kinds[measures_lines]
    by_name: dict[str, dict[int, LogMeasure]] = {}
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():  # in order of appearance
        for measure in lines.readings[kind].measures:
            if names.admits(measure.name):
                by_name.setdefault(measure.name, {})[kind] = measure
    for name, measures in by_name.items():
        table = np.full((5, len(lines.readings)), -1.0)
        table[:, list(measures)] = np.transpose(list(map(_row, measures.values())))
        offsets, with_unit, limits, factors, divisors = table
        places = lines.skeletons.places(offsets.astype(np.int32), measures_lines)
        numbers = read_numbers(lines.skeletons.text, places, (with_unit > 0).take(kinds))
        numbers[numbers >= limits.take(kinds)] = np.nan
        with np.errstate(over="ignore"):
            numbers = numbers / divisors.take(kinds) * factors.take(kinds)
        if np.isfinite(numbers).any():
            columns[name] = numbers
    return columns


def _row(measure: LogMeasure) -> tuple[float, ...]:
    """A small unit is divided by, as 3 / 1000 is 0.003 and 3 * 0.001 need not be."""
    divisor = round(1 / measure.scale) if 0 < measure.scale < 1 else 1
    return measure.at, measure.with_unit, measure.limit, round(measure.scale * divisor), divisor
