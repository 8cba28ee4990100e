import json

import pytest
from log_lines import column_of, read_log, rows_of

from reverie.clients.formats.choice import text_format
from reverie.clients.formats.key_pattern import trace_id_in
from reverie.clients.formats.logs.attributes import MAX_OTHER_NUMBERS, MAX_OTHER_VALUES


def numbers(line, **options):
    (row,) = read_log(line, **options)
    return {name: value for name, value in row.items() if isinstance(value, float) and name != "time"}


def categories(line, **options):
    (row,) = read_log(line, **options)
    return {
        name: text for name, text in row.items() if isinstance(text, str) and name not in ("token", "level")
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
        ("Mar  2 09:00:01 gate kernel: blk_update_request: I/O error, dev sdb, sector 7", "error"),
        ("Mar  2 09:00:01 gate kernel: Out of memory: Killed process 7", "error"),
        ("Mar  2 09:00:01 gate backup: cannot write: No space left on device", "error"),
        ('msg="sync ended" error=timeout', "error"),
        ("sync ended errors=0 error=<nil>, see error.log and error_page", None),
        ("INFO retried after an error", "info"),
        ("Mar  2 09:00:01 gate sshd[8]: Failed password for root from 10.0.0.7", None),
        ("Mar  2 09:00:01 gate sshd[8]: error: Received disconnect from 10.0.0.7 [preauth]", "warning"),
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
        ("done in 2 minutes 3 seconds", {"duration_seconds": 123}),
        ("took 1 hour, 2 mins and 3.5 secs for 1 KiB", {"duration_seconds": 3723.5, "size_bytes": 1024}),
        ("read 2 minutes, write 3 seconds", {"read_seconds": 120, "write_seconds": 3}),
        ("retrying in 2 minutes 3 seconds", {}),
        ("done in 1,234 ms", {"duration_seconds": 1.234}),
        ("done in 1,5 s", {"duration_seconds": 1.5}),
        ("é done (250µs)", {"duration_seconds": 0.00025}),
        ("耗时35毫秒", {"duration_seconds": 0.035}),
        ("took 200 ms for 1.5 KiB", {"duration_seconds": 0.2, "size_bytes": 1536}),
        ("sent 512B, timeout=30s", {"size_bytes": 512}),
        ("write=4.5 s, sync=0.25 s; 3 files", {"write_seconds": 4.5, "sync_seconds": 0.25, "files": 3}),
        ("served rt=0.25 urt=0.125", {"duration_seconds": 0.25, "urt_seconds": 0.125}),
        (
            '"GET /v2/a HTTP/1.1" status: 200  len: 2001 time: 1.26',
            {"duration_seconds": 1.26, "size_bytes": 2001},
        ),
        ("heap 400 MB", {"heap_bytes": 400 << 20}),
        ("gc done, heap used: 400MB, pause 3 ms", {"heap_used_bytes": 400 << 20, "duration_seconds": 0.003}),
        ('{"msg":"stats","heap_mb":400}', {"heap_bytes": 400 << 20}),
        ('{"msg":"sold","revenue_us":17.5,"items_per_sec":2.5}', {"revenue_us": 17.5, "items_per_sec": 2.5}),
        ("worker 3 stops: rss=400M, backup 12 files", {"rss_bytes": 400 << 20, "files": 12}),
        ("queue depth 17", {"queue_depth": 17}),
        ("the queue size is 217, disk usage 81%", {"queue_size": 217, "disk_usage_percent": 81}),
        ("export finished: wrote 1,200 rows in 3 s", {"rows": 1200, "duration_seconds": 3}),
        ("export finished rows=300 job=4", {"rows": 300}),
        ("order 17 has status 4, and worker 3 starts on port 80 tries", {}),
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
    assert found == {*names[:MAX_OTHER_NUMBERS], "duration_seconds", "level"}


def test_a_number_with_no_room_goes_by_its_kind_and_the_summary_names_it():
    lines = [{"msg": "go", f"load_{letter}": 0.5} for letter in "zyxwutrqponlk"]
    lines.append({"msg": "go", "db_ms": 5, "cache_ms": 1, "rows": 7})
    chosen = text_format("log")
    last = rows_of(chosen.cut("\n".join(map(json.dumps, lines)).encode(), 1, False, True).events)[-1]
    assert (last["duration_seconds"], last["count"]) == (0.001, 7)
    assert "too many attributes to keep cache_seconds, db_seconds, load_k, rows." in chosen.notes[1]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            '::1 - - [02/Mar/2026:09:00:01 +0000] "GET /product/17?a=b HTTP/1.1" 503 9 "/x" tenant=t-7',
            {"status": "503", "route": "/product/<*>", "tenant": "t-7"},
        ),
        (
            "é POST https://bob:pw@shop.example:443/v2.1/a0/pay/ returned 429",
            {"status": "429", "route": "/v2.1/<*>/pay"},
        ),
        (
            "2026-03-02 09:00:00 10.0.0.4 GET / - 443 - 10.0.0.7 curl - 404 0 0 15",
            {"status": "404", "route": "/"},
        ),
        (
            "Mar  2 09:00:01 web-12 app[1]: up version=1.9.3 host=db",
            {"instance": "web-12", "version": "1.9.3"},
        ),
        ("2026-03-02T09:00:01Z edge04 agent[7]: up", {"instance": "edge04"}),
        ("<14>1 2026-03-02T09:00:01Z gate-2 shop 8 - - go", {"instance": "gate-2"}),
        (
            "GET /a 502 upstream=10.0.0.7:8002 plan=free for tenant acme",
            {"route": "/a", "status": "502", "upstream": "10.0.0.7:8002", "plan": "free", "tenant": "acme"},
        ),
        ('{"host":"web-1.example.com","status":200}', {"instance": "web-1.example.com", "status": "200"}),
        ("tenant not found in dc=shop", {}),
        ("connection received: host=pc7 port=5 path=/var/lib/a", {}),
        (
            '{"msg":"done","service":"shop","pod":"shop-7d9f-x2","http":{"status":500,"route":"/a/:id"},'
            '"path":"/a/7","upstream_status":200,"plan":"free","result":"failed","request_id":"a","user":"b"}',
            {
                "service": "shop",
                "instance": "shop-7d9f-x2",
                "status": "500",
                "route": "/a/:id",
                "plan": "free",
            },
        ),
        (
            "method=GET host=shop.example.com url=/a/b region=eu-west-1",
            {"route": "/a/b", "region": "eu-west-1"},
        ),
        (
            'msg="GET /a/7 404" queue=mail path=/tmp/7 tenant_id=204',
            {"route": "/a/<*>", "status": "404", "queue": "mail", "tenant": "204"},
        ),
        ("msg=go\x07 tenant=acme", {}),
    ],
)
def test_categories(line, expected):
    assert categories(line) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("GET /u/bob@example.com/token/plumjam/QzWxEcRvTb", {"route": "/u/<*>/token/<*>/<*>"}),
        ("GET /token/refresh;jsessionid=plumjam", {"route": "/token/refresh"}),
        ("GET /team/acme/a", {"route": "/team/<*>/a"}),
        ("msg=go tenant=acme region=acme-west plan=acme", {"region": "<*>-west"}),
        ("msg=go api_key=plumjam pass=plumjam tenant=ghp_abcdefghijklmnop", {}),
        ('{"msg":"go","credentials":{"tenant":"plumjam"}}', {}),
    ],
)
def test_categories_pass_the_secret_rules_and_masks(line, expected):
    assert categories(line, masks=["acme"]) == expected


