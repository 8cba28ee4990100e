import random
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from tabular import pairs, table, whole, write

from reverie.clients.formats.tables.times import NO_ORDER, SECOND, TimeReader
from reverie.substrate import END, InvalidInput

MOMENT = datetime(2026, 4, 22, 15, 30, tzinfo=UTC).timestamp()
SPELLINGS = [
    *(
        f"2026-04-22{mark}15:30"
        for mark in ("T", "t", "_", " - ", " | ", ", ", " @ ", " at ", "-", "/", ";", "  ")
    ),
    "20260422T1530",
    "20260422 153000",
    "20260422-153000",
    "20260422_1530",
    "202604221530",
    "20260422153000",
    "20260422153000000",
    "20260422T1030-05:00",
    "20260422T173000+02:00",
    "20260422T173000.000+0200",
    "2026-04-22T1530Z",
    "2026-04-22-15.30.00.000000",
    "2026-04-22_15-30-00",
    "2026-04-22 10.30.00-05:00",
    "22.04.2026 15.30",
    "22.04.2026 um 15:30",
    "22/04/2026 15h30",
    "22-APR-26 03.30.00.000000 PM",
    "22-APR-26 05.30.00.000000 PM +02:00",
    "22APR2026:15:30:00",
    "Apr 22, 2026 @ 15:30:00.000",
    "2026-04-22 17:30:00 +0200 CEST",
    "2026-04-22 15:30:00.000 +0000 UTC m=+0.000031",
    "2026-04-22 12:30:00 -0300 -03",
    "Wed Apr 22 2026 17:30:00 GMT+0200 (Central European Summer Time)",
    "Wed, 22 Apr 2026 15:30:00 GMT",
    "Wed Apr 22 17:30:00 CEST 2026",
    "Wed Apr 22 15:30:00 +0000 2026",
    "4/22/2026, 3:30:00\u202fPM",
    "Wednesday, April 22nd, 2026 at 3:30 p.m.",
    "April 22, 2026 4 PM +00:30",
    "2026-04-22T17:30+02:00[Europe/Paris]",
    "2026-04-22 17:30:00+02",
    "2026年4月22日 15:30",
    "2026年4月22日(水) 15:30",
    "22 avril 2026 15:30",
    "22. Apr. 2026 15:30",
    "2026-04-22 16:30 BST",
    "2026-04-22 15:30:00.000000000 +0000 UTC m=+15480.251806301",
    "1776871800",
    "1776871800000",
    "1.7768718E+12",
]


def read_one(text):
    return TimeReader(None).read(pa.array([text]), np.array([1]))[0]


@pytest.mark.parametrize("text", SPELLINGS)
def test_cases_27_and_28_a_time_is_read_whole(text):
    assert read_one(text) == MOMENT * SECOND


@pytest.mark.parametrize(
    "text",
    [
        "2026-04-22 15:30 later",
        "2026-04-22 15:30 Europe/Paris",
        "2026-04-22 15:30:00 16:00",
        "2026-04-22 15:30:7",
        "2026-04-22 15:3",
        "1530 22 Apr 2026",
        "3pm Apr 22 2026",
        "2026-04-22T15.5",
        "260422 153000",
        "2026-04-22 15:30 2025",
        "2026-04-22 15:30 EST+02:00",
    ],
)
def test_case_27_what_is_not_read_whole_is_refused(text):
    with pytest.raises(InvalidInput, match="line 1"):
        read_one(text)


@pytest.mark.parametrize(
    "texts",
    [
        ["2026-04-22 10:30"],
        ["Apr 22, 2026 10:30 CDT"],
        ["2026-04-22 15:30Z", "2026-04-22 10:30"],
        ["46134.4375"],
        ["1776871800"],
    ],
)
def test_only_times_that_state_no_zone_are_in_the_given_one(texts):
    times = TimeReader(None, time_zone="America/Chicago").read(pa.array(texts), np.arange(len(texts)))
    assert times.tolist() == [MOMENT * SECOND] * len(texts)


def test_the_name_of_several_zones_is_refused_with_the_way_out():
    with pytest.raises(InvalidInput, match="say which with --time-zone"):
        read_one("2026-04-22 10:30 CST")


