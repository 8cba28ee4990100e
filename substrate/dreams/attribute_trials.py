"""Tries many attribute templates side by side, to see how many bits each would have saved as one more slot.

Each trial has a lane. It learns as a slot does (see `engine/attributes/correcting.py`), and predicts each
occasion before learning it. The processor does the arithmetic of several lanes in one instruction.
"""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.arithmetic import log2
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    index,
    inline,
    kernel,
    layout,
    lowest_bit,
    real,
    reserve,
    signed,
)
from reverie.substrate.engine.attributes import slots
from reverie.substrate.engine.attributes.adapting import POWER_RATE, adapt_habit
from reverie.substrate.engine.attributes.correcting import (
    LEAST_REST,
    habit_share,
    ignored_bits,
    log_odds,
    place_in,
)
from reverie.substrate.engine.attributes.occasions import slot_hash
from reverie.substrate.engine.attributes.tables import (
    HABIT,
    HABITS,
    MAX_LEAD,
    POWERS,
    RATES,
    SLOT,
    AttributeTables,
)
from reverie.substrate.engine.connections import CONNECTION, nudge
from reverie.substrate.engine.model import LEADERS
from reverie.substrate.stream.rows import UNKNOWN

_LANES, _MAX_PLACES = 16, 1 << 14
_BLOCK = 32  # occasions that are hashed and tallied together
_OCCASION_WORK, _LANE_WORK = 80, 8

_PROGRESS = layout(
    count="i8",
    places="i8",  # of a lane's table, which is larger if the substrate is restored with more memory
    running="i8",  # a bit for each lane
    numbers=("i8", _LANES),  # of their templates
    rates=("f4", _LANES),
    occasions="i8",
    # Later occasions weigh more, in proportion: a slot will be used for long after it has learned.
    weighted_bits=("f8", _LANES),
)
_POWERS = layout(lanes=(CONNECTION, _LANES))
_WORKINGS = layout(
    powers=(_POWERS, (1,)),
    hashes=("u8", (_BLOCK, _LANES)),
    firsts=("u4", (_BLOCK, _LANES)),  # the places that the hashes lead to
    kept_bits=("u4", _LANES),  # of a leader's tag
    places=("u4", (LEADERS, _LANES)),
    weights=(CONNECTION, (LEADERS, _LANES)),
    rates=("f4", _LANES),
    # Of the leaders: their chances in the vote, their odds against the rest, and which one came.
    voted=("f4", LEADERS),
    odds=("f4", LEADERS),
    came=("f4", LEADERS),
    gains=("f4", _LANES),  # how many times likelier the occasion's token was made...
    products=("f8", _LANES),  # ...and all those of the block
)


class Lanes(Bundle):
    progress: Array
    slots: Array
    weights: Array  # [lane, place]
    habits: Array  # the same memory
    powers: Array  # [last token, lane]
    workings: Array


@inline
def _exp2(value: np.float32) -> np.float32:
    """As `arithmetic.exp2`, but in 32 bits, of which an instruction takes twice as many."""
    shifted = min(max(value, np.float32(-40)), np.float32(40)) + np.float32(127)
    part = shifted - np.float32(np.int32(shifted))
    curve = np.float32(1) + part * (np.float32(0.6565) + np.float32(0.3435) * part)
    return np.int32(np.int32(shifted) << 23).view(np.float32) * curve


@inline
def _factor(work: Record, place: int, lane: int) -> np.float32:
    return _exp2(work.powers[0].lanes[lane].weight * work.odds[place] + work.weights[place, lane].weight)


@inline
def _learn(work: Record, place: int, lane: int, scale: np.float32) -> np.float32:
    error = work.came[place] - work.voted[place] * scale
    nudge(work.weights[place, lane], error, work.rates[lane])
    return np.float32(error * work.odds[place])


