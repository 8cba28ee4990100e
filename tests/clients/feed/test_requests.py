"""Files of OTLP JSON: spans and logs are joined into requests, and each is learned once."""

import gzip
import json
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from feeds import Live
from feeds import requests as steady_requests
from otlp import NINE_O_CLOCK, lines, record, request, rows_of, span, watch

from reverie.clients.blocks import Block
from reverie.clients.feed import holding
from reverie.clients.feed.outlet import Outlet
from reverie.clients.formats.choice import text_format
from reverie.clients.formats.logs.format import Logs
from reverie.clients.transforms import merge, requests

SERVER, CLIENT = 2, 3


def order(trace, at=0.0):
    """A request to web, which calls stock and its database, and logs in both services."""
    web = [
        span("POST /pay", 1, 0, at, at + 1, SERVER, trace, http__route="/pay", tenant="north"),
        span("GET", 2, 1, at + 0.1, at + 0.6, CLIENT, trace, url__full="http://stock-api/7"),
        span("SELECT", 3, 1, at + 0.5, at + 0.8, CLIENT, trace, db__system="mysql"),
    ]
    stock = [span("GET /items", 4, 2, at + 0.2, at + 0.5, SERVER, trace)]
    logs = [("web", record("paying", at + 0.7, 3, trace)), ("stock", record("found", at + 0.3, 4, trace))]
    return [
        *(request("Spans", "web", [each]) for each in web),
        request("Spans", "stock", stock),
        *(request("Logs", service, [each]) for service, each in logs),
    ]


def write(parts, mode="w"):
    Path("telemetry").mkdir(exist_ok=True)
    for name, signal in ("traces", "resourceSpans"), ("logs", "resourceLogs"):
        with Path(f"telemetry/{name}.jsonl").open(mode) as file:
            file.write(lines(*(each for each in parts if signal in each)))


@pytest.fixture
def learned(feed, monkeypatch):
    rows = watch(monkeypatch)

    def learn(parts, *options):
        write(parts)
        rows.clear()
        assert (result := feed("telemetry", *options)).status == 0, result.err
        return rows.copy()

    return learn


def by_key(rows):
    keys = {}
    for row in rows:
        keys.setdefault(row["key"], []).append(row["token"])
    return keys


def test_a_request_is_a_key_whatever_the_order_of_its_parts(learned):
    parts, dice = order(1), random.Random(1)
    for _ in range(3):
        dice.shuffle(parts)
        rows = learned(parts)
        assert by_key(rows) == {
            f"{1:032x}/{4:016x}": ["found", "GET /items", "END"],
            f"{1:032x}/{1:016x}": ["GET stock-api", "paying", "SELECT mysql", "POST /pay", "END"],
        }
    found = {row["token"]: row for row in rows}
    seconds = {token: row["duration_seconds"] for token, row in found.items() if "duration_seconds" in row}
    assert seconds == pytest.approx(
        {"GET /items": 0.3, "GET stock-api": 0.2, "SELECT mysql": 0.3, "POST /pay": 0.3}, abs=1e-5
    )
    assert (found["GET stock-api"]["callee"], found["GET /items"]["caller"]) == ("stock", "web")
    assert found["paying"].items() >= {"route": "/pay", "tenant": "north", "source": "web"}.items()
    assert found["END"].keys() - {"token", "key", "source", "time", "line"} == {"service", "route", "span"}
    assert found["POST /pay"]["time"] == NINE_O_CLOCK + 1


def test_a_request_that_lacks_a_part_is_no_key(learned):
    lost_inner = [each for at, each in enumerate(order(2, 20)) if at != 2]  # its log names it
    lost_entry = order(3, 40)[1:]
    rows = learned([*order(1), *lost_inner, *lost_entry, *order(4, 60)])
    assert Counter(row["source"] for row in rows if row["token"] == "END") == {"web": 2, "stock": 4}
    traces = Counter(int(row["trace_id"], 16) for row in rows if row["key"] == "web")
    assert traces == {2: 3, 3: 3}


def test_requests_at_the_end_whose_logs_have_yet_to_come_are_no_keys(learned):
    rows = learned([*order(1), *order(2, 5)[:4]])
    assert [len(tokens) for tokens in by_key(rows).values()] == [3, 5, 1, 3] and rows[-1]["key"] == "web"


