import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from log_lines import column_of, read_log, seconds

from reverie.substrate import InvalidInput

NINE = seconds("2026-03-02T09:00:01")


@pytest.mark.parametrize(
    ("line", "after_nine"),
    [
        ("2026-03-02T09:00:01Z go", 0),
        ("2026-03-02T10:30:01.25+01:30 go", 0.25),
        ("2026-03-02 09:00:01,250 INFO go", 0.25),
        ("2026-03-02 04:00:01.250 -05:00 [INF] go", 0.25),
        ("[2026-03-02 11:00:01 +0200] [7] [INFO] go", 0),
        ("2026-03-02 10:00:01.250 CET [7] LOG:  go", 0.25),
        ("2026-03-02 12:00:01 +03 [7] LOG:  go", 0),
        ("2026-03-02 09:00:01-12-go", 0),
        ("2026/03/02 09:00:01 [error] go", 0),
        ("[GIN] 2026/03/02 - 09:00:01 | 200 | GET /a", 0),
        ("2026年03月02日 09:00:01 go", 0),
        ("20260302T090001Z go", 0),
        ("20260302-9:0:1:7|go", 0.007),
        ("260302 090001 148 INFO go", 0),
        ("26/03/02 09:00:01 INFO go", 0),
        ("02.03.2026 09:00:01 go", 0),
        ("02/03/2026 09:00:01 go", 0),
        ("3/2/2026 9:00:01 PM go", 12 * 3600),
        ("Mar 02, 2026 12:00:01 AM go", -9 * 3600),
        ('::1 - - [02/Mar/2026:02:00:01 -0700] "GET / HTTP/1.1" 200 1', 0),
        ("02-Mar-2026 09:00:01.250 INFO go", 0.25),
        ("7:M 02 Mar 2026 09:00:01.250 * go", 0.25),
        ("Mon, 02 Mar 2026 09:00:01 GMT go", 0),
        ("[Mon Mar 02 09:00:01.250000 2026] [core:notice] go", 0.25),
        ("Mon Mar  2 10:00:01 CET 2026 go", 0),
        ("Mar  2 09:00:01 10.0.0.7 app: go", 0),
        ("мар 02 09:00:01 gate app: go", 0),
        ("3月  2 09:00:01 gate app: go", 0),
        ("I0302 09:00:01.250000       1 a.go:1] go", 0.25),
        ("03-02 09:00:01.250  17  23 D Window: go", 0.25),
        ("\x1b[2m2026-03-02T09:00:01Z\x1b[0m go", 0),
        ("api.log.2020-01-01_00:00:00 2026-03-02 09:00:01 go", 0),
        ("1772442001.25 go", 0.25),
        ("type=LOGIN msg=audit(1772442001.250:4): res=ok", 0.25),
        ('{"msg":"é","time":1772442001250}', 0.25),
        ('{"msg":"go","ts":1.77244200125e+09}', 0.25),
        ('{"msg":"go","time":0.2,"@timestamp":"2026-03-02T09:00:01Z"}', 0),
        ("ts=1772442001250000000 msg=go", 0.25),
    ],
)
def test_the_usual_spellings(line, after_nine):
    assert column_of("time", line) == [pytest.approx(NINE + after_nine, abs=1e-5, rel=0)]


@pytest.mark.parametrize(
    "line",
    [
        "2026-02-30 09:00:01 go",
        "2026-03-02 25:00:01 go",
        "0000-00-00 00:00:00 go",
        "99999999999999999999-03-02 09:00:01 go",
        "09:00:01 go",
        "12 apples",
        "2 09:00:13,02 order 1263 1",
        "the backup ended at 2026-03-02 09:00:01",
        '{"msg":"go","time":"soon"}',
    ],
)
def test_what_is_no_time_is_left_unknown(line):
    assert column_of("time", line) == [None]


