"""The requests of the simulated weeks: when they come, whose they are, and how they fare."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.clients.bench.weeks.story import HOSTS, HOUR, MINUTE, Story, Times, within

# `cause` is the name of the fault that failed a request with an error of its own, as its place in CAUSES.
REQUEST = np.dtype(
    [("time", "f8"), ("seconds", "f8")]
    + [(name, "i4") for name in ("route", "host", "tenant", "client", "status", "cause")]
)
CAUSES = ("", "database down", "bad deploy", "six-hour outage")
CRAWLER = -1  # in place of a route: a path that does not exist

Requests = NDArray[Any]

_ROUTE_SHARES = (0.36, 0.25, 0.17, 0.13, 0.09)
_ROUTE_SECONDS = (0.035, 0.16, 0.02, 0.07, 0.42)
_ROUTE_FAILURES = (0.002, 0.008, 0.002, 0.004, 0.012)
_TENANT_SHARES = (0.24, 0.17, 0.13, 0.11, 0.09, 0.08, 0.07, 0.06, 0.05)
_VISIT_REQUESTS = 2.5  # on average
_BURSTS_A_DAY = 5
_PEAK_PER_SECOND = 20


def busyness(story: Story, times: Times) -> Times:
    """About 1 on average: high in working hours, and lower at night, at weekends and on the holiday."""
    days = story.local_days(times)
    hours = days % 1 * 24
    work = np.exp(-(((hours - 10.5) / 3) ** 2)) + 0.9 * np.exp(-(((hours - 16) / 4) ** 2))
    is_off = (days % 7 >= 5) | within(story.harmless("holiday"), times)
    return np.asarray(0.5 + np.where(is_off, 0.4, 1.4) * work)


def arrivals(story: Story, per_second: float, random: np.random.Generator) -> Times:
    """Random times that follow the working week, with busier and quieter days and hours."""
    minutes = np.arange(story.start, story.end, MINUTE)
    rates = per_second * busyness(story, minutes)
    for seconds, spread in (24 * HOUR, 0.08), (HOUR, 0.12), (5 * MINUTE, 0.15):
        knots = np.arange(story.start, story.end + seconds, seconds)
        rates *= np.interp(minutes, knots, random.lognormal(0, spread, len(knots)))
    times = np.repeat(minutes, random.poisson(rates * MINUTE))
    return np.sort(times + random.uniform(0, MINUTE, len(times)))


def make_requests(story: Story, rate: float, random: np.random.Generator) -> Requests:
    per_second = rate * story.layout.requests_per_second
    requests = np.concatenate([_visits(story, per_second, random), _bursts(story, rate, random)])
    requests = np.concatenate([requests, _crawls(story, per_second, random)])
    requests = requests[np.argsort(requests["time"], kind="stable")]
    _answer(story, requests, random)
    return _break(story, requests, random)


def _groups(starts: Times, sizes: NDArray[Any], seconds: Any, random: np.random.Generator) -> Requests:
    """Each group is one client's requests, within so many seconds."""
    requests = np.zeros(count := int(sizes.sum()), REQUEST)
    requests["time"] = np.repeat(starts, sizes) + random.random(count) * np.repeat(seconds, sizes)
    requests["tenant"] = np.repeat(random.choice(len(_TENANT_SHARES), len(starts), p=_TENANT_SHARES), sizes)
    requests["client"] = np.repeat(random.integers(0, 5000, len(starts)), sizes)
    requests["route"] = random.choice(len(_ROUTE_SHARES), count, p=_ROUTE_SHARES)
    return requests


def _visits(story: Story, per_second: float, random: np.random.Generator) -> Requests:
    starts = arrivals(story, per_second / _VISIT_REQUESTS, random)
    sizes = random.geometric(1 / _VISIT_REQUESTS, len(starts))
    return _groups(starts, sizes, sizes * random.exponential(3, len(starts)), random)


