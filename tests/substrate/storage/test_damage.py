"""A bad file gives a clear error, and is left as it was found."""

import json
import random
import sqlite3
import zlib
from contextlib import closing, suppress

import numpy as np
import pytest
from stores import cases, crashed, file_contents

from reverie.substrate import Substrate
from reverie.substrate.errors import DamagedFile
from reverie.substrate.storage import records
from reverie.substrate.storage.errors import NewerFile


@pytest.fixture
def damaged(directory, stored):
    """A crashed directory whose file has rows in every table, and no write-ahead log."""
    stored.observe(*cases(600), writer="w", top_k=1, bookmark=b"here")
    stored.checkpoint()
    stored.use_tokeniser({"tokens": "words"})
    for seed in (1, 2):
        stored.observe(*cases(50, seed), writer="w", lines=range(50))
        stored.excite(1, f"request-{seed}")
    image = crashed(directory)
    run_sql(image.file("s"), "PRAGMA wal_checkpoint")
    image.file("s").with_suffix(".lock").unlink()
    return image


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def assert_refused(directory, error=DamagedFile):
    before = file_contents(directory.path)
    with pytest.raises(error, match=r"s\.reverie"):
        directory.open("s")
    with pytest.raises(error):
        directory.import_file("copy", directory.file("s"))
    assert file_contents(directory.path) == before


@pytest.mark.parametrize("kept", [0, 0.0001, 0.01, 0.5, 0.9])
def test_a_truncated_file(damaged, kept):
    content = damaged.file("s").read_bytes()
    damaged.file("s").write_bytes(content[: int(len(content) * kept)])
    assert_refused(damaged)
    damaged.create("other").close()
    damaged.delete("s")
    assert damaged.names() == ["other"]


def test_a_damaged_file_is_not_touched_by_its_log(directory, stored):
    stored.observe(*cases(600))
    stored.checkpoint()
    stored.observe(["a"])
    image = crashed(directory)
    image.file("s").with_suffix(".lock").unlink()
    image.file("s").write_bytes(image.file("s").read_bytes().replace(b"approve", b"apprOve"))
    assert_refused(image)


def test_a_newer_file(damaged):
    run_sql(damaged.file("s"), "PRAGMA user_version = 99; CREATE TABLE novelty (x)")
    assert_refused(damaged, NewerFile)


@pytest.mark.parametrize(
    "script",
    [
        "PRAGMA application_id = 0",
        "DELETE FROM about",
        "DELETE FROM chunks WHERE seq = 1",
        "DELETE FROM chunks WHERE seq = (SELECT max(seq) FROM chunks)",
        "DELETE FROM writers",
        "DELETE FROM receipt",
        "DELETE FROM journal WHERE seq = (SELECT max(seq) FROM journal)",
        "PRAGMA user_version = 1",
        "DELETE FROM journal WHERE seq = 2",
        "UPDATE journal SET crc = crc + 1",
        "UPDATE chunks SET head = NULL",
        "UPDATE chunks SET body = zeroblob(70 << 20) WHERE seq = 1",
        "CREATE TRIGGER t AFTER INSERT ON journal BEGIN DELETE FROM chunks; END",
        "DROP TABLE chunks; CREATE VIEW chunks AS"
        " WITH RECURSIVE n(seq) AS (SELECT 1 UNION ALL SELECT seq + 1 FROM n) SELECT *, 0, 0, 0 FROM n",
        "ALTER TABLE chunks ADD COLUMN huge AS (zeroblob(1e9))",
    ],
)
def test_an_altered_database(damaged, script):
    run_sql(damaged.file("s"), script)
    assert_refused(damaged)


