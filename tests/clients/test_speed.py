"""`reverie speed` measures what it says. No test asks how fast anything was."""

import json
import math
from concurrent.futures import Future
from pathlib import Path

import pytest

from reverie.clients.blocks import Export, Signal
from reverie.clients.cli.main import run
from reverie.clients.feed.exports import ExportReader
from reverie.clients.formats.choice import text_format
from reverie.clients.speed import telemetry, workloads
from reverie.clients.transforms.requests import Requests
from reverie.substrate import END

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def test_made_up_cases_each_end_once():
    workload = workloads.made_up(4000, 10, keyed=True)
    ended = [key for token, key in zip(workload.tokens, workload.keys, strict=True) if token is END]
    assert sorted(ended) == sorted(set(workload.keys))
    assert len(set(workload.tokens) - {END}) <= 10


def test_files_are_timed_beside_their_peers(capsys, tmp_path):
    pytest.importorskip("vowpalwabbit")
    header, *lines = (EXAMPLES / "orders.csv").read_text().splitlines()
    with_clerks = [f"{header},clerk", *(f"{line},{'abc'[at % 3]}" for at, line in enumerate(lines))]
    (tmp_path / "orders.csv").write_text("\n".join(with_clerks))
    files = [str(tmp_path / "orders.csv"), str(EXAMPLES / "app.log")]
    assert run(["speed", "--quick", "--only", "library", "--json", *files]) == 0
    rows = {row["measure"]: row for row in map(json.loads, capsys.readouterr().out.splitlines())}
    events, text = rows["in process: orders.csv"], rows["in process: app.log"]
    assert (events["beside"], text["beside"]) == ("VW", "PPMd")
    assert events["ratio"] == events["value"] / events["other"]
    assert "right to" in events["note"] and "bits a character to" in text["note"]
    assert rows["in process, with dreams: orders.csv"]["value"] < events["value"]
    timed = {name.partition(":")[0] for name in rows if name.endswith("with times and attributes")}
    assert {"observe_table, with dreams", "observe_table, 10 times as long"} < timed
    assert any("pandas category" in name for name in timed)


def test_made_up_telemetry_is_whole_requests_in_either_encoding(tmp_path):
    telemetry.write_traces(file := tmp_path / "traces.jsonl", 2)
    exports = [Export(Signal.TRACES, body, False, Future()) for body in telemetry.requests(True, 2)]
    [sent] = ExportReader(text_format("log")).blocks(exports)
    for events in sent.events, text_format("log").cut(file.read_bytes(), 1, False).events:
        (held := Requests()).add(events, math.inf)
        [(joined, _)] = held.release(math.inf, everything=True)
        assert (len(joined), joined.tokens.ends.sum()) == (2 * 64 * 11, 2 * 64 * 3)


def test_a_missing_file_is_named(capsys):
    pytest.importorskip("vowpalwabbit")
    assert run(["speed", "absent.txt"]) == 1
    assert "absent.txt" in capsys.readouterr().err
