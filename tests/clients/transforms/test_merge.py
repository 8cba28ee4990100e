import random

import pytest

from reverie.clients.blocks import Block
from reverie.clients.transforms import merge
from reverie.substrate import Events


@pytest.mark.parametrize("seed", range(20))
def test_inputs_are_merged_by_time_then_by_place_wherever_their_blocks_end(monkeypatch, seed):
    dice = random.Random(seed)
    monkeypatch.setattr(merge, "ROUND_EVENTS", dice.choice([1, 10, 1000]))
    inputs = [sorted(dice.choices(range(20), k=dice.randrange(40))) for _ in range(dice.randrange(1, 8))]
    rows = [[(time, lane, line) for line, time in enumerate(times)] for lane, times in enumerate(inputs)]

    def blocks(own):
        while own:
            size = dice.randrange(1, 15)
            yield Block(Events.of(list(map(str, own[:size])), times=[row[0] for row in own[:size]]))
            own = own[size:]

    arrivals = iter([list(map(blocks, rows))])
    merged = [token for block in merge.merge(lambda: next(arrivals, None)) for token in block.events.tokens]
    assert merged == [str(row) for row in sorted(row for own in rows for row in own)]


def test_attributes_with_a_meaning_always_have_room_and_the_loss_of_others_is_told():
    many = Events.of(["a"], attributes={f"n{at:02}": [1.0] for at in range(64)})
    late, said = Events.of(["b"], attributes={"status": ["500"], "zone": ["x"]}), []
    arrivals = iter([[iter([Block(many)]), iter([Block(late)])]])
    block = next(merge.merge(lambda: next(arrivals, None), said.append))
    assert "status" in block.events.attributes and len(block.events.attributes) <= 64
    assert len(said) == 1 and "left out" in said[0]
