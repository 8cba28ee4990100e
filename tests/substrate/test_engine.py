"""The default engine: what it can learn as tokens come, and how it behaves when it is full."""

import math
import random

import numba
import numpy as np
import pytest
from numba.core import event
from streams import columns, interleave, medley, noise

from reverie.substrate import END, Substrate, arithmetic, default, pack, warm_up
from reverie.substrate.compiler.pipeline import Pipeline


def test_a_match_cell_sees_past_the_longest_context():
    assert Substrate().observe((["a"] * 10 + ["x"] + ["a"] * 10 + ["y"]) * 60).hit[-220:].all()


def test_bag_cells_know_when_steps_in_any_order_are_complete():
    rng, steps = random.Random(0), list("abcdefghijkl")
    sequences = [[*rng.sample(steps, len(steps)), "done"] for _ in range(800)]
    substrate = Substrate()
    substrate.observe(*interleave(sequences, rng))
    substrate.observe(steps, ["new"] * len(steps))
    best = substrate.predict(key="new", explain=True)
    assert best[0].token == "done" and best.evidence[0].kind == "bag"


def test_a_short_context_gets_what_usually_follows_it():
    rng, substrate = random.Random(0), Substrate()
    for number in range(3000):
        usual = rng.random() < 0.8
        substrate.observe(["same", "ask", "yes"] if usual else [f"varied-{number % 300}", "ask", "no"])
    best = substrate.predict(["ask"], explain=True)
    assert best[0].token == "yes" and best[0].probability == pytest.approx(0.8, abs=0.1)
    assert (best.evidence[0].kind, best.evidence[0].template) == ("replay", "ask → yes")
    assert substrate.predict(["ask"], top_k=1) == best[:1]
    assert sum(chance for _, chance in substrate.predict(["ask"], top_k=1000)) < 1


def test_it_follows_a_change():
    substrate = Substrate()
    substrate.observe(["ask", "yes"] * 5000)
    assert substrate.observe(["ask", "no"] * 30).hit[-20:].all()
    assert substrate.predict(["ask"])[0].token == "no"


@pytest.mark.parametrize("distinct", [30, 300])
def test_surprise_on_noise_is_near_its_entropy(distinct):
    surprise = Substrate().observe(noise(60_000, distinct)).surprise[-20_000:].mean()
    assert math.log2(distinct) - 0.01 < surprise < math.log2(distinct) + 0.6


def test_probabilities_never_sum_past_one_when_overflow_cells_are_evicted():
    substrate = Substrate(memory_mb=4)
    substrate.observe(noise(200_000, 60))
    for context in np.reshape(noise(120, 60, seed=1), (-1, 3)).tolist():
        assert 0.7 < sum(chance for _, chance in substrate.predict(context, top_k=1000)) <= 1


def test_endless_new_tokens_and_keys_leave_the_common_ones_known():
    substrate = Substrate(memory_mb=4)
    for turn in range(30):
        rare = [f"{turn}-{number}" for number in range(2000)]
        scores = substrate.observe(rare, rare)
        common = substrate.observe(["tick", "tock"] * 20, ["clock"] * 40)
        assert np.isfinite(scores.surprise).all() and scores.novel.all()
        assert turn == 0 or not common.novel.any()
    stats = substrate.stats()
    assert stats.vocabulary <= 4096 and stats.open_keys <= 2560 and stats.cells <= stats.cell_capacity
    assert substrate.predict(["tick"])[0].token == "tock"
    assert substrate.observe(["tick"], ["0-0"]).fresh[0]


def test_a_reused_id_never_names_the_wrong_token():
    substrate = Substrate(memory_mb=4)
    substrate.observe(["cue", "cue", "cue", END] * 5 + ["once", "upon"] + ["once", END] * 50)
    substrate.observe([str(number) for number in range(20_000)])
    evidence = substrate.predict(["once"], top_k=1000, explain=True).evidence
    assert {entry.token for entry in evidence} == {END}


def test_long_tokens_and_keys_stay_within_their_space():
    substrate = Substrate(memory_mb=4)
    texts = [f"{number:04}" + "é" * 500 for number in range(3000)]
    substrate.observe([text * 4 for text in texts], texts)
    assert substrate.open_keys()[-1] == texts[-1] and substrate.stats().open_keys < 200
    assert Substrate.restore(substrate.snapshot()).digest() == substrate.digest()


