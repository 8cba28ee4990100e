"""Makes events of a block's lines, once it is settled which lines start them."""

import numpy as np

from reverie.clients.blocks import Integers
from reverie.clients.formats.logs.attributes import AttributeNames, attributes_of
from reverie.clients.formats.logs.continued import Continued, read_continued
from reverie.clients.formats.logs.lines import LogLines
from reverie.clients.formats.text import column, distinct
from reverie.substrate import Events
from reverie.substrate.tokens import Column


def events_of(lines: LogLines, starts: Integers, end: int, names: AttributeNames) -> Events:
    """Each event goes on to the next one's start, and the last to `end`."""
    texts, chosen = [reading.token for reading in lines.readings], lines.kinds[starts]
    levels, parts = lines.levels[starts], np.zeros((2, len(starts)), np.int64)
    ends = np.append(starts[1:], end)[: len(starts)]
    if len(long := np.flatnonzero(ends - starts > 1)):
        continued, kinds = _read_long(lines, starts[long], ends[long])
        chosen[long] = len(texts) + kinds
        texts += (each.token for each in continued)
        levels[long], parts[0, long], parts[1, long] = np.array([each[1:] for each in continued]).T[:, kinds]
    time_lines, measures_lines = parts + starts
    values, value_of_text = distinct(texts)
    times = lines.times[time_lines]
    return Events.of(
        Column(values, value_of_text[chosen]),
        None if lines.keys is None else column([lines.keys[at] for at in starts.tolist()]),
        times=None if np.isnan(times).all() else times,
        attributes=attributes_of(lines, starts, levels, measures_lines, names),
    )


def _read_long(lines: LogLines, starts: Integers, ends: Integers) -> tuple[list[Continued], np.ndarray]:
    """Events whose lines have the same kinds and roles are read once. Returns those, and which each is."""
    pairs = np.stack([lines.kinds, lines.roles], 1).astype(np.int32)
    packed, width = pairs.tobytes(), 2 * pairs.itemsize
    spans = zip((starts * width).tolist(), (ends * width).tolist(), strict=True)
    shapes, kinds = distinct([packed[start:end] for start, end in spans])
    rows = (np.frombuffer(shape, np.int32).tolist() for shape in shapes)
    return [read_continued([lines.readings[kind] for kind in row[::2]], row[1::2]) for row in rows], kinds
