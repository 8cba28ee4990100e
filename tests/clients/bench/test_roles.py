"""Roles and rules that do not depend on position, in several layouts and sizes."""

from random import Random

import pytest

from reverie.clients.bench.play import Conditions, play
from reverie.clients.bench.roles import shown, split_off, sums
from reverie.clients.bench.tasks import TASKS
from reverie.substrate import Substrate


class Restored:
    """A substrate that is stored and restored after every few ticks."""

    def __init__(self):
        self.substrate = Substrate(memory_mb=8)

    def __getattr__(self, name):
        return getattr(self.substrate, name)

    def excite(self, ticks):
        while self.substrate.excite(7):
            self.substrate = Substrate.restore(self.substrate.snapshot())
        return 0


SMALL = {
    "far-cue": {"gap": 30, "rounds": 150},
    "loose": {"size": 13},
    "classes": {"size": 24, "fraction": 0.5},
    "inverse": {"size": 13},
    "nested": {"size": 10, "functions": 4},
}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("far-cue", {"layout": "~c~c~?", "gap": 15, "keyed": False}),
        ("loose", {"layout": "o(a,b)=", "fillers": 1}),
        ("classes", {"layout": "ba", "answers": 2}),
        ("inverse", {"layout": "oab", "keyed": False}),
        ("nested", {"layout": "f(g(x))=", "inner_layout": "f(x)="}),
        ("nested", {"keyed": False, "size": 20, "functions": 5}),
        ("spread", {"size": 13, "lot": 15, "dull": 5000, "choices": 5}),
    ],
)
def test_unseen_facts_are_answered(name, settings):
    outcome = play(
        TASKS[name],
        lambda: Substrate(memory_mb=8),
        0,
        Conditions(rename=True),
        SMALL.get(name, {}) | settings,
    )
    assert outcome.measurements[0].value >= 95


@pytest.mark.parametrize("name", SMALL)
def test_a_dream_that_is_broken_off_ends_the_same(name):
    unbroken, broken = Substrate(memory_mb=8), Restored()
    assert play(TASKS[name], lambda: unbroken, parameters=SMALL[name]).measurements[0].value >= 95
    play(TASKS[name], lambda: broken, parameters=SMALL[name])
    assert broken.digest() == unbroken.digest()


@pytest.mark.parametrize("name", ["far-cue", "inverse"])
def test_findings_outlast_a_full_vocabulary(name):
    def script(random, **settings):
        *steps, probe = TASKS[name].script(random, **settings)
        yield from steps
        substrate.observe([f"once {number}" for number in range(9000)])
        yield probe

    substrate = Substrate(memory_mb=8)
    task = type(TASKS[name])(name, script, TASKS[name].parameters)
    assert play(task, lambda: substrate, parameters=SMALL[name]).measurements[0].value >= 95
    assert Substrate.restore(substrate.snapshot()).digest() == substrate.digest()


def learned(*lots):
    """Each lot of facts is followed by a dream."""
    substrate = Substrate(memory_mb=32)
    for lot in lots:
        step = shown(lot, keyed=True)
        substrate.observe(step.tokens, step.keys)
        substrate.excite(10**6)
    return substrate


def share_answered(substrate, facts):
    return sum(substrate.predict(fact[:-1])[0].token == fact[-1] for fact in facts) / len(facts)


@pytest.mark.parametrize("size", [13, 47])
def test_a_few_late_facts_are_explained_by_a_table_that_came_in_order(size):
    seen, unseen = split_off(Random(0), sums("aob=", size, sign=-1), 15 / size**2)
    assert share_answered(learned(sums("aob=", size), seen), unseen) == 1


def test_a_cue_at_a_fixed_distance_is_found_beyond_the_window():
    random = Random(0)
    rounds = [
        [f"cue {cue}", *random.choices("uvwxyz", k=40), "?", f"answer {cue}"]
        for cue in random.choices(range(4), k=250)
    ]
    assert share_answered(learned(rounds[:200]), rounds[200:]) == 1


def test_a_filler_that_was_never_seen_hides_nothing_in_a_prompt():
    random = Random(0)
    rounds = [
        [f"cue {cue}", *random.choices("uvwxyz", k=random.randrange(2, 30)), "?", f"answer {cue}"]
        for cue in random.choices(range(4), k=250)
    ]
    probes = [[*each[:-2], "unheard of", *each[-2:]] for each in rounds[200:]]
    assert share_answered(learned(rounds[:200]), probes) == 1
