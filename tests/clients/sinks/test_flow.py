import random
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
from cases import DAY, HOUR, START, by_time, cases

from reverie.clients.sinks import ranking
from reverie.clients.sinks.report import timings, usual
from reverie.clients.sinks.report.flow import Flow, ends_of
from reverie.clients.sinks.report.paces import find_shifts
from reverie.clients.sinks.report.process_map import MAX_BOXES, draw_map
from reverie.clients.sinks.report.timings import Timing, Timings


def flow_of(events):
    flow, fresh = Flow(), np.zeros(len(events), np.bool_)
    fresh[np.unique(events.keys.hashes, return_index=True)[1]] = True
    rounds = ranking.Ranking(lambda judged, _: flow.take(judged))
    rounds.add(events, fresh)
    rounds.finish()
    return flow


def walks(rng, tokens, count):
    """Mostly onwards, with skips and some steps back."""
    for _ in range(count):
        trace = [0]
        while (step := max(trace[-1] + rng.choice([1, 1, 1, 2, 3, 0, -2]), 0)) < tokens:
            trace.append(step)
        yield [f"step {each}" for each in trace]


@pytest.mark.parametrize("round_values", [1 << 22, 1200])
def test_moves_and_variants_are_those_of_the_input_however_it_is_cut(monkeypatch, round_values):
    monkeypatch.setattr(ranking, "ROUND_VALUES", round_values)
    traces = list(walks(random.Random(0), 5, 500))
    flow = flow_of(by_time(cases(traces)))
    moves = {
        tuple(flow.names[end] for end in ends_of(each.kind)): each.occurrences
        for each in flow.moves.of(flow.moves.kinds)
    }
    assert moves == Counter(move for trace in traces for move in pairwise(["start", *trace, "end"]))
    counts = Counter(map(tuple, traces))
    assert flow.variants.counts.tolist() == sorted(counts.values(), reverse=True)
    variants = usual.common_variants(flow)
    assert len(variants) == usual.MAX_VARIANTS
    for example, timing, _ in variants:
        steps = tuple(token for token, times in example.runs for _ in range(times))
        assert (timing.occurrences, timing.quantile()) == (counts[steps], (len(steps) - 1) * HOUR)


@pytest.mark.parametrize("timed_at_start", [False, True])
def test_work_is_told_from_waiting(timed_at_start):
    work = {"a": 60, "b": 3000, "c": 600}
    events = cases(["abc"] * 50, duration_seconds=lambda _, token: work[token])
    if timed_at_start:
        events.times -= np.nan_to_num(events.attributes["duration_seconds"])
    flow = flow_of(events)
    waits = [(each.source, each.target, each.timing.quantile()) for each in usual.longest_waits(flow)]
    assert waits == [("b", "c", 3000), ("a", "b", 600)]
    assert {each.target: each.timing.quantile() for each in usual.longest_work(flow)} == work
    assert usual.work_share(flow) == pytest.approx(3660 / 7260)


@pytest.mark.parametrize(("tokens", "count"), [(1, 5), (5, 100), (40, 100), (3000, 5)])
def test_a_map_is_bounded_and_no_box_covers_another(tokens, count):
    drawn = draw_map(flow_of(cases(walks(random.Random(tokens), tokens, count))))
    assert drawn.tokens_shown == min(tokens, MAX_BOXES)
    assert drawn.width < 700
    assert len(drawn.arrows) <= 3 * MAX_BOXES
    assert all(box.width / 2 <= box.x <= drawn.width - box.width / 2 for box in drawn.boxes)
    for one, other in combinations(drawn.boxes, 2):
        is_beside = abs(one.x - other.x) >= (one.width + other.width) / 2
        assert is_beside or one.y + one.height < other.y or other.y + other.height < one.y


def test_a_sample_is_bounded_and_even_and_keeps_rare_kinds_whole(monkeypatch):
    monkeypatch.setattr(timings, "MAX_SAMPLES", 2000)
    held = Timings()
    for times in np.split(np.arange(100_000.0), 20):
        held.add(times % 1000 == 0, times, times)
    common, rare = held.of([0, 1])
    assert (common.occurrences, rare.occurrences, len(rare.seconds)) == (99_900, 100, 100)
    assert 500 < len(common.seconds) < 2000
    assert common.quantile() == pytest.approx(50_000, rel=0.1)


def shifts_in(seconds, times=None, last_time=np.inf):
    times = START + HOUR * np.arange(len(seconds)) if times is None else times
    return find_shifts(Timing(0, len(seconds), 0, times, seconds, 1.0), last_time, 60)


def test_chance_is_seldom_a_shift():
    rng = np.random.default_rng(0)
    plain = [rng.lognormal(10, 1.5, size) for size in rng.integers(30, 3000, 100)]
    in_batches = [rng.lognormal(10, 1, 200).repeat(10) * rng.lognormal(0, 0.3, 2000) for _ in range(50)]
    assert sum(bool(shifts_in(each)) for each in plain + in_batches) <= 2


def test_nights_and_weekends_are_no_shifts():
    rng = np.random.default_rng(0)
    for weeks in 2, 4, 12, 50:
        hours = np.sort(rng.uniform(0, 40 * weeks, 5000))  # of work
        began, ended = (
            each // 40 * 7 * DAY + each % 40 // 8 * DAY + each % 8 * HOUR
            for each in (hours, hours + rng.exponential(3, 5000))
        )
        is_seen = ended < began[-1]
        assert not shifts_in((ended - began)[is_seen], began[is_seen], began[-1]), weeks


def test_waits_that_the_inputs_end_cuts_short_are_no_shift():
    rng = np.random.default_rng(0)
    times, seconds = np.sort(rng.uniform(0, 90 * DAY, 8000)), rng.exponential(10 * DAY, 8000)
    is_seen = times + seconds < 90 * DAY
    assert not shifts_in(seconds[is_seen], times[is_seen], 90 * DAY)


def test_a_shift_may_pass_or_follow_another_or_hold_up_only_some():
    rng = np.random.default_rng(0)
    seconds = rng.lognormal(10, 0.5, 3000)
    added = {
        (1000, 1300): np.repeat([0, 3, 0], [1000, 300, 1700]),
        (1000, 2800): np.repeat([0, 1, 14], [1000, 1800, 200]),
        (2000,): np.repeat([0, 14], [2000, 1000]) * (rng.random(3000) < 0.25),
    }
    for places, days in added.items():
        found = [(each.start - START) / HOUR for each in shifts_in(seconds + days * DAY)]
        assert found == pytest.approx(places, abs=40)
