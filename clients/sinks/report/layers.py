"""Lays a weighted graph out in layers from top to bottom, with its heaviest paths straight.

An arrow that spans several layers gets a thin stand-in node in each one between, so that it passes no box.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean

MAX_BOXES_IN_A_LAYER = 3  # more would not fit a telephone or a sheet of paper
_LANE_WIDTH, _GAP = 2.0, 12.0
_ROOMY_WIDTH, _MAX_STRETCH = 480.0, 1.8  # a narrow drawing is spread out, to make room for its labels
_LANE_PULL = 2.0  # a long arrow should bend at its ends, and not along its way
_SWEEPS = 12

Arrow = tuple[int, int]


@dataclass(eq=False)
class Spot:
    """The place of a node, or of an arrow as it passes a layer."""

    layer: int
    width: float
    x: float = 0.0  # of its middle
    above: list[tuple["Spot", float]] = field(default_factory=list)  # its neighbours, and their pull
    below: list[tuple["Spot", float]] = field(default_factory=list)


@dataclass
class Layout:
    nodes: dict[int, Spot]
    routes: dict[Arrow, list[Spot]]  # each from top to bottom, whichever way it points
    width: float


def lay_out(widths: Mapping[int, float], arrows: Mapping[Arrow, float], first: int, last: int) -> Layout:
    """The nodes are in their natural order. Any `first` and `last` have their layers to themselves."""
    layers = _layers(list(widths), arrows, first, last)
    nodes = {node: Spot(layers[node], width) for node, width in widths.items()}
    routes = {}
    for arrow, weight in arrows.items():
        top, bottom = sorted((nodes[end] for end in arrow), key=lambda spot: spot.layer)
        lanes = (Spot(layer, _LANE_WIDTH) for layer in range(top.layer + 1, bottom.layer))
        routes[arrow] = [top, *lanes, bottom]
        for upper, lower in pairwise(routes[arrow]):
            pull = weight * (_LANE_PULL if upper.width == lower.width == _LANE_WIDTH else 1)
            upper.below.append((lower, pull))
            lower.above.append((upper, pull))
    spots = list(dict.fromkeys([*nodes.values(), *(spot for route in routes.values() for spot in route)]))
    rows = [[spot for spot in spots if spot.layer == layer] for layer in range(max(layers.values()) + 1)]
    _untangle(rows)
    width = max(_offsets(row)[-1] + row[-1].width / 2 for row in rows)
    for spot in spots:
        spot.x += width / 2
    for _ in range(_SWEEPS):
        for row in rows + rows[::-1]:
            _straighten(row, width)
    for route in routes.values():
        _align(route[1:-1], rows, width)
    stretch = min(max(_ROOMY_WIDTH / width, 1.0), _MAX_STRETCH)
    for spot in spots:
        spot.x *= stretch
    return Layout(nodes, routes, width * stretch)


def _layers(nodes: list[int], arrows: Mapping[Arrow, float], first: int, last: int) -> dict[int, int]:
    """Arrows point down unless that would close a loop. Those against the nodes' order give way first."""
    waiting, nodes = nodes, []
    while waiting:  # a node is put off until an arrow from an earlier one leads to it
        reached = (node for node in waiting if node == first or any((each, node) in arrows for each in nodes))
        nodes.append(next(reached, waiting[0]))
        waiting = [node for node in waiting if node != nodes[-1]]
    above: dict[int, set[int]] = {node: {first} & set(nodes) - {node} for node in nodes}  # however far
    if last in above:
        above[last] = set(nodes) - {last}
    for source, target in sorted(
        arrows, key=lambda each: (nodes.index(each[0]) > nodes.index(each[1]), -arrows[each])
    ):
        if target not in above[source]:
            for node in [target, *(node for node in nodes if target in above[node])]:
                above[node] |= above[source] | {source}
    layers, boxes = dict[int, int](), Counter[int]()
    for node in sorted(nodes, key=lambda node: len(above[node])):
        layer = max((layers[other] + 1 for other in above[node]), default=0)
        while boxes[layer] == MAX_BOXES_IN_A_LAYER:
            layer += 1
        layers[node] = layer
        boxes[layer] += 1
    return layers


