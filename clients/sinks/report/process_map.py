"""The process map: the commonest tokens as boxes, and the commonest moves between them as arrows."""

import math
import textwrap
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from reverie.clients.sinks.display import shown
from reverie.clients.sinks.report.flow import FINISH, START, UNSEEN, Flow, ends_of, move_of
from reverie.clients.sinks.report.layers import Arrow, Layout, Spot, lay_out
from reverie.clients.sinks.report.timings import Timing
from reverie.substrate.alerts.phrases import duration

MAX_BOXES, _LEAST_BOXES = 40, 8
_LEAST_BOX_SHARE = 0.005  # of the keys
# Each box has its commonest way in and out. Further arrows are drawn, commonest first, up to these limits.
MAX_ARROWS, _LEAST_ARROWS, _ARROWS_PER_BOX = 56, 16, 1.6
_LEAST_ARROW_SHARE = 0.01  # of the commonest
_LINE_HEIGHT, _LAYER_GAP, _MARGIN, _PADDING = 15, 50, 8, 8
_CHARACTER_WIDTH, _LABEL_CHARACTER_WIDTH = 7.4, 6.0  # at most, in the page's fonts
_LINE_CHARACTERS, _WIDE_LINE_CHARACTERS, _MAX_LINES = 17, 25, 4
_HEAD = 7  # the length of an arrow's head


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    lines: list[str]
    figures: str
    title: str
    shade: float  # from 0 to 1, by how common it is
    is_terminal: bool


class Line(NamedTuple):
    path: str
    head: str
    thickness: float
    goes_back: bool
    title: str
    top: float
    bottom: float


class Label(NamedTuple):
    x: float
    y: float
    width: float
    text: str


class ProcessMap(NamedTuple):
    width: float
    strips: list[tuple[float, float]]  # their tops and bottoms. A printed page may end between two.
    boxes: list[Box]
    arrows: list[Line]
    labels: list[Label]
    tokens_shown: int
    tokens: int
    share: float  # of all moves, that it shows


def draw_map(flow: Flow) -> ProcessMap | None:
    tokens = dict(zip(flow.arrivals.kinds.tolist(), flow.arrivals.counts.tolist(), strict=True))
    moves = {
        ends_of(move): count for move, count in zip(flow.moves.kinds.tolist(), flow.moves.counts, strict=True)
    }
    named = [token for token in tokens if token > UNSEEN]
    tokens[START] = sum(count for (source, _), count in moves.items() if source == START)
    common = [token for token in named[:MAX_BOXES] if tokens[token] >= _LEAST_BOX_SHARE * tokens[START]]
    common = named[: max(len(common), _LEAST_BOXES)]
    weights = _chosen({START, FINISH, *common}, moves)
    if not weights:
        return None
    nodes = sorted({end for arrow in weights for end in arrow}.union(common), key=flow.usual_place)
    loops = {node: moves.get((node, node), 0) for node in nodes}
    texts = {node: _texts(flow.names[node], tokens[node], loops[node]) for node in nodes}
    widths = {node: _CHARACTER_WIDTH * max(map(_length, own)) + 2 * _PADDING for node, own in texts.items()}
    layout = lay_out(widths, {arrow: math.sqrt(count) for arrow, count in weights.items()}, START, FINISH)
    heights = {layout.nodes[node]: _LINE_HEIGHT * len(own) + _PADDING for node, own in texts.items()}
    drawing = _Drawing(layout, heights)

    boxes, most = [], max(tokens[node] for node in nodes)
    for node, spot in layout.nodes.items():
        (*lines, figures), title = texts[node], shown(flow.names[node])
        place = spot.x + _MARGIN, drawing.middles[spot.layer] - heights[spot] / 2, spot.width, heights[spot]
        boxes.append(Box(*place, lines, figures, title, math.sqrt(tokens[node] / most), node <= FINISH))
    timings = flow.moves.of([int(move_of(*arrow)) for arrow in weights])
    arrows = [
        drawing.arrow(arrow, timing, math.sqrt(timing.occurrences / max(weights.values())), flow.names)
        for arrow, timing in zip(weights, timings, strict=True)
    ]
    known = sum(count for (source, _), count in moves.items() if source != UNSEEN)
    share = (sum(weights.values()) + sum(loops.values())) / max(known, 1)
    width = layout.width + 2 * _MARGIN
    return ProcessMap(width, drawing.strips, boxes, arrows, drawing.labels, len(common), len(named), share)


def _chosen(nodes: set[int], moves: dict[Arrow, float]) -> dict[Arrow, float]:
    """The moves are in order, commonest first, and so are the arrows."""
    arrows = [arrow for arrow in moves if arrow[0] != arrow[1] and nodes.issuperset(arrow)]
    chosen = {arrow for end in (0, 1) for arrow in {each[end]: each for each in arrows[::-1]}.values()}
    # Two boxes that lead mostly to each other still need a way in from the start.
    reached = {START}
    while ways := [each for each in arrows if each[0] in reached and each[1] not in reached]:
        chosen.add(way := next((each for each in ways if each in chosen), ways[0]))
        reached.add(way[1])
    room = min(max(_ARROWS_PER_BOX * len(nodes), _LEAST_ARROWS), MAX_ARROWS)
    for arrow in arrows:
        if len(chosen) < room and moves[arrow] >= max(_LEAST_ARROW_SHARE * moves[arrows[0]], 2):
            chosen.add(arrow)
    return {arrow: moves[arrow] for arrow in arrows if arrow in chosen}


