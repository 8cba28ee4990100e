from pathlib import Path

import pytest
from log_lines import read_log, seconds

from reverie.clients.formats.choice import looks_like_log

CASES = [
    line.split(" | ", 1)
    for line in Path(__file__).with_name("programs.txt").read_text().splitlines()
    if not line.startswith("#")
]


@pytest.mark.parametrize(("expected", "line"), CASES, ids=range(len(CASES)))
def test_the_lines_of_common_programs_are_read(expected, line):
    (row,) = read_log(line)
    found = [
        "time" in row and ("T" if row["time"] == seconds("2026-03-02T09:00:01") else row["time"]),
        "duration_seconds" in row and ("D" if row["duration_seconds"] == 0.25 else row["duration_seconds"]),
        "R" if row.get("route") == "/a" else row.get("route"),
        row.get("status"),
        row.get("level"),
    ]
    assert " ".join(map(str, filter(None, found))) == expected, line
    assert looks_like_log(f"{line}\n".encode() * 3), line