@pytest.mark.parametrize(
    "head",
    [
        [{"table": "t"}, [["a", "|O", [1]]]],
        [{"table": "t"}, [["a", "<i8", [2**40]]]],
        [{"table": "t"}, [["a", "<i8", [-1]]]],
        [{}, []],
        "[" * 100_000,
    ],
    ids=["objects", "huge", "negative", "nameless", "deep"],
)
def test_a_forged_record_with_a_true_checksum(damaged, head):
    head = (head if isinstance(head, str) else json.dumps(head)).encode()
    with closing(sqlite3.connect(damaged.file("s"))) as connection, connection:
        row = (head, bytes(8), zlib.crc32(head + bytes(8)))
        connection.execute("UPDATE chunks SET head = ?, body = ?, crc = ? WHERE seq = 1", row)
    assert_refused(damaged)


@pytest.mark.parametrize("lost", ["column", "table"])
def test_what_a_snapshot_has_lost_is_not_taken_for_what_it_never_had(damaged, lost):
    with closing(sqlite3.connect(damaged.file("s"))) as connection, connection:
        for seq, *row in connection.execute("SELECT * FROM chunks").fetchall():
            fields, arrays = records.decode(records.Record(*row))
            if fields["table"] == "key_habits":
                del arrays["starts"]
                row = (*records.encode(fields, arrays), seq)
                connection.execute("UPDATE chunks SET head = ?, body = ?, crc = ? WHERE seq = ?", row)
                if lost == "table":
                    drop_chunk(connection, seq)
    assert_refused(damaged)


def drop_chunk(connection, seq):
    """With no gap in the rows, and a count to match."""
    connection.execute("DELETE FROM chunks WHERE seq = ?", (seq,))
    connection.execute("UPDATE chunks SET seq = seq - 1 WHERE seq > ?", (seq,))
    about, _ = records.decode(records.Record(*connection.execute("SELECT * FROM about").fetchone()[1:]))
    about["rows"]["chunks"] -= 1
    connection.execute("UPDATE about SET head = ?, body = ?, crc = ?", records.encode(about))


def test_flipped_bits_are_caught_or_harmless(damaged, stored):
    rng, content, refused = random.Random(0), damaged.file("s").read_bytes(), 0
    page_starts = range(0, len(content), 8192)
    for _ in range(150):
        changed = bytearray(content)
        at = rng.choice([rng.randrange(len(content)), rng.choice(page_starts) + rng.randrange(24)])
        changed[at] ^= 1 << rng.randrange(8)
        damaged.file("s").write_bytes(changed)
        try:
            assert damaged.read("s").substrate.digest() == stored.digest(), f"byte {at}"
        except DamagedFile:
            refused += 1
    assert refused > 10


def scramble(value, rng):
    """Replaces one part of a JSON value."""
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        at = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[at] = scramble(value[at], rng)
        return value
    return rng.choice([None, -1, 0, 2**31, 2**70, 1.5, "text", [], {}, True])


def test_forged_values_are_refused_or_leave_a_working_substrate(damaged):
    rng, content = random.Random(0), damaged.file("s").read_bytes()
    for trial in range(150):
        damaged.file("s").write_bytes(content)
        table = rng.choice(["about", "chunks", "writers", "journal"])
        with closing(sqlite3.connect(damaged.file("s"))) as connection, connection:
            seq, *row = rng.choice(connection.execute(f"SELECT * FROM {table}").fetchall())
            fields, arrays = records.decode(records.Record(*row))
            filled = [array for array in arrays.values() if array.size]
            if filled and rng.random() < 0.6:
                raw = rng.choice(filled).reshape(-1).view(np.uint8)
                raw[rng.randrange(len(raw))] = rng.choice([1, 127, 255])
            else:
                fields = scramble(fields, rng)
            row = (*records.encode(fields, arrays), seq)
            connection.execute(f"UPDATE {table} SET head = ?, body = ?, crc = ? WHERE seq = ?", row)
        with suppress(DamagedFile), damaged.import_file(f"trial-{trial}", damaged.file("s")) as imported:
            assert len(imported.observe(*cases(100))) == 100
            imported.excite(2)


def test_loading_what_is_not_a_substrate(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(DamagedFile, match="not a Reverie substrate"):
        Substrate.load(tmp_path / "notes.txt")
    with pytest.raises(FileNotFoundError):
        Substrate.load(tmp_path / "missing")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
