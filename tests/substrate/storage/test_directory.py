"""Names, owners, modes, and moving substrates in and out."""

import os
import stat
import subprocess
import sys

import pytest
from stores import cases, crashed, file_contents

from reverie.substrate import Substrate
from reverie.substrate.errors import InvalidInput, NotFound
from reverie.substrate.storage.errors import AlreadyExists, InUse

OWNER = """
import sys, time
from reverie.substrate.storage.directory import DataDirectory
stored = DataDirectory(sys.argv[1], time.monotonic).create("s")
stored.observe(["a", "b"])
stored.advertise("127.0.0.1:1")
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../x", "a/b", "a\\b", "/x", ".x", "-x", "a\n", "é", "x" * 65, 7]
)
def test_a_name_cannot_leave_the_directory(directory, name):
    for call in (directory.create, directory.open, directory.delete):
        with pytest.raises(InvalidInput, match="cannot name a substrate"):
            call(name)
    assert not directory.path.exists()


def test_names_stay_apart_whatever_the_file_system_makes_of_case(directory):
    names = ["APP", "App", "app", "app.lock", "app.reverie", "app.reverie-wal"]
    for name in names:
        directory.create(name).close()
    assert directory.names() == names
    assert len({directory.file(name).name.lower() for name in names}) == len(names)


def test_missing_and_taken_names(directory, stored):
    with pytest.raises(NotFound, match="no substrate 'other'"):
        directory.open("other")
    with pytest.raises(AlreadyExists):
        directory.create("s")
    with pytest.raises(InvalidInput):
        directory.create("other", no_such_option=1)
    assert directory.names() == ["s"]


def test_a_second_owner_is_refused_until_the_first_dies(directory):
    command = [sys.executable, "-c", OWNER, directory.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        for call in (directory.open, directory.delete, directory.summary):
            with pytest.raises(InUse):
                call("s")
        assert directory.owner_address("s") == "127.0.0.1:1"
        owner.kill()
    assert directory.owner_address("s") is None
    with directory.open("s") as stored:
        assert stored.tokens == 2


def test_ownership_outlasts_snapshots_and_other_readers_of_the_file(directory, stored):
    stored.observe(["a"])
    stored.checkpoint()
    file_contents(directory.path)
    with pytest.raises(InUse):
        directory.open("s")


def test_only_the_owner_can_read_anything(directory):
    before = os.umask(0)
    try:
        with directory.create("s") as stored:
            stored.observe(["a"])
            stored.save(directory.path / "export")
            Substrate().save(directory.path / "saved")
            modes = {
                stat.S_IMODE(path.stat().st_mode) for path in [directory.path, *directory.path.rglob("*")]
            }
    finally:
        os.umask(before)
    assert modes == {0o600, 0o700}


def test_delete_leaves_nothing_even_after_a_crash(directory, stored):
    stored.observe(["a"])
    image = crashed(directory)
    image.delete("s")
    assert file_contents(image.path) == {}


def test_a_summary_counts_the_journal_too(directory):
    with directory.create("s", "lru", dream=False, seed=4) as stored:
        stored.observe(["a", "b"])
        stored.checkpoint()
        stored.observe(["c"])
        stored.excite(1)
        summary = crashed(directory).summary("s")
        assert summary == stored.summary()
    assert (summary.preset, summary.dream, summary.tokens, summary.options["seed"]) == ("lru", False, 3, 4)


def test_save_load_export_and_import_share_one_format(directory, stored, tmp_path):
    stored.use_tokeniser({"tokens": "words"})
    stored.observe(*cases(2000), writer="w", bookmark=b"end")
    stored.save(tmp_path / "exported")
    Substrate.load(tmp_path / "exported").save(tmp_path / "saved")
    with directory.import_file("saved", tmp_path / "saved") as imported:
        assert imported.digest() == stored.digest()
    with directory.import_file("exported", tmp_path / "exported") as imported:
        assert imported.digest() == stored.digest()
        assert (imported.tokeniser, imported.position("w")) == ({"tokens": "words"}, (2000, b"end"))


def test_a_file_with_a_journal_is_imported_whole_and_never_loaded_in_part(directory, stored):
    stored.observe(*cases(100))
    file = crashed(directory).file("s")
    with pytest.raises(InvalidInput, match="journal"):
        Substrate.load(file)
    with directory.import_file("copy", file) as imported:
        assert imported.digest() == stored.digest()


def test_saving_cannot_overwrite_a_substrate_in_use(directory, stored):
    with pytest.raises(InvalidInput, match="in use"):
        Substrate().save(directory.file("s"))


def test_a_copy_leaves_no_trace(directory, stored):
    stored.observe(*cases(100))
    stored.close()
    before = file_contents(directory.path)
    directory.read("s").substrate.observe(*cases(100, 1))
    assert file_contents(directory.path) == before