def test_no_digit_of_a_time_is_ever_passed_over():
    """Whatever is done to a spelling, it is refused, or read so that its minutes count."""
    rng = random.Random(3)
    for _ in range(300):
        text = rng.choice([each for each in SPELLINGS if each.count("30") == 1 and "(" not in each])
        at = rng.choice([at for at in range(len(text)) if at != text.index("30") + 1])
        text = text[:at] + rng.choice([*" T-:./,+_@hZ0", "pm", "\n"]) + text[at:]
        try:
            first, second = read_one(text), read_one(text.replace("30", "20"))
        except InvalidInput:
            continue
        assert first != second or first == NO_ORDER, text


@pytest.mark.parametrize(
    ("header", "row", "column"),
    [
        ("Zeitpunkt,note", "{day} 10:00,x", "Zeitpunkt"),
        ("born,began,finished", "1980-01-01,{day},{day}", "finished"),
        ("amount,created_ms", "{epoch},{epoch}000", "created_ms"),
        ("amount,version", "{epoch},1.2.30", None),
    ],
)
def test_case_29_a_column_of_times_is_found_whatever_it_is_called(tmp_path, header, row, column):
    rows = [f"7,{at},{row.format(day=f'2026-01-0{at}', epoch=1_700_000_000 + at)}" for at in (3, 1, 2)]
    source = table(write(tmp_path, "\n".join([f"case,activity,{header}", *rows])))
    assert "".join(whole(source).tokens) == ("123" if column else "312")
    assert (column or "the file's order") in source.notes[0]


NO_TIMES = ["", "NULL", "NaT", "1970-01-01", "1970-01-01T00:00:00Z", "1900-01-01", "0001-01-01", "9999-12-31"]


@pytest.mark.parametrize("none", [*NO_TIMES, "0000-00-00 00:00:00", "2099-12-31", "12/31/9999"])
def test_case_30_a_row_with_no_time_keeps_its_place_and_changes_nothing_else(tmp_path, none):
    rows = [f"b,first,{none}", "b,x,2026-01-09", "a,x,2026-01-01", f"a,then,{none}", "c,x,2026-01-08"]
    path = write(tmp_path, "\n".join(["key,token,time", *rows]))
    expected = [("a", "x"), ("a", "then"), ("a", END), ("c", "x"), ("b", "first"), ("b", "x")]
    assert pairs(path, open_within="2d") == expected
    assert np.isnan(whole(source := table(path)).times).tolist() == [False, True, False, True, False]
    assert "Kept 2 rows with a missing or absurd time in place, the first at line 2." in source.notes


@pytest.mark.parametrize("none", ["0", "-1", "253402300799", ""])
def test_an_absurd_epoch_time_does_not_change_the_unit(tmp_path, none):
    path = write(tmp_path, f"token,time\na,{none}\nb,1700000000.25\nc,1700000001\n")
    np.testing.assert_array_equal(whole(table(path)).times, [np.nan, 1700000000.25, 1700000001])


def test_a_simulation_that_starts_in_1970_keeps_its_times(tmp_path):
    path = write(tmp_path, "token,time\na,1970-01-01 00:00\nb,1970-01-01 00:01\n")
    assert whole(table(path)).times.tolist() == [0, 60]


@pytest.mark.parametrize("times", [(1, 2), (450.5, 451), ("03/04/2026", "03/05/2026")])
def test_an_order_that_is_not_surely_a_time_gives_no_waits(tmp_path, times):
    source = table(write(tmp_path, "token,time\nb,{1}\na,{0}\n".format(*times)))
    events = whole(source)
    assert (list(events.tokens), events.times) == (["a", "b"], None)
    assert "only the order" in source.notes[1]


@pytest.mark.parametrize(("cell", "expected"), [("46134.645833333", MOMENT), ("46134", None), ("7.5", None)])
def test_a_spreadsheets_day_numbers_are_dates_and_other_small_numbers_are_not(tmp_path, cell, expected):
    times = whole(table(write(tmp_path, f"key,token,time\na,open,{cell}\n"))).times
    assert (None if times is None else times[0]) == expected
