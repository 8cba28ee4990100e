"""Logs and tables read the same spellings of a time."""

import json
from pathlib import Path

import pytest
from log_lines import read_log, seconds
from tabular import table, whole, write

SPELLINGS = Path(__file__).with_name("spellings.txt").read_text().splitlines()


@pytest.mark.parametrize("text", SPELLINGS, ids=range(len(SPELLINGS)))
def test_a_time_is_the_same_in_a_line_a_field_and_a_column(tmp_path, text):
    rows = read_log(f"{text} INFO ready") + read_log(json.dumps({"time": text, "msg": "ready"}))
    events = whole(table(write(tmp_path, f'case,activity,when\n1,ready,"{text}"')))
    assert [*(row["time"] for row in rows), *events.times] == [seconds("2026-03-14T09:00:01")] * 3, text
