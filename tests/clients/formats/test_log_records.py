"""Envelopes, structured records, and events of several lines."""

import json
import random

import pytest
from log_lines import CONTAINERS, ENVELOPES, column_of, in_cri, in_docker, in_journal, read_log, seconds

from reverie.clients.formats.choice import text_format
from reverie.clients.formats.logs.patterns import could_give

MESSAGES = [
    "ERROR order 12 <paid> in 31 ms",
    '\x1b[33mWRN\x1b[0m cannot read "C:\\new\\table.txt"',
    json.dumps({"level": "info", "msg": 'said "订单" twice', "status": 503, "took": "2s"}),
    'level=warn msg="slow login" user=bob',
]
PYTHON = [
    "Traceback (most recent call last):",
    '  File "/a.py", line 8, in pay',
    "    send(order)",
    "KeyError: 7",
]
JAVA = ["java.io.IOException: closed", "\tat shop.Pool.take(Pool.java:40)", "\t... 3 more"]
DOTNET = [
    "System.IO.IOException: a",
    " ---> System.Exception: b",
    "   at A.B()",
    "--- End of stack trace ---",
]


@pytest.mark.parametrize("wrap", ENVELOPES)
@pytest.mark.parametrize("message", MESSAGES)
def test_an_envelope_adds_only_its_time_and_program(wrap, message):
    (bare,), (row,) = read_log(message), read_log(wrap(message))
    assert row.pop("time") == seconds("2026-03-02T09:00:01.5")
    assert row.pop("instance", "gate") == "gate"
    assert row | {"token": row["token"].replace("shop: ", "")} == bare
    assert could_give(wrap(message), row["token"]) and not could_give(wrap("another line"), row["token"])


@pytest.mark.parametrize("wrap", ENVELOPES)
@pytest.mark.parametrize(
    ("trace", "name"),
    [(PYTHON, "KeyError"), (JAVA, "java.io.IOException"), (DOTNET, "System.IO.IOException")],
)
def test_a_trace_is_one_event_inside_any_envelope(wrap, trace, name):
    text = "".join(map(wrap, ["ERROR pay failed", *trace, "INFO next"]))
    rows = read_log(text)
    assert [row["token"].replace("shop: ", "") for row in rows] == [f"ERROR pay failed ⏎ {name}", "INFO next"]
    assert [row["line"] for row in rows] == [1, len(trace) + 2]
    assert read_log(text, step=40) == rows


@pytest.mark.parametrize("wrap", ENVELOPES)
def test_the_key_pattern_sees_the_message_without_envelope_or_colour(wrap):
    text = wrap('{"msg":"go","request":"\x1b[1mred\x1b[0m"}') + wrap("idle")
    assert column_of("key", text, key_pattern=r'"request":"(\w+)"') == ["red", ""]


def test_a_key_may_be_in_the_envelope():
    assert column_of("key", in_journal("go", _PID="812"), key_pattern=r'"_PID": "(\d+)"') == ["812"]


@pytest.mark.parametrize("step", [None, 30, 100])
@pytest.mark.parametrize(
    "text",
    [
        in_cri("INFO pass", "P")
        + in_cri("other", stream="stderr")
        + in_cri("word=a", "P")
        + in_cri("b done"),
        in_docker("INFO pass", "")
        + in_docker("other", stream="stderr")
        + in_docker("word=a", "")
        + in_docker("b done"),
    ],
    ids=["cri", "docker"],
)
def test_partial_lines_are_joined_around_the_other_stream(text, step):
    rows = read_log(text + in_cri("cut sho", "P"), step=step)
    expected = [("INFO password=<*> done", 1), ("other", 2), ("cut sho", 5)]
    assert [(row["token"], row["line"]) for row in rows] == expected


def test_a_partial_line_waits_through_a_pause():
    whole, partial = in_cri("one").encode(), in_cri("tw", "P").encode()
    cut = text_format("log").cut(whole + partial, 1, hold=False)
    assert (list(cut.events.tokens), cut.held) == (["one"], len(partial))


def test_journald_gives_its_priority_and_any_kind_of_message():
    text = (
        in_journal("failed", PRIORITY="3") + in_journal(list(b"\x1b[1mbold"), PRIORITY="6") + in_journal(None)
    )
    text += in_journal("\n".join(["pay failed", *JAVA]))
    expected = ["ERROR shop: failed", "INFO shop: bold", "shop: pay failed ⏎ java.io.IOException"]
    tokens = column_of("token", text)
    assert "journalctl shows only with --all" in tokens.pop(2) and tokens == expected


