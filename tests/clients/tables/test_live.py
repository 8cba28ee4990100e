import gzip
import os
from contextlib import contextmanager

import pytest
from tabular import blocks, flatten, read, table, write

from reverie.clients.feed.input import History
from reverie.substrate import END, InvalidInput

UNSORTED = b"key,token,time\na,y,2\nb,x,3\na,x,1\n"


@contextmanager
def pipe(data=None):
    """Its name and its writing end, which is closed if there is `data`."""
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "wb", buffering=0) as end:
        if data:
            end.write(data)
            end.close()
        yield f"/dev/fd/{reading}", end


def live(text, **options):
    """The events of a pipe that is followed until it closes, and the notes."""
    with pipe(text.encode()) as (name, _):
        source = table(name, follows=True, **options)
        events = flatten(blocks(source))
    return events + flatten([source.last_block(History(open_keys=lambda: ["a", "b"]))]), source.notes


@pytest.mark.parametrize("data", [UNSORTED, gzip.compress(UNSORTED)], ids=["plain", "gzipped"])
def test_a_pipe_reads_like_the_file(tmp_path, data):
    with pipe(data) as (name, _):
        assert read(name) == read(write(tmp_path, UNSORTED))


def test_a_followed_pipes_rows_come_at_once_and_its_keys_end_when_it_closes():
    with pipe() as (name, end):
        source = table(name, follows=True)
        arrivals = (block for block in blocks(source) if len(block.events))
        end.write(b"key,token,time\na,y,2\nb,")
        assert flatten([next(arrivals)]) == [("a", "y", 2)]
        end.write(b"x,3\na,x,1\n")
        assert flatten([next(arrivals)]) == [("b", "x", 3), ("a", "x", 4)]
        end.close()
        assert not list(arrivals)
    assert flatten([source.last_block(History(open_keys=lambda: ["a", "b"]))]) == [
        ("b", END, 3),
        ("a", END, 4),
    ]
    assert "1 row came after a later one" in source.notes[-1]


def test_an_end_token_ends_its_key_at_once():
    events, _ = live('{"key": "a", "token": "bye"}\n{"key": "b", "token": "hi"}\n', end_tokens=("bye",))
    assert events == [("a", "bye", 1), ("a", END, 1), ("b", "hi", 2)]


def test_open_within_holds_when_a_pipe_closes():
    events, _ = live("key,token,time\na,x,2026-01-01\nb,x,2026-01-05\n", open_within="1d")
    assert [event for event in events if event[1] is END] == [("a", END, 2)]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("key,token\na,x\na,too,many\n,nokey\na,y\n", [2, 5]),
        ('key,token\na,x\na,"stray\na,y\na,"z"\n', [2, 4, 5]),
        ('not json\n{"key": "a", "token": "x"}\n[1]\n{"key": "a", "token": "y"}\n', [2, 4]),
    ],
)
def test_a_bad_row_is_reported_and_the_stream_goes_on(caplog, text, lines):
    events, notes = live(text, format="jsonl" if "{" in text else "csv")
    assert [line for _, token, line in events if token is not END] == lines
    assert "skipped line 3" in caplog.text
    assert "could not be read" in " ".join(notes)


def test_a_wrong_column_is_refused_without_waiting_for_more():
    with pipe() as (name, end), pytest.raises(InvalidInput, match="Columns found: key, token"):
        end.write(b"key,token\na,x\n")
        next(blocks(table(name, follows=True, token="step")))


def follow(path, bookmark, count):
    """At least `count` events of a follower that starts at `bookmark`, and its bookmark after them."""
    taken = []
    for block in blocks(table(path, follows=True), History(bookmark)):
        taken += flatten([block])
        if len(taken) >= count:
            return taken, block.bookmark


def test_following_resumes_in_the_middle_even_of_a_quoted_cell_and_survives_rotation(tmp_path):
    path = write(tmp_path, 'Title\ntoken;key\nx;a\n"two\n')
    taken, bookmark = follow(path, b"", 1)
    assert taken == [("a", "x", 3)]
    with path.open("a") as file:
        file.write('lines";a\r\n')
    path.rename(f"{path}.1")
    write(tmp_path, "key,token\na,z\n")
    assert follow(path, bookmark, 2)[0] == [("a", "two\nlines", 4), ("a", "z", 2)]


def first_events(source, history=None):
    return next(filter(None, (flatten([block]) for block in blocks(source, history))))


def test_open_within_ends_a_key_as_soon_as_the_times_pass_it(tmp_path):
    rows = [
        "a,x,1970-01-01",
        "a,y,2026-01-01",
        "b,x,9999-12-31",
        "b,y,2026-01-02",
        "b,z,2026-01-04",
        "a,x,2026-01-04",
    ]
    path = write(tmp_path, "\n".join(["key,token,time", *rows, ""]))
    source = table(path, follows=True, open_within="2d")
    found = first_events(source)
    assert found[3:] == [("b", "y", 5), ("a", END, 3), ("b", "z", 6), ("a", "x", 7)]


def test_open_within_also_ends_the_keys_that_an_earlier_follower_left(tmp_path):
    path = write(tmp_path, "key,token,time\na,x,2026-01-01\n")
    bookmark = follow(path, b"", 1)[1]
    with path.open("a") as file:
        file.write("b,x,2026-01-02\nb,y,2026-01-03\nb,z,2026-01-05\n")
    history = History(bookmark, open_keys=lambda: ["a"])
    found = first_events(table(path, follows=True, open_within="2d"), history)
    assert [event[:2] for event in found] == [("b", "x"), ("b", "y"), ("a", END), ("b", "z")]


def test_a_pipe_that_stays_open_without_follow_is_pointed_out(monkeypatch):
    monkeypatch.setattr("reverie.clients.feed.tables.OPEN_PIPE_SECONDS", 0)
    with pipe() as (name, end):
        said = []
        end.write(UNSORTED)
        found = flatten(table(name).blocks(History(), lambda message: (said.append(message), end.close())))
    assert "--follow" in said[0]
    assert [token for _, token, _ in found] == ["x", "y", END, "x", END]
