"""A file in format 2 must open whole in every release. fixtures/make_version_2.py made it."""

import json
import shutil
from pathlib import Path

import pytest

from reverie.substrate import END
from reverie.substrate.storage import state

FILE = Path(__file__).parent / "fixtures" / "version-2.reverie"


@pytest.mark.parametrize("engine_changed", [False, True])
def test_it_opens_whole(directory, monkeypatch, engine_changed):
    facts = json.loads(FILE.with_suffix(".json").read_text())
    monkeypatch.setattr(state, "ENGINE_VERSION", state.ENGINE_VERSION + engine_changed)
    directory.file("s").parent.mkdir(parents=True)
    shutil.copy(FILE, directory.file("s"))
    with directory.open("s") as stored:
        stats = stored.stats()
        assert (stats.tokens, stats.time) == (facts["tokens"], facts["time"])
        assert stats.dropped_keys == facts["dropped_keys"] > 0
        assert stats.cells == pytest.approx(facts["cells"], abs=3)  # another engine relearns the journal
        assert [slot.template for slot in stats.slots] == facts["slots"]
        assert stored.changes().cursor.life == facts["life"]
        assert stored.open_keys() == ["odd", "running", "later"]
        assert [stored.predict(key=key)[0].token for key in ("running", "later")] == ["carry", "post"]

        forecast = stored.forecast("running")
        assert forecast.path == ["carry", "bill", END]
        assert (forecast.next_seconds[1], forecast.remaining_seconds[1]) == pytest.approx((2, 7), rel=0.3)
        [incident] = [each for each in stored.incidents() if each.id == facts["incident"]]
        assert incident.accepted and "odd" in incident.keys and incident.sources == ("shop.log",)
        assert {each.token: each.count for each in stored.templates()}["bill"] == 1500

        assert (stored.tokeniser, stored.position("w")) == ({"tokens": "log"}, (2, b"second"))
        assert stored.caller_keeps_time
        again = stored.observe(["order"], ["running"], forecast=True, writer="w", offset=0)
        assert again.next_seconds.tolist() == facts["held_next_seconds"]
        assert not stored.observe(["bill", END], ["visitor-0"] * 2).alert.any()  # it was dropped
