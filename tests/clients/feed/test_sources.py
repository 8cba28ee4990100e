"""Where `reverie feed` finds its input: folders, rotations, compression, encodings and several logs."""

import bz2
import gzip
import json
import lzma
import os
import random
import signal
from pathlib import Path

import pytest
from feeds import HASTY, Live, append, jobs
from xopen import xopen

from reverie.clients.feed.group import InputGroup
from reverie.clients.formats.logs.format import Logs
from reverie.clients.sources import files, marks


def timed(name, seconds, word="tick"):
    lines = (f"2026-03-02 09:{at // 60:02}:{at % 60:02} INFO {word} {at}\n" for at in seconds)
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    append(Path(name), "".join(lines))


def places(rows):
    return [(Path(row["source"]).name, row["line"]) for row in rows]


def tokens(result):
    return [row["token"] for row in result.rows]


def write_in_order(*pairs):
    """File times are too coarse to order a test's steps."""
    for path, text in pairs:
        append(Path(path), text)
        write_in_order.now = max(getattr(write_in_order, "now", 0), Path(path).stat().st_mtime_ns) + 10**8
        os.utime(path, ns=(write_in_order.now,) * 2)


@pytest.mark.parametrize("ending", ["gz", "xz", "bz2", "zst"])
def test_case_31_compressed_files_are_read_also_as_rotations(feed, log, ending):
    feed(log, "-s", "app")
    append(log, "INFO before\n")
    with xopen(f"app.log.1.{ending}", "wb", threads=0) as file:
        file.write(log.read_bytes())
    log.write_text("INFO after\n")
    assert tokens(feed(log, "-s", "app", "--json")) == ["INFO before", "INFO after"]
    assert len(feed(f"app.log.1.{ending}", "--json").rows) == 1201


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, bz2.compress])
def test_a_cut_file_is_named_as_damaged(feed, pack):
    Path("cut.log").write_bytes(pack(jobs(400).encode())[:-20])
    assert "cut short or damaged" in feed("cut.log").err


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (random.Random(0).randbytes(5000), "binary data"),
        (b"SQLite format 3\0" + bytes(100), "SQLite"),
        (b"\x7fELF\2\1\1", "a program"),
        ("INFO started\n".encode("utf-16"), "--encoding"),
        ("INFO started\n".encode("utf-16-le"), "--encoding"),
    ],
    ids=range(5),
)
def test_case_31_other_binary_data_is_refused_by_name(feed, data_dir, data, cause):
    Path("app.log").write_bytes(data)
    assert cause in feed("app.log", "-s", "app").err
    assert not data_dir.exists()


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-be", "utf-32", "shift_jis"])
def test_case_32_an_encoded_log_goes_on_where_it_stopped(feed, encoding):
    data = "INFO 中文 一\nINFO 上 二\nINFO 中文 三\n".encode(encoding)
    first = len("INFO 中文 一\n".encode(encoding))
    read = []
    for part in data[:first], data[first:]:
        with Path("app.log").open("ab") as file:
            file.write(part)
        read += tokens(feed("app.log", "-s", "app", "--json", "--encoding", encoding))
    assert read == ["INFO 中文 一", "INFO 上 二", "INFO 中文 三"]


def test_case_32_a_followed_log_waits_for_half_a_character():
    data = "INFO 一\nINFO 二\n".encode("utf-16")
    (path := Path("app.log")).write_bytes(data[:-3])
    with Live(path, "--follow", "--encoding", "utf-16") as live:
        assert live.rows()[0]["token"] == "INFO 一"
        with path.open("ab") as file:
            file.write(data[-3:])
        assert live.rows()[0]["token"] == "INFO 二"


@pytest.mark.parametrize("name", ["app.txt", "app.log.bak", "app.jsonl"])
def test_a_log_is_known_by_its_content(feed, name):
    lines = [
        {"time": f"2026-03-02T09:00:0{at}Z", "level": "info", "msg": f"job {at} done"} for at in range(9)
    ]
    Path(name).write_text("".join(f"{json.dumps(line)}\n" for line in lines) if "json" in name else jobs(3))
    assert len(set(tokens(feed(name, "--json")))) <= 3
    assert "as a log" in feed(name).out


