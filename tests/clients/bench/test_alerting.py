from datetime import UTC, datetime

import numpy as np
import pytest

from reverie.clients.bench.series import earnings
from reverie.clients.bench.spans import Span, read_spans
from reverie.substrate import InvalidInput

START = 1_700_000_000


def stamp(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]


def test_a_window_earns_by_its_first_alert_and_false_alerts_cost_by_their_distance():
    assert earnings([10, 500, 550], [range(500, 600)], 1000) == ([2], [])
    caught, false = earnings([200, 599, 609, 950], [range(500, 600)], 1000)
    assert caught == pytest.approx([1.025], abs=0.001)
    assert false == pytest.approx([-0.11, -0.027, -0.11], abs=0.001)


def test_spans_are_read_as_a_spreadsheet_saves_them(tmp_path):
    path = tmp_path / "incidents.csv"
    path.write_bytes('﻿Name; Start;End\r\n"a; b";5.5;1970-01-01 01:00:09+01:00\r\n;;\r\n'.encode())
    assert read_spans(path, "name") == [Span("a; b", 5.5, 9)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must start with"),
        ("name,start,end\na,noon,5", "row 2"),
        ("name,start,end\na,9,5", "ends before"),
    ],
)
def test_bad_spans_are_refused(tmp_path, text, cause):
    (tmp_path / "incidents.csv").write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        read_spans(tmp_path / "incidents.csv", "name")


def test_each_series_is_scored_on_a_new_substrate(means, tmp_path):
    for name, usual, odd in ("caught.csv", 10, 99), ("missed.csv", 500, 501):
        rows = [f"{stamp(300 * row)},{odd if row == 700 else usual + row % 3}" for row in range(1000)]
        (tmp_path / name).write_text("timestamp,value\n" + "\n".join(rows))
    window = f"{stamp(300 * 700)},{stamp(300 * 750)}"
    (tmp_path / "windows.csv").write_text(f"file,start,end\ncaught.csv,{window}\nmissed.csv,{window}\n")
    found = means("--task", f"series:{tmp_path}")
    assert [found["default", name] for name in ("score", "percent of windows caught", "false alerts")] == [
        50,
        50,
        0,
    ]


def test_faults_are_caught_or_missed_and_other_incidents_are_false(means, tmp_path):
    random = np.random.default_rng(0)
    with (tmp_path / "app.log").open("w") as log:
        for time in np.arange(0, 500, 0.1):
            slow = 200 <= time < 230 or 400 <= time < 430
            took = random.lognormal(3, 0.3) * (10 if slow else 1)
            print(f'time="{stamp(time)}" level=info msg="job done" took={took:.0f}ms', file=log)
    (tmp_path / "start.log").write_text("".join(f"{stamp(time)} INFO loading\n" for time in range(60)))
    faults = f"slow,{START + 200},{START + 230}\nunseen,{START + 300},{START + 310}\n"
    (tmp_path / "incidents.csv").write_text(f"name,start,end\n{faults}")
    found = {measure: mean for (_, measure), mean in means("--task", f"incidents:{tmp_path}").items()}
    assert 0 < found.pop("longest delay in seconds") < 10
    assert found == {
        "faults caught, of 2": 1,
        "false incidents": 1,
        "incidents": 2,
        "false pages": 1,
        "pages": 2,
    }


def test_a_fault_outside_the_logs_times_is_refused(bench, tmp_path):
    (tmp_path / "app.log").write_text(f"{stamp(0)} INFO up\n{stamp(60)} INFO down\n")
    (tmp_path / "incidents.csv").write_text("name,start,end\nslow,45244.9,45245\n")
    assert "'slow' outside the times" in bench("--task", f"incidents:{tmp_path}")[2]


@pytest.mark.parametrize("factor", [0, 1, 6])
def test_calm_traffic_is_changed_only_when_asked(means, tmp_path, factor):
    np.savetxt(tmp_path / "rates.txt", np.random.default_rng(0).poisson(1, 6 * 3600), "%d")
    found = means(f"--set factor={factor} --task", f"calm:{tmp_path / 'rates.txt'}")
    assert found.get(("default", "change caught")) == (None if factor == 1 else 1)
    assert found["default", "incidents in three days"] == pytest.approx(12 * (factor != 1), abs=0.1)
