"""Real Ray, always in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from clusters import Cluster

from reverie.clients.bench.results import versions
from reverie.clients.bench.runner import work
from reverie.substrate import ReverieError

VARIANTS = ["--variant", "full", "--variant", "worth", "--variant", "default", "--variant", "ngram"]
BENCH = [Path(sys.executable).with_name("reverie"), "bench", "--task", "retention", *VARIANTS, "--json"]

# The same runs on one worker, beside tasks that kill that worker or its actor halfway through.
ONE_NODE_WITH_FAULTS = """
import json, os, signal, sys
from functools import partial
from pathlib import Path

from reverie.clients.bench import runner
from reverie.clients.bench.choose import choose_variants
from reverie.clients.bench.plan import Plan
from reverie.clients.bench.steps import Task
from reverie.clients.bench.tasks import TASKS

def killing(victim, random, facts):
    marker = Path(folder, victim)
    for number, step in enumerate(TASKS["retention"].script(random, facts)):
        if number == 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid() if victim == "worker" else runner.own_actor().stats().pid, signal.SIGKILL)
        yield step

folder = sys.argv[1]
tasks = [Task(victim, partial(killing, victim), {"facts": 512}) for victim in ("worker", "actor")]
plan = Plan([*tasks, TASKS["retention"]], choose_variants(sys.argv[3::2]))
print(json.dumps(runner.run_plan(plan, workers=1).as_json()))
"""

OWN_MODULE = """
import helper
from reverie.clients.bench.steps import Learn, Probe
from reverie.substrate.classic.learner import ClassicLearner

class Plain:
    def predict(self, context):
        return helper.answer()

    def learn(self, context, token):
        pass

class Broken(Plain):
    def learn(self, context, token):
        return 1 / 0

class Inner(ClassicLearner):
    pass

def task(random):
    yield Learn(list("ab") * 20)
    yield Probe("accuracy", ["baba" + "b"])
"""


def runs_of(command, hash_seed, **env):
    env = {**os.environ, "PYTHONHASHSEED": str(hash_seed), **env}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["runs"]


def outcomes(runs, task="retention"):
    return [(r["variant"], r["seed"], r["measurements"], r["digest"]) for r in runs if r["task"] == task]


@pytest.fixture(scope="module")
def one_node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    runs = runs_of([sys.executable, "-c", ONE_NODE_WITH_FAULTS, folder, *VARIANTS], hash_seed=1)
    assert {path.name for path in folder.iterdir()} == {"worker", "actor"}
    return runs


def test_results_over_grpc_equal_those_in_process(one_node):
    assert len(outcomes(one_node)) == 20
    assert outcomes(runs_of([*BENCH, "--workers", "0"], hash_seed=2)) == outcomes(one_node)


@pytest.mark.parametrize("victim", ["worker", "actor"])
def test_a_killed_run_is_redone(one_node, victim):
    assert outcomes(one_node, victim) == outcomes(one_node)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), nodes=2) as cluster:
        yield cluster


def test_both_nodes_run_seeds_and_the_results_equal_one_nodes(one_node, cluster):
    runs = runs_of([*BENCH, "--ray-address", cluster.address], hash_seed=3, **cluster.env)
    assert len({run["host"]["node"] for run in runs}) == 2
    assert outcomes(runs) == outcomes(one_node)


def test_a_researchers_modules_reach_nodes_that_do_not_have_them(cluster, tmp_path):
    (tmp_path / "helper.py").write_text("def answer():\n    return {'b': 1}\n")
    (tmp_path / "mine.py").write_text(OWN_MODULE)
    variants = [f"--variant=mine:{name}" for name in ("Plain", "Inner", "Broken")]
    command = [
        *BENCH[:2],
        *variants,
        "--task=mine:task",
        "--seeds=1",
        "--json",
        "--ray-address",
        cluster.address,
    ]
    env = os.environ | cluster.env | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    plain, inner, broken = json.loads(done.stdout)["runs"]
    assert [run["measurements"][0]["value"] for run in (plain, inner)] == [100, 100]
    assert broken["error"] == "ZeroDivisionError: division by zero (mine.py, line 15, in learn)"


def test_a_node_with_another_version_refuses_its_runs():
    with pytest.raises(ReverieError, match=r"a node has engine \d+, not 0"):
        work(None, b"", b"", {**versions(), "engine": "0"})
