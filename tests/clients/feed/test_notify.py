"""`--notify`, judged by what a webhook on loopback and the receiver of a real Alertmanager hear."""

import json
import random
import shutil
import subprocess
import time
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import formatdate
from pathlib import Path

import pytest
from feeds import Live, append, requests
from hooks import SECRET, Hook
from processes import free_port, wait_until

from reverie.clients.location import Location, Recipe, open_hosted
from reverie.clients.sinks import hooks, notifier
from reverie.substrate.alerts import outbox
from reverie.substrate.alerts.tail import AlertTail

START = 1_772_442_000
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
OUTAGE = [(1, "opened"), (1, "ended")]


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setattr(notifier, "FIRST_WAIT_SECONDS", 0.02)
    monkeypatch.setattr(notifier, "LAST_CHANCE_SECONDS", 5.0)
    with Hook() as server:
        yield server


@pytest.fixture
def set_down(hook, monkeypatch):
    """While the hook is down, a run soon gives up on it."""

    def set_down(is_down):
        hook.refuse(10**9 * is_down)
        monkeypatch.setattr(notifier, "LAST_CHANCE_SECONDS", 0.05 if is_down else 5.0)

    return set_down


def at(seconds, text):
    return f"{datetime.fromtimestamp(START + seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ} {text}\n"


def fed(text):
    append(Path("web.log"), text)
    return "web.log", "-s", "web"


@pytest.fixture
def outage():
    return fed(requests(0, 6000) + requests(6000, 600, 502) + requests(6600, 6000))


def ends(changes):
    return [change for change in changes if change[1] != "worsened"]


def test_a_page_is_enough_to_start_work_on(feed, reverie, hook, data_dir):
    error = f"ERROR <!channel> @here [see](http://x) ``` password=plumjam for acct-77 trace_id={TRACE}"
    trace = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\nKeyError: no cart 17\n'
    arguments = fed(requests(0, 6000) + at(300, error) + trace)
    link = f"http://ann:{SECRET[-6:]}@localhost:7880/?link={SECRET}"
    result = feed(*arguments, "--mask", r"acct-\d+", "--notify", hook.url, "--link", link)

    page = hook.heard[0]
    [line] = page["lines"]
    assert (line["source"], line["line"], line["trace_id"]) == (str(Path("web.log").resolve()), 6001, TRACE)
    assert line["quoted"] and line["text"].endswith("KeyError: no cart 17")
    assert page["raised"] == line["time"] == "2026-03-02T09:05:00.000Z"
    assert page["link"] == "http://localhost:7880/incident?name=web&id=1"
    assert page["service"] and page["suspects"] == [page["service"]] and page["alerts"][0]["reason"]
    assert all(each in page["text"] for each in (f"service {page['service']}", "web.log:6001", page["link"]))
    assert not any(sign in page["text"] for sign in ("<!channel", "@here", "](")) and "&lt;!" in page["text"]
    assert page["text"].count("```") == 2

    Path("web.log").unlink()
    assert reverie("incidents", "--json").rows[0]["lines"] == page["lines"]
    assert f"web.log:6001  {line['text'][:50]}" in reverie("incidents").out
    stored = b"".join(path.read_bytes() for path in data_dir.rglob("*") if path.is_file())
    everything = json.dumps(hook.heard) + result.out + result.err + stored.decode("latin-1")
    assert not any(secret in everything for secret in ("plumjam", "acct-77", SECRET[-6:]))


def test_a_file_that_another_client_names_is_not_quoted(feed, hook, log):
    Path("private").write_text("ERROR the private word\n")
    source, levels = str(Path("private").resolve()), ["INFO"] * 2000 + ["ERROR"] * 200
    with open_hosted(Location(), "web", Recipe()) as (opened, _):
        times, attributes = [START + n / 10 for n in range(2200)], {"level": list(map(str.lower, levels))}
        opened.observe(levels, times=times, source=source, lines=[1] * 2200, attributes=attributes)
    feed(log, "-s", "web", "--notify", hook.url)
    assert hook.heard[0]["lines"] and "private word" not in json.dumps(hook.heard)