@pytest.mark.parametrize("wrap", CONTAINERS)
def test_a_container_times_every_line_and_so_joins_none(wrap):
    assert column_of("token", wrap("one") + wrap("two")) == ["one", "two"]


def test_syslog_does_not_join_indented_lines_or_other_programs():
    lines = ["kernel: zones:", "kernel:   DMA zone", "shop: Traceback (most recent call last):"]
    assert len(read_log("".join(f"Mar  2 09:00:01 gate {line}\n" for line in lines))) == 3


def test_a_records_token_is_short_whatever_its_order_and_values():
    pick, tokens = random.Random(0), set()
    for number in range(40):
        word = "".join(pick.choices("ghijklmnop", k=6))
        fields = {"level": "info", "msg": f"order {number} paid", "status": 200 + number % 5, "method": "GET"}
        fields |= {
            "city": word,
            "user": word,
            "path": f"/{word}",
            "took": number / 7,
            "ts": 1772442001 + number,
        }
        pairs = pick.sample(sorted(fields.items()), len(fields))
        tokens.update(column_of("token", json.dumps(dict(pairs))))
        tokens.update(column_of("token", " ".join(f"{name}={json.dumps(value)}" for name, value in pairs)))
    assert tokens == {"INFO order <*> paid method=GET status=2xx"}


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ('{{"msg":"job","stand":"{}"}}', "started", "paused"),
        ('{{"msg":"job","result":"{}"}}', "good", "bad"),
        ('{{"msg":"job","cached":{}}}', "true", "false"),
        ('{{"msg":"job","err":"read /a: {}"}}', "no such file", "denied"),
        ('{{"{}":7,"time":1772442001}}', "bought", "sold"),
        ('{{"msg":"\\u767b\\u5f55{}"}}', "\\u6210\\u529f", "\\u5931\\u8d25"),
        ('2026-03-02T09:00:01Z\tINFO\t{}\t{{"name": "a"}}', "created", "deleted"),
        ("Mar  2 09:00:01 gate shop: job=7 what={}", "login", "logout"),
        ("2026-03-02 09:00:05|user=robin|action={}", "login", "delete"),
        ("path=/a?b=c&user=robin result={}", "ok", "denied"),
        ("login password=plumjam|result={}", "ok", "denied"),
        ("读取文件/data/in/a.csv{}", "成功", "失败，权限不足"),  # noqa: RUF001
        ("读取C:\\in\\a.csv{}", "成功", "失败"),
        ("请求https://shop.example/a{}", "成功", "超时"),
        ("发送给robin@example.org{}", "成功", "失败"),
        ("\x1b[0mGET /basket/0 \x1b[32m{}\x1b[0m 2.41 ms - 11", "200", "500"),
        ("2026-03-02 09:00:00 10.0.0.4 GET /basket - 443 - 10.0.0.7 curl/8.5.0 - {} 0 0 15", "200", "500"),
        ("[2026-03-02 09:00:00.811] http: GET /stock (3 ms) {}", "200", "500"),
        ("info: Shop.Worker[0]\n      Order 12 {}", "paid", "shipped"),
        ("Mar 02, 2026 9:00:01 AM shop.Main start\nINFO: pool {}", "opened", "closed"),
        ("2026-03-02 09:00:01 INFO running\n{} FROM parts", "SELECT name", "DELETE"),
    ],
)
def test_one_event_each_and_the_difference_is_kept(template, one, other):
    tokens = column_of("token", f"{template.format(one)}\n{template.format(other)}\n")
    assert len(tokens) == len(set(tokens)) == 2


def test_other_ways_of_writing_a_record_give_the_same_token():
    lines = [
        '{"msg":"go\xa0on","status":200.0,"app":" shop ","error":null}',
        'status=200 app=shop msg="go on"',
    ]
    assert set(column_of("token", "\n".join(lines))) == {"go on app=shop status=2xx"}


def test_months_in_any_language_give_one_token():
    months = ["июл", "oct", "déc.", "lis", "Mär"]
    assert set(column_of("token", "".join(f"{month} 02 09:00:01 gate app: go\n" for month in months))) == {
        "app: go"
    }


def test_weekdays_in_any_language_give_one_token():
    days = ["2026年3月2日(月)", "2026年3月3日 星期二", "Mi 04 Mär 2026", "jeu. 05 mars 2026"]
    assert set(column_of("token", "".join(f"{day} 09:00:01 go\n" for day in days))) == {"go"}
    assert len(set(column_of("token", "予定 2026年3月2日(月) です\n予定 2026年3月3日(火) です"))) == 1