@inline
def _weigh(work: Record, occasion: Record) -> None:
    """Correct the vote in each lane, and learn from it. A lane of habits has only its power."""
    voted, came = work.voted, work.came
    for place in range(LEADERS):
        voted[place], came[place] = occasion.chances[place], occasion.tokens[place] == occasion.token
    rest = max(np.float32(1) - voted[0] - voted[1] - voted[2] - voted[3], np.float32(LEAST_REST))
    escaped = np.float32(1) - came[0] - came[1] - came[2] - came[3]
    for place in range(LEADERS):
        work.odds[place] = log_odds(real(voted[place]), real(rest))
    for lane in range(_LANES):  # an inner loop over the four leaders would not be vectorised
        a, b = _factor(work, 0, lane), _factor(work, 1, lane)
        c, d = _factor(work, 2, lane), _factor(work, 3, lane)
        scale = np.float32(1) / (rest + a * voted[0] + b * voted[1] + c * voted[2] + d * voted[3])
        work.gains[lane] = scale * (escaped + a * came[0] + b * came[1] + c * came[2] + d * came[3])
        work.products[lane] *= work.gains[lane]
        slope = _learn(work, 0, lane, a * scale) + _learn(work, 1, lane, b * scale)
        slope += _learn(work, 2, lane, c * scale) + _learn(work, 3, lane, d * scale)
        nudge(work.powers[0].lanes[lane], real(slope), POWER_RATE)


@inline
def _try_occasion(lanes: Lanes, occasion: Record, turn: int, weighing: int, habitual: int) -> None:
    """The last two have a bit for each running lane of weights, and of habits."""
    work, last, left = lanes.workings[0], np.uint32(lanes.weights.shape[1] - 1), weighing
    for each in range(_LANES):
        for place in range(LEADERS):
            tag = occasion.tags[place] & work.kept_bits[each]
            work.places[place, each] = np.uint32(work.firsts[turn, each] + tag) & last
    while left:
        lane, left = index(lowest_bit(left)), left & left - 1
        for place in range(LEADERS):
            work.weights[place, lane] = lanes.weights[lane, work.places[place, lane]]
    # The powers are copied, so that the compiler can see that they overlap nothing else.
    group = index(occasion.contexts[1] & (POWERS - 1))
    work.powers[0] = lanes.powers[group]
    _weigh(work, occasion)
    lanes.powers[group] = work.powers[0]
    while weighing:
        lane, weighing = index(lowest_bit(weighing)), weighing & weighing - 1
        for place in range(LEADERS - 1, -1, -1):  # where two share a place, the likelier is kept
            lanes.weights[lane, work.places[place, lane]] = work.weights[place, lane]
    while habitual:
        lane, habitual = index(lowest_bit(habitual)), habitual & habitual - 1
        slot, hashed, chance = lanes.slots[lane], work.hashes[turn, lane], real(occasion.chance)
        habit = lanes.habits[lane, place_in(lanes.habits, hashed)]
        share = habit_share(slot, habit, hashed)
        mixed = adapt_habit(slot, habit, hashed, share, signed(occasion.token), chance * work.gains[lane])
        work.products[lane] *= mixed / (chance * work.gains[lane])


@kernel
def _run(tables: AttributeTables, lanes: Lanes, first: int, stop: int) -> None:
    progress, work, size, habitual = lanes.progress[0], lanes.workings[0], len(tables.occasions) - 1, 0
    for lane in range(_LANES):
        habitual |= (lanes.slots[lane].form == HABITS) << lane
        work.rates[lane], work.kept_bits[lane] = progress.rates[lane], ~ignored_bits(lanes.slots[lane].form)
        for place in range(LEADERS):
            work.weights[place, lane].weight = work.weights[place, lane].squares = 0.0  # of idle lanes
    while first < stop:
        start = first % size
        count, running = min(_BLOCK, stop - first, size - start), progress.running
        for lane in range(_LANES):
            work.products[lane] = 1.0
            for turn in range(count if running >> lane & 1 else 0):
                hashed = work.hashes[turn, lane] = slot_hash(tables, lanes.slots[lane], start + turn)
                work.firsts[turn, lane] = place_in(lanes.weights, hashed)
        for turn in range(count):
            occasion = tables.occasions[index(start + turn)]
            if occasion.token != UNKNOWN:
                _try_occasion(lanes, occasion, index(turn), running & ~habitual, running & habitual)
        first, progress.occasions = first + count, progress.occasions + count
        for lane in range(_LANES):
            bits = log2(min(max(work.products[lane], 1e-300), 1e300))
            progress.weighted_bits[lane] += bits * (progress.occasions - 0.5 * count)