def _bursts(story: Story, rate: float, random: np.random.Generator) -> Requests:
    """A tenant's script fetches many things at once."""
    starts = arrivals(story, _BURSTS_A_DAY / (24 * HOUR), random)
    seconds = random.uniform(3, 20, len(starts))
    sizes = (seconds * rate * random.uniform(3, _PEAK_PER_SECOND, len(starts))).astype(int)
    requests = _groups(starts, sizes, seconds, random)
    requests["route"] = np.repeat(random.integers(0, 3, len(starts)), sizes)
    return requests


def _crawls(story: Story, per_second: float, random: np.random.Generator) -> Requests:
    """A crawler has no tenant. It reads the first route, and tries paths that do not exist."""
    starts, ends = np.array([(span.start, span.end) for span in story.harmless("crawler")]).T
    sizes = ((ends - starts) * per_second * random.uniform(3, 8, len(starts))).astype(int)
    requests = _groups(starts, sizes, ends - starts, random)
    requests["route"] = np.where(random.random(len(requests)) < 0.5, 0, CRAWLER)
    requests["tenant"] = CRAWLER
    return requests


def _answer(story: Story, requests: Requests, random: np.random.Generator) -> None:
    """As on a good day, which has its slow answers, failures and hiccups too."""
    count, times, routes = len(requests), requests["time"], requests["route"]
    weights = random.uniform(0.7, 1.3, HOSTS)
    requests["host"] = random.choice(HOSTS, count, p=weights / weights.sum())
    seconds = np.where(routes == CRAWLER, 0.003, np.take(_ROUTE_SECONDS, routes))
    seconds *= random.lognormal(0, 0.45, count) * random.uniform(0.9, 1.15, HOSTS)[requests["host"]]
    seconds *= 0.85 + 0.15 * busyness(story, times)
    requests["seconds"] = seconds * np.where(random.random(count) < 0.01, random.uniform(3, 15, count), 1)
    status = random.choice((200, 304, 404, 400, 401, 403), count, p=(0.925, 0.05, 0.014, 0.005, 0.004, 0.002))
    hiccups = np.append(-np.inf, arrivals(story, 1 / (12 * HOUR), random))
    in_hiccup = times - hiccups[np.searchsorted(hiccups, times) - 1] < 4
    status[random.random(count) < np.take(_ROUTE_FAILURES, routes) + 0.3 * in_hiccup] = 502
    requests["status"] = np.where(routes == CRAWLER, 404, status)


def _break(story: Story, requests: Requests, random: np.random.Generator) -> Requests:
    times, routes = requests["time"], requests["route"]

    def hit(fault: str, column: str | None = None, share: float = 1.0) -> NDArray[np.bool_]:
        chosen = story.during(fault, times) & (routes != CRAWLER) & (random.random(len(times)) < share)
        if column:
            chosen &= requests[column] == story.faults[fault].target
        return np.asarray(chosen)

    requests["status"][hit("route fails", "route", random.uniform(0.4, 0.9))] = 502
    requests["status"][hit("errors at 4 a.m.", share=0.35) & (routes < 3)] = 502
    requests["status"][hit("tenant refused", "tenant")] = random.choice((401, 403, 429))
    requests["seconds"][hit("route slows", "route")] *= random.uniform(4, 8)
    requests["seconds"][hit("host slows", "host")] *= random.uniform(4, 8)
    # The long outage lets up for ten minutes in every hundred.
    is_lull = (times - story.faults["six-hour outage"].span.start) % (100 * MINUTE) > 90 * MINUTE
    for cause, failed, status in (
        ("database down", hit("database down", share=0.9), 503),
        ("bad deploy", hit("bad deploy", share=0.25) & (routes < 3), 500),
        ("six-hour outage", hit("six-hour outage", "route") & ~is_lull, 500),
    ):
        requests["status"][failed], requests["cause"][failed] = status, CAUSES.index(cause)
    # The balancer gives a stopped host's requests to the others.
    stopped = story.faults["host stops"].target
    moved = story.during("host stops", times) & (requests["host"] == stopped)
    requests["host"][moved] = (stopped + random.integers(1, HOSTS, moved.sum())) % HOSTS
    return requests[~hit("route gets no requests", "route")]
