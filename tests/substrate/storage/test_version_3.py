"""A file in format 3 must open whole in every release. fixtures/make_version_3.py made it."""

import json
import shutil
from pathlib import Path

import pytest

from reverie.substrate.storage import state

FILE = Path(__file__).parent / "fixtures" / "version-3.reverie"


@pytest.mark.parametrize("engine_changed", [False, True])
def test_it_opens_whole(directory, monkeypatch, engine_changed):
    facts = json.loads(FILE.with_suffix(".json").read_text())
    monkeypatch.setattr(state, "ENGINE_VERSION", state.ENGINE_VERSION + engine_changed)
    directory.file("s").parent.mkdir(parents=True)
    shutil.copy(FILE, directory.file("s"))
    with directory.open("s") as stored:
        assert (stored.stats().tokens, stored.position("w")) == (facts["tokens"], (1, b"place"))
        incidents = stored.incidents()
        assert [[each.id, each.severity, each.open, each.accepted] for each in incidents] == facts[
            "incidents"
        ]
        assert [[each.number, each.change, each.incident.id] for each in stored.outbox()] == facts["outbox"]
        assert [each.where for each in incidents if each.open] == [{"route": "/parcel"}]
        assert (incidents[-1].lines[0].text, incidents[-1].lines[0].trace_id) == (
            "ERROR explode at 12",
            "abc",
        )

        [shop] = stored.services()
        assert shop.name == "shop" and [point.value for point in shop.rate] == pytest.approx(facts["rates"])
        assert stored.predict(key="running")[0].token == "post"
        assert stored.chance(["running"], within=60)[0] > 0.9

        # What was accepted still is.
        attributes = {"service": ["shop"], "level": ["error"]}
        stored.observe(["disk full"], source="shop.log", times=[stored.stats().time], attributes=attributes)
        assert [each.sample for each in stored.incidents()].count("disk full") == 1
