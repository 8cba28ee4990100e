"""Records that come one at a time, with fields beside them."""

import json
import math

from log_lines import in_docker, read_log, rows_of

from reverie.clients.blocks import Messages
from reverie.clients.formats.choice import text_format


def rows(bodies, fields=None, **options):
    messages = Messages([body.encode() for body in bodies], [], [math.nan] * len(bodies), fields, None, True)
    return rows_of(text_format("log", **options).cut_messages(messages))


def test_each_body_is_at_most_one_event():
    bodies = ["2026-03-02 09:00:01 INFO go", "no time", " \n", "  at a.B.c(B.java:1)", in_docker("part", "")]
    bodies += [
        "pay failed\njava.io.IOException: a\n\tat b\nINFO c",
        json.dumps({"msg": "go", "level": 50}, indent=2),
    ]
    found = {row["line"]: row["token"] for row in rows(bodies)}
    assert list(found) == [1, 2, 4, 5, 6, 7]
    assert [found[5], found[6], found[7]] == ["part", "pay failed ⏎ java.io.IOException", "ERROR go"]
    assert rows([]) == rows([""], [{"level": "info"}]) == []


def test_fields_count_as_in_a_json_log():
    fields = {
        "level": "error",
        "http.status_code": 503.0,
        "duration_ms": 24.0,
        "order": 7.0,
        "took_db": "3ms",
    }
    (row,) = rows(["order 7 failed"], [fields])
    assert row == read_log(json.dumps(fields | {"msg": "order 7 failed"}).replace(".0", ""))[0]
    assert row["token"] == "ERROR order <*> failed http.status_code=5xx"


def test_a_level_shows_once_and_a_bodys_own_stays():
    found = rows(["WARN low in 3 s", "WARN low", "ERROR low"], [{"level": "warning"}, {}, {"level": "info"}])
    assert [row["token"] for row in found] == ["WARN low in <*>", "WARN low", "INFO ERROR low"]
    assert [row["level"] for row in found] == ["warning", "warning", "info"] and found[0][
        "duration_seconds"
    ] == 3


def test_other_text_is_a_category_without_its_secrets():
    fields = {
        "city": "Leeds",
        "trace_id": "ab12",
        "api_key": "plumjam",
        "note": "token=plumjam",
        "queue": "red",
    }
    fields["odd"] = '},"\0",{'
    first, second = rows(
        ["go", "go"], [fields, {"city": 1.0}], masks=["red"], key_pattern=r'"trace_id":"(\w+)'
    )
    assert first == {"token": "go", "key": "ab12", "line": 1, "city": "Leeds"}
    assert second == {"token": "go", "key": "", "line": 2}
