"""A feed that fails costs nothing, and one that succeeds tells all that happened."""

import gzip
import signal
import time
from pathlib import Path

import pytest
from feeds import HASTY, ODD, Live, append, jobs, requests
from processes import wait_until

from reverie.clients.location import Location, open_substrate

BAD_INPUTS = {
    "empty.log": b"",
    "cut.log.gz": gzip.compress(jobs(90_000).encode(), 1)[:-9],
    "bad.csv": b"case,activity\n1,a\n1,b,too many\n",
}


def digest(name="app"):
    with open_substrate(Location(), name) as substrate:
        return substrate.digest()


@pytest.mark.parametrize("name", BAD_INPUTS)
def test_relearning_from_a_bad_input_keeps_the_old_state(feed, log, name):
    feed(log, "-s", "app")
    before = digest()
    Path(name).write_bytes(BAD_INPUTS[name])
    assert feed(name, "-s", "app", "--relearn").status == 1
    assert digest() == before


def test_a_first_feed_that_fails_leaves_no_substrate(feed, reverie):
    Path("bad.csv").write_bytes(BAD_INPUTS["bad.csv"])
    assert feed("bad.csv", "-s", "app").status == 1
    assert not reverie("list", "--json").rows


def test_a_relearning_follower_takes_over_once_it_has_caught_up(feed, reverie, log):
    Path("old.txt").write_text("a\nb\n")
    feed("old.txt", "-s", "app")
    with Live(log, "-s", "app", "--follow", "--relearn") as live:
        live.rows(1200)
        append(log, f"{ODD}\n")
        assert live.rows()[0]["alert"]
        assert not live.stop(signal.SIGTERM).rows
    assert reverie("inspect", "app", "--json").rows[0]["tokens"] == 1201
    assert not feed(log, "-s", "app", "--json").rows


def test_a_served_substrate_is_relearned_in_one_step(feed, log, server, name):
    served = ["--data-dir", server.data_dir, "-s", name, "--json"]
    feed(log, *served)
    log.write_text(jobs(2))
    assert len(feed(log, *served, "--relearn").rows) == 6
    assert not feed(log, *served).rows
    with server.client() as client:
        assert client.substrate(name).stats().tokens == 6


def test_another_programs_writer_is_left_alone(feed, log):
    feed(log, "-s", "app")
    with open_substrate(Location(), "app") as substrate:
        substrate.observe(["x"], writer="feed-kafka", bookmark=b"\xff not ours")
    Path("other.log").write_text(jobs(1))
    assert len(feed("other.log", "-s", "app", "--json").rows) == 3


def test_a_mask_hides_its_text_in_an_alerts_line_too(feed, reverie, log):
    append(log, f"{ODD} near plumjam\n")
    results = feed(log, "-s", "app", "--mask", "plum[a-z]+"), reverie("alerts"), reverie("incidents")
    assert all("on fire near" in result.out and "plumjam" not in result.out for result in results)


def test_keys_that_had_to_make_room_are_reported(feed):
    Path("many.log").write_text(
        "".join(f"INFO job {job} {step}\n" for step in ("began", "ended") for job in range(4000))
    )
    keyed = "many.log", "--key-pattern", r"job (\d+)"
    assert "had to make room" in feed(*keyed, "--memory-mb", 4).out
    assert "had to make room" not in feed(*keyed).out


def test_an_outage_is_one_incident_with_a_start_an_end_and_a_true_count(feed, reverie):
    Path("web.log").write_text(requests(0, 6000) + requests(6000, 600, 502) + requests(6600, 3000))
    assert feed("web.log", "-s", "web").out.count("Incident 1") == 1
    Path("web.log").unlink()
    [incident] = reverie("incidents", "--json").rows
    assert "2026-03-02T09:04:59" < incident["start"] < "2026-03-02T09:05:02"
    assert "2026-03-02T09:05:29" < incident["end"] < "2026-03-02T09:05:32"
    assert "5xx" in incident["summary"] and incident["count"] == pytest.approx(600, abs=20)
    assert {alert["incident"] for alert in incident["alerts"]} == {1}
    assert [row["count"] for row in reverie("tokens", "--json").rows] == [9000, 600]
    assert reverie("accept", "--incident", 1).status == 0
    assert reverie("incidents", "--json").rows[0]["accepted"]


