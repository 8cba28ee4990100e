"""Made-up services whose events a test may spoil, and a pager that knows only what the outbox tells it."""

import numpy as np
from traffic import MONDAY, arrivals

from reverie.substrate import Substrate

MINUTE = 60
_ROUTES = np.array(["/", "/search", "/cart", "/pay"], object)
_TENANTS = np.array([f"tenant-{letter}" for letter in "abcdefgh"], object)
_CATEGORIES = ("service", "instance", "route", "tenant", "status", "level")
_FIELDS = [(name, object) for name in ("token", *_CATEGORIES)] + [
    (name, float) for name in ("at", "skew", "duration_seconds")
]


def lines(service, seconds, token, level="info", instance=None):
    """Events that are no requests. Each comes `at` some seconds from MONDAY, and is dated `skew` later."""
    log = np.zeros(len(seconds), _FIELDS).view(np.recarray)
    log.at, log.token, log.level, log.duration_seconds = seconds, token, level, np.nan
    log.service, log.instance = service, instance or f"{service}-0"
    log.route = log.tenant = log.status = None
    return log


def served(service, rate, seconds, seed=0, instances=1):
    """Healthy requests, which take about 20 ms."""
    log, rng = lines(service, arrivals(rate, seconds, seed), ""), np.random.default_rng(seed + 1000)
    log.instance = rng.choice(np.array([f"{service}-{n}" for n in range(instances)], object), len(log))
    log.route, log.tenant = (
        rng.choice(_ROUTES, len(log), p=[0.5, 0.3, 0.15, 0.05]),
        rng.choice(_TENANTS, len(log)),
    )
    log.token, log.status, log.duration_seconds = (
        "GET " + log.route,
        "200",
        rng.lognormal(-3.9, 0.3, len(log)),
    )
    return log


def during(log, start, end=np.inf):
    return (log.at >= start) & (log.at < end)


def fail(log, chosen, share=1.0):
    chosen = chosen & (np.random.default_rng(7).random(len(log)) < share)
    log.status[chosen], log.token[chosen] = "500", log.token[chosen] + " 500"
    return log


class Pager:
    """Feeds some logs in order of their coming. An event's place in them all is its line and its trace id."""

    def __init__(self, *logs, substrate=None):
        events = np.concatenate(logs)
        self.events = events[np.argsort(events["at"], kind="stable")].view(np.recarray)
        self.substrate, self.heard, self.done = substrate or Substrate(memory_mb=16), [], 0

    def run(self, until=np.inf):
        numbers = np.arange(self.done, stop := int(np.searchsorted(self.events.at, until)))
        part, self.done = self.events[self.done : stop], stop
        attributes = {name: part[name] for name in (*_CATEGORIES, "duration_seconds")}
        self.substrate.observe(
            part.token,
            source=part.instance + ".log",
            lines=numbers + 1,
            times=MONDAY + part.at + part.skew,
            attributes=attributes | {"trace_id": [f"trace-{number + 1}" for number in numbers.tolist()]},
        )
        return self.listen()

    def listen(self):
        while updates := self.substrate.outbox(self.heard[-1].number if self.heard else 0):
            self.heard += updates
        return self

    def restart(self):
        self.substrate = Substrate.restore(self.substrate.snapshot())

    @property
    def pages(self):
        """The update by which each incident first became a warning or worse."""
        harms = [each for each in self.heard if each.incident.severity != "info"]
        return sorted({each.incident.id: each for each in harms[::-1]}.values(), key=lambda each: each.number)

    @property
    def harms(self):
        """Those incidents, as they were last told."""
        told = {each.incident.id: each.incident for each in self.heard}
        return [told[page.incident.id] for page in self.pages]

    @property
    def open(self):
        return [incident for incident in self.harms if incident.open]

    def __repr__(self):
        return "\n".join(
            f"{each.time and round(each.time - MONDAY)} {each.change} {each.incident.id} "
            f"{each.incident.severity}: {each.incident.summary}"
            for each in self.heard
        )
