"""`reverie feed` on pipes and followed files, in real processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from feeds import ODD, REVERIE, Live, append, jobs

from reverie.clients.location import Location, open_substrate

KEYED = ("--key-pattern", r"job (\d+)")

DIES_BEFORE_PRINTING = """
import os, signal
from reverie.clients.cli.main import main
from reverie.clients.sinks.printer import Printer

Printer.batch = lambda self, events, scores, news: news.raised and os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def test_a_quiet_pipe_is_scored_at_once_and_a_trace_is_one_event():
    with Live("-", "--tokens", "log") as live:
        live.write("ready\n")
        assert live.rows()[0]["token"] == "ready"
        live.write("ERROR boom\njava.io.IOException: full\n" + "\tat a.B.c(B.java:7)\n" * 28)
        assert live.rows()[0]["token"] == "ERROR boom ⏎ java.io.IOException"
        live.write("last")
        live.process.stdin.close()
        assert [row["line"] for row in live.stop(None).rows] == [32]


def test_a_pipe_that_closes_ends_its_keys(feed):
    reading, writing = os.pipe()
    os.write(writing, jobs(2).encode())
    os.close(writing)
    rows = feed(f"/dev/fd/{reading}", "--json", *KEYED).rows
    os.close(reading)
    assert [row["key"] for row in rows if row["token"] is None] == ["0", "1"]


def test_a_key_that_never_finishes_times_out_and_alerts(feed, reverie, log):
    feed(log, "-s", "app", "--normal", *KEYED)
    with Live(log, "-s", "app", "--follow", "--alerts-only", "--key-timeout", "1s", *KEYED) as live:
        append(log, jobs(1, first=900) + "2026-03-02 11:00:00 INFO job 901 queued\n")
        [alert] = live.rows()
        assert (alert["key"], alert["token"], alert["line"]) == ("901", None, 1204)
        assert alert["text"].endswith("job 901 queued")
        assert "key 901" in reverie("alerts", "-s", "app").out  # as from another terminal
        assert live.stop(signal.SIGTERM).rows == []


def test_an_alert_is_delivered_after_a_death_between_commit_and_printing(feed, log):
    feed(log, "-s", "app")
    append(log, f"{ODD}\n")
    with Live(log, "-s", "app", "--follow", program=(sys.executable, "-c", DIES_BEFORE_PRINTING)) as live:
        assert live.stop(None)[:2] == (-signal.SIGKILL, "")
    [alert] = feed(log, "-s", "app", "--json").rows
    assert alert["alert"] and (alert["line"], alert["text"]) == (1201, ODD)
    assert not feed(log, "-s", "app", "--json").rows


def test_a_follower_survives_rotation_and_being_killed(feed, log):
    # As normal history, because an alert printed just before a kill is rightly printed again.
    with Live(log, "-s", "app", "--follow", "--normal") as live:
        live.rows(1200)
        append(log, "one\n")
        log.rename("app.log.1")
        append(log, "two\n")
        assert [row["token"] for row in live.rows(2)] == ["one", "two"]
        live.stop(signal.SIGKILL)
    append(log, "three\n")
    Path("app.log.1").rename("app.log.2")
    log.rename("app.log.1")
    append(log, "four\n")
    assert [row["token"] for row in feed(log, "-s", "app", "--json").rows] == ["three", "four"]


def test_two_followed_files_have_a_context_each_and_a_half_line_waits():
    one, other = Path("one.log"), Path("other.log")
    one.write_text("start\nhal")
    other.write_text("start\n")
    with Live(one, other, "--follow") as live:
        first, second = live.rows(2)
        assert first["fresh"] and second["fresh"] and first["key"] != second["key"]
        append(one, "f\n")
        assert live.rows()[0]["token"] == "half"
        assert live.stop().rows == []


def test_a_table_can_be_followed():
    (table := Path("cases.csv")).write_text("case,activity\n1,open\n")
    with Live(table, "--follow", "--end-token", "close") as live:
        live.rows()
        append(table, "1,close\n")
        assert [(row["key"], row["token"]) for row in live.rows(2)] == [("1", "close"), ("1", None)]


def test_a_closed_output_ends_the_feed_quietly(log):
    append(log, jobs(3000))
    with subprocess.Popen([REVERIE, "feed", log, "--json"], stdout=-1, stderr=-1) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_ctrl_c_keeps_what_was_fed_and_the_next_run_has_the_rest(feed, log):
    append(log, jobs(3000))
    with subprocess.Popen([REVERIE, "feed", log, "--json", "-s", "app"], stdout=-1, stderr=-1) as process:
        process.stdout.readline()  # it is now held up, writing its first batch
        process.send_signal(signal.SIGINT)
        count = 1 + len(process.stdout.readlines())
        assert b"Interrupted" in process.stderr.read() and process.wait() == 130
    assert count < 10_200
    assert [row["line"] for row in feed(log, "-s", "app", "--json").rows] == list(range(count + 1, 10_201))


def test_a_server_times_out_a_followers_keys(feed, log, server, name):
    served = ["--data-dir", server.data_dir, "-s", name, *KEYED]
    feed(log, "--normal", *served)
    with Live(log, "--follow", "--alerts-only", "--key-timeout", "0.2", *served) as live:
        append(log, "2026-03-02 11:00:00 INFO job 901 queued\n")
        [alert] = live.rows()
        assert (alert["key"], alert["token"], alert["alert"]) == ("901", None, True)


def test_followers_of_one_substrate_outlive_each_other(feed):
    one, other = Path("one.log"), Path("other.log")
    one.write_text("INFO one\n")
    other.write_text("INFO two\n")
    with Live(one, "-s", "app", "--follow") as first:
        first.rows()
        with (
            Live(other, "-s", "app", "--follow") as second,
            Live("-", "-s", "app", "--tokens", "log") as third,
        ):
            third.write("INFO three\n")
            assert [each.rows()[0]["token"] for each in (second, third)] == ["INFO two", "INFO three"]
            assert first.stop(signal.SIGTERM).status == 0
            append(other, "INFO four\n")
            assert second.rows()[0]["token"] == "INFO four"
            second.stop(signal.SIGKILL)
            third.write("INFO five\n")
            assert third.rows()[0]["token"] == "INFO five"
            with open_substrate(Location(), "app") as substrate:
                assert substrate.stats().tokens == 5
    assert not feed(one, other, "-s", "app", "--json").rows