@pytest.mark.parametrize("step", [None, 500])
def test_a_field_that_proves_to_have_many_values_ends(step):
    text = "".join(f"msg=go cart=c-{number} tenant=t-{number}\n" for number in range(2 * MAX_OTHER_VALUES))
    rows = read_log(text, step=step)
    assert [("cart" in row) for row in rows] == [True] * MAX_OTHER_VALUES + [False] * MAX_OTHER_VALUES
    assert len({row["tenant"] for row in rows}) == len(rows)


@pytest.mark.parametrize(
    "line",
    [
        "failed trace_id={}",
        '{{"msg":"failed","traceId":"{}"}}',
        "failed traceparent=00-{}-00f067aa0ba902b7-01",
        "ERROR [shop,{},00f067aa0ba902b7] failed",
    ],
)
def test_a_trace_id_is_found_in_a_raw_line(line):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    assert trace_id_in(line.format(trace)) == trace
    assert trace_id_in(line.format("none")) == trace_id_in(line.format("0" * 32)) == ""


@pytest.mark.parametrize("tag", ["sshd[812]:", "kernel:"])
def test_a_host_whose_name_ends_in_a_number_is_no_year(tag):
    rows = read_log("".join(f"Mar  2 09:00:01 {host} {tag} ready\n" for host in ("web1", "db", "2026 db")))
    assert [row["instance"] for row in rows] == ["web1", "db", "db"]
    assert len({row["token"] for row in rows}) == 1


def test_names_in_paths_leave_room_for_the_real_routes():
    names = [first + second for first in "bdgkmnprst" for second in ("an", "el", "im", "ol", "ur")]
    paths = [*(f"/users/{name}/posts" for name in names), "/how-to-feed-a-cat", "/users/ban", "/pay"]
    routes = [row["route"] for row in read_log("".join(f'"GET {path} HTTP/1.1" 200 5\n' for path in paths))]
    assert routes[-4:] == ["/users/<*>/posts", "/<*>", "/users/ban", "/pay"] and len(set(routes)) == 24


@pytest.mark.parametrize("line", ['{"msg": "paid", "tenant": "%s"}', "INFO paid by card org=%s at once"])
def test_a_tenants_name_is_a_category_and_no_part_of_the_token(line):
    rows = read_log("\n".join(line % name for name in ("acme", "united")))
    assert [row["tenant"] for row in rows] == ["acme", "united"] and rows[0]["token"] == rows[1]["token"]