def _texts(name: str, count: float, loops: float) -> list[str]:
    """The lines of a box. A long name keeps its end, where a log has its status."""
    name = shown(name)
    width = _LINE_CHARACTERS if len(name) <= 2 * _LINE_CHARACTERS else _WIDE_LINE_CHARACTERS
    longest = max(map(len, name.split()), default=0)
    lines = textwrap.wrap(name, min(max(width, longest), _WIDE_LINE_CHARACTERS)) or [name]
    if len(lines) > _MAX_LINES:
        backwards = textwrap.wrap(name[::-1], width)[: _MAX_LINES - 1]
        lines = [lines[0] + " …", *(line[::-1] for line in backwards[::-1])]
    return [*lines, f"{count:,.0f}" + f" · ↻ {loops:,.0f}" * bool(loops)]


def _length(text: str) -> float:
    """In the widths of a small Latin letter."""
    return sum(1.8 if letter >= "\u2e80" else 1.2 if letter.isupper() else 1 for letter in text)


class _Drawing:
    def __init__(self, layout: Layout, heights: dict[Spot, int]) -> None:
        self._nodes, self._routes, self._heights = layout.nodes, layout.routes, heights
        self._width = layout.width + 2 * _MARGIN
        self._layer_heights = [0] * (max(spot.layer for spot in heights) + 1)
        for spot, height in heights.items():
            self._layer_heights[spot.layer] = max(self._layer_heights[spot.layer], height)
        self.middles, self.strips, top = list[float](), list[tuple[float, float]](), 0.0
        for height in self._layer_heights:
            self.middles.append(top + 2 + height / 2)
            self.strips.append((top, top := top + height + _LAYER_GAP))
        self.strips[-1] = self.strips[-1][0], top - _LAYER_GAP + 4
        self.labels: list[Label] = []
        self._ports = self._spread_ports()

    def _spread_ports(self) -> dict[tuple[Arrow, Spot], float]:
        """Where each arrow meets each of its boxes: side by side, in the order in which they go off."""
        sides = defaultdict(list)
        for arrow, route in self._routes.items():
            sides[route[0], "bottom"].append((route[1].x, arrow))
            sides[route[-1], "top"].append((route[-2].x, arrow))
        ports = {}
        for (spot, _), arrows in sides.items():
            for at, (_, arrow) in enumerate(sorted(arrows)):
                ports[arrow, spot] = spot.x + (spot.width - _PADDING) * ((at + 1) / (len(arrows) + 1) - 0.5)
        return ports

    def arrow(self, arrow: Arrow, timing: Timing, weight: float, names: list[str]) -> Line:
        """The commonest must come first, as a label is left out where it would cover another."""
        route, points = self._routes[arrow], []
        for spot in route:
            x, middle = self._ports.get((arrow, spot), spot.x) + _MARGIN, self.middles[spot.layer]
            half, own = self._layer_heights[spot.layer] / 2, self._heights.get(spot, 0) / 2
            ys = [middle + own, middle + half] if spot is route[0] else [middle - half, middle + half]
            points += [(x, y) for y in ([middle - half, middle - own] if spot is route[-1] else ys)]
        top, bottom, wait = points[0][1], points[-1][1], timing.quantile()
        figures = f"{timing.occurrences:,}" + (f" · {duration(wait)}" if wait >= 0 else "")
        self._label(points, figures)
        goes_back = route[0] is not self._nodes[arrow[0]]
        points = points[::-1] if goes_back else points
        (x, y), step = points[-1], -_HEAD if goes_back else _HEAD
        points = [(px, max(py, y - step) if goes_back else min(py, y - step)) for px, py in points]
        path = f"M{points[0][0]:.0f} {points[0][1]:.0f}" + "".join(
            f"C{x0:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {y1:.0f}"
            for (x0, y0), (x1, y1) in pairwise(points)
        )
        thickness = 0.8 + 3.7 * weight
        half = 3 + thickness / 2
        head = f"M{round(x) - half:.1f} {y - step:.0f}h{2 * half:.1f}L{x:.0f} {y:.0f}z"
        title = f"{shown(names[arrow[0]])} → {shown(names[arrow[1]])}: {figures}"
        return Line(path, head, round(thickness, 1), goes_back, title, top, bottom)

    def _label(self, points: list[tuple[float, float]], text: str) -> None:
        width = _LABEL_CHARACTER_WIDTH * len(text)
        for along in 0.42, 0.68, 0.16:
            for (x0, y0), (x1, y1) in zip(points[1::2], points[2::2], strict=False):
                x, y = x0 + (x1 - x0) * along**2 * (3 - 2 * along), y0 + (y1 - y0) * along
                label = Label(min(max(x, width / 2), self._width - width / 2), y, width, text)
                if not any(_overlap(label, other) for other in self.labels):
                    self.labels.append(label)
                    return


def _overlap(one: Label, other: Label) -> bool:
    return abs(one.x - other.x) < (one.width + other.width) / 2 + 4 and abs(one.y - other.y) < 13