def test_a_substrate_that_was_fed_lines_goes_on_reading_lines(feed):
    Path("one.txt").write_text("open\nclose\n")
    feed("one.txt", "-s", "app")
    Path("two.txt").write_text(jobs(1))
    assert tokens(feed("two.txt", "-s", "app", "--json")) == jobs(1).splitlines()


def test_it_says_when_nearly_every_token_is_new(feed):
    Path("ids.txt").write_text("".join(f"item-{number}\n" for number in range(200)))
    assert "Nearly every token was new" in feed("ids.txt", "--tokens", "lines").out


def test_timed_logs_are_merged_by_time_and_each_keeps_its_context(feed):
    timed("a.log", [0, 2, 4], "even")
    timed("b.log", [1, 3, 5], "odd")
    rows = feed("a.log", "b.log", "--json").rows
    assert places(rows) == [(name, line) for line in (1, 2, 3) for name in ("a.log", "b.log")]
    assert [row["fresh"] for row in rows] == [True, True, False, False, False, False]


def test_one_line_with_a_wrong_date_does_not_hold_up_its_log(feed):
    timed("a.log", range(0, 4, 2))
    append(Path("a.log"), "2031-01-01 00:00:00 INFO tick 1\n")
    timed("a.log", range(4, 20, 2))
    timed("b.log", range(1, 20, 2))
    assert places(feed("a.log", "b.log", "--json").rows)[-2:] == [("a.log", 11), ("b.log", 10)]


@pytest.mark.parametrize("options", [(), ("--key-pattern", r"tick (\d+)")])
@pytest.mark.parametrize("seed", range(3))
def test_merged_logs_that_are_cut_short_at_any_batch_are_each_learned_once(feed, monkeypatch, seed, options):
    rng, names = random.Random(seed), ["a.log", "b.log", "c.log"]
    for name in names:
        timed(name, sorted(rng.choices(range(rng.randint(600, 3600)), k=rng.randint(500, 1500))))
    whole = places(row for row in feed(*names, "--json", *options).rows if row["token"])
    monkeypatch.setattr(Logs, "block_bytes", 4000)
    batch, batches_left = InputGroup.batch, [0]

    def fail_soon(*arguments):
        batches_left[0] -= 1
        if batches_left[0] < 0:
            raise OSError("cut short")
        return batch(*arguments)

    monkeypatch.setattr(InputGroup, "batch", fail_soon)
    rows, status = [], 1
    while status:
        batches_left[0] = rng.randint(1, 2)
        status, out, error = feed(*names, "--json", "-s", "app", *options)
        assert not status or "cut short" in error
        rows += [row for row in map(json.loads, out.splitlines()) if row["token"]]
    assert places(rows) == whole


@pytest.mark.parametrize(
    ("others", "is_silent"),
    [
        ({"web-2.log": range(3000)}, True),
        ({"db.log": range(3000)}, True),
        ({"web-2.log": range(1525)}, False),  # it was collected a little later
        ({"web-2.log": range(1500), "db.log": range(2000, 3000)}, False),  # another recording
        ({"web-2.log": [*range(1500), 3000]}, False),  # a stray line
    ],
)
def test_a_finished_log_is_silent_only_if_others_go_on_without_it(feed, monkeypatch, others, is_silent):
    monkeypatch.setattr(Logs, "block_bytes", 8000)
    for name, seconds in {"web-1.log": range(1500), **others}.items():
        timed(f"logs/{name}", sorted([*seconds, *seconds[:-1]]))
    rows = feed("logs", "--json", "--alerts-only").rows
    assert [(row["kind"], Path(row["source"]).name) for row in rows] == [("silence", "web-1.log")] * is_silent


def test_a_folder_is_read_with_rotations_in_order_and_other_files_passed_over(feed):
    Path("logs/deep").mkdir(parents=True)
    write_in_order(
        *(
            (f"logs/{name}", f"INFO {word}\n")
            for name, word in [
                ("app.log.2", "a"),
                ("app.1.log", "b"),
                ("app.log", "c"),
                ("deep/db.log", "d"),
                (".hidden", "e"),
            ]
        )
    )
    Path("logs/wtmp").write_bytes(random.Random(0).randbytes(999))
    result = feed("logs", "--json", "-s", "app")
    assert tokens(result) == ["INFO a", "INFO b", "INFO c", "INFO d"]
    assert "wtmp is binary" in result.err
    assert not feed("logs/**/*.log*", "--json", "-s", "app").rows


