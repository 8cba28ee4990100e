"""Gathers the levels, categories and measurements of a block's events into columns."""

import re

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Integers
from reverie.clients.formats.logs.byte_classes import HIDDEN, Places
from reverie.clients.formats.logs.categories import USUAL_NAMES, LogCategory
from reverie.clients.formats.logs.levels import LEVEL_NAMES, NO_LEVEL
from reverie.clients.formats.logs.lines import LogLines
from reverie.clients.formats.logs.measures import BARE_DURATION, COUNT, DURATION, SIZE, LogMeasure
from reverie.clients.formats.logs.numbers import read_numbers
from reverie.clients.formats.logs.routes import Routes
from reverie.clients.formats.logs.values import read_values
from reverie.clients.formats.secrets import hide_in_column
from reverie.clients.formats.shortening import MASK
from reverie.clients.formats.text import decode
from reverie.clients.formats.units import scaled
from reverie.substrate.meanings import LEVEL, ROUTE
from reverie.substrate.tokens import END_INDEX, Column

# Beside the usual names. Each costs time at every event.
MAX_OTHER_NUMBERS = 12
MAX_OTHER_CATEGORIES = 6
MAX_OTHER_VALUES = 100  # a field with more is an id, or free text
_LISTED_NAMES = 64

_USUAL_NUMBERS = (DURATION, BARE_DURATION, SIZE, COUNT)
_HIDDEN_RUN = re.compile(f"{HIDDEN}+")


class AttributeNames:
    """The names of a file's attributes: the usual ones, and the first others that its events have."""

    def __init__(self, routes: Routes) -> None:
        self.routes = routes  # shared by a feed's files, as many may be of one service
        self._numbers: set[str] = set()
        self._values: dict[str, set[str]] = {}  # of each other category
        self.left_out: set[str] = set()  # for want of room

    def admits_number(self, name: str) -> bool:
        if name in _USUAL_NUMBERS or name in self._numbers:
            return True
        if admitted := self._has_room(name, len(self._numbers) < MAX_OTHER_NUMBERS):
            self._numbers.add(name)
        return admitted

    def admits_category(self, name: str) -> bool:
        if name in USUAL_NAMES:
            return True
        if name not in self._values and self._has_room(name, len(self._values) < MAX_OTHER_CATEGORIES):
            self._values[name] = set()
        return name in self._values and len(self._values[name]) <= MAX_OTHER_VALUES

    def while_few(self, name: str, values: list[str], indexes: Places) -> Places:
        """A field ends at the event that gives it too many values. Those are in order of appearance."""
        if (seen := self._values.get(name)) is not None:
            for at, value in enumerate(values):
                seen.add(value)
                if len(seen) > MAX_OTHER_VALUES:
                    indexes[(indexes == at).argmax() :] = END_INDEX
                    break
        return indexes

    def _has_room(self, name: str, is_roomy: bool) -> bool:
        if name in (LEVEL, *USUAL_NAMES, *_USUAL_NUMBERS) or name in self._numbers or name in self._values:
            return False
        if not is_roomy and len(self.left_out) < _LISTED_NAMES:
            self.left_out.add(name)
        return is_roomy


def attributes_of(
    lines: LogLines, starts: Integers, levels: Places, measures_lines: Integers, names: AttributeNames
) -> dict[str, Column | NDArray[np.float64]]:
    """Each event has the categories of its first line. Its numbers may be on a later one."""
    columns: dict[str, Column | NDArray[np.float64]] = {}
    if (levels != NO_LEVEL).any():
        columns[LEVEL] = Column(list(LEVEL_NAMES), levels)
    if any(reading.categories for reading in lines.readings):
        columns |= _categories(lines, starts, names)
    for name, owner in lines.owners.items():
        outer, inner = owner.indexes[starts], columns.get(name)
        if isinstance(inner, Column):
            outer = np.where((outer < 0) & (inner.indexes >= 0), inner.indexes + len(owner.values), outer)
        columns[name] = Column(owner.values + (inner.values if isinstance(inner, Column) else []), outer)
    if any(reading.measures for reading in lines.readings):
        columns |= _numbers(lines, measures_lines, names)
    return columns


def _categories(lines: LogLines, chosen: Integers, names: AttributeNames) -> dict[str, Column]:
    by_name: dict[str, dict[int, LogCategory]] = {}
    for kind in np.flatnonzero(np.bincount(lines.kinds[chosen])).tolist():  # in order of appearance
        for category in lines.readings[kind].categories:
            if category.name in by_name or names.admits_category(category.name):
                by_name.setdefault(category.name, {})[kind] = category
    columns = {}
    for name, found in by_name.items():
        offsets = np.full((2, len(lines.readings)), -1, np.int32)
        offsets[:, list(found)] = np.transpose([(each.at, each.end) for each in found.values()])
        spans = lines.skeletons.spans(offsets, chosen)
        if name == ROUTE:
            values, indexes = names.routes.read(lines.skeletons.text, *spans)
        else:
            written, indexes = read_values(lines.skeletons.text, *spans, are_routes=False)
            values = _HIDDEN_RUN.sub(MASK, decode(b"\n".join(written))).split("\n")
            values = hide_in_column(name, values, "attribute")
        indexes = names.while_few(name, values, indexes)
        if MASK in values:
            indexes[np.take([*(value == MASK for value in values), False], indexes)] = END_INDEX
        if (indexes != END_INDEX).any():
            columns[name] = Column(values, indexes)
    return columns


def _numbers(lines: LogLines, chosen: Integers, names: AttributeNames) -> dict[str, NDArray[np.float64]]:
    """A number whose own name has no room goes by that of its kind, if the line has no other of that."""
    kinds = lines.kinds[chosen]
    by_name: dict[str, dict[int, LogMeasure]] = {}
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        for measure in lines.readings[kind].measures:
            if measure.name in by_name or names.admits_number(measure.name):
                by_name.setdefault(measure.name, {})[kind] = measure
            elif measure.kind in _USUAL_NUMBERS:
                by_name.setdefault(measure.kind, {}).setdefault(kind, measure)
    columns = {name: _measured(lines, chosen, kinds, measures) for name, measures in by_name.items()}
    return {name: column for name, column in columns.items() if np.isfinite(column).any()}


def _measured(
    lines: LogLines, chosen: Integers, kinds: NDArray[np.int32], measures: dict[int, LogMeasure]
) -> NDArray[np.float64]:
    """NaN for the lines whose kind has no measure."""
    table, column = np.full((4, len(lines.readings)), -1.0), np.full(len(kinds), np.nan)
    table[:, list(measures)] = np.transpose(
        [(each.at, each.scale, each.with_unit, each.limit) for each in measures.values()]
    )
    events = np.flatnonzero((table[0] >= 0).take(kinds))
    _, scales, with_unit, limits = table.take(kinds[events], 1)
    places = lines.skeletons.places(table[0].astype(np.int32), chosen[events])
    numbers = read_numbers(lines.skeletons.text, places, with_unit > 0)
    numbers[numbers >= limits] = np.nan
    column[events] = scaled(numbers, scales)
    if rests := {kind: each.rest for kind, each in measures.items() if each.rest}:
        column += np.nan_to_num(_measured(lines, chosen, kinds, rests))
    return column