def test_a_request_that_seldom_logs_waits_for_no_log(learned):
    quiet = [part for trace in (1, 2, 4) for part in order(trace, trace)[:4]]
    assert len(by_key(learned([*quiet, *order(3, 3)]))) == 8


def test_a_call_keeps_its_name_when_its_callee_is_lost(learned):
    def call(trace, port, callee):
        own = {"server.address": "127.0.0.1", "server.port": port}
        parts = [
            request("Spans", "web", [span("GET", 1, 0, 20 * trace, 20 * trace + 1, CLIENT, trace, **own)])
        ]
        # The callee's clock is an hour behind.
        inner = span("serve", 2, 1, 20 * trace - 3600, 20 * trace - 3599.25, SERVER, trace)
        return parts + [request("Spans", callee, [inner])] * bool(callee)

    rows = learned([*call(1, 81, "stock"), *call(2, 82, "bank"), *call(3, 81, ""), *call(4, 83, "")])
    calls = [
        (row["token"], row.get("callee"), row["duration_seconds"]) for row in rows if "GET" in row["token"]
    ]
    assert calls == [
        ("GET stock", "stock", 0.25),
        ("GET bank", "bank", 0.25),
        ("GET stock", "stock", 1),
        ("GET", None, 1),
    ]


def test_spans_with_no_kinds_copies_and_loops_are_made_sense_of(learned):
    web = [
        span("/a", 1, 0, 0, 4, 0),
        span("HTTP GET", 2, 1, 1, 3, 0),
        span("x", 8, 9, 5, 6, 0, 2),
        span("y", 9, 8, 5, 6, 0, 2),
    ]
    rows = learned(
        [request("Spans", "web", web), *[request("Spans", "stock", [span("/b", 3, 2, 1, 2, 0)])] * 2]
    )
    assert [(row["token"], row["span"]) for row in rows if row["token"] != "END"] == [
        *(("/b", "server"), ("HTTP GET stock", "client"), ("/a", "server")),
        *(("x", "internal"), ("y", "internal")),
    ]


def test_logs_that_need_not_wait_are_still_put_in_order(learned):
    batch = [request("Logs", name, [record(name, at), record(name, at + 2)]) for at, name in enumerate("ab")]
    rows = learned([{"resourceLogs": [each["resourceLogs"][0] for each in batch]}])
    assert [row["source"] for row in rows] == ["a", "b", "a", "b"]


def test_a_key_pattern_comes_before_a_logs_span(learned):
    logs = request("Logs", "web", [record(f"order o7 {step}", 0.7, 3) for step in ("paid", "sent")])
    keys = by_key(learned([*order(1), logs], "--key-pattern", r"o\d+"))
    assert keys["o7"][:2] == ["order <*> paid", "order <*> sent"] and len(keys) == 3


def test_it_is_merged_with_other_logs_and_read_however_it_was_saved(feed, monkeypatch):
    rows, parts = watch(monkeypatch), order(1)
    Path("in").mkdir()
    Path("in/pretty.json").write_text("\ufeff" + json.dumps(parts[0], indent=2).replace("\n", "\r\n"))
    Path("in/rest.gz").write_bytes(gzip.compress(lines(*parts[1:]).encode()))
    Path("in/long.txt").write_text(
        lines(request("Logs", "big", [record("long", 2, more={"pad": " " * 2_200_000})]))
    )
    Path("in/cron.log").write_text("2026-03-02 09:00:00.9 INFO tick\n2026-03-02 09:00:03 INFO tock\n")
    assert feed("in").status == 0
    tokens = [row["token"] for row in rows]
    assert tokens[2:5] == ["END", "INFO tick", "GET stock-api"] and tokens[-3:] == [
        "END",
        "long",
        "INFO tock",
    ]


def test_a_log_that_ends_a_little_before_the_traces_is_not_silent(feed):
    write([part for trace in range(1, 200) for part in order(trace, trace)])
    Path("telemetry/proxy.log").write_text(steady_requests(0, 3800))
    assert "silent" not in feed("telemetry").out


class Killed(BaseException):
    pass