def test_a_followed_folder_takes_up_new_files_but_not_a_renamed_one_again():
    Path("logs").mkdir()
    with Live("logs", "--follow", "-s", "app", program=HASTY) as live:
        write_in_order(("logs/a.log", "INFO one\n"))
        assert live.rows()[0]["token"] == "INFO one"
        Path("logs/a.log").rename("logs/a-before.log")
        write_in_order(("logs/a.log", "INFO two\n"), ("logs/b.log", "INFO three\n"))
        assert {row["token"] for row in live.rows(2)} == {"INFO two", "INFO three"}
        write_in_order(("logs/c.log", "INFO four\n"))
        assert live.rows()[0]["token"] == "INFO four"
        assert live.stop(signal.SIGTERM).rows == []


def test_a_follower_waits_for_a_file_that_is_not_there_yet():
    with Live("later.log", "--follow") as live:
        assert "Waiting for" in live.process.stderr.readline()
        Path("later.log").write_text("INFO here\n")
        assert live.rows()[0]["token"] == "INFO here"


@pytest.mark.parametrize(
    "names",
    [
        ("app.2.log", "app.1.log"),
        ("app-03-02-2026-1.log", "app-03-02-2026-2.log"),
        ("app-1.log", "app-2.log"),
        ("old/app.log.2", "old/app.log.1"),
        ("../archive/app/app.log-20260301", "../archive/app/app.log-20260302"),
    ],
    ids=lambda names: names[0],
)
def test_two_rotations_between_runs_lose_nothing(feed, monkeypatch, names):
    Path("live").mkdir()
    monkeypatch.chdir("live")
    Path(names[0]).parent.mkdir(parents=True, exist_ok=True)
    write_in_order(("app.log", "INFO one\n"))
    feed("app.log", "-s", "app")
    for name, word in zip(names, ("two", "three"), strict=True):
        write_in_order(("app.log", f"INFO {word}\n"))
        Path("app.log").rename(name)
    write_in_order(("app-audit.log", "INFO other\n"), ("app.log", "INFO four\n"))
    assert tokens(feed("app.log", "-s", "app", "--json")) == ["INFO two", "INFO three", "INFO four"]


def test_a_link_is_followed_through_its_targets_rotations(feed):
    Path("pods").mkdir()
    write_in_order(("pods/0.log", "INFO one\n"))
    Path("web.log").symlink_to("pods/0.log")
    feed("web.log", "-s", "app")
    for stamp, word in ("20260302-090000", "two"), ("20260302-100000", "three"):
        write_in_order(("pods/0.log", f"INFO {word}\n"))
        Path("pods/0.log").rename(f"pods/0.log.{stamp}")
    write_in_order(("pods/0.log", "INFO four\n"))
    assert tokens(feed("web.log", "-s", "app", "--json")) == ["INFO two", "INFO three", "INFO four"]


def test_more_rotations_than_are_remembered_are_still_learned_once(feed, monkeypatch):
    for module in files, marks:
        monkeypatch.setattr(module, "MAX_MARKS", 5)
    write_in_order(*((f"app.log.{number}", f"INFO file {number}\n") for number in range(9, 0, -1)))
    assert len(feed("app.log.*", "-s", "app", "--json").rows) == 9
    assert not feed("app.log.*", "-s", "app", "--json").rows


def test_an_unreadable_neighbour_stops_nothing(feed, log, monkeypatch):
    feed(log, "-s", "app")
    log.rename("app.log.1")
    write_in_order(("app-audit.log", "private\n"), (log, "INFO after\n"))
    real_open = os.open

    def refuse(path, *arguments, **named):  # permissions do not bind root
        if "audit" in str(path):
            raise PermissionError(13, "Permission denied", str(path))
        return real_open(path, *arguments, **named)

    monkeypatch.setattr(os, "open", refuse)
    assert tokens(feed(log, "-s", "app", "--json")) == ["INFO after"]
