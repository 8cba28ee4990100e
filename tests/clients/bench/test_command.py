import json
import re

import pytest

from reverie.clients.bench import variants
from reverie.clients.bench.ngram import NGram


def test_the_table_has_means_and_intervals(bench):
    status, out, _ = bench("--task cycle --task heldout --variant ngram --variant frozen")
    assert status == 0
    assert re.search(r"ngram +frozen", out)
    assert re.search(r"cycle +100.0 +100.0 *\n +91.2-100 +91.2-100", out)


def test_json_has_each_seed_with_its_configuration_and_versions(bench):
    _, out, _ = bench("--task cycle --variant full --variant lru --seeds 2 --set cells=32 --json")
    document = json.loads(out)
    assert {"reverie-substrate", "engine", "numpy", "python"} <= set(document["versions"])
    assert [(r["variant"], r["seed"], r["options"]["cells"], r["dream_ticks"]) for r in document["runs"]] == [
        ("full", 0, 32, 200),
        ("full", 1, 32, 200),
        ("lru", 0, 32, 0),
        ("lru", 1, 32, 0),
    ]
    assert [(row["variant"], row["mean"]) for row in document["summary"]] == [("full", 100), ("lru", 100)]


def test_a_sweep_runs_every_combination_but_repeats_nothing(bench):
    sweeps = "--sweep cells=4,64 --sweep rename=False,true"
    _, out, _ = bench(f"--task cycle --variant frozen --variant ngram --seeds 1 {sweeps} --json")
    document = json.loads(out)
    assert [r["variant"] for r in document["runs"]] == ["frozen"] * 4 + ["ngram"] * 2
    assert len(document["summary"]) == 8


def test_a_tasks_own_options_reach_only_the_variants_that_have_them(bench):
    _, out, _ = bench("--task flood --variant default --variant lru --seeds 1 --set noise=100 --json")
    assert [r["options"].get("memory_mb") for r in json.loads(out)["runs"]] == [8, None]


def test_a_failed_run_shows_as_failed(bench, monkeypatch, tmp_path):
    flaky = variants.Baseline("flaky", lambda seed: NGram(4 // seed))
    monkeypatch.setitem(variants.VARIANTS, "flaky", flaky)
    status, out, err = bench("--task cycle --variant flaky --variant ngram --report", tmp_path / "r.html")
    assert status == 1
    assert re.search(r"cycle +failed +100.0", out)
    assert "failed: cycle, flaky, seed 0: ZeroDivisionError" in err
    assert "ZeroDivisionError" in (tmp_path / "r.html").read_text()

    document = json.loads(bench("--task cycle --variant flaky --seeds 1 --json")[1])
    assert document["runs"][0]["status"] == "failed"
    assert "measurements" not in document["runs"][0]
    assert "mean" not in document["summary"][0]


def test_without_the_extra_one_line_says_how_to_get_the_transformer(bench, monkeypatch):
    monkeypatch.setattr(variants, "find_spec", lambda name: None)
    status, out, err = bench("--task cycle --seeds 1")
    assert (status, err) == (0, variants.missing("transformer") + "\n")
    assert "transformer" not in out
    assert bench("--variant transformer") == (1, "", f"reverie: {variants.missing('transformer')}\n")


def test_files_are_streamed_and_their_names_stay_text(bench, tmp_path):
    text, events, page = tmp_path / "[red]<b>\x1b.txt", tmp_path / "cases.csv", tmp_path / "r.html"
    text.write_text("héllo\n" * 50, encoding="utf-8")
    events.write_text("key,token\n" + "".join(f"{n},open\n{n},close\n" for n in range(50)))
    arguments = "--variant ngram --seeds 1 --task", f"text:{text}", "--task", f"events:{events}"
    _, out, _ = bench(*arguments, "--report", page)
    assert "[red]<b>\\x1b.txt" in out
    assert "[red]&lt;b&gt;" in page.read_text(encoding="utf-8")

    runs = json.loads(bench(*arguments, "--json")[1])["runs"]
    assert [[(m["name"], m["count"]) for m in r["measurements"]] for r in runs] == [
        [("bits", 300)],
        [("accuracy", 150), ("bits", 150)],
    ]


def test_the_report_draws_curves_and_sweeps_and_fetches_nothing(bench, tmp_path):
    bench("--task recall --variant ngram --seeds 2 --sweep order=1,4 --report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert re.findall("<h3>(.*?)</h3>", page) == ["recall", "recall order=1", "recall order=4"]
    assert page.count("<svg") == 3
    assert not re.search(r"<script|src=|href=", page)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--task recal", "no task 'recal'; choose from recall"),
        ("--task tables:plus", "choose from tables:sum"),
        ("--task text", "text:FILE"),
        ("--task text:missing.txt", "No such file"),
        ("--task text:empty.txt", "holds no tokens"),
        ("--task text:binary.txt", "not UTF-8"),
        ("--variant best", "no variant 'best'"),
        ("--seeds 0", "--seeds"),
        ("--seeds 1000000", "the limit is"),
        ("--set cells", "NAME=VALUE"),
        ("--set cells=0", "cells"),
        ("--set ticks=-1", "ticks"),
        ("--set facts=many", "facts"),
        ("--set facts=-5", "facts"),
        ("--set cells=8 --set cells=9", "twice"),
        ("--set cells=8 --sweep cells=1,2", "both"),
        ("--variant default --sweep cells=64,128", "no setting 'cells'"),
        ("--report missing/r.html", "No such file"),
        ("--ray-address 127.0.0.1:1", "without Ray"),
    ],
)
def test_a_mistake_gets_one_line(bench, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    (tmp_path / "binary.txt").write_bytes(b"\xff\xfe\x00")
    status, out, err = bench(arguments)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
