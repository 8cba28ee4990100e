"""The commands that query and manage substrates: alone, through a server, and beside a follower."""

import csv
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from processes import Child, wait_until
from servers import REVERIE
from stores import file_contents, raise_alert

from reverie.clients.cli.main import run
from reverie.clients.formats.choice import text_format
from reverie.clients.location import Location, Recipe, data_path, open_hosted, open_substrate
from reverie.protos.access import ensure_token
from reverie.services.hosting.host import Host
from reverie.services.hosting.servicer import share
from reverie.substrate import END, Substrate


@pytest.fixture
def reverie(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, on an empty data directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path / "data"))

    def call(*arguments, status=0):
        found = run(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err, rows=lambda: list(map(json.loads, out.splitlines())))

    return call


@pytest.fixture(params=["alone", "served"])
def substrate(request, reverie, monkeypatch):
    """The name of a substrate that has an alert about the open key "odd-one"."""
    name = "orders"
    if request.param == "served":
        monkeypatch.setenv("REVERIE_DATA_DIR", str(request.getfixturevalue("server").data_dir))
        name = request.getfixturevalue("name")
    with open_hosted(Location(), name, Recipe()) as (opened, _):
        assert hasattr(opened, "watch") == (request.param == "served")
        raise_alert(opened)
        opened.observe(["open", "check"], ["=running"] * 2)
    return name


def test_predict_and_inspect(reverie, substrate):
    assert reverie("predict", "-s", substrate, "open", "check").out.split()[1] == "approve"
    [answer] = reverie("predict", "-s", substrate, "--json", "--explain", "--top-k=1", "pack", "ship").rows()
    assert [each["token"] for each in answer["predictions"]] == [None]
    assert answer["evidence"][0]["token"] is None
    explained = reverie("predict", "-s", substrate, "--explain", "--key", "=running").out
    assert "context" in explained and "check → approve" in explained
    assert "'nobody' is not open" in reverie("predict", "-s", substrate, "--key", "nobody").err

    answers = reverie("predict", "-s", substrate, "--open", "--json").rows()
    assert [answer["key"] for answer in answers] == ["odd-one", "=running"]
    reverie("predict", "-s", substrate, "--open", "--top-k=1", "--output", "next.csv")
    rows = list(csv.DictReader(Path("next.csv").read_text("utf-8-sig").splitlines()))
    assert (rows[-1]["key"], rows[-1]["token"]) == ("'=running", "approve")

    assert "36,005 observed" in reverie("inspect", substrate).out
    [facts] = reverie("inspect", "--substrate", substrate, "--json").rows()
    assert (facts["open_keys"], facts["options"]["memory_mb"]) == (2, 256)


def test_alerts_accept_and_forget(reverie, substrate):
    assert "explode" in reverie("alerts", "-s", substrate).out
    alert = reverie("alerts", "-s", substrate, "--json").rows()[-1]
    assert "No alerts" in reverie("alerts", "-s", substrate, "--after", alert["id"]).err

    assert "no alert 999" in reverie("accept", "-s", substrate, alert["id"], 999, status=1).err
    assert not reverie("alerts", "-s", substrate, "--json").rows()[-1]["accepted"]
    assert "explode" in reverie("accept", "-s", substrate, alert["id"]).err
    assert reverie("alerts", "-s", substrate, "--json").rows()[-1]["accepted"]

    reverie("forget", "-s", substrate, "odd-one")
    assert "odd-one" not in reverie("alerts", "-s", substrate).out
    files = file_contents(Location().directory().file(substrate).parent)
    assert not any(b"odd-one" in content for file, content in files.items() if file.startswith(substrate))


def test_an_acceptance_is_undone(reverie):
    def fail():
        with open_hosted(Location(), "web", Recipe()) as (opened, _):
            start, levels = opened.stats().time or 0, ["info"] * 9000 + ["error"] + ["info"] * 9000
            opened.observe(
                levels, times=[start + n for n in range(len(levels))], attributes={"level": levels}
            )
            return len(opened.incidents())

    assert fail() == 1
    assert "no accepted incident" in reverie("accept", "--undo", status=1).err
    said = reverie("accept", "--incident", 1).err
    assert "'error'" in said and fail() == 1
    reverie(*said.partition("To take that back: reverie")[2].split())
    assert fail() == 2
    reverie("accept", "--incident", 2)
    assert "Incident 2 is no longer accepted" in reverie("accept", "--undo").err
    assert not any(each["accepted"] for each in reverie("incidents", "--json").rows())


