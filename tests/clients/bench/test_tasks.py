from collections import Counter
from random import Random

import pytest

from reverie.clients.bench.ngram import NGram
from reverie.clients.bench.operations import OPERATIONS
from reverie.clients.bench.play import Conditions, play
from reverie.clients.bench.steps import Dream, Learn, Probe, Score, Task
from reverie.clients.bench.tasks import TASKS
from reverie.substrate.tokens import END


def steps(name, seed=0, **parameters):
    task = TASKS[name]
    return list(task.script(Random(seed), **{**task.parameters, **parameters}))


def facts_in(step):
    return [tuple(step.tokens[at : at + 5]) for at in range(0, len(step.tokens), 5)]


class Recorder(NGram):
    def __init__(self, rests_after=25_000):
        super().__init__()
        self.tokens, self.ticks, self.rests_after = [], 0, rests_after

    def observe(self, tokens, keys=None):
        self.tokens += tokens
        return super().observe(tokens, keys)

    def excite(self, ticks):
        used = min(ticks, self.rests_after - self.ticks)
        self.ticks += used
        return used


def recorded(name, **conditions):
    recorder = Recorder()
    return recorder, play(TASKS[name], lambda: recorder, conditions=Conditions(**conditions))


@pytest.mark.parametrize("seed", range(3))
def test_heldout_probes_only_what_it_never_showed(seed):
    learn, _, probe = steps("heldout", seed)
    assert (len(facts_in(learn)), len(set(facts_in(learn))), len(probe.facts)) == (2048, 30, 6)
    assert not set(facts_in(learn)) & set(probe.facts)


def test_retention_teaches_two_separate_halves():
    first, _, second, _, probe_a, probe_b = steps("retention")
    assert set(facts_in(first)) == set(probe_a.facts)
    assert set(facts_in(second)) == set(probe_b.facts)
    assert len({*probe_a.facts, *probe_b.facts}) == 2 * len(probe_a.facts) == 36


def test_the_operations_are_the_twelve_tables():
    tables = {name: {(x, y): z for x, y, z in operation.rows()} for name, operation in OPERATIONS.items()}
    assert Counter(map(len, tables.values())) == {97 * 97: 8, 97 * 96: 1, 120 * 120: 3}
    assert all(z * y % 97 == x for (x, y), z in tables["quotient"].items())
    times, conjugate = tables["s5-product"], tables["s5-conjugate"]
    assert all(times[conjugate[x, y], x] == z for (x, y), z in times.items())
    assert all(tables["s5-xyx"][x, y] == times[z, x] for (x, y), z in times.items())


def test_the_noisy_table_spoils_only_what_it_teaches():
    learn, _, probe = steps("tables:noisy-sum")

    def wrong(facts):
        return sum((int(x) + int(y)) % 97 != int(z) for x, _, y, _, z in facts)

    assert (len(facts_in(learn)), wrong(facts_in(learn))) == (1882, 38)
    assert (len(probe.facts), wrong(probe.facts)) == (97 * 97 - 1882, 0)


def test_binding_counts_closing_names_that_are_new():
    learn, _, score = steps("binding")
    names = [score.tokens[at] for at in score.counted]
    assert names == [score.tokens[at - 5] for at in score.counted]
    assert len(set(names) - set(learn.tokens)) == 200


def test_drift_swaps_every_ending():
    def endings(step):
        firsts = [token for token in step.tokens if token.startswith("first")]
        assert len(firsts) > 100
        return {
            (next(t for t in step.tokens[at::-1] if t.startswith("first")), step.tokens[at])
            for at in step.counted
        }

    early, late = map(endings, steps("drift"))
    assert len(early) == len(late) == len(dict(early)) == len(dict(late)) == 8
    assert not early & late


def test_a_curve_plays_each_point_to_a_new_learner():
    subjects = []
    outcome = play(TASKS["recall"], lambda: subjects.append(Recorder()) or subjects[-1])
    sizes = [16, 32, 64, 128, 256, 512, 1024, 2048]
    assert [m.point for m in outcome.measurements] == [len(s.tokens) // 5 for s in subjects] == sizes
    for subject, measurement in zip(subjects, outcome.measurements, strict=True):
        assert measurement.total == len(set(facts_in(subject)))


def test_renaming_hides_the_tokens_and_keeps_the_structure():
    plain, expected = recorded("retention")
    renamed, outcome = recorded("retention", rename=True)
    assert not set(plain.tokens) & set(renamed.tokens)
    assert len(set(zip(plain.tokens, renamed.tokens, strict=True))) == len(set(renamed.tokens)) == 13
    assert outcome == expected


def test_dreams_last_as_long_as_asked_or_until_rest():
    assert recorded("retention")[1].dream_ticks == 400
    assert recorded("retention", ticks=0)[1].dream_ticks == 0
    assert recorded("skip")[1].dream_ticks == 25_000
    assert recorded("skip", ticks=7)[1].dream_ticks == 7


def test_probes_observe_their_prompts_only_if_asked():
    assert len(recorded("cycle")[0].tokens) == 512
    assert len(recorded("cycle", observe_probes=True)[0].tokens) == 512 + 8 * 4


def test_scores_add_up_over_steps_and_charge_for_new_tokens():
    def script(random):
        yield Learn(["a", END])
        yield Score(list("ab"), bits="bits", novel_bits=8)
        yield Dream()
        yield Score(list("ab"), bits="bits", novel_bits=8)
        yield Probe("nothing", [])

    [measured] = play(Task("mine", script), NGram, conditions=Conditions(rename=True)).measurements
    surprise = NGram().observe(["a", END, *"abab"]).surprise[2:]
    assert measured.value == pytest.approx((surprise.sum() + 8) / 4)
