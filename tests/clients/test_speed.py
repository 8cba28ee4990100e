"""`reverie speed` measures what it says. No test asks how fast anything was."""

import json
from pathlib import Path

import pytest

from reverie.clients.cli.main import run
from reverie.clients.speed import workloads
from reverie.substrate import END

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def test_made_up_cases_each_end_once():
    workload = workloads.made_up(4000, 10, keyed=True)
    ended = [key for token, key in zip(workload.tokens, workload.keys, strict=True) if token is END]
    assert sorted(ended) == sorted(set(workload.keys))
    assert len(set(workload.tokens) - {END}) <= 10


def test_files_are_timed_beside_their_peers(capsys):
    pytest.importorskip("vowpalwabbit")
    files = [str(EXAMPLES / "orders.csv"), str(EXAMPLES / "app.log")]
    assert run(["speed", "--quick", "--only", "library", "--json", *files]) == 0
    rows = {row["measure"]: row for row in map(json.loads, capsys.readouterr().out.splitlines())}
    events, text = rows["in process: orders.csv"], rows["in process: app.log"]
    assert (events["beside"], text["beside"]) == ("VW", "PPMd")
    assert events["ratio"] == events["value"] / events["other"]
    assert "right to" in events["note"] and "bits a character to" in text["note"]


def test_a_missing_file_is_named(capsys):
    pytest.importorskip("vowpalwabbit")
    assert run(["speed", "absent.txt"]) == 1
    assert "absent.txt" in capsys.readouterr().err
