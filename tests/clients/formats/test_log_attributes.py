import json

import pytest
from log_lines import column_of, read_log

from reverie.clients.formats.logs.attributes import MAX_NAMES


def numbers(line, **options):
    (row,) = read_log(line, **options)
    return {
        name: value for name, value in row.items() if name not in ("token", "line", "time", "level", "key")
    }


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("2026-03-02 09:00:01 WARN disk is low, no ERROR yet", "warning"),
        ("2026/03/02 09:00:01 [crit] go", "fatal"),
        ("[Mon Mar 02 09:00:01 2026] [core:notice] go", "info"),
        ("2026-03-02 09:00:01, Info    CBS go", "info"),
        ("2026-03-02T09:00:01Z debug go", "debug"),
        ("9:00AM WRN go", "warning"),
        ("fail: Shop.Worker[0]", "error"),
        ("E0302 09:00:01.000001  1 a.go:1] go", "error"),
        ("7:M 02 Mar 2026 09:00:01.250 # go", "warning"),
        ("7:M 02 Mar 2026 09:00:01.250 * go", "info"),
        ("2026-03-02 09:00:01 UTC [7] LOG:  go", "info"),
        ("2026-03-02 09:00:01 UTC [7] PANIC:  go", "fatal"),
        ("<131>Mar  2 09:00:01 gate app: go", "error"),
        ("<134>Mar  2 09:00:01 gate app: WARNING go", "warning"),
        ("<7>1 - - - - - - go", "debug"),
        ('{"level":10,"msg":"go"}', "debug"),
        ('{"level":40,"msg":"go"}', "warning"),
        ('{"level":60,"msg":"go"}', "fatal"),
        ('{"level":400,"level_name":"ERROR","message":"go"}', "error"),
        ('{"log":{"level":"Warning"},"message":"go"}', "warning"),
        ("lvl=eror msg=go", "error"),
        ("2026-03-02 09:00:01 alert sent with no error", None),
        ("2026-03-02 09:00:01 critical section entered", None),
        ('::1 - - [02/Mar/2026:09:00:01 +0000] "GET /ERROR HTTP/1.1" 500 1', None),
    ],
)
def test_levels(line, level):
    assert column_of("level", line) == [level]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("took 35 ms", {"duration_seconds": 0.035}),
        ("done in 1h2m3.5s", {"duration_seconds": 3723.5}),
        ("done in 1,234 ms", {"duration_seconds": 1.234}),
        ("done in 1,5 s", {"duration_seconds": 1.5}),
        ("é done (250µs)", {"duration_seconds": 0.00025}),
        ("耗时35毫秒", {"duration_seconds": 0.035}),
        ("took 200 ms for 1.5 KiB", {"duration_seconds": 0.2, "size_bytes": 1536}),
        ("sent 512B, timeout=30s", {"size_bytes": 512}),
        ("write=4.5 s, sync=0.25 s; 3 files", {"write_seconds": 4.5, "sync_seconds": 0.25}),
        ("block of size 64 from 10.0.0.7:50 pid=7 id 5a", {"size": 64}),
        (
            '::1 - - [02/Mar/2026:09:00:01 +0000] "GET /a HTTP/1.1" 200 9 "-" "a 3 s" 0.25',
            {"duration_seconds": 0.25, "size_bytes": 9},
        ),
        (
            '::1 - - [02/Mar/2026:09:00:01 +0000] "GET /a HTTP/1.1" 200 9 rt=0.024',
            {"duration_seconds": 0.024, "size_bytes": 9},
        ),
        (
            'web api/a 0/0/-1/9/10 201 132 - - ---- 1/1/0/0/0 0/0 "POST /a HTTP/1.1"',
            {"duration_seconds": 0.01, "size_bytes": 132},
        ),
        (
            "2026-03-02 09:00:00 10.0.0.4 GET /a - 443 - 10.0.0.7 curl - 200 0 0 15",
            {"duration_seconds": 0.015},
        ),
        (
            '{"msg":"go","duration_ms":24.3,"port":80,"pid":7,"order":5,"user_id":1.5}',
            {"duration_seconds": 0.0243},
        ),
        (
            '{"msg":"go","db":{"latencyUs":5},"wait_s":1e-05}',
            {"db_latency_seconds": 5e-6, "wait_seconds": 1e-5},
        ),
        (
            '{"msg":"go in 3 ms","bytes_sent":"12","rows":30}',
            {"duration_seconds": 0.003, "size_bytes": 12, "rows": 30},
        ),
        ('{"msg":"go","request_time":1772442001,"duration":"5a"}', {}),
        ("msg=reading celsius=-17.5 took=0.2s job=4", {"celsius": -17.5, "duration_seconds": 0.2}),
        ("msg=login password=35ms secrets=1.5 cards=4111111111111111", {}),
        ('{"msg":"go","duration":35}', {"duration": 35}),
        ("served latency=1.5 from a queue of size=3", {"duration": 1.5, "size": 3}),
        ('"GET /a HTTP/2" 503 UF 154 7 226 - "10.0.0.7"', {"duration_seconds": 0.226, "size_bytes": 7}),
        ("served rt=35", {"duration": 35}),
        ("login with password 35ms", {}),
    ],
)
def test_measurements_come_in_one_unit(line, expected):
    assert numbers(line) == pytest.approx(expected)


def test_lines_of_one_skeleton_keep_their_own_numbers():
    assert column_of("duration_seconds", "took 1 s\ntook 20 s\nidle\ntook 3 s\n") == [1, 20, None, 3]


def test_neither_a_key_nor_what_is_masked_is_a_measurement():
    assert numbers("msg=go amount=17.5 rows=3", masks=[r"(?<=amount=)\S+"]) == {"rows": 3}
    assert numbers("msg=go rows=3", key_pattern=r"rows=(\d+)") == {}


@pytest.mark.parametrize("step", [None, 70])
def test_the_first_names_are_kept_and_the_usual_ones_always(step):
    names = [f"load_{letter}" for letter in "zyxwutrqponlkjihg"]
    lines = [{"msg": "go", name: 0.5} for name in names] + [{"msg": "go", "took": "1s", "level": "info"}]
    rows = read_log("\n".join(map(json.dumps, lines)), step=step)
    found = {name for row in rows for name in row} - {"token", "line"}
    assert found == {*names[: MAX_NAMES - 4], "duration_seconds", "level"}