def test_a_slow_query_is_one_event_with_or_without_its_first_line():
    entry = "# User@Host: a[a] @ [10.0.0.7]\n# Query_time: 3.5  Lock_time: 0.0\nSET timestamp=1772442000;\n"
    entry += "SELECT name\nFROM parts\nWHERE colour = '{}';\n"
    rows = read_log("# Time: 2026-03-02T09:00:00.5Z\n" + entry.format("red") + entry.format("green"))
    assert [row["token"] for row in rows] == ["slow query ⏎ SELECT name FROM parts WHERE colour = <*>;"] * 2
    assert [(row["time"], row["duration_seconds"]) for row in rows] == [
        (1772442000.5, 3.5),
        (1772442000, 3.5),
    ]


@pytest.mark.parametrize("line", ["WARNING: disk is low", "GET /a 200 3 ms", '{"msg":"go"}'])
def test_an_untimed_line_that_is_plainly_an_event_does_not_continue(line):
    assert len(read_log(f"2026-03-02 09:00:01 INFO go\n{line}\n")) == 2


@pytest.mark.parametrize("step", [None, 300])
def test_one_timed_line_does_not_swallow_an_untimed_log(step):
    assert len(read_log("2026-03-02 09:00:01 INFO go\n" + "tick\n" * 300, step=step)) == 301


def test_the_summary_says_how_it_was_read():
    chosen = text_format("log")
    chosen.for_file(b"", None).cut(in_docker(MESSAGES[2]).encode(), 1, hold=False)
    assert chosen.notes == [
        "Read as a log (JSON, inside Docker's JSON), with times, duration_seconds, level, status."
    ]


def test_squids_status_is_not_its_time_taken():
    line = "1772442000.123    245 10.0.0.1 TCP_MISS/503 1234 GET http://a.com/x - HIER_DIRECT/1.2.3.4 -"
    assert column_of("token", line) == ["TCP_MISS/5xx <*> GET <*>"]


def test_a_decomposed_accent_is_its_plain_twin():
    assert column_of("token", "INFO cr\u00e9e\u0301\nINFO cre\u0301\u00e9") == ["INFO cr\u00e9\u00e9"] * 2


PYTHON_TRACE = [
    "Traceback (most recent call last):",
    '  File "/srv/a.py", line 7, in save',
    "    disk.write(row)",
    "    ^^^^^^^^^^^^^^^",
    "DiskFull: no room",
    "Exit code: 1",
    "",
]
JAVA_TRACE = ["java.io.IOException: no room", "\tat a.b.C.save(C.java:7)", "\t... 3 more"]


@pytest.mark.parametrize("step", [None, 40])
@pytest.mark.parametrize(
    ("header", "trace", "exception"),
    [
        ("2026-03-02 09:00:01.179 39 ERROR shop.disks ", PYTHON_TRACE, "DiskFull"),
        ("2026-03-02 09:00:01.179 39 ERROR shop [instance: 41f2-d6] ", PYTHON_TRACE, "DiskFull"),
        ("[2026-03-02 09:00:01,179] {mixin.py:115} WARNING - ", PYTHON_TRACE, "DiskFull"),
        ("09:00:01,179 ERROR [stderr] (default task-1) ", JAVA_TRACE, "java.io.IOException"),
        ("03-02 09:00:01.179  12  12 E AndroidRuntime: ", JAVA_TRACE, "java.io.IOException"),
    ],
)
def test_a_trace_with_a_header_on_every_line_is_one_event(header, trace, exception, step):
    later = header.replace("179", "180")
    lines = [f"{header}[req-1] cannot save", *(header + line for line in trace), f"{later}    Stopped"]
    first, second = column_of("token", "\n".join(lines), step=step)
    assert first.endswith(f"cannot save ⏎ {exception}") and second.endswith("Stopped")


@pytest.mark.parametrize("before", ["09:00:01.1 INFO", "08:59:00.1 ERROR"])
def test_such_a_trace_joins_no_line_of_another_level_or_time(before):
    lines = [
        f"2026-03-02 {before} a.b fine",
        *(f"2026-03-02 09:00:01.1 ERROR a.b {line}" for line in PYTHON_TRACE),
    ]
    assert column_of("token", "\n".join(lines))[1:] == [
        "ERROR a.b Traceback (most recent call last): ⏎ DiskFull"
    ]


def in_fluent(line, pod="shop-7d9f", **fields):
    owner = {"pod_name": pod, "container_name": "main", "labels": {"app": "shop"}}
    record = {"time": "2026-03-02T09:00:01Z", "stream": "stdout", "log": line, "kubernetes": owner}
    return json.dumps(record | fields) + "\n"