def _untangle(rows: list[list[Spot]]) -> None:
    """Sorts each row by where its neighbours are, down and up in turn, and keeps the best order."""
    best: tuple[float, list[list[Spot]]] = float("inf"), rows
    for sweep in range(_SWEEPS):
        for row in rows[:: -1 if sweep % 2 else 1]:
            row.sort(key=lambda spot: _mean_x(spot, spot.below if sweep % 2 else spot.above))
            _centre(row)
        if (crossings := sum(map(_crossings, rows))) < best[0]:
            best = crossings, [list(row) for row in rows]
    rows[:] = best[1]
    for row in rows:
        _centre(row)


def _crossings(row: list[Spot]) -> int:
    ends = [x for spot in row for x in sorted(lower.x for lower, _ in spot.below)]
    return sum(left > right for at, left in enumerate(ends) for right in ends[at:])


def _mean_x(spot: Spot, neighbours: Sequence[tuple[Spot, float]]) -> float:
    return fmean(other.x for other, _ in neighbours) if neighbours else spot.x


def _best_x(spot: Spot) -> float:
    """The weighted median of its neighbours' places. A mean would bend every arrow a little."""
    if not (neighbours := [(other.x, pull) for other, pull in spot.above + spot.below]):
        return spot.x
    costs = {x: sum(pull * abs(x - other) for other, pull in neighbours) for x, _ in neighbours}
    return min(costs, key=lambda x: round(costs[x], 6))  # on a tie, one above it


def _offsets(row: list[Spot]) -> list[float]:
    """Of their middles, when they are packed from the left."""
    steps = ((left.width + right.width) / 2 + _GAP for left, right in pairwise(row))
    return list(accumulate(steps, initial=row[0].width / 2))


def _centre(row: list[Spot]) -> None:
    offsets = _offsets(row)
    for spot, offset in zip(row, offsets, strict=True):
        spot.x = offset - (offsets[-1] + row[-1].width / 2) / 2


def _straighten(row: list[Spot], width: float) -> None:
    """Each moves towards its neighbours. Those that would overlap move as one, led by the heaviest."""
    offsets = _offsets(row)
    blocks: list[tuple[float, float, int]] = []  # each one's shift, pull and size
    for spot, offset in zip(row, offsets, strict=True):
        neighbours = spot.above + spot.below
        shift, pull, size = _best_x(spot) - offset, sum(each for _, each in neighbours) or 1.0, 1
        while blocks and blocks[-1][0] > shift:
            other_shift, other_pull, other_size = blocks.pop()
            shift = (shift * pull + other_shift * other_pull) / (pull + other_pull)
            pull, size = pull + other_pull, size + other_size
        blocks.append((shift, pull, size))
    shifts = (shift for shift, _, size in blocks for _ in range(size))
    spare = width - offsets[-1] - row[-1].width / 2
    for spot, offset, shift in zip(row, offsets, shifts, strict=True):
        spot.x = offset + min(max(shift, 0.0), spare)


def _align(lanes: list[Spot], rows: list[list[Spot]], width: float) -> None:
    """Puts an arrow's stand-ins in one line, if their neighbours leave room for that."""
    least, most = 0.0, width
    for lane in lanes:
        row = rows[lane.layer]
        at = row.index(lane)
        least = max([least, *(each.x + each.width / 2 + _GAP for each in row[:at])])
        most = min([most, *(each.x - each.width / 2 - _GAP for each in row[at + 1 :])])
    if lanes and least <= most:
        x = min(max(lanes[0].x, least), most)
        for lane in lanes:
            lane.x = x
