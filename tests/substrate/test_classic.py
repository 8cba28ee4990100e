from itertools import product
from random import Random

import numpy as np
import pytest

from reverie.substrate import END, DamagedFile, InvalidInput, Snapshot, Substrate

PRESETS = ["frozen", "lru", "full", "worth"]


def table(substrate, name):
    [columns] = [columns for table, columns in substrate.snapshot().chunks if table == f"classic_{name}"]
    return columns


def last_matches(substrate):
    """Each context cell's tick, in the order in which the cells were claimed."""
    return table(substrate, "ledger")["last_match_tick"]


def now(substrate):
    return table(substrate, "clock")["tick"][0]


def two_patterns(**options):
    """Cells 4 to 7 hold a pattern that has left the buffer, and the last four one that fills it."""
    substrate = Substrate("full", replay_tokens=16, **options)
    substrate.observe(list("abcd") * 4 + list("wxyz") * 8)
    return substrate


OLD, RECENT = slice(4, 8), slice(-4, None)


def test_consolidation_is_on_and_eviction_off_by_default():
    options = Substrate("frozen").options
    assert options["context_template_consolidation"] is True
    assert options["context_template_eviction"] is False


def test_a_tick_refreshes_templates_in_the_buffer():
    substrate = two_patterns()
    assert (last_matches(substrate)[RECENT] <= now(substrate)).all()
    substrate.excite(1)
    assert (last_matches(substrate)[RECENT] == now(substrate)).all()
    assert now(substrate) == substrate.tokens + 1


def test_a_tick_skips_templates_that_are_not_in_the_buffer():
    substrate = two_patterns()
    before = last_matches(substrate)
    substrate.excite(10)
    assert (last_matches(substrate)[:-4] == before[:-4]).all()


def test_without_consolidation_ticks_touch_no_template():
    substrate = two_patterns(context_template_consolidation=False)
    before = last_matches(substrate)
    assert substrate.excite(10) == 10
    assert (last_matches(substrate) == before).all()


def test_consolidation_ranks_rehearsed_templates_above_the_others():
    substrate = Substrate("full", replay_tokens=64)
    substrate.observe(list("abcd") * 4, ["kept"] * 16)
    substrate.observe(list("wxyz") * 4, ["erased"] * 16)
    assert last_matches(substrate)[OLD].max() < last_matches(substrate)[RECENT].min()
    substrate.forget(["erased"])  # the later pattern leaves the buffer
    substrate.excite(1)
    assert last_matches(substrate)[OLD].min() > last_matches(substrate)[RECENT].max()


def test_an_empty_buffer_consolidates_nothing():
    assert Substrate("full").excite(5) == 0
    substrate = Substrate("full")
    substrate.observe(list("abcd") * 4, ["key"] * 16)
    substrate.forget(["key"])
    before = last_matches(substrate)
    assert substrate.excite(5) == 5
    assert (last_matches(substrate) == before).all()


def test_weighted_consolidation_favours_the_commoner_template():
    substrate = Substrate("full", weighted_consolidation=True)
    substrate.observe(list("abcd") * 10 + list("wxyz") * 3)
    substrate.excite(50)
    assert last_matches(substrate)[OLD].min() > last_matches(substrate)[RECENT].max() > substrate.tokens


@pytest.mark.parametrize("selective", [False, True])
def test_selective_replay_leaves_unclaimed_windows_alone(selective):
    substrate = Substrate("frozen", cells=8, slot_cells=0, selective_replay=selective)
    substrate.observe(list("abcd") * 4 + list("xyxz") * 8)
    before = substrate.predict(["x"])
    substrate.excite(100)
    assert (substrate.predict(["x"]) == before) is selective


def holds(substrate, context):
    return any(cell.kind == "context" for cell in substrate.predict(list(context), explain=True).evidence)


@pytest.mark.parametrize(
    ("preset", "old", "new"), [("frozen", True, False), ("lru", False, True), ("worth", True, True)]
)
def test_who_keeps_a_cell_when_the_pool_is_full(preset, old, new):
    substrate = Substrate(preset, cells=12)
    substrate.observe(list("abcd") * 20 + [f"noise{n}" for n in range(50)] + list("wxyz") * 20)
    assert (holds(substrate, "abcd"), holds(substrate, "wxyz")) == (old, new)


