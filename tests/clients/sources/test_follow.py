"""Each line of a growing, rotating file is read once."""

import gzip
import itertools
import os
import random
import shutil

import pytest

from reverie.clients.formats.text import Lines
from reverie.clients.sources.files import TextFile
from reverie.clients.sources.follow import follow
from reverie.clients.sources.reader import Reading
from reverie.substrate.errors import InvalidInput


class Log:
    """A program's log, with the ways in which logrotate treats it, and a reader's bookmark."""

    def __init__(self, folder):
        self.path = folder / "app.log"
        self.path.touch()
        self.written, self.read, self.notes = [], [], []
        self.bookmark, self.follower = b"", None
        self.clock = itertools.count(self.path.stat().st_mtime_ns + 10**8, 10**8)

    def write(self, count=3, path=None, text=None):
        lines = [text or f"line {len(self.written) + at} of the log" for at in range(count)]
        self.written += lines
        self.append("".join(f"{line}\n" for line in lines), path)

    def append(self, text, path=None):
        with (path or self.path).open("a") as file:
            file.write(text)
        self.stamp(path or self.path)

    def stamp(self, path):
        os.utime(path, ns=(next(self.clock),) * 2)  # file times are too coarse to order a test's steps

    def shift(self):
        rotated = self.path.parent.glob("app.log.*")
        for path in sorted(rotated, key=lambda path: -int(path.name.split(".")[2])):
            _, _, number, *zipped = path.name.split(".")
            path.rename(path.with_name(".".join(["app.log", str(int(number) + 1), *zipped])))
        return self.path.with_name("app.log.1")

    def rename(self):
        self.path.rename(self.shift())
        self.append("")

    def copy_truncate(self):
        self.stamp(shutil.copy(self.path, self.shift()))
        os.truncate(self.path, 0)
        self.stamp(self.path)

    def compress(self):
        self.rename()
        plain = self.path.with_name("app.log.1")
        (zipped := plain.with_name("app.log.1.gz")).write_bytes(gzip.compress(plain.read_bytes()))
        shutil.copystat(plain, zipped)
        plain.unlink()

    def take(self, block):
        self.read += block.events.tokens
        self.bookmark = block.bookmark

    def feed(self, path=None):
        log = TextFile(self.path, Reading(Lines(), self.notes.append), self.bookmark)
        for block in log if path in (None, self.path) else log.read_rotation(path):
            self.take(block)

    def follow(self):
        """Runs the follower until it has read as much as was written."""
        if not self.follower:
            self.follower = follower(self.path, self.notes.append, self.bookmark)
            self.take(next(self.follower))
        while len(self.read) < len(self.written):
            self.take(next(self.follower))

    @property
    def gaps(self):
        return [note for note in self.notes if "gap" in note]


def follower(path, notify, bookmark):
    """The blocks that are not idle. It fails if it never catches up."""
    waits = 0
    for block in follow(TextFile(path, Reading(Lines(), notify), bookmark), notify):
        waits += block.idle_at is not None
        assert waits < 20
        if block.idle_at is None:
            yield block


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


ROTATIONS = [Log.rename, Log.copy_truncate, Log.compress]


@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize("times", [1, 3])
def test_rotation_with_unread_lines(log, rotate, down, times):
    log.write()
    log.follow()
    if down:
        log.follower = None
    for _ in range(times):
        log.write()
        rotate(log)
    log.write(20)
    log.follow()
    assert log.read == log.written
    assert not log.gaps


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_writes_rotations_and_restarts(log, seed):
    chance = random.Random(seed)
    log.follow()
    for _ in range(25):
        step = chance.choice(["write", "write", "rotate", "follow", "restart", "feed"])
        if step == "write":
            log.write(chance.choice([1, 5, 300]))
        elif step == "rotate":
            chance.choice(ROTATIONS)(log)
        elif step == "follow":
            log.follow()
        else:
            log.follower = None
            if step == "feed":
                log.feed()
    log.write()
    log.follow()
    assert log.read == log.written
    assert not log.gaps


@pytest.mark.parametrize("down", [False, True])
def test_truncation_with_no_copy_is_reported(log, down):
    log.write()
    log.follow()
    if down:
        log.follower = None
    os.truncate(log.path, 0)
    log.write(9)
    log.follow()
    assert log.read == log.written
    assert len(log.gaps) == 1 and "line 4" in log.gaps[0]


@pytest.mark.parametrize("down", [False, True])
def test_a_new_file_that_starts_with_the_same_lines_is_new(log, down):
    log.write(text="tick")
    log.follow()
    if down:
        log.follower = None
    log.rename()
    log.write(5, text="tick")
    log.follow()
    assert len(log.read) == 8


def test_lines_written_to_the_old_file_after_a_rotation(log):
    log.write()
    log.follow()
    log.rename()
    log.write()
    log.follow()
    log.write(path=log.path.with_name("app.log.1"))
    log.follow()
    assert log.read == log.written


def test_a_program_that_keeps_its_position_after_truncation(log):
    log.write()
    log.follow()
    size = log.path.stat().st_size
    log.copy_truncate()
    os.truncate(log.path, size)  # the hole that it leaves
    log.write()
    log.follow()
    assert log.read == log.written


def test_a_longer_copy_in_the_files_place_is_not_read_again(log):
    log.write()
    log.follow()
    log.write(path=(copy := shutil.copy(log.path, log.path.with_name("draft"))))
    copy.replace(log.path)
    log.follow()
    assert log.read == log.written


@pytest.mark.parametrize("down", [False, True])
def test_a_half_written_line_waits(log, down):
    log.write()
    log.append("half")
    log.follow()
    if down:
        log.follower = None
    log.append(" and half\n")
    log.written.append("half and half")
    log.follow()
    assert log.read == log.written


def test_a_finished_file_that_grows_in_its_last_line(log):
    log.append("one\ntw")
    log.feed()
    log.append("o\nthree\n")
    log.feed()
    assert log.read == ["one", "tw", "three"]
    assert any("before it was whole" in note for note in log.notes)


def test_a_rotated_file_is_known_under_its_new_name(log):
    log.write()
    log.feed()
    log.write()
    log.compress()
    log.write()
    for name in ("app.log.1.gz", "app.log", "app.log.1.gz"):
        log.feed(log.path.with_name(name))
    assert log.read == log.written


def test_a_file_edited_in_the_middle_is_refused(log):
    log.write(50)
    log.feed()
    log.path.write_text(log.path.read_text().replace("line 40", "a new line\nline 40"))
    with pytest.raises(InvalidInput, match="has changed"):
        log.feed()


def test_a_log_that_stays_in_place_is_not_looked_for_in_other_folders(tmp_path, monkeypatch):
    searched = []
    monkeypatch.setattr(
        "reverie.clients.sources.rotation._around", lambda folder: searched.append(folder) or []
    )
    (path := tmp_path / "app.log").write_text("INFO one\n")
    blocks = follow(TextFile(path, Reading(Lines(), print)), print)
    assert list(next(block for block in blocks if len(block.events)).events.tokens) == ["INFO one"]
    assert not searched
