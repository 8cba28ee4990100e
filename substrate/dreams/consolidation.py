"""Replays new events, and credits the cells that earn their place, so that eviction takes noise first."""

from reverie.substrate.compiled import Array, Record, inline, kernel, layout, real, signed
from reverie.substrate.dreams.dream import STEP_WORK, DreamKind
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import ABSENT, credit, locate
from reverie.substrate.engine.preferences import COPIED, FIRST_MASS, ONE, own_mass
from reverie.substrate.engine.templates import COPY, ORDERS, SELECTORS, make_plan, selector_template
from reverie.substrate.stream.rows import UNKNOWN
from reverie.substrate.stream.stream import Stream

_EVENT_WORK = 200
_REWARD, _MAX_WORTH = 16, 255


@inline
def _share(cell: Record, token: int) -> float:
    """What the cell gives the token, leaving out the replayed sighting, which it has already counted."""
    mass = own_mass(cell, token)
    return float(max(mass - 3 * FIRST_MASS, 0) / (real(cell.total) + real(cell.escape) + ONE))


@kernel
def _consolidate(model: Model, replay: Array, first: int, stop: int) -> None:
    pool, plan = model.pool, model.plans[0]
    for number in range(first, stop):
        event = replay[number % len(replay)]
        if event.token == UNKNOWN:
            continue
        make_plan(model.vocabulary, event, plan)
        best, deserving = 0.0, 0
        for order in range(ORDERS):
            at = locate(pool, plan.contexts[order])
            if at == ABSENT:
                break
            share = _share(pool.cells[at], event.token)
            if share > 1.1 * best + 0.01:
                best, deserving = share, order + 1
        # A cell is reached only through the shorter ones, so they are protected with it.
        for order in range(deserving):
            credit(pool, locate(pool, plan.contexts[order]), _REWARD, _MAX_WORTH)
        for selector in range(SELECTORS):
            template = selector_template(model.vocabulary, model.selectors[selector], event)
            at = locate(pool, template) if template else ABSENT
            token = COPIED if model.selectors[selector].kind == COPY else signed(event.token)
            if at != ABSENT and _share(pool.cells[at], token) > best + 0.01:
                credit(pool, at, _REWARD, _MAX_WORTH)


class Consolidation(DreamKind):
    def __init__(self, model: Model, stream: Stream) -> None:
        super().__init__(model, stream, layout(done="i8"))

    @property
    def pending(self) -> bool:
        return bool(self.state["done"] < self.stream.learned)

    def step(self) -> int:
        first = max(int(self.state["done"]), self.stream.learned - len(self.stream.replay))
        stop = self.state["done"] = min(first + STEP_WORK // _EVENT_WORK, self.stream.learned)
        _consolidate(self.model, self.stream.replay, first, stop)
        return (stop - first) * _EVENT_WORK