def test_a_slot_cell_binds_its_two_operands_whatever_lies_between():
    substrate = Substrate("frozen")
    substrate.observe(["2", "+", "3", "=", "5"])
    predictions = substrate.predict(["2", "?", "3", "?"], explain=True)
    assert predictions[0].token == "5"
    assert [cell.template for cell in predictions.evidence] == ["2 _ 3 _ → 5"]
    assert not substrate.predict(["3", "?", "2", "?"])


def traffic(seed, count=1500):
    random = Random(seed)
    return random.choices([*"abcde", END], [9, 5, 3, 1, 1, 1], k=count), random.choices("xyz", k=count)


@pytest.mark.parametrize(("preset", "extras"), list(product(PRESETS, [False, True])))
def test_splits_queries_and_restores_change_nothing(preset, extras):
    options = {"weighted_consolidation": extras, "selective_replay": extras, "seed": 3}
    whole, pieces, random = Substrate(preset, **options), Substrate(preset, **options), Random(0)
    for phase in range(2):
        tokens, keys = traffic(phase)
        expected, surprise, at = whole.observe(tokens, keys).surprise, [], 0
        whole.excite(30)
        while at < len(tokens):
            part = slice(at, at := at + random.choice([1, 7, 300]))
            surprise += pieces.observe(tokens[part], keys[part]).surprise.tolist()
            pieces.predict(["a", "b"], explain=True)
        pieces.excite(11)
        pieces = Substrate.restore(pieces.snapshot())
        pieces.excite(19)
        assert surprise == expected.tolist()
        assert pieces.digest() == whole.digest()


def test_surprise_is_what_predict_promised():
    substrate = Substrate("full")
    substrate.observe(traffic(0)[0])
    for token in traffic(1, 50)[0]:
        chances = dict(substrate.predict(top_k=10))
        scores = substrate.observe([token])
        assert sum(chances.values()) < 1
        assert scores.hit[0] == (token == next(iter(chances)))
        assert token not in chances or 2.0 ** -scores.surprise[0] == pytest.approx(chances[token], rel=1e-5)


def test_it_rests_until_the_next_token():
    substrate = Substrate("full", rest_ticks=40)
    substrate.observe(list("abc"))
    assert (substrate.excite(100), substrate.rested, substrate.excite(1)) == (40, True, 0)
    substrate.observe(["a"])
    assert not substrate.rested


def test_cells_outlive_a_full_vocabulary():
    substrate = Substrate("worth", worth_decay=1)
    substrate.observe([f"early{n}" for n in range(20)] + list("abcd") * 50)
    substrate.observe([f"{n:04000}" for n in range(1000)])
    assert substrate.stats().vocabulary < 1000
    assert holds(substrate, "abcd")
    assert substrate.predict(list("abcd"))[0].token == "a"
    assert Substrate.restore(substrate.snapshot()).digest() == substrate.digest()


def test_the_pool_can_grow_but_not_shrink():
    substrate = Substrate("frozen")
    substrate.observe(*traffic(0))
    larger = Substrate.restore(substrate.snapshot(), cells=128)
    larger.observe(*traffic(1))
    assert larger.stats().cells == 128
    with pytest.raises(InvalidInput, match="cells"):
        Substrate.restore(substrate.snapshot(), cells=8)


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("clock", "tick", -1),
        ("contexts", "template", 10**6),
        ("contexts", "template", 3),  # all alike
        ("slots", "template", -2),
        ("connections", "tokens", 10**6),
        ("connections", "strengths", -1),
        ("ledger", "worth", np.nan),
    ],
)
def test_damaged_tables_are_refused(name, column, value):
    substrate = Substrate("full")
    substrate.observe(*traffic(0, 200))
    header, chunks = substrate.snapshot()
    chunks = list(chunks)
    dict(chunks)[f"classic_{name}"][column][...] = value
    with pytest.raises(DamagedFile):
        Substrate.restore(Snapshot(header, chunks))
