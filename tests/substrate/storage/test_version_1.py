"""A file in format 1 must open whole in every release. fixtures/make_version_1.py made it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from stores import crashed

from reverie.substrate import DamagedFile, Substrate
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


@pytest.fixture
def with_log(directory):
    """As a crash of release 1 would leave it: each row of the journal is a commit in SQLite's log."""
    directory.file("s").parent.mkdir(parents=True)
    shutil.copy(FILE, directory.file("s"))
    with closing(sqlite3.connect(directory.file("s"), isolation_level=None)) as connection:
        rows = connection.execute("SELECT * FROM journal").fetchall()
        connection.executescript("DELETE FROM journal; PRAGMA wal_checkpoint(TRUNCATE)")
        for row in rows:
            connection.execute("INSERT INTO journal VALUES (?, ?, ?, ?)", row)
        return crashed(directory)


def test_it_is_migrated_in_place_with_its_log(with_log):
    with with_log.open("s") as stored:
        assert_knows_all(stored)
        stored.observe(["close"], ["running"], times=[1e9])
        assert crashed(with_log).read("s").substrate.digest() == stored.digest()


def test_damage_to_its_log_is_found_without_a_receipt(with_log, tmp_path):
    with Path(f"{with_log.file('s')}-wal").open("r+b") as log:
        log.seek(1000)
        log.write(b"damage")
    with pytest.raises(DamagedFile, match="salvage"):
        with_log.open("s")
    assert with_log.salvage("s", tmp_path / "saved") == (FACTS["tokens"] - 1, None)
