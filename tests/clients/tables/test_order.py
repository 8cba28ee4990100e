import random
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from tabular import blocks, flatten, pairs, read, write

from reverie.clients.durations import read_seconds
from reverie.clients.feed.tables import Table
from reverie.clients.formats.tables.format import TableFormat
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.times import SECOND, TimeReader
from reverie.clients.transforms import spool
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.tokens import END


def timed(folder, *times):
    return write(folder, "token,time\n" + "".join(f'{at},"{time}"\n' for at, time in enumerate(times)))


def order(path, **options):
    return [int(token) for _, token in pairs(path, **options)]


def test_case_18_a_stable_sort_across_offsets(tmp_path):
    times = "12:00:00+02:00", "09:30:00Z", "11:00:00+01:00", "05:00:00-0500", "15:29:59.5+05:30"
    path = timed(tmp_path, *(f"2026-03-01T{time}" for time in times))
    assert order(path) == [1, 4, 0, 2, 3]
    assert order(path, time="none") == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y/%m/%d %H:%M:%S.%f",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M:%S",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %I:%M:%S%p",
        "%a %b %d %H:%M:%S %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%Y-%m-%d %H:%M:%S,000 UTC",
        "%Y%m%dT%H%M%SZ",
    ],
)
def test_each_spelling_gives_the_same_times(spelling):
    rng = random.Random(1)
    seconds = [rng.randrange(1_700_000_000, 1_800_000_000) for _ in range(40)] + [
        1_728_000_000,
        1_728_043_200,
    ]
    texts = [f"{datetime(1970, 1, 1) + timedelta(seconds=each):{spelling}}" for each in seconds]
    assert TimeReader(None).read(pa.array(texts), np.arange(len(texts))).tolist() == [
        each * SECOND for each in seconds
    ]


@pytest.mark.parametrize(
    "times",
    [
        ("10", "9", "100"),
        ("1700000001000", "1700000000999", "1700000001001"),
        ("45000,75", "45000,5", "45001"),
        ("2026-01-01 12:00 GMT+1", "2026-01-01 12:30 CEST", "2026-01-01 06:30 EST"),
        ("01.02.2026", "02.01.2026", "01.03.2026"),
        ("03/04/2026 10:00", "03/04/2026 09:00", "03/05/2026 08:00"),  # both readings agree
    ],
)
def test_other_times_sort(tmp_path, times):
    assert order(timed(tmp_path, *times)) == [1, 0, 2]


def test_day_and_month_are_never_guessed(tmp_path, monkeypatch):
    path = timed(tmp_path, "01/02/2026", "02/01/2026")
    with pytest.raises(InvalidInput, match=r"line 2: .*'01/02/2026'.*--date-order"):
        read(path)
    assert order(path, date_order="day-first") == [1, 0]
    assert order(path, date_order="month-first") == [0, 1]
    monkeypatch.setattr(TableFormat, "block_bytes", 16)  # the telling date comes in a later block
    assert order(timed(tmp_path, "01/02/2026", "02/01/2026", "13/03/2026")) == [1, 0, 2]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("2026-01-01", "soon"), "cannot read the time 'soon'"),
        (("2026-01-01", "2026-02-30"), "cannot read the time"),
        (("2026-01-01", "2026-01-01 25:00"), "time of day"),
        (("2026-01-01", "10:30"), "no date"),
        (("2026-01-01", "Jan 5 10:30"), "needs a year"),
        (("2026-01-01", "26-01-05"), "either end may be the year"),
        (("2026-01-01 10:00", "2026-01-01 10:00Z"), "some have none"),
        (("2026-01-01 10:00Z", "2026-01-01 10:00 IST"), "zone IST"),
        (("13/01/2026", "01/13/2026"), "day-first"),
        (("5", "2026-01-01"), "not a number"),
    ],
)
def test_a_bad_time_is_named(tmp_path, times, message):
    with pytest.raises(InvalidInput, match=f"line 3: .*{message}"):
        read(timed(tmp_path, *times))


def test_date_and_time_in_two_columns(tmp_path):
    assert order(write(tmp_path, "Date,Time,token\n2026-01-02,08:00,0\n2026-01-01,09:00,1\n")) == [1, 0]