@pytest.mark.parametrize("step", [None, 100])
def test_fluent_bit_tags_the_parts_of_a_line_and_names_its_pod(step):
    text = in_fluent("ERROR pay ", _p="P") + in_fluent("INFO other", "shop-x2", _p="F")
    text += in_fluent("failed", _p="F") + in_fluent("no tag") + in_fluent("tagged", logtag="F")
    text += '{"time":"2026-03-02T09:00:01Z","stream":"stdout","log":"bare"}\n' * 2
    rows = read_log(text, step=step)
    assert [row["token"] for row in rows] == [
        "ERROR pay failed",
        "INFO other",
        "no tag",
        "tagged",
        "bare",
        "bare",
    ]
    assert [(row["service"], row["instance"]) for row in rows[:2]] == [
        ("shop", "shop-7d9f"),
        ("shop", "shop-x2"),
    ]
    assert {row["time"] for row in rows} == {seconds("2026-03-02T09:00:01")}


def test_an_envelopes_host_is_the_instance_and_may_be_masked():
    text = in_journal("go", _HOSTNAME="web-1") + in_journal("go pod=a") + in_journal("go", _HOSTNAME="vault")
    assert column_of("instance", text, masks=["vault"]) == ["web-1", "a", None]


@pytest.mark.parametrize(
    ("line", "token", "repeats"),
    [
        ("message repeated 200 times: [ relay 7 refused]", "mail: relay <*> refused", 200),
        ("relay 7 refused", "mail: relay <*> refused", None),
        ("#012".join(["pay failed", *PYTHON]), "mail: pay failed ⏎ KeyError", None),
        (
            "pay failed#015#012" + "#012".join(JAVA).replace("\t", "#011"),
            "mail: pay failed ⏎ java.io.IOException",
            None,
        ),
        ("order #012 shipped", "mail: order <*> shipped", None),
    ],
)
def test_rsyslogs_own_spellings(line, token, repeats):
    (row,) = read_log(f"Mar  2 09:00:01 gate mail: {line}")
    assert (row["token"], row.get("repeats")) == (token, repeats)


def test_the_type_of_an_rfc_5424_message_tells_events_apart():
    line = '<14>1 2026-03-02T09:00:01Z gate fw - {} [a@1 port="7"]\n'
    text = "".join(map(line.format, ["SESSION_CREATE", "SESSION_DENY", "ID47"]))
    assert column_of("token", text) == ["INFO fw: SESSION_CREATE", "INFO fw: SESSION_DENY", "INFO fw:"]


def test_a_trace_of_go_joins_its_record():
    lines = ['2026-03-02T09:00:01Z\terror\tdropped\t{"items": 5}', "example.com/a/queue.(*Pool).drain"]
    lines += ["\texample.com/a@v1.4.0/x.go:178", "main.main", "\t/srv/main.go:7"]
    assert column_of("line", "\n".join(lines * 2), step=30) == [1, 6]


@pytest.mark.parametrize("header", ["[INFO] [] [shop] [tid: main] [[", "[INFO] [shop]", "INFO shop.Orders -"])
def test_a_message_may_follow_any_header(header):
    text = "".join(f"[2026-03-02T09:00:01Z] {header}\n  Order 12 {word}]]\n\n" for word in ("paid", "lost"))
    assert len(set(column_of("token", text))) == 2


@pytest.mark.parametrize(
    ("first", "level"), [("", "error"), ("INFO served", "error"), ("WARN retrying", "warning")]
)
def test_a_crash_is_an_error_though_its_trace_states_no_level(first, level):
    assert column_of("level", "\n".join([first, *PYTHON])) == [level]


@pytest.mark.parametrize(
    "form",
    [
        '{"log":"%s","stream":"stdout","time":"2026-03-02T09:00:01Z"}',
        '{"date":1772442001.0,"source":"stdout","log":"%s","container_name":"/web"}',
        'kube.web: [1772442001.000000000, {"stream":"stdout","_p":"F","log":"%s"}]',
    ],
)
def test_each_layout_of_fluent_bit_gives_an_event_a_line(form):
    rows = read_log("".join(form % f"INFO job {at} done" + "\n" for at in range(5)))
    assert [(row["token"], row["time"]) for row in rows] == [("INFO job <*> done", 1772442001)] * 5


def test_a_syslog_message_id_may_have_marks_in_it():
    [row] = read_log("<14>1 2026-03-02T09:00:01Z gate fw 1 TCP-IN - open")
    assert row["token"] == "INFO fw: TCP-IN open"
