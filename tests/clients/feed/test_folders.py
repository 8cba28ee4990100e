"""Whatever happens in a folder, and whatever its files are called, each line is learned once."""

import gzip
import os
import random
import shutil
import time
from collections import Counter
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest

from reverie.clients.feed import group, plan
from reverie.clients.feed.group import InputGroup, groups_of
from reverie.clients.feed.options import InputOptions, Learning
from reverie.clients.feed.places import StoredPlaces
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.target import Target
from reverie.clients.location import Location
from reverie.substrate.storage import limits


class Folder:
    """Programs' logs, and a follower of them that runs in steps, by a clock that a step moves on."""

    def __init__(self, target, monkeypatch):
        self.written, self.read, self.sources, self.notes = [], [], {}, []
        self.target, self.blocks, self.now = target, None, 0.0
        self.stamps = count(time.time_ns(), 10**7)
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(group.time, "sleep", lambda _: None)
        monkeypatch.setattr(plan, "WAIT_SECONDS", None)  # there is always something to read
        Path("logs").mkdir()

    def write(self, name, lines=3):
        with Path("logs", name).open("a") as file:
            for _ in range(lines):
                at = datetime.fromtimestamp(1_772_442_000 + len(self.written), UTC)
                self.written.append(f"{at:%FT%TZ}")
                file.write(f"{at:%FT%TZ} INFO served a page\n")
        self.stamp(name)

    def stamp(self, name):
        os.utime(Path("logs", name), ns=(next(self.stamps),) * 2)  # file times are too coarse to order steps

    def follow(self, seconds=3):
        if not self.blocks:
            made = InputPlan(["logs"], InputOptions(follow=True), None, self.notes.append)
            [inputs] = groups_of(made)
            self.places = StoredPlaces(self.target, Learning())
            self.places.keep(inputs)
            self.group = InputGroup(inputs, made, self.places, self.notes.append)
            self.blocks = self.group.blocks(lambda block: block)
        until = self.now + seconds
        for _ in range(1000):
            block = next(self.blocks)
            self.group.last_events(block.events)
            if len(block.events) or self.group.has_news(0):
                self.commit(block)
            self.group.tidy()
            if block.idle_at is not None:
                if self.now >= until:
                    return
                self.now += 1
        raise AssertionError("it never catches up")

    def commit(self, block):
        events = block.events
        self.target.substrate.observe_batch(self.group.batch(block, 0))
        if len(events):
            self.read += (f"{datetime.fromtimestamp(at, UTC):%FT%TZ}" for at in events.times)
            for file, source in zip(events.places, events.sources, strict=True):
                self.sources[Path(file).name] = Path(source).name

    def stop(self):
        blocks, self.blocks = self.blocks, None
        if blocks:
            blocks.close()

    def check(self):
        self.follow(8)
        assert Counter(self.read) == Counter(self.written), self.notes

    def pack(self, name, draft, pause):
        """As kubelet and gzip do, in view of the follower."""
        data = gzip.compress((path := Path("logs", name)).read_bytes())
        for size in 0, len(data) // 2, len(data):
            Path("logs", name + draft).write_bytes(data[:size])
            self.stamp(name + draft)
            pause()
        Path("logs", name + draft).rename(f"{path}.gz")
        path.unlink()


@pytest.fixture
def folder(monkeypatch):
    with (
        Target(Location(), "app", True, False, {"memory_mb": 4}, False) as target,
        monkeypatch.context() as patches,
    ):
        yield (made := Folder(target, patches))
        made.stop()


pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.mark.parametrize("draft", [".tmp", ".gz"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_rotation_that_is_being_packed_is_not_read_again(folder, draft, restarts):
    def pause():
        if restarts:
            folder.stop()
        folder.follow()

    folder.write("0.log", 1853)
    folder.follow()
    Path("logs/0.log").rename("logs/0.log.20260302-090000")
    folder.write("0.log")
    folder.follow()
    folder.pack("0.log.20260302-090000", draft, pause)
    folder.write("0.log")
    folder.check()


def test_a_finished_feed_passes_over_a_half_packed_copy(folder, feed):
    folder.write("0.log.20260302-090000", 1853)
    data = gzip.compress(Path("logs/0.log.20260302-090000").read_bytes())
    Path("logs/0.log.20260302-090000.tmp").write_bytes(data[: len(data) // 2])
    assert len(feed("logs", "--json").rows) == 1853


@pytest.mark.parametrize("name", ["batch.log.gz", "batch.log", "batch.log.7.gz"])
def test_a_packed_file_that_arrives_slowly_is_read_once(folder, name):
    folder.write("app.log")
    folder.follow()
    folder.write("../batch", 40_000 if name == "batch.log.gz" else 50)
    data = gzip.compress(Path("batch").read_bytes(), 1)
    for size in 0, len(data) * 3 // 4, len(data):
        Path("logs", name).write_bytes(data[:size])
        folder.follow()
    folder.check()


@pytest.mark.parametrize(
    "names",
    [
        ("worker.log", "worker.1.log", "worker.2.log"),
        ("syslog", "syslog-10.0.0.1", "syslog-10.0.0.2"),
        ("syslog-10.0.0.1", "syslog-10.0.0.2"),
        ("app.log.4711", "app.log.4712"),
    ],
    ids=lambda names: names[-1],
)
@pytest.mark.parametrize("rounds_before", [1, 20])
def test_files_that_grow_are_followed_whatever_their_names(folder, names, rounds_before):
    for step in range(rounds_before + 4):
        for name in names:
            folder.write(name, 1)
        if step >= rounds_before - 1:
            folder.follow(7)
        if step == rounds_before + 1:
            folder.stop()
    Path("logs", names[0]).rename(f"logs/{names[0]}.1")
    for name in names:
        folder.write(name)
    folder.check()
    if rounds_before > 1:  # their times show that they were written side by side
        assert all(folder.sources[name] == name for name in names)


@pytest.mark.parametrize("name", ["access_log.20260301{:02}", "app.log.2026-03-{:02}"])
def test_a_log_that_has_only_dated_names_is_followed_as_one(folder, name):
    for number in range(1, 6):
        folder.write(name.format(number))
        folder.follow()
        folder.write(name.format(number))
        folder.follow(7)
        if number == 3:
            folder.stop()
            Path("logs", name.format(1)).unlink()
    folder.check()
    assert folder.read == folder.written and len(set(folder.sources.values())) == 1


def test_a_link_to_the_newest_file_adds_nothing(folder):
    for day in 1, 2, 3:
        folder.write(f"app.log.2026-03-0{day}")
        Path("logs/app.log").unlink(missing_ok=True)
        Path("logs/app.log").hardlink_to(f"logs/app.log.2026-03-0{day}")
        folder.follow()
        folder.write(f"app.log.2026-03-0{day + 1}")
        folder.follow()
    Path("logs/latest.log").symlink_to("app.log")
    folder.check()


def test_a_copy_that_lacks_the_last_lines_before_a_truncation_is_not_read_again(folder):
    folder.write("app.log", 200)
    shutil.copy("logs/app.log", "logs/app.log.1")
    folder.stamp("app.log.1")
    folder.write("app.log")
    folder.follow()
    os.truncate("logs/app.log", 0)
    folder.write("app.log")
    folder.follow()
    folder.stop()
    folder.check()


def test_a_file_that_is_renamed_and_still_grows_is_read_once(folder):
    folder.write("job.log")
    folder.follow()
    Path("logs/job.log").rename("logs/done.log")
    for _ in range(2):
        folder.write("done.log")
        folder.follow(8)
    folder.stop()
    folder.write("done.log")
    folder.check()


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_live_files_rotations_packing_and_restarts(folder, seed):
    draw, names = random.Random(seed), ["app.log", "app.1.log", "db.log"]

    def pause():
        if draw.random() < 0.3:
            folder.stop()
        if draw.random() < 0.7:
            folder.follow(draw.choice([0, 2, 7]))

    for name in names * draw.choice([1, 9]):
        folder.write(name, 1)
    for step in range(14):
        folder.write(name := draw.choice(names), draw.choice([1, 5, 150]))
        pause()
        if draw.random() < 0.4:
            old = f"{name}.20260302-09{step:02}00"
            if draw.random() < 0.6:
                Path("logs", name).rename(f"logs/{old}")
            else:
                shutil.copy(f"logs/{name}", f"logs/{old}")
                folder.stamp(old)
                pause()
                os.truncate(f"logs/{name}", 0)
            pause()
            folder.write(name, 1)
            if draw.random() < 0.5:
                folder.pack(old, draw.choice([".tmp", ".gz"]), pause)
    folder.check()


def test_rotations_that_were_copied_are_read_in_the_order_of_their_lines(folder, feed):
    for name in "app.log.2", "app.log.1", "app.log":
        folder.write(name)
    folder.stamp("app.log.2")
    times = [row["time"] for row in feed("logs", "--json").rows]
    assert times == sorted(times) and len(times) == 9


def test_a_quiet_log_keeps_its_place_while_more_files_come_and_go_than_are_remembered(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WRITERS", 20)
    for name in "a.log", "quiet.log":
        folder.write(name)
    for wave in range(12):
        for number in range(4):
            folder.write(f"job-{wave}-{number}.log", 1)
        folder.follow()
        for path in Path("logs").glob("job*"):
            path.unlink()
        folder.follow(8)
        if wave > 6:
            folder.stop()
        assert len(folder.group.writers) == 2
    folder.write("quiet.log")
    folder.check()


def test_a_log_whose_place_was_forgotten_is_read_again_and_too_many_files_are_refused(feed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WRITERS", 5)
    for number in range(7):
        Path(f"{number}.log").write_text(f"2026-03-02 09:00:0{number} INFO started\n")
    assert "at most 4 files" in feed("?.log", "-s", "app").err
    for names in "0.log", "[123].log", "[456].log":
        feed(names, "-s", "app")
    result = feed("0.log", "-s", "app", "--json")
    assert len(result.rows) == 1 and "forgotten its place" in result.err
    assert not feed("0.log", "-s", "app", "--json").rows


def test_the_bookmarks_of_many_logs_are_spread_over_batches(feed, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BATCH_BOOKMARK_BYTES", 1000)
    monkeypatch.setattr("reverie.substrate.batch.MAX_BATCH_BOOKMARK_BYTES", 1000)
    for number in range(20):
        Path(f"{number}.log").write_text("2026-03-02 09:00:00 INFO started\n")
    assert len(feed("*.log", "-s", "app", "--json").rows) == 20
    assert not feed("*.log", "-s", "app", "--json").rows


def test_a_backlogs_last_line_comes_in_its_place(folder):
    for name in "short.log", "long.log":
        folder.write(name)
        os.utime(f"logs/{name}", (1e9, 1e9))
    folder.follow(0)
    assert folder.read == folder.written


def test_a_backlog_does_not_overtake_the_last_line_of_another_log(folder, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: setattr(folder, "now", folder.now + seconds * 1.01))
    folder.write("db.log")
    folder.write("web.log")
    folder.follow()
    folder.write("db.log", 1)
    folder.write("web.log", 60)
    folder.follow()
    assert folder.read == folder.written


def test_a_stop_within_a_batch_repeats_nothing_though_an_older_file_has_grown_since(folder):
    folder.write("app.log")
    folder.follow()
    Path("logs/app.log").rename("logs/app.log.1")
    folder.write("app.log")
    folder.follow()
    folder.write("app.log", 6)
    folder.commit(next(block for block in folder.blocks if len(block.events)).part(0, 2))
    folder.stop()
    folder.write("app.log.1")
    folder.check()


def timed_lines(start, stop):
    times = (datetime.fromtimestamp(1_772_442_000 + at, UTC) for at in range(start, stop))
    return "".join(f"{at:%FT%TZ} INFO served a page\n" for at in times).encode()


@pytest.mark.parametrize(
    "name",
    ["2026-03/app-03-02-2026-1.log.gz", "app__2026-03-02_00-00-00.log", "copy.txt", "@4000000065e2f1a1.s"],
)
def test_a_log_that_was_copied_away_under_any_name_is_learned_once(feed, name):
    (old := Path("logs", name)).parent.mkdir(parents=True)
    Path("logs/app.log").write_bytes(timed_lines(0, 100))
    feed("logs", "-s", "shop")
    old.write_bytes((gzip.compress if old.suffix == ".gz" else bytes)(timed_lines(0, 150)))
    Path("logs/app.log").write_bytes(timed_lines(150, 200))
    done = feed("logs", "-s", "shop", "--json")
    assert len({row["time"] for row in done.rows}) == len(done.rows) == 100 and "gap" not in done.err
    assert not feed("logs", "-s", "shop", "--json").rows


def test_a_folder_is_read_once_though_a_link_leads_to_it(feed):
    Path("logs/v1").mkdir(parents=True)
    Path("logs/v1/app.log").write_bytes(timed_lines(0, 10))
    Path("logs/current").symlink_to("v1")
    assert len(feed("logs", "--json").rows) == 10