@pytest.mark.parametrize("shuffled", [False, True])
def test_many_blocks_match_a_plain_model(tmp_path, monkeypatch, shuffled):
    monkeypatch.setattr(TableFormat, "block_bytes", 700)
    monkeypatch.setattr(spool, "BATCH_ROWS", 37)
    monkeypatch.setattr(spool, "MEMORY_VALUES", 1000)
    monkeypatch.setattr(spool, "KEYS_BETWEEN_MERGES", 50)
    rng = random.Random(2)
    rows = [(f"k{at // 9 + rng.randrange(20)}", rng.choice("abc"), at // 4) for at in range(1500)]
    if shuffled:
        rng.shuffle(rows)
    path = write(tmp_path, "key,token,time\n" + "".join("{},{},{}\n".format(*row) for row in rows))
    ordered = sorted(enumerate(rows, 2), key=lambda each: each[1][2])
    last = {key: line for line, (key, _, _) in ordered}
    expected = [
        (key, each, line)
        for line, (key, token, _) in ordered
        for each in (token, END)[: 1 + (last[key] == line)]
    ]
    assert read(path) == expected


def test_only_a_table_that_needs_sorting_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_SORTED_EVENTS", 2)
    assert order(timed(tmp_path, 1, 2, 3)) == [0, 1, 2]
    with pytest.raises(LimitExceeded, match="more than the 2 events"):
        read(timed(tmp_path, 1, 3, 2))


RUNNING = """case,activity,timestamp
stale,open,2026-01-01
done,open,2026-01-08
done,close,2026-01-09
done,close,2026-01-09
reopened,close,2026-01-09
reopened,open,2026-01-10
"""


@pytest.mark.parametrize(
    ("options", "ended"),
    [
        ({}, ["stale", "done", "reopened"]),
        ({"end_tokens": ("close",)}, ["done"]),
        ({"open_within": "2d"}, ["stale"]),
        ({"end_tokens": ("close",), "open_within": "1 week"}, ["stale", "done"]),
    ],
)
def test_which_keys_end(tmp_path, options, ended):
    assert [key for key, token in pairs(write(tmp_path, RUNNING), **options) if token is END] == ended


def test_a_mistyped_end_token_is_pointed_out(tmp_path):
    table = Table(str(write(tmp_path, RUNNING)), TableOptions(end_tokens=("close", "Done")))
    flatten(blocks(table))
    assert table.notes[-2:] == ["1 key finished, and 2 still running.", "No event has the end token 'Done'."]


def test_open_within_needs_real_times(tmp_path):
    assert read_seconds("1.5h", "") == read_seconds("90 min", "") == 5400
    with pytest.raises(InvalidInput, match="such as 7d"):
        read_seconds("2 months", "--open-within")
    with pytest.raises(InvalidInput, match="needs a time column"):
        read(write(tmp_path, RUNNING), time="none", open_within="1d")
    with pytest.raises(InvalidInput, match="other numbers"):
        read(timed(tmp_path, 45000, 45001), open_within="1d")


@pytest.mark.parametrize(("options", "most"), [({}, 2), ({"end_tokens": ("close",)}, 3)])
def test_the_most_open_keys_are_known_before_the_first_block(tmp_path, options, most):
    rows = "key,token\na,open\nb,open\na,stop\nb,close\nc,open\nd,open\nc,close\n"
    source = Table(str(write(tmp_path, rows)), TableOptions(**options))
    next(blocks(source))
    assert source.endings.most_open_keys == most


@pytest.mark.parametrize("keys", [300, 1200])
def test_in_a_crowd_that_moves_in_step_a_key_that_stops_halfway_ends_later(tmp_path, monkeypatch, keys):
    monkeypatch.setattr(spool, "BATCH_ROWS", 500)
    rows = [f"{key},{step}" for step in "abc" for key in range(keys) if (key, step) != (7, "c")]
    found = pairs(write(tmp_path, "\n".join(["key,token", *rows])))
    assert found.index(("7", END)) == found.index(("600", END) if keys > 1000 else ("7", "b")) + 1
    assert sum(token is END for _, token in found) == keys
