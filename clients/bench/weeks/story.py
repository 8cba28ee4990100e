"""What happens in the simulated weeks, and when: the faults, and the harmless events of ordinary life."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.bench.spans import Span
from reverie.clients.bench.weeks.layouts import Layout

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
HOSTS = 10
UNSCORED_DAYS = 7
JOB_HOURS = (1.25, 3.25)  # by the local clock
_CLOCK_CHANGE_DAY = 20
_SLOT_HOURS = (7, 11, 15, 19)  # each holds one event at most, so that a page has one cause

Times = NDArray[np.float64]


class Fault(NamedTuple):
    span: Span
    shows_in: tuple[str, ...]  # a page for it mentions one of these services or files
    target: int = 0  # the number of its route, host, tenant or job


@dataclass
class Story:
    layout: Layout
    days: int
    faults: dict[str, Fault] = field(default_factory=dict)
    life: list[Span] = field(default_factory=list)

    @property
    def start(self) -> float:
        midnight = datetime.combine(self.layout.monday, time(), UTC).timestamp()
        return midnight - self.layout.utc_offset_hours[0] * HOUR

    @property
    def end(self) -> float:
        return self.start + self.days * DAY

    @property
    def hosts(self) -> list[str]:
        return [self.layout.host.format(number + 1) for number in range(HOSTS)]

    @property
    def clock_change(self) -> float:
        return self.start + _CLOCK_CHANGE_DAY * DAY + 2 * HOUR

    def utc_offsets(self, times: Times) -> Times:
        before, after = self.layout.utc_offset_hours
        return np.where(times < self.clock_change, before * HOUR, after * HOUR)

    def local_days(self, times: Times) -> Times:
        """Since the first midnight, by the local clock."""
        return (times + self.utc_offsets(times) - self.layout.utc_offset_hours[0] * HOUR - self.start) / DAY

    def at(self, day: int, hour: float) -> float:
        """The time at which the local clock shows that hour."""
        before, after = self.layout.utc_offset_hours
        unchanged = self.start + day * DAY + hour * HOUR
        return unchanged if unchanged < self.clock_change else unchanged + (before - after) * HOUR

    def harmless(self, name: str) -> list[Span]:
        return [span for span in self.life if span.name == name]

    def during(self, fault: str, times: Times) -> NDArray[np.bool_]:
        return within([self.faults[fault].span], times)


def within(spans: list[Span], times: Times) -> NDArray[np.bool_]:
    inside = np.zeros(len(times), np.bool_)
    for span in spans:
        inside |= (span.start <= times) & (times < span.end)
    return inside


def write_story(layout: Layout, days: int, rate: float, random: np.random.Generator) -> Story:
    """Where `rate` thins the traffic, short faults last longer, so that they still show."""
    author = _Author(Story(layout, days), random, float(np.clip(1 / rate, 1, 2)))
    author.add_slow_faults()
    author.add_short_faults()
    author.add_life()
    return author.story


class _Author:
    def __init__(self, story: Story, random: np.random.Generator, stretch: float) -> None:
        self.story, self._random, self._stretch = story, random, stretch
        self._free = [(day, hour) for day in range(story.days) for hour in _SLOT_HOURS]
        self._edge = (*story.hosts, story.layout.edge)
        self._front = (*self._edge, *story.layout.services[:2])

    def _day(self, spare_days: int = 0) -> int:
        return int(self._random.integers(UNSCORED_DAYS, self.story.days - spare_days))

    def _slot(self, first_day: int, last_day: int) -> float:
        free = [slot for slot in self._free if first_day <= slot[0] <= last_day]
        self._free.remove(slot := free[self._random.integers(len(free))])
        return self.story.at(slot[0], slot[1] + self._random.uniform(0, 0.9))

    def _short(self) -> tuple[float, float]:
        start = self._slot(UNSCORED_DAYS, self.story.days)
        return start, start + self._random.uniform(25, 55) * MINUTE * self._stretch

    def _add(
        self,
        name: str,
        when: tuple[float, float],
        service: str,
        shows_in: tuple[str, ...] = (),
        where: str = "",
        target: int = 0,
    ) -> None:
        self.story.faults[name] = Fault(Span(name, *when, service, where), (service, *shows_in), target)

    def add_slow_faults(self) -> None:
        story, layout, random = self.story, self.story.layout, self._random
        start = story.at(day := self._day(), random.uniform(7, 8))
        self._free = [slot for slot in self._free if slot not in ((day, 7), (day, 11))]
        self._add("six-hour outage", (start, start + 6 * HOUR), layout.services[1], self._front, target=4)
        start = story.at(self._day(spare_days=4), random.uniform(0, 24))
        self._add("leak", (start, start + 3 * DAY), layout.services[2])
        start = story.at(self._day(spare_days=3), random.uniform(0, 24))
        self._add("rare error grows", (start, start + 1.5 * DAY), "postgresql")
        nights = random.choice(np.arange(UNSCORED_DAYS, story.days), 4, replace=False).tolist()
        for name in "job does not start", "job ends early", "job writes too little":
            job = int(random.integers(len(JOB_HOURS)))
            start = story.at(nights.pop(), JOB_HOURS[job])
            self._add(name, (start, start + 2 * HOUR), layout.jobs[job], target=job)
        start = story.at(nights.pop(), 4)
        self._add("errors at 4 a.m.", (start, start + 40 * MINUTE), layout.services[0], self._front)

    def add_short_faults(self) -> None:
        story, layout, random = self.story, self.story.layout, self._random
        for name in "route fails", "route slows", "route gets no requests":
            route = int(random.integers(len(layout.routes)))
            path = layout.routes[route].split()[1].split("/{")[0].split("?")[0]
            self._add(name, self._short(), layout.services[route >= 3], self._front, f"route={path}", route)
        for name in "host slows", "host stops":
            host = story.hosts[number := int(random.integers(HOSTS))]
            self._add(name, self._short(), host, self._edge, f"instance={host.split('.')[0]}", number)
        tenant = layout.tenants[number := int(random.integers(len(layout.tenants)))]
        self._add("tenant refused", self._short(), layout.edge, self._edge, f"tenant={tenant}", number)
        self._add("database down", self._short(), "postgresql", (*self._front, layout.worker))
        self._add("bad deploy", self._short(), layout.services[0], self._front)
        self._add("worker hangs", self._short(), layout.worker)
        start, end = self._short()
        self._add("at once: mail fails", (start, end), layout.worker)
        syslog = layout.syslog_path.split("/")[-1]
        self._add("at once: disk fails", (start + random.uniform(2, 8) * MINUTE, end), syslog, ("kernel",))

    def add_life(self) -> None:
        story, layout, random = self.story, self.story.layout, self._random

        def add(name: str, start: float, seconds: float, service: str = "") -> None:
            story.life.append(Span(name, start, start + seconds, service, kind="harmless"))

        holiday = random.choice([day for day in range(UNSCORED_DAYS, story.days) if day % 7 < 5])
        add("holiday", story.at(int(holiday), 0), DAY)
        if story.clock_change < story.end:
            add("clocks change", story.clock_change, HOUR)
        add("debug level", self._slot(UNSCORED_DAYS, story.days), 3 * HOUR, layout.services[0])
        for monday in range(0, story.days - 6, 7):
            for service in layout.services[:2]:
                add("deploy", self._slot(monday, monday + 6), 5 * MINUTE, service)
            add("crawler", self._slot(monday, monday + 6), random.uniform(20, 70) * MINUTE)
            add("password guessing", self._slot(monday, monday + 6), random.uniform(10, 120) * MINUTE)
        add("deploy", self._slot(1, UNSCORED_DAYS - 1), 5 * MINUTE, layout.services[2])
        add("deploy", story.faults["leak"].span.end, 5 * MINUTE, layout.services[2])
