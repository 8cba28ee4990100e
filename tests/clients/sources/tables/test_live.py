import gzip
import os
from contextlib import contextmanager

import pytest
from tabular import flatten, read, write

from reverie.clients.sources.table_options import TableOptions
from reverie.clients.sources.tables import LiveTable, Table, inputs
from reverie.substrate.errors import InvalidInput
from reverie.substrate.tokens import END

UNSORTED = b"key,token,time\na,y,2\nb,x,3\na,x,1\n"


@contextmanager
def standard_input(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        yield pipe


@pytest.mark.parametrize("data", [UNSORTED, gzip.compress(UNSORTED)], ids=["plain", "gzipped"])
def test_a_pipe_that_has_closed_reads_like_the_file(tmp_path, monkeypatch, data):
    with standard_input(monkeypatch) as pipe:
        pipe.write(data)
        pipe.close()
        assert read("-") == read(write(tmp_path, UNSORTED))


def test_a_live_pipes_rows_come_at_once_and_its_keys_end_when_it_closes(monkeypatch):
    monkeypatch.setattr(inputs, "PIPE_SECONDS", 0.01)
    with standard_input(monkeypatch) as pipe:
        table = Table("-", TableOptions())
        batches = iter(table)
        pipe.write(b"key,token,time\na,y,2\nb,")
        assert flatten([next(batches)]) == [("a", "y", 2)]
        pipe.write(b"x,3\na,x,1\n")
        assert flatten([next(batches)]) == [("b", "x", 3), ("a", "x", 4)]
        pipe.close()
        assert flatten(batches) == [("b", END, 3), ("a", END, 4)]
    assert table.live
    assert "1 row came after a later one" in table.notes[-1]


def test_an_end_token_ends_its_key_at_once():
    live = LiveTable("-", TableOptions(end_tokens=("bye",)))
    events = live.add('{"key": "a", "token": "bye"}\n{"key": "b", "token": "hi"}\n', 1)
    assert flatten([events, live.close()]) == [("a", "bye", 1), ("a", END, 1), ("b", "hi", 2)]


def test_open_within_holds_when_a_pipe_closes():
    live = LiveTable("-", TableOptions(open_within="1d"))
    live.add("key,token,time\na,x,2026-01-01\nb,x,2026-01-05\n", 1)
    assert flatten([live.close()]) == [("a", END, 2)]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("key,token\na,x\na,too,many\n,nokey\na,y\n", [2, 5]),
        ('key,token\na,x\na,"stray\na,y\na,"z"\n', [2, 4, 5]),
        ('not json\n{"key": "a", "token": "x"}\n[1]\n{"key": "a", "token": "y"}\n', [2, 4]),
    ],
)
def test_a_bad_row_is_reported_and_the_stream_goes_on(caplog, text, lines):
    live = LiveTable("-", TableOptions(format="jsonl" if "{" in text else "csv"))
    assert live.add(text, 1).lines.tolist() == lines
    assert "skipped line 3" in caplog.text
    assert "could not be read" in live.notes[-1]


def test_a_wrong_column_is_refused_without_waiting_for_more():
    with pytest.raises(InvalidInput, match="Columns found: key, token"):
        LiveTable("-", TableOptions(token="step")).add("key,token\na,x\n", 1)


def test_following_resumes_in_the_middle_and_survives_rotation(tmp_path):
    live = LiveTable(str(write(tmp_path, "Title\ntoken;key\nx;a\ny;a\n")), TableOptions())
    assert flatten([live.add("y;a\r\n", 4)]) == [("a", "y", 4)]
    assert flatten([live.add("key,token\n", 1), live.add("a,z\n", 2)]) == [("a", "z", 2)]
