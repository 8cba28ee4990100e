"""`--notify`, to a webhook on loopback and to a real Alertmanager."""

import json
import shutil
import subprocess
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from feeds import Live, append, requests
from processes import free_port, wait_until

from reverie.clients.sinks import hooks, notifier
from reverie.substrate import Substrate
from reverie.substrate.alerts.tail import AlertTail

SECRET = "T0/B0/s3cret"


class Hook(HTTPServer):
    def __init__(self):
        self.heard, self.refusals = [], 0
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"

    @property
    def states(self):
        return [(body["id"], body["open"]) for body in self.heard]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.refusals -= 1
        self.server.heard += [body] * (self.server.refusals < 0)
        self.send_response(200 if self.server.refusals < 0 else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setattr(notifier, "FIRST_WAIT_SECONDS", 0.02)
    with Hook() as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture
def outage():
    Path("web.log").write_text(requests(0, 6000) + requests(6000, 600, 502) + requests(6600, 3000))
    return "web.log", "-s", "web"


def test_an_opening_and_its_end_arrive_once_despite_refusals(feed, hook, outage, data_dir):
    hook.refusals = 3
    result = feed(*outage, "--notify", hook.url)
    assert hook.states == [(1, True), (1, False)]
    assert "Incident 1 on web opened" in hook.heard[0]["text"] and "is over" in hook.heard[1]["text"]
    assert "Cannot notify" in result.err and SECRET not in result.err + result.out
    assert not any(SECRET.encode() in path.read_bytes() for path in data_dir.rglob("*") if path.is_file())
    feed(*outage, "--notify", hook.url)
    assert len(hook.heard) == 2


def test_what_could_not_be_told_is_named_and_told_by_the_next_run(feed, hook, outage, monkeypatch):
    hook.refusals = 10**6
    with monkeypatch.context() as patch:
        patch.setattr(notifier, "LAST_CHANCE_SECONDS", 0.1)
        assert "of 1 incident (1)" in feed(*outage, "--notify", hook.url).err
    hook.refusals = 0
    feed(*outage, "--notify", hook.url)
    assert hook.states == [(1, True), (1, False)]


def test_a_logs_text_calls_on_nobody_in_a_chat(feed, hook, log):
    append(log, "2026-03-02 10:00:00 ERROR <!channel> & @here, the disk is on fire\n")
    feed(log, "--notify", hook.url)
    text = hook.heard[0]["text"]
    assert "&lt;!channel&gt; &amp;" in text and "@here" not in text


def test_a_follower_of_incidents_tells_of_new_ones_only(feed, hook, outage):
    feed(*outage)
    with Live("-s", "web", "--follow", "--notify", hook.url, command="incidents") as live:
        live.rows()
        append(Path("web.log"), requests(9600, 9000) + requests(18_600, 600, 404) + requests(19_200, 3000))
        feed(*outage)
        wait_until(lambda: hook.states[-1:] == [(2, False)])
    assert hook.states == [(2, True), (2, False)]


@pytest.mark.parametrize("url", ["ftp://127.0.0.1:0/s3cret", "s3cret", "http://127.0.0.1:port/s3cret"])
def test_a_bad_url_is_refused_and_not_shown(feed, log, url):
    result = feed(log, "--notify", url)
    assert result.status == 1 and "--notify takes" in result.err and "s3cret" not in result.err


@pytest.fixture
def alertmanager():
    if not (program := shutil.which("prometheus-alertmanager")):
        pytest.skip("needs Debian's prometheus-alertmanager")
    Path("am.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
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


def test_alertmanager_keeps_an_incident_firing_until_it_is_over(alertmanager, monkeypatch):
    monkeypatch.setattr(hooks.Alertmanager, "resend_seconds", 1.0)
    substrate, sent = Substrate(), 0

    tail = AlertTail()

    def observe(token, count):
        nonlocal sent
        substrate.observe([token] * count, times=[1_772_442_000 + (sent + at) / 20 for at in range(count)])
        sent += count
        telling.add(tail.news(substrate))

    with notifier.Notifier([f"alertmanager+http://{alertmanager}"], "web", None, print) as telling:
        observe("INFO served", 6000)
        observe("ERROR timed out", 600)
        [first] = wait_until(lambda: firing(alertmanager))
        assert first["labels"]["substrate"] == "web" and "timed out" in first["annotations"]["summary"]
        wait_until(lambda: firing(alertmanager)[0]["endsAt"] > first["endsAt"], what="it to be sent again")
        observe("INFO served", 6000)
    assert firing(alertmanager) == []