def test_a_full_substrate_is_as_deterministic_as_an_empty_one():
    rng = random.Random(0)
    tokens = [END if rng.random() < 0.05 else str(int(rng.paretovariate(0.15))) for _ in range(120_000)]
    keys = [str(int(rng.paretovariate(0.2))) for _ in tokens]
    whole, broken = Substrate(memory_mb=4), Substrate(memory_mb=4)
    for at in range(0, len(tokens), 10_000):
        batch = tokens[at : at + 10_000], keys[at : at + 10_000]
        cut = rng.randrange(10_000)
        parts = [
            broken.observe(pack(batch[0])[part], batch[1][part]) for part in (slice(cut), slice(cut, None))
        ]
        assert columns(*parts) == columns(whole.observe(*batch))
        assert broken.excite(25) == whole.excite(25)
        broken = Substrate.restore(broken.snapshot())
    assert broken.digest() == whole.digest()
    assert whole.stats().cells > 0.95 * whole.stats().cell_capacity


@pytest.mark.parametrize("seed", range(3))
def test_a_long_batch_whose_strides_overlap_gives_what_short_ones_do(seed):
    """Tokens and keys overflow on the way, and attributes arrive late."""
    rng, count = np.random.default_rng(seed), 40_000
    tokens = [END if draw < 0.1 else str(int(draw**-4)) for draw in rng.random(count)]
    tokens[15_000:25_000] = map(str, range(10_000))
    keys = (np.arange(count) // 9 + rng.integers(50, size=count)).astype(str).tolist()
    late = {
        f"a{n}": np.where(np.arange(count) > 3000 * n, rng.integers(3, size=count), np.nan) for n in range(12)
    }
    whole, broken, parts = Substrate(memory_mb=8), Substrate(memory_mb=8), []
    for part in (slice(at, at + 500) for at in range(0, count, 500)):
        attributes = {name: values[part] for name, values in late.items()}
        parts.append(broken.observe(tokens[part], keys[part], attributes=attributes))
    assert columns(*parts) == columns(whole.observe(tokens, keys, attributes=late))
    assert broken.digest() == whole.digest()


def test_a_full_pool_makes_room_for_times_and_keeps_what_is_worth_most():
    whole, broken = Substrate(memory_mb=4), Substrate(memory_mb=4)
    cycle, times = list("abcdefgh") * 200, 1e9 + np.arange(1600)
    for substrate in whole, broken:
        substrate.observe(cycle + noise(60_000, 500))
    full = whole.stats().cells
    whole.observe(noise(1600, 500), times=times)
    for part in np.split(np.arange(1600), [1, 700]):
        broken.observe(np.take(noise(1600, 500), part), times=times[part])
        broken = Substrate.restore(broken.snapshot())
    assert broken.digest() == whole.digest()
    assert whole.stats().cells <= whole.stats().cell_capacity < 0.8 * full
    assert whole.predict(list("abc"))[0].token == "d"


def test_a_pool_as_large_as_format_1_allowed_opens_whole(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(default, "_POOL_SHARE", 0.55)
        older = Substrate(memory_mb=4)
        older.observe(noise(60_000, 500))
    assert older.stats().cells > Substrate(memory_mb=4).stats().cell_capacity
    assert Substrate.restore(older.snapshot()).digest() == older.digest()


def test_forget_erases_a_key_and_keeps_what_it_taught():
    substrate = Substrate()
    substrate.observe(["in", "out"] * 20, ["secret-key"] * 40)
    substrate.observe(["in"], ["other"])
    substrate.forget(["secret-key", "never seen"])
    assert substrate.open_keys() == ["other"] and substrate.predict(key="secret-key").fresh
    assert substrate.predict(key="other")[0].token == "out"
    tables = list(substrate.snapshot().chunks)
    assert not any(b"secret" in column.tobytes() for _, table in tables for column in table.values())
    assert sum(np.count_nonzero(table["token"]) for name, table in tables if name == "replay") == 1


def test_arithmetic_is_close_to_the_library():
    @numba.njit(pipeline_class=Pipeline)
    def all_three(value):
        bits = arithmetic.log2(value)
        return bits, arithmetic.exp2(bits), arithmetic.exp2_closely(bits)

    for value in np.geomspace(1e-11, 1e11, 997):
        bits, rough, close = all_three(value)
        assert bits == pytest.approx(math.log2(value), abs=1e-7)
        assert rough == pytest.approx(value, rel=4e-3) and close == pytest.approx(value, rel=2e-5)


def test_nothing_is_compiled_after_warming_up():
    warm_up()
    with event.install_recorder("numba:compiler_lock") as recorder:
        substrate = Substrate()
        substrate.observe(*map(pack, medley()), top_k=1, source="file", lines=range(len(medley()[0])))
        substrate.observe(["odd"], learn=False)
        substrate.excite(10**6)
        substrate.predict(key="case-1", explain=True)
        substrate.accept(substrate.alerts()[0].id)
        substrate.forget(["case-1"])
        Substrate.restore(substrate.snapshot())
    assert not recorder.buffer