def test_a_followed_log_that_stops_raises_silence_with_no_further_line():
    Path("web.log").write_text(requests(0, 6000, start=time.time() - 300))
    with Live("web.log", "--follow", "--alerts-only", program=HASTY) as live:
        assert live.rows()[0]["kind"] == "silence"


def test_a_log_that_stopped_while_nobody_followed_it_is_found_silent():
    Path("web.log").write_text(requests(0, 6000))
    with Live("web.log", "--follow", "-s", "web") as live:
        live.rows(6000)
        live.stop(signal.SIGKILL)
    with Live("web.log", "--follow", "-s", "web", program=HASTY) as live:
        assert live.rows()[0]["kind"] == "silence"


def test_what_was_written_while_nobody_read_is_neither_silence_nor_a_surge(feed):
    for first in range(0, 18_000, 6000):
        append(Path("web.log"), requests(first, 3000))
        Path("web.log").rename(f"web.log.{first}")
        append(Path("web.log"), requests(first + 3000, 3000))
        names = "web.log*" if first == 0 else "web.log"
        assert not feed(names, "-s", "web", "--json", "--alerts-only").rows


def test_following_alerts_survives_a_relearn(feed, log):
    append(log, f"{ODD}\n")
    feed(log, "-s", "app")
    with Live("-s", "app", "--follow", command="alerts") as live:
        assert live.rows()[0]["line"] == 1201
        log.write_text(jobs(500) + f"{ODD}\n")
        feed(log, "-s", "app", "--relearn")
        assert live.rows()[0]["line"] == 1501


@pytest.mark.parametrize(("column", "is_shown"), [("clerk", True), ("password", False)])
def test_an_alerts_row_is_shown_unless_a_column_holds_secrets(feed, reverie, column, is_shown):
    steps = [(case, step) for case in range(400) for step in ("open", "pay", "ship")] + [(400, "burn")]
    rows = "".join(f"{case},{step},plumjam\n" for case, step in steps)
    Path("cases.csv").write_text(f"Export\nkey,token,{column}\n{rows}")
    for result in feed("cases.csv", "-s", "app"), reverie("alerts"):
        assert "burn" in result.out and ("400,burn,plumjam" in result.out) == is_shown


def test_a_served_feed_counts_the_keys_that_the_server_ended(server, name):
    options = "--server", server.address, "-s", name, "--key-pattern", r"job (\d+)", "--key-timeout", "0.1"
    with Live("-", *options, env=server.env) as live, server.client() as client:
        live.write(jobs(5))
        live.rows(15)
        wait_until(lambda: not client.substrate(name).open_keys())
        live.process.stdin.close()
        assert "Keys       5 ended" in live.stop(None).err


def test_another_kind_of_url_is_refused_without_its_secret(feed):
    status, _, error = feed("https://me:plumjam@127.0.0.1/app.log")
    assert status == 1 and "otlp:// or kafka://" in error and "plumjam" not in error


def test_it_says_why_a_file_of_keys_is_empty(feed, log):
    assert "no keys to score" in feed(log, "--key-output", "keys.csv").out


@pytest.mark.parametrize("given", [[], ["--memory-mb", "256"]])
def test_very_many_logs_raise_the_cap_on_memory_unless_it_was_given(feed, given, monkeypatch):
    monkeypatch.setattr("reverie.clients.feed.target.INSTANCES_PER_MB", 0.4)
    Path("logs").mkdir()
    for number in range(103):
        Path(f"logs/app{number}.log").write_text("2026-03-02 09:00:00 INFO started\n")
    assert ("103 logs are read at once" in feed("logs", "-s", "app", *given).err) == (not given)
    with open_substrate(Location(), "app") as substrate:
        assert substrate.options["memory_mb"] == (256 if given else 284)


def test_a_feed_with_nothing_new_leaves_the_files_of_the_last_one(feed):
    Path("cases.csv").write_text("key,token\n" + "".join(f"{case},open\n{case},close\n" for case in range(9)))
    names = "report.html", "keys.csv", "scores.csv"
    command = "cases.csv", "-s", "app", "--report", names[0], "--key-output", names[1], "--output", names[2]
    assert feed(*command).status == 0
    first = [Path(name).read_bytes() for name in names]
    assert feed(*command).out.count("left as it was") == 3
    assert [Path(name).read_bytes() for name in names] == first
    Path("scores.csv").unlink()
    feed(*command)
    assert Path("scores.csv").read_bytes() == first[2].splitlines(keepends=True)[0]
