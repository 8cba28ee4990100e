"""Means over seeds, with 95% intervals."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from reverie.clients.bench.play import Measurement

Z = statistics.NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    mean: float
    low: float | None  # None where one seed can say nothing of the spread
    high: float | None


def estimate(seeds: Sequence[Measurement]) -> Estimate:
    """Student's interval over the seeds. For a percentage it is widened to hold Wilson's, over all probes.

    Student's alone has no width when five seeds of six probes all score zero. Wilson's alone
    ignores that one seed's probes tend to fail together.
    """
    values = [seed.value for seed in seeds]
    mean = statistics.fmean(values)
    ends: list[float] = []
    if len(values) > 1:
        margin = student_quantile(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
        ends += [mean - margin, mean + margin]
    if seeds[0].unit == "percent":
        ends += [100 * end for end in wilson(mean / 100, sum(seed.count for seed in seeds))]
        ends = [min(end, 100.0) for end in ends]
    return (
        Estimate(mean, max(min(ends), min(*values, 0.0)), max(ends)) if ends else Estimate(mean, None, None)
    )


def wilson(share: float, count: int) -> tuple[float, float]:
    centre = share + Z**2 / (2 * count)
    margin = Z * math.sqrt(share * (1 - share) / count + (Z / (2 * count)) ** 2)
    scale = 1 + Z**2 / count
    return min(share, (centre - margin) / scale), max(share, (centre + margin) / scale)


@cache
def student_quantile(degrees: int) -> float:
    """The 97.5% point. With t = √degrees · tan(angle), the angle's density is cos(angle) ** (degrees - 1)."""
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))
