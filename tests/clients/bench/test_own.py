import json
import sys

import pytest

from reverie.clients.bench.plain import PlainSubject
from reverie.substrate import END, PRESETS

MODULE = """
from collections import Counter, defaultdict

from reverie.clients.bench.steps import Learn, Probe, Task
from reverie.substrate.classic.learner import ClassicLearner


class Learner:
    def __init__(self, seed, order=1):
        self.order, self.counts = order, defaultdict(Counter)

    def predict(self, context):
        return self.counts[context[-self.order :]]

    def learn(self, context, token):
        print("learning")
        self.counts[context[-self.order :]][token] += 1


class Broken(Learner):
    def predict(self, context):
        return context[99]


def task(random, rounds=5):
    yield Learn(list("axbcxd") * rounds)
    yield Probe("accuracy", ["axb", "cxd"])


whole = Task("whole", lambda random: [Learn(list("ab") * 3), Probe("accuracy", ["ab"])])


class Inner(ClassicLearner):
    pass
"""


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "unfinished.py").write_text("\nimport no_such_package\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)
    PRESETS.pop("mine:Inner", None)


def test_a_learner_and_a_task_come_from_a_module_and_take_settings(bench):
    arguments = "--variant mine:Learner --task mine:task --task mine:whole --sweep order=1,2 --set rounds=9"
    status, out, _ = bench(f"{arguments} --seeds 1 --json")
    assert status == 0
    document = json.loads(out)
    assert document["runs"][0]["parameters"] == {"rounds": 9}
    assert [row["mean"] for row in document["summary"]] == [50, 100, 100, 100]


def test_a_learner_for_inside_a_substrate_becomes_a_preset(bench):
    _, out, _ = bench("--variant mine:Inner --set cells=8 --task cycle --seeds 1 --json")
    assert [(run["status"], run["options"]["cells"]) for run in json.loads(out)["runs"]] == [("done", 8)]


def test_a_failed_run_shows_the_line_that_failed(bench):
    status, _, err = bench("--variant mine:Broken --task cycle --seeds 1")
    assert status == 1
    assert "IndexError: tuple index out of range (mine.py, line 22, in predict)" in err
    assert "return context[99]" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--variant mine:Lerner", "has no 'Lerner'"),
        ("--variant mine:task", "must be a class with predict"),
        ("--variant mine.py:Learner", "without .py"),
        ("--variant absent:Learner", "MODULE:NAME"),
        ("--task mine:Learner", "neither a Task nor"),
        ("--task unfinished:task", "No module named 'no_such_package' (unfinished.py, line 2)"),
    ],
)
def test_a_wrong_name_gets_one_line(bench, arguments, cause):
    status, out, err = bench(arguments)
    assert (status != 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err


class Listener:
    context_tokens = 2

    def __init__(self):
        self.heard = []

    def predict(self, context):
        return {"a": 0.5}

    def learn(self, context, token):
        self.heard.append(" ".join([*context, token]))


def test_a_plain_learner_gets_each_keys_own_context_as_strings():
    learner = Listener()
    scores = PlainSubject(learner).observe(["a", "b", "c", "b", END, "a"], list("121111"))
    assert learner.heard == ["a", "b", "a c", "a c b", "c b <END>", "a"]
    assert scores.hit.tolist() == [True, False, False, False, False, True]
    assert 2.0 ** -scores.surprise[:4] == pytest.approx([0.5, 0.5, 0.5 / 2, 0.5 / 3])
