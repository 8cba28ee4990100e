"""A file in format 1 must open whole in every release. fixtures/make_version_1.py made it."""

import json
from pathlib import Path

import pytest

from reverie.substrate import Substrate
from reverie.substrate.storage import state

FILE = Path(__file__).parent / "fixtures" / "version-1.reverie"
FACTS = json.loads(FILE.with_suffix(".json").read_text())


def assert_knows_all(substrate):
    stats, alert = substrate.stats(), substrate.alerts()[-1]
    assert (stats.tokens, stats.vocabulary) == (FACTS["tokens"], FACTS["vocabulary"])
    assert stats.cells == pytest.approx(FACTS["cells"], rel=0.02)  # another engine relearns the journal
    assert [slot.template for slot in stats.slots] == FACTS["slots"]
    assert stats.token_alerts_ready and len(substrate.alerts()) == FACTS["alerts"]
    assert (alert.key, alert.token, alert.source, alert.line, alert.accepted) == (
        "odd",
        "explode",
        "app.log",
        9,
        True,
    )
    assert substrate.options["key_timeout_seconds"] == 60
    assert substrate.open_keys() == ["odd", "running"]
    assert substrate.predict(key="running")[0].token == "close"
    assert substrate.predict(["open", "file-2", "write", "close"])[0].token == "file-2"
    assert substrate.predict(["2", "+", "3", "="])[0].token == "5"  # which it never saw


@pytest.mark.parametrize("engine_changed", [False, True])
def test_it_opens_whole(directory, monkeypatch, engine_changed):
    monkeypatch.setattr(state, "ENGINE_VERSION", state.ENGINE_VERSION + engine_changed)
    with directory.import_file("s", FILE) as stored:
        assert_knows_all(stored)
        assert (stored.tokeniser, stored.position("w")) == ({"tokens": "words"}, (3, b"second"))
        again = stored.observe(["open", "file-2"], ["running"] * 2, writer="w", offset=0)
        assert again.surprise.tolist() == FACTS["held_surprise"]


def test_it_loads_into_a_larger_pool(directory, tmp_path):
    with directory.import_file("s", FILE) as stored:
        stored.save(tmp_path / "export")
        capacity = stored.stats().cell_capacity
    larger = Substrate.load(tmp_path / "export", memory_mb=64)
    assert larger.stats().cell_capacity > 8 * capacity
    assert_knows_all(larger)