def test_any_moment_in_any_zone_comes_back():
    pick = random.Random(0)
    zones = [timezone(timedelta(minutes=pick.randrange(-48, 57) * 15)) for _ in range(300)]
    moments = [datetime.fromtimestamp(pick.randrange(86_400, 4_000_000_000), zone) for zone in zones]
    for spelling in ("%Y-%m-%dT%H:%M:%S%z", "[%d/%b/%Y:%H:%M:%S %z]", "%B %d, %Y %I:%M:%S %p %z"):
        text = "".join(f"{moment:{spelling}} go\n" for moment in moments)
        assert column_of("time", text) == [moment.timestamp() for moment in moments]


def syslog(moments):
    return [f"{moment:%b %e %H:%M:%S} gate app: go\n" for moment in moments]


@pytest.mark.parametrize("step", [None, 50])
def test_dates_with_no_year_go_across_new_year(step):
    moments = [datetime(2027, 6, 1, tzinfo=UTC) + timedelta(days=7 * week) for week in range(45)]
    lines, expected = syslog(moments), [moment.timestamp() for moment in moments]
    assert column_of("time", "".join(lines), modified=expected[-1], step=step) == expected
    for taken in (1, 30, 44):
        rest = column_of("time", "".join(lines[taken:]), modified=expected[-1], top=lines[0], step=step)
        assert rest == expected[taken:]


def test_a_copied_log_does_not_go_back_a_year_at_the_day_it_was_copied():
    moments = [datetime(2025, 12, 1, tzinfo=UTC) + timedelta(days=day) for day in range(90)]
    times = column_of("time", "".join(syslog(moments)), modified=seconds("2026-01-10"))
    assert times == [moment.timestamp() for moment in moments]


def test_neither_a_clock_that_was_reset_nor_a_long_gap_moves_the_year():
    days = ["2026-01-05", "2026-09-03", "2026-09-04"]
    moments = list(map(datetime.fromisoformat, days))
    lines = syslog([*moments[:2], datetime(2026, 1, 1), moments[2]])
    times = column_of("time", "".join(lines), modified=seconds("2026-09-05"))
    assert [times[0], times[1], times[3]] == list(map(seconds, days))


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%y/%m/%d"])
def test_the_order_of_day_and_month_is_kept_through_days_that_could_be_either(spelling):
    moments = [datetime(2026, 1, 28, tzinfo=UTC) + timedelta(days=day) for day in range(40)]
    text = "".join(f"{moment:{spelling} %H:%M:%S} go\n" for moment in moments)
    assert column_of("time", text, modified=moments[-1].timestamp()) == [each.timestamp() for each in moments]


def test_a_masked_time_is_not_read():
    assert "time" not in read_log("2026-03-02 09:00:01 go", masks=["09"])[0]


@pytest.mark.parametrize("step", [None, 50])
def test_times_that_state_no_zone_follow_the_given_one_through_the_hour_that_comes_twice(step):
    zone, start = ZoneInfo("America/Chicago"), seconds("2026-11-01T04:00")
    moments = [datetime.fromtimestamp(start + 600 * at, zone) for at in range(30)]
    for spelling in ("%F %T", "%F %T %Z", "%FT%T%z", "%b %e %T gate app:"):
        text = "".join(f"{moment:{spelling}} go\n" for moment in moments)
        times = column_of("time", text, modified=start + 1e6, step=step, time_zone=zone.key)
        assert times == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize("time", ["2026-03-02T09:00:01Z", "2026-03-02 09:00:01 UTC", "1772442001"])
def test_a_time_that_states_its_zone_keeps_it(time):
    assert column_of("time", f"{time} go", time_zone="Asia/Tokyo") == [NINE]


@pytest.mark.parametrize("name", ["Mars/Olympus", "Europe", "../x"])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(InvalidInput, match="--time-zone takes a name such as"):
        read_log("go", time_zone=name)


def test_a_word_that_starts_with_am_is_not_the_morning():
    [row] = read_log("2026-03-02 12:00:01 Amazon answered")
    assert row["time"] == seconds("2026-03-02T12:00:01") and row["token"] == "Amazon answered"