def test_export_import_list_and_delete(reverie, substrate):
    copy = f"{substrate}-copy"
    reverie("export", substrate, f"{copy}.reverie")
    assert Substrate.load(f"{copy}.reverie").tokens == 36_005
    assert "--force" in reverie("export", "-s", substrate, f"{copy}.reverie", status=1).err
    reverie("import", f"{copy}.reverie", "--memory-mb", 300)
    assert "exists" in reverie("import", f"{copy}.reverie", status=1).err
    assert reverie("inspect", copy, "--json").rows()[0]["options"]["memory_mb"] == 300

    listed = {row["name"]: row["tokens"] for row in reverie("list", "--json").rows()}
    assert listed[substrate] == listed[copy] == 36_005
    reverie("delete", copy)
    assert copy not in reverie("list").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["predict"], "choose one with --substrate: a, broken"),
        (["predict", "-s", "missing"], "no substrate 'missing'"),
        (["predict", "-s", "../a"], "cannot name a substrate"),
        (["predict", "-s", "a", "--key", "k", "token"], "only one of them"),
        (["predict", "-s", "a", "--top-k", "5000"], "top_k must be"),
        (["predict", "-s", "a", "--top-k", "many"], "--top-k"),
        (["predict", "-s", "a", "--open", "--output", "nowhere/next.csv"], "nowhere"),
        (["predict", "-s", "broken"], "broken.reverie is not a Reverie substrate"),
        (["predict", "--server", "nonsense"], "HOST:PORT"),
        (["accept", "-s", "a"], "Missing argument"),
        (["inspect", "a", "-s", "b"], "two substrates"),
        (["export", "a", "nowhere/a.reverie"], "No such file"),
        (["export", "a", ".", "--force"], "not a regular file"),
        (["import", "missing.reverie"], "missing.reverie: No such file"),
        (["import", "data", "b"], "Is a directory"),
        (["delete"], "name the substrate"),
        (["lsit"], "No such command"),
    ],
)
def test_a_mistake_gives_one_line(reverie, capsys, arguments, cause):
    directory = Location().directory()
    directory.create("a").close()
    directory.file("broken").write_text("hello")
    assert run(arguments) != 0
    out, err = capsys.readouterr()
    assert not out and cause in err and len(err.splitlines()) == 1


def test_list_shows_a_damaged_substrate_beside_the_others(reverie):
    assert "No substrates" in reverie("list").err
    directory = Location().directory()
    directory.create("a").close()
    directory.file("broken").write_text("hello")
    assert [row["state"] for row in reverie("list", "--json").rows()] == ["asleep", "unavailable"]


def test_tokens_cannot_act_on_the_terminal_or_pass_for_end(reverie):
    with open_hosted(Location(), "only", Recipe()) as (opened, _):
        opened.observe(["\x1b[2J\n[bold]", "(end)", " ", END] * 20, ["\x07"] * 80)
        opened.observe(["\x1b[2J\n[bold]"], ["\x07"])
    for arguments in (["--open", "--explain"], ["--open", "--json"]):
        assert all(line.isprintable() for line in reverie("predict", *arguments).out.split("\n"))
    shown = {line.split("%  ")[1] for line in reverie("predict").out.splitlines()}
    assert shown == {"\\x1b[2J\\n[bold]", '"(end)"', '" "', "(end)"}


def test_predict_cuts_its_arguments_as_the_input_was_cut(reverie):
    Path("a.txt").write_text("hello world\n" * 50)
    reverie("feed", "a.txt", "--tokens", "chars", "-s", "text")
    assert reverie("predict", "wor", "--json").rows()[0]["predictions"][0]["token"] == "l"


def test_a_key_that_was_stored_in_disguise_is_found_by_its_own_text(reverie):
    settings = text_format("log", key_pattern=r"by (\S+)").settings
    cut = text_format("log", key_pattern=settings["key-pattern"]).cut(
        b"login by ann@example.com\nlogin by bob@example.com\n", 1, hold=False
    )
    assert "ann@example.com" not in cut.events.keys
    with open_hosted(Location(), "app", Recipe()) as (opened, _):
        opened.use_tokeniser(settings)
        opened.observe(cut.events.tokens, cut.events.keys)
    assert not reverie("predict", "--key", "ann@example.com", "--json").rows()[0]["fresh"]
    reverie("forget", "ann@example.com")
    assert len(reverie("predict", "--open", "--json").rows()) == 1


def test_other_terminals_work_beside_a_follower_and_after_it(reverie, tmp_path):
    def add_to_log(*messages):
        with Path("app.log").open("a") as log:
            log.writelines(f"INFO {message}\n" for message in messages)

    add_to_log(*["door opened", "door closed"] * 6000)
    reverie("feed", "app.log", "-s", "app")
    watcher = Child([REVERIE, "alerts", "--follow"], os.environ, tmp_path / "watcher")
    follower = Child([REVERIE, "feed", "app.log", "--follow", "-s", "app"], os.environ, tmp_path / "follower")
    try:
        wait_until(lambda: Location().directory().owner_address("app"))
        add_to_log("door exploded at 12:30", "door opened")
        watcher.wait_for_output("door exploded at 12:30")
        assert reverie("list", "--json").rows()[0]["state"] == "awake"
        assert "door closed" in reverie("predict", "INFO door opened").out.splitlines()[0]
        reverie("accept", 1)
        reverie("export", "app.reverie")

        follower.kill()
        add_to_log(*["door closed", "door opened"] * 2000, "roof collapsed")
        reverie("feed", "app.log", "-s", "app")
        watcher.wait_for_output("roof collapsed")
        assert reverie("alerts", "--json").rows()[0]["accepted"]
    finally:
        watcher.kill()
        follower.kill()


def test_a_command_that_waits_for_the_file_finds_an_owner_that_shares_it_later(reverie):
    place = Location()
    with (
        place.directory().create("late") as stored,
        share(Host(stored), ensure_token(data_path(None))) as address,
    ):
        stored.observe(["a", "b"])
        threading.Timer(0.3, stored.advertise, [address]).start()
        with open_substrate(place, "late") as opened:
            assert opened is not stored and opened.stats().tokens == 2


def test_help_loads_nothing_heavy():
    script = "import sys; from reverie.clients.cli.main import run; run(['--help']); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {"serve", "feed", "predict", "import"} <= words
    assert not {"numpy", "numba", "grpc", "ray", "rich", "pyarrow"} & words