class Trials:
    def __init__(self, tables: AttributeTables) -> None:
        self._tables, places = tables, min(tables.weights.shape[1], _MAX_PLACES)
        weights = reserve(_LANES * places, CONNECTION).reshape(_LANES, -1)
        powers = reserve(POWERS, _POWERS)
        self._lanes = Lanes(
            np.zeros(1, _PROGRESS),
            reserve(_LANES, SLOT),
            weights,
            weights.view(HABIT),
            powers,
            reserve(1, _WORKINGS),
        )
        self._progress = self._lanes.progress[0]

    @property
    def are_running(self) -> bool:
        return bool(self._progress["running"])

    @property
    def occasion_work(self) -> int:
        return _OCCASION_WORK + _LANE_WORK * int(self._progress["running"]).bit_count()

    def start(self, templates: Array, numbers: Array) -> None:
        """Take as many of these templates as there are lanes."""
        lanes, progress, count = self._lanes, self._progress, min(len(numbers), _LANES)
        chosen = templates[numbers[:count]]
        for table in lanes.progress, lanes.slots, lanes.weights[:count], lanes.powers:
            table.view(np.uint8)[:] = 0
        slots.set_templates(self._tables, lanes.slots[:count], chosen)
        progress["count"], progress["running"] = count, (1 << count) - 1
        progress["places"] = lanes.weights.shape[1]
        progress["numbers"][:count] = numbers[:count]
        progress["rates"][:count] = np.take(RATES, chosen["pace"]) * (chosen["form"] != HABITS)

    def run(self, first: int, stop: int) -> None:
        _run(self._tables, self._lanes, first, stop)

    def end(self, all_of_them: bool) -> tuple[Array, Array]:
        """End the trials that have lost bits, or all. Returns their templates' numbers, and their savings."""
        progress = self._progress
        saved_bits = 2 * progress["weighted_bits"] / max(progress["occasions"], 1)
        ended = np.flatnonzero(progress["running"] >> np.arange(_LANES) & (all_of_them | (saved_bits < 0)))
        progress["running"] ^= (1 << ended).sum()
        progress["count"] = int(progress["running"]).bit_length()
        return progress["numbers"][ended], saved_bits[ended]

    def workspace(self) -> Iterator[tuple[str, Array]]:
        lanes = self._lanes
        yield "progress", lanes.progress
        yield "slots", lanes.slots
        yield "powers", lanes.powers.view(CONNECTION)
        for lane, weights in enumerate(lanes.weights[: self._progress["count"]]):
            yield f"entries_{lane}", weights[: self._progress["places"]].view(np.uint64)
        self._progress["places"] = lanes.weights.shape[1]

    def are_sound(self, templates: int, columns: int) -> bool:
        lanes, progress = self._lanes, self._progress
        habits = lanes.habits[lanes.slots["form"] == HABITS]
        return bool(
            0 <= progress["count"] <= _LANES
            and 0 <= progress["running"] < 1 << progress["count"]
            and ((progress["numbers"] >= 0) & (progress["numbers"] < templates)).all()
            and slots.are_templates(lanes.slots, columns)
            and ((habits["lead"] <= MAX_LEAD) & (habits["missed"] <= 1)).all()
        )
