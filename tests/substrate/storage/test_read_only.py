"""A data directory that cannot be written answers questions, and refuses changes."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from stores import cases, crashed, directory_at, disk_full, file_contents

from reverie.substrate import Substrate
from reverie.substrate.files import replacing
from reverie.substrate.storage.errors import InUse, StorageFailed

NOBODY = 65534


@pytest.fixture
def public():
    """A folder that, unlike pytest's, another user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@contextmanager
def read_only(folder):
    paths, user = [folder, *folder.rglob("*")], os.geteuid()
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    os.seteuid(user or NOBODY)  # no mode stops root
    try:
        yield directory_at(folder)
    finally:
        os.seteuid(user)
        for path in paths:
            path.chmod(0o700)


@pytest.mark.parametrize("name", ["closed", "s", "format-1"])
def test_it_answers_and_exports_and_stays_as_it_is(directory, stored, public, name):
    stored.observe(*cases(500))
    directory.create("closed").close()
    shutil.copy(Path(__file__).parent / "fixtures" / "version-1.reverie", directory.file("format-1"))
    shutil.copytree(directory.path, public / "data")
    with crashed(directory).open(name) as writable:
        tokens, digest, predicted = writable.tokens, writable.digest(), writable.predict(["open"])
    before = file_contents(public / "data")
    with read_only(public / "data") as frozen:
        assert frozen.summary(name).tokens == frozen.read(name).substrate.tokens == tokens
        with frozen.open(name) as opened:
            assert opened.predict(["open"]) == predicted
            opened.save(public / "export")
            for change in opened.reset, lambda: opened.observe(["a"]), lambda: opened.forget(["a"]):
                with pytest.raises(StorageFailed, match="read-only"):
                    change()
    assert Substrate.load(public / "export").digest() == digest
    assert file_contents(public / "data") == before


def test_it_does_not_read_under_a_writer(public):
    with (
        directory_at(public / "data").create("s"),
        read_only(public / "data") as frozen,
        pytest.raises(InUse),
    ):
        frozen.open("s")


def test_a_write_that_finds_no_room_names_its_file(tmp_path):
    with (
        disk_full(),
        pytest.raises(OSError, match=r"report\.html"),
        replacing(tmp_path / "report.html") as file,
    ):
        file.write(b"text")
    assert not list(tmp_path.iterdir())