def test_lines_that_a_crash_left_unquoted_are_quoted_by_the_next_run(feed, hook, monkeypatch):
    arguments = fed(requests(0, 6000) + at(300, "ERROR disk 7 is full"))
    with monkeypatch.context() as patch:
        patch.setattr("reverie.substrate.storage.stored.StoredSubstrate.quote", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            feed(*arguments, "--notify", hook.url)
    assert not hook.heard
    feed(*arguments, "--notify", hook.url)
    assert hook.heard[0]["lines"][0]["text"].endswith("disk 7 is full")


def test_an_opening_and_its_end_arrive_once_despite_refusals(feed, hook, outage):
    hook.refuse(3)
    result = feed(*outage, "--notify", hook.url)
    assert ends(heard := hook.changes) == OUTAGE
    assert "Incident 1 on web opened" in hook.heard[0]["text"] and "is over" in hook.heard[-1]["text"]
    assert "Cannot notify" in result.err and SECRET not in result.err + result.out
    feed(*outage, "--notify", hook.url)
    assert hook.changes == heard


def test_what_could_not_be_told_is_named_and_told_by_the_next_run(feed, hook, outage, set_down):
    set_down(True)
    assert "of 1 incident (1)" in feed(*outage, "--notify", hook.url).err
    set_down(False)
    feed(*outage, "--notify", hook.url)
    assert ends(hook.changes) == OUTAGE


def test_retry_after_is_obeyed_even_at_the_end_of_a_run(feed, hook, outage, monkeypatch):
    monkeypatch.setattr(notifier, "LAST_CHANCE_SECONDS", 0.7)
    hook.refuse(1, (429, "1"))
    feed(*outage, "--notify", hook.url)
    assert hook.attempts[1] - hook.attempts[0] >= 1 and ends(hook.changes) == OUTAGE


@pytest.mark.parametrize(
    ("header", "seconds"),
    [(lambda: formatdate(time.time() + 90), 90), (lambda: "9" * 400, 3600), (lambda: "soon", 0)],
)
def test_retry_after_may_be_a_date_or_nonsense(hook, header, seconds):
    hook.refuse(1, (503, header()))
    with pytest.raises(hooks.NotDelivered) as failure:
        hooks.Endpoint(hook.url, "").call({})
    assert failure.value.retry_after_seconds == pytest.approx(seconds, abs=20)


def test_a_notification_that_is_refused_for_good_is_reported_and_blocks_no_other(feed, hook, outage):
    hook.refuse(1, 413)
    assert "refused incident 1" in feed(*outage, "--notify", hook.url).err
    assert ends(hook.changes) == [(0, "dropped"), (1, "ended")]


@pytest.mark.parametrize(
    "arguments",
    [
        ("--notify", "ftp://127.0.0.1:0/s3cret"),
        ("--notify", "s3cret"),
        ("--heartbeat", "http://127.0.0.1:port/s3cret"),
        ("--link", "s3cret", "--notify", "http://127.0.0.1:0"),
    ],
)
def test_a_bad_url_is_refused_and_not_shown(feed, log, arguments):
    result = feed(log, *arguments)
    assert result.status == 1 and f"{arguments[0]} takes" in result.err and "s3cret" not in result.err


def test_the_heartbeat_stops_while_a_hook_fails(hook, monkeypatch):
    monkeypatch.setattr(notifier, "HEARTBEAT_SECONDS", 0.0)
    with Hook() as watchdog, Stream(hook.url, heartbeat=watchdog.url) as stream:
        assert not watchdog.beats
        stream.notifier.beat()
        wait_until(lambda: watchdog.beats == 1)
        hook.refuse()
        stream.fail()
        wait_until(lambda: len(hook.attempts) > 1)
        stream.notifier.beat()
        hook.refuse(0)
        wait_until(lambda: hook.heard)
        assert watchdog.beats == 1
        wait_until(lambda: stream.notifier.beat() or watchdog.beats > 1)


class Stream:
    """A stored substrate that gets ten events a second, and its notifier."""

    def __init__(self, url, **asked):
        self.notifier = notifier.Notifier(notifier.Notifying([url], **asked), "web", Path("notified"), print)
        self._tail = AlertTail()

    def __enter__(self):
        directory = Location().directory()
        is_new = "web" not in directory
        self.substrate = directory.create("web") if is_new else directory.open("web")
        self.notifier.__enter__()
        self.observe(["ok"] * 3000 * is_new)
        return self

    def __exit__(self, *_):
        self.substrate.close()
        self.notifier.__exit__()

    def observe(self, tokens, service="web"):
        now = self.substrate.stats().time or START
        levels = [{"ok": "info", "fatal": "fatal"}.get(token, "error") for token in tokens]
        times = [now + (n + 1) / 10 for n in range(len(tokens))]
        self.substrate.observe(tokens, times=times, source=service, attributes={"level": levels})
        self.notifier.read(self.substrate, self._tail.news(self.substrate))

    def stumble(self):
        self.observe(["timed out", "ok"])

    def fail(self):
        self.observe(["timed out"] * 300)

    def recover(self):
        self.observe(["ok"] * 6000)


@pytest.mark.parametrize(
    ("least", "heard"),
    [
        ("warning", ["opened warning", "worsened critical", "ended critical"]),
        ("critical", ["opened critical", "ended critical"]),
    ],
)
def test_an_incident_is_told_from_when_it_reaches_the_threshold(hook, least, heard):
    for step in Stream.stumble, Stream.fail, Stream.recover:
        with Stream(hook.url, least=least) as stream:
            step(stream)
    assert [f"{body['change']} {body['severity']}" for body in hook.heard] == heard


def test_a_reset_ends_what_was_open(hook):
    with Stream(hook.url) as stream:
        stream.fail()
        stream.substrate.reset()
        stream.observe(["ok"] * 3000)
        stream.fail()
    assert ends(hook.changes) == [(1, "opened"), (1, "ended"), (1, "opened")]
    assert any("was reset" in body["text"] for body in hook.heard)


def test_a_follower_of_incidents_tells_of_new_ones_only(feed, hook, outage):
    feed(*outage)
    with Live("-s", "web", "--follow", "--notify", hook.url, command="incidents") as live:
        live.rows()
        feed(*fed(requests(12_600, 30_000) + requests(42_600, 600, 503) + requests(43_200, 12_000)))
        wait_until(lambda: hook.changes[-1:] == [(2, "ended")])
        assert [row["open"] for row in live.rows(len(hook.heard))] == [body["open"] for body in hook.heard]
    assert ends(hook.changes) == [(2, "opened"), (2, "ended")]


@pytest.fixture
def alertmanager(hook, monkeypatch):
    """Its timers, and those of Reverie that allow for them, are 300 times as fast as the default ones."""
    if not (program := shutil.which("prometheus-alertmanager")):
        pytest.skip("needs Debian's prometheus-alertmanager")
    monkeypatch.setattr(hooks.Alertmanager, "resend_seconds", 0.1)
    monkeypatch.setattr(hooks.Alertmanager, "least_firing_seconds", 2.0)  # with room for a busy machine
    route = {"receiver": "hook", "group_wait": "100ms", "group_interval": "1s"}
    receivers = [{"name": "hook", "webhook_configs": [{"url": hook.url}]}]
    Path("am.yml").write_text(json.dumps({"route": route, "receivers": receivers}))
    address = f"127.0.0.1:{free_port()}"
    flags = "--config.file=am.yml --storage.path=am --cluster.listen-address="
    with subprocess.Popen([program, *flags.split(), f"--web.listen-address={address}"]) as process:
        try:
            wait_until(lambda: firing(address) is not None)
            yield address
        finally:
            process.kill()


def firing(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(f"http://{address}/api/v2/alerts") as answer:
        return json.load(answer)


def test_alertmanagers_receiver_hears_short_incidents_and_no_false_resolution(alertmanager, hook):
    def heard(status):
        alerts = [each for body in hook.heard for each in body["alerts"] if each["status"] == status]
        return {(each["labels"]["incident"], each["labels"]["severity"]) for each in alerts}

    url = f"alertmanager+http://{alertmanager}"
    with Stream(url, link="http://localhost:7880") as stream:
        stream.stumble()
        [first] = wait_until(lambda: firing(alertmanager))
        assert first["labels"]["service"] == "web" and first["labels"]["kind"]
        assert first["generatorURL"].endswith("id=1") and "timed out" in first["annotations"]["description"]
        wait_until(lambda: firing(alertmanager)[0]["endsAt"] > first["endsAt"], what="it to be sent again")
    with Stream(url) as stream:
        stream.fail()
    both = {("1", "warning"), ("1", "critical")}
    wait_until(lambda: heard("firing") == both)
    assert not heard("resolved")
    for alert in firing(alertmanager):  # with Reverie gone
        assert datetime.fromisoformat(alert["endsAt"]).timestamp() > time.time() + 86_400

    with Stream(url) as stream:
        stream.observe(["ok"] * 20_000)
        stream.observe(["disk full"] + ["ok"] * 6000)
    wait_until(lambda: heard("resolved") == heard("firing") == both | {("2", "warning")})


def test_a_log_that_dies_after_a_fatal_error_is_never_said_to_have_recovered(hook):
    with Stream(hook.url) as stream:
        for _ in range(100):
            stream.observe(["ok"], "backup")
            stream.observe(["ok"] * 199)
        stream.observe(["fatal"], "backup")
        stream.recover()
    assert [(body["service"], body["severity"]) for body in hook.open.values()] == [("backup", "critical")]
    assert all(body["open"] for body in hook.heard)


def test_one_error_and_then_a_rising_share_of_failures_leaves_a_page_open(feed, hook):
    lines = [requests(0, 6000), at(300, "ERROR pool exhausted")]
    lines += (requests(6000 + n, 1, 500 if n * 37 % 100 < n // 100 else 200) for n in range(6000))
    feed(*fed("".join(lines)), "--notify", hook.url)
    assert "critical" in [body["severity"] for body in hook.open.values()]


def test_a_keys_later_errors_are_a_new_page(feed, hook):
    lines = [(n, f"INFO user u{n % 40} served") for n in range(12_000)]
    lines += [(2000.5, "ERROR user u7 has no cart")]
    lines += [(9200.5 + n, "ERROR user u7 was charged twice") for n in range(12)]
    feed(
        *fed("".join(at(*line) for line in sorted(lines))),
        "--key-pattern",
        r"user (u\d+)",
        "--notify",
        hook.url,
    )
    first, *_, last = (body for body in hook.heard if body["change"] == "opened")
    assert "has no cart" in first["text"] and "charged twice" in last["text"] and first["id"] != last["id"]


@pytest.mark.parametrize("outbox_size", [4000, 3])
def test_every_update_is_heard_in_order_or_its_loss_is(hook, set_down, monkeypatch, capsys, outbox_size):
    """Over random faults, accepts, restarts and times when the hook is down."""
    monkeypatch.setattr(outbox, "MAX_UPDATES", outbox_size)
    monkeypatch.setattr(notifier, "MAX_WAITING", 2)
    dice, made = random.Random(outbox_size), {}

    def accept(stream):
        for incident in stream.substrate.incidents()[-1:]:
            stream.substrate.accept_incident(incident.id)

    def new_error(stream):
        stream.observe([f"error {dice.random()}"])
        stream.recover()

    for run in range(6):
        set_down(run in (1, 2, 4))
        with Stream(hook.url, least="info") as stream:
            for _ in range(4):
                dice.choice([Stream.stumble, Stream.fail, Stream.recover, new_error, new_error, accept])(
                    stream
                )
                made |= {each.number: (each.incident.id, each.change) for each in stream.substrate.outbox()}
    set_down(False)
    with Stream(hook.url, least="info") as stream:
        still_open = {each.id for each in stream.substrate.incidents() if each.open}

    assert len(made) > 15 and set(hook.open) - {0} == still_open
    dropped = [body["count"] for body in hook.heard if body["change"] == "dropped"]
    if outbox_size > len(made):
        assert hook.changes == list(made.values())
    else:
        assert sum(dropped) >= len(set(made.values()) - set(hook.changes)) > 0
        assert "had to be dropped" in capsys.readouterr().out
        assert len(set(hook.changes)) + len(dropped) == len(hook.changes) + 1  # none came twice


@pytest.mark.parametrize("was_told", [True, False])
def test_the_place_that_version_0_2_kept_causes_no_repeat_and_no_silence(reverie, hook, data_dir, was_told):
    fixture = Path(__file__).parents[2] / "substrate/storage/fixtures/version-2.reverie"
    (file := Location().directory().file("old")).parent.mkdir(parents=True)
    shutil.copy(fixture, file)
    *_, last = reverie("incidents", "--json", "--notify", hook.url).rows
    hook.heard.clear()

    [place] = (data_dir / "notified").iterdir()
    kept = {"life": json.loads(place.read_text())["life"], "last_id": last["id"] - 1, "open": {}}
    if was_told:  # that it was open
        kept |= {"last_id": last["id"], "open": {str(last["id"]): last["severity"]}}
    place.write_text(json.dumps(kept))
    for _ in range(2):
        reverie("incidents", "--notify", hook.url, "--notify-from", "info")
    assert hook.changes == [(last["id"], "opened"), (last["id"], "ended")][was_told:]


@pytest.mark.parametrize("ignored", [(), ("--ignore", "note")])
def test_a_row_is_quoted_unless_a_column_is_ignored(feed, hook, ignored):
    steps = [(case, step) for case in range(400) for step in ("order", "pay", "ship")] + [(400, "ship")]
    rows = (f"c{case},{step},{at(n, '').strip()},private\n" for n, (case, step) in enumerate(steps))
    Path("orders.csv").write_text("case,activity,time,note\n" + "".join(rows))
    feed("orders.csv", "--end-token", "ship", "--notify", hook.url, *ignored)
    assert ends(hook.changes) == OUTAGE and ("private" in json.dumps(hook.heard)) == (not ignored)