def test_a_feed_that_dies_after_any_commit_goes_on_from_there(feed, reverie, monkeypatch, data_dir):
    for owner, name, value in (
        (requests, "MAX_HELD", 60),
        (merge, "ROUND_EVENTS", 20),
        (Logs, "block_bytes", 9000),
    ):
        monkeypatch.setattr(owner, name, value)
    write([part for trace in range(1, 60) for part in order(trace, 2 * trace)])
    rows, dice = watch(monkeypatch), random.Random(3)
    add, deaths = Outlet.add, []

    def dying(self, events, scores):
        add(self, events, scores)
        if dice.random() < 0.25:
            deaths.append(len(rows))
            raise Killed

    monkeypatch.setattr(Outlet, "add", dying)
    result = None
    while not result:
        with suppress(Killed):
            result = feed("telemetry", "-s", "shop")
    assert len(set(deaths)) > 2 and set(Counter(row["token"] for row in rows).values()) == {59, 118}
    assert len(by_key(rows)) == 118 and reverie("inspect", "shop", "--json").rows[0]["tokens"] == len(rows)
    assert not list(data_dir.glob("held/**/*.held"))


def test_a_later_feed_knows_the_requests_that_an_earlier_one_cut_in_two(feed, monkeypatch):
    rows, parts = watch(monkeypatch), order(1)
    for some in parts[1:], parts[:1]:
        write(some, "a")
        assert feed("telemetry", "-s", "shop").status == 0
    assert rows[-1].items() >= {"token": "POST /pay", "key": "web"}.items()
    assert rows[-1]["duration_seconds"] == pytest.approx(0.3, abs=1e-5)


def test_held_events_that_are_damaged_are_reported(feed, data_dir):
    write(order(1)[1:])
    assert feed("telemetry", "-s", "shop").status == 0
    [held] = data_dir.glob("held/**/*.held")
    held.write_bytes(held.read_bytes()[:-9])
    result = feed("telemetry", "-s", "shop")
    assert result.status == 0 and "Possible gap" in result.err
    assert "Possible gap" not in feed("telemetry", "-s", "shop").err


def test_live_events_wait_by_their_own_time_if_their_clock_is_right():
    held, chosen = requests.Requests(), text_format("log").for_file(b"", None)

    def at(seconds, *parts):
        if parts:
            held.add(chosen.cut(lines(*parts).encode(), 1, False).events, NINE_O_CLOCK + seconds)
        return [row["token"] for events, _ in held.release(NINE_O_CLOCK + seconds) for row in rows_of(events)]

    parts = order(1)
    assert not at(1, *parts[4:], request("Spans", "slow clock", [span("tick", 1, 0, -99, -98, trace=2)]))
    assert not at(6, *parts[:4]) and at(10.5) == ["found", "GET /items", "END"]
    assert at(11) == ["tick", "END", "GET stock-api", "paying", "SELECT mysql", "POST /pay", "END"]
    assert not held.count and held.table is None


def test_time_in_which_a_feed_was_held_up_does_not_count_as_waiting(monkeypatch):
    clock = SimpleNamespace(time=lambda: NINE_O_CLOCK + 1)
    monkeypatch.setattr(holding, "time", clock)
    held, parts = holding.Holding(None, holding.Inputs(True), print), order(1)

    def passed(some):
        events = text_format("log").cut(lines(*some).encode(), 1, False).events
        return [row for block in held.passed(Block(events)) for row in rows_of(block.events)]

    assert not passed(parts[:4])
    clock.time = lambda: NINE_O_CLOCK + 60
    assert not passed(parts[4:5]) and not passed(parts[5:])
    clock.time = lambda: NINE_O_CLOCK + 66
    assert [len(tokens) for tokens in by_key(passed(order(2, 66))).values()] == [3, 5]


def files_with(text, folder):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize("is_killed", [False, True])
def test_forget_reaches_the_events_that_a_feed_holds(reverie, data_dir, is_killed):
    write(order(1))
    with Live("telemetry", "-s", "shop", "--follow") as live:
        live.said("Warming up")
        assert files_with("north", data_dir / "held")
        if is_killed:
            live.process.kill()
            live.process.wait()
        assert "nowhere in it now" in reverie("forget", "north").err
        assert not files_with("north", data_dir)
        assert reverie("inspect", "shop", "--json").rows[0]["tokens"] == 8


def test_delete_takes_the_held_events_too(feed, reverie, data_dir):
    write(order(1)[1:])
    assert feed("telemetry", "-s", "shop").status == 0 and files_with("web", data_dir / "held")
    assert reverie("delete", "shop", "--yes").status == 0 and not files_with("web", data_dir)
