"""No other reader of a substrate's file can cost a change that was acknowledged."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from stores import crashed

from reverie.substrate.storage import ownership
from reverie.substrate.storage.errors import InUse

QUERY = "SELECT count(*) FROM journal"
LOOK = f"""
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], timeout=0)
print(connection.execute({QUERY!r}).fetchall(), flush=True)
sys.stdin.read()
connection.close()
"""


@pytest.mark.parametrize("has_snapshot", [False, True])
def test_a_copy_made_in_the_owning_process_lets_no_reader_in(directory, stored, tmp_path, has_snapshot):
    stored.observe(["a"])
    if has_snapshot:
        stored.checkpoint()
    shutil.copy(path := directory.file("s"), tmp_path / "backup")
    reader = subprocess.run(
        [sys.executable, "-S", "-c", LOOK, path], input=b"", capture_output=True, check=False
    )
    with closing(sqlite3.connect(path, timeout=0)) as own, pytest.raises(sqlite3.Error, match="locked"):
        own.execute(QUERY)
    stored.observe(["b", "c"])
    with crashed(directory).open("s") as recovered:
        assert recovered.tokens == 3
    assert b"locked" in reader.stderr


def test_a_file_that_another_program_has_open_is_not_taken(directory, stored, monkeypatch):
    stored.close()
    monkeypatch.setattr(ownership, "_READER_SECONDS", 0.05)
    command = [sys.executable, "-S", "-c", LOOK, directory.file("s")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        with pytest.raises(InUse, match="another program"):
            directory.open("s")
    directory.open("s").close()
