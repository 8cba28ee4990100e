"""Damaged and shuffled logs. For a longer search, call `check` with more seeds."""

import random
from pathlib import Path

import pytest
from log_lines import ENVELOPES, in_cri, in_docker, read_log

from reverie.clients.formats.choice import looks_like_log, text_format

LINES = [
    *Path(__file__).with_name("pinned.log").read_text().splitlines(),
    *[
        "",
        "  indented",
        "plain words",
        "Error: no",
        "    at a (b.js:1)",
        "}",
        "INFO: second half",
        "info: A.B[0]",
    ],
    *["# Time: 2026-03-02T09:00:00Z", "# User@Host: a", "# Query_time: 1.5", "SET timestamp=1772442000;"],
    *[
        "03/02/26 9:00:01 PM took 1h2m3,5s",
        '{"a":{"b":[1,{"c":"\\u00e9\\n"}]},"rows":1e+308,"msg":"in 3 ms"}',
    ],
]
PROGRAMS = [
    line.partition(" | ")[2] for line in Path(__file__).with_name("programs.txt").read_text().split("\n")
]
HEADED = [
    "Traceback (most recent call last):",
    '  File "a", line 1',
    "    b()",
    "KeyError: 7",
    "",
    "\tat a.B(C)",
]
HEADED = [f"2026-03-02 09:00:01.5 ERROR a.b {line}" for line in [*HEADED, "failed"]]
PIECES = [
    *'{}[]"\\:=,. /<>-\t\r\x00\x01\x02\x03é密\u2028İ',
    "\x1b[",
    "\\u",
    "\\ud800",
    "9" * 400,
    "level=",
    "ms",
]
WRAPS = [*ENVELOPES, lambda line: in_cri(line, "P"), lambda line: in_docker(line, "", "stderr")]
FOUND = [49, 572, 1984, 3955]  # seeds that once failed


def damaged(line, pick):
    for _ in range(pick.choice([0, 0, 1, 3])):
        at = pick.randrange(len(line) + 1)
        line = line[:at] + pick.choice(PIECES) * pick.choice([0, 1, 1]) + line[at + pick.choice([0, 1, 9]) :]
    return line


def check(seed):
    pick = random.Random(seed)
    wraps = pick.choice([["{}\n".format], [pick.choice(ENVELOPES)], WRAPS])
    pool = LINES if seed in FOUND else pick.choice([LINES, PROGRAMS, LINES + 3 * HEADED])
    lines = [pick.choice(wraps)(damaged(pick.choice(pool), pick)) for _ in range(pick.randrange(1, 14))]
    if pick.random() < 0.3:
        lines = [damaged(line[:-1], pick) + "\n" for line in lines]
    data = "".join(lines).encode().replace(b"~", b"\xff")
    options = pick.choice([{}, {}, {"key_pattern": r"(\d+) "}, {"masks": [r"\d\d:"]}])
    rows = read_log(data, **options)
    assert read_log(data, step=pick.randrange(1, 300), **options) == rows
    numbers = [row["line"] for row in rows]
    assert numbers == sorted(set(numbers)) and all(1 <= number <= len(lines) for number in numbers)
    assert not any(character < " " for row in rows for character in row["token"])
    assert looks_like_log(data) in (True, False)
    for row in rows:
        line = data.split(b"\n")[row["line"] - 1].decode(errors="replace")
        assert "hunter2" not in text_format("log").shown(line) or "password=hunter2" not in line


@pytest.mark.parametrize("seeds", [range(100), FOUND], ids=["any", "found"])
def test_any_log_gives_valid_events_and_the_same_wherever_blocks_end(seeds):
    for seed in seeds:
        check(seed)
