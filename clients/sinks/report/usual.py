"""The report's tables of what is usual: the commonest variants, and the steps that take the most time."""

from typing import NamedTuple

import numpy as np

from reverie.clients.sinks.report.flow import Example, Flow, ends_of
from reverie.clients.sinks.report.timings import Timing, Timings

MAX_VARIANTS = 8
_VARIANT_CHARACTERS = 3000  # in all, as a log's tokens are long
MAX_SLOW_STEPS = 10
_LEAST_SHARE = 0.001  # of all the time, for a step to be listed


class Variant(NamedTuple):
    example: Example
    timing: Timing
    share: float  # of the whole keys


class SlowStep(NamedTuple):
    source: str | None  # None for the work of the target, and not the wait for it
    target: str
    timing: Timing
    share: float  # of all waiting and work


def common_variants(flow: Flow) -> list[Variant]:
    kinds = [kind for kind in flow.variants.kinds[:MAX_VARIANTS].tolist() if kind in flow.examples]
    total = flow.keys.counts.sum()
    variants, room = list[Variant](), _VARIANT_CHARACTERS
    for timing in flow.variants.of(kinds):
        example = flow.examples[timing.kind]
        room -= sum(len(str(token)) for token, _ in example.runs)
        if variants and (room < 0 or timing.occurrences == 1):
            break
        variants.append(Variant(example, timing, timing.occurrences / total))
    return variants


def longest_waits(flow: Flow) -> list[SlowStep]:
    found = ((ends_of(timing.kind), timing, share) for timing, share in _longest(flow, flow.moves))
    return [
        SlowStep(flow.names[source], flow.names[target], timing, share)
        for (source, target), timing, share in found
    ]


def longest_work(flow: Flow) -> list[SlowStep]:
    return [
        SlowStep(None, flow.names[timing.kind], timing, share) for timing, share in _longest(flow, flow.work)
    ]


def work_share(flow: Flow) -> float:
    return float(flow.work.total_seconds.sum() / _all_seconds(flow))


def _all_seconds(flow: Flow) -> float:
    return float(flow.arrivals.total_seconds.sum() + flow.work.total_seconds.sum()) or 1.0


def _longest(flow: Flow, timings: Timings) -> list[tuple[Timing, float]]:
    """By their total time, as a long wait that hardly ever happens holds up few keys."""
    rows = np.argsort(-timings.total_seconds, kind="stable")[:MAX_SLOW_STEPS]
    rows = rows[timings.total_seconds[rows] > _LEAST_SHARE * timings.total_seconds.sum()]
    return [(each, each.total_seconds / _all_seconds(flow)) for each in timings.of(timings.kinds[rows])]
