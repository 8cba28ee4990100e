"""What each part of the simulated system writes in its log."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from reverie.clients.bench.spans import Span
from reverie.clients.bench.weeks.files import Files, fill
from reverie.clients.bench.weeks.layouts import Layout
from reverie.clients.bench.weeks.story import DAY, HOUR, JOB_HOURS, MINUTE, Story, Times, within, write_story
from reverie.clients.bench.weeks.traffic import CAUSES, CRAWLER, Requests, arrivals, make_requests

_WORDS = ("lamp", "atlas", "kettle", "violin", "garden", "winter", "copper", "harbour", "linen", "meadow")
_AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0",
    "Mozilla/5.0 (iPhone) Safari/604.1",
    "okhttp/4.12",
)
_PROBES = (
    "/wp-login.php",
    "/.env",
    "/old/{word}/{id}.html",
    "/tag/{word}",
    "/{word}.php",
    "/sitemap{id}.xml",
)
_LOGINS = ("root", "admin", "test", "oracle", "ubuntu", "git", "pi", "guest")
_POD_LETTERS = list("bcdfghjklmnpqrstvwxz2456789")
# A release writes one wording of each message, and the next release another.
_WORDINGS = (
    ("loaded record {id} in {ms} ms", "record {id} fetched, took {ms} ms", "read record id={id} took={ms}ms"),
    ("cache miss for key item:{id}", "no cached entry for item:{id}", "item:{id} is not cached, loading"),
    (
        "session {uuid} refreshed",
        "renewed session {uuid}",
        "session renewed id={uuid}",
        "kept session {uuid}",
    ),
)
_ERRORS = {
    "": "upstream request {uuid} timed out after {ms} ms",
    "database down": "could not connect to database at 10.0.3.7:5432: connection refused",
    "bad deploy": "unhandled exception in request {uuid}\nTraceback (most recent call last):\n"
    '  File "/app/views.py", line 88, in handle\n    zone = profile[REGION]\n'
    "KeyError: 'region'",
    "six-hour outage": "provider rejected transaction {uuid}: service unavailable",
}
_DEBUG = ("acquired connection {small} from pool", "query plan cached for statement {id}", "headers parsed")


class Process(NamedTuple):
    """One writer of an application's log."""

    service: str
    path: str
    is_container: bool
    start: float = -np.inf
    end: float = np.inf
    release: int = 0


def simulate(folder: Path, layout: Layout, seed: int, days: int = 28, rate: float = 1.0) -> Story:
    """Writes the logs into the folder. `rate` scales the traffic."""
    random = np.random.default_rng(seed)
    story = write_story(layout, days, rate, random)
    system, requests = _System(story, rate, random), make_requests(story, rate, random)
    system.edge(requests)
    routes = requests["route"]
    system.application(layout.services[0], requests[(routes != CRAWLER) & (routes < 3)])
    system.application(layout.services[1], requests[routes >= 3])
    system.cache()
    system.worker()
    system.database()
    system.jobs()
    system.syslog()
    system.files.write(folder)
    return story


class _System:
    def __init__(self, story: Story, rate: float, random: np.random.Generator) -> None:
        self.files = Files(story)
        self._story, self._layout, self._rate, self._random = story, story.layout, rate, random

    # Times and text

    def _every(self, seconds: float, start: float = -np.inf, end: float = np.inf) -> Times:
        start, end = max(start, self._story.start), min(end, self._story.end)
        times = np.arange(start + self._random.uniform(0, seconds), end - 1, seconds)
        return times + self._random.uniform(0, 0.3, len(times))

    def _scattered(self, seconds: float, span: Span | None = None) -> Times:
        """At random, so many seconds apart on average."""
        start, end = (span.start, span.end) if span else (self._story.start, self._story.end)
        return self._random.uniform(start, end, self._random.poisson((end - start) / seconds))

    def _span(self, fault: str) -> Span:
        return self._story.faults[fault].span

    def _texts(self, template: str, count: int, **given: Any) -> list[str]:
        """Fields that are not given get random values."""
        random = self._random
        made_up: dict[str, Callable[[], Any]] = {
            "id": lambda: random.integers(1000, 99999, count),
            "small": lambda: random.integers(1, 40, count),
            "ms": lambda: random.lognormal(3.5, 0.6, count).astype(int) + 1,
            "word": lambda: random.choice(_WORDS, count),
            "login": lambda: random.choice(_LOGINS, count),
            "uuid": lambda: [
                str(UUID(bytes=each)) for each in np.frombuffer(random.bytes(16 * count), "V16").tolist()
            ],
        }
        return fill(template, count, lambda name: given[name] if name in given else made_up[name]())

    def _say(self, process: Process, when: Any, level: str, template: str, **given: Any) -> None:
        times = np.atleast_1d(np.asarray(when, np.float64))
        messages, line = self._texts(template, len(times), **given), self._layout.app_line
        if not (process.is_container or "{utc}" in line or "{plain}" in line):
            line = "{plain} " + line
        escaped = [each.replace('"', '\\"').replace("\n", "\\n") for each in messages]
        fields = {"level": level, "LEVEL": level.upper(), "service": process.service, "pid": 1}
        lines = self.files.lines(line, times, message=messages, escaped=escaped, **fields)
        if process.is_container:
            heads = self.files.lines("{cri} stderr F " if level == "error" else "{cri} stdout F ", times)
            lines = [head + each.replace("\n", "\n" + head) for head, each in zip(heads, lines, strict=True)]
        self.files.add(process.path, times, lines)

    def _letters(self, count: int) -> str:
        return "".join(self._random.choice(_POD_LETTERS, count))

    def _path(self, template: str, service: str, group: str, day: str = "") -> str:
        return template.format(
            namespace=self._layout.namespace,
            service=service,
            pod=f"{service}-{group}-{self._letters(5)}",
            uid=UUID(bytes=self._random.bytes(16)),
            container=self._random.bytes(32).hex(),
            day=day,
        )

    # The edge

    def edge(self, requests: Requests) -> None:
        layout = self._layout
        methods, paths = np.full(len(requests), "GET", object), np.empty(len(requests), object)
        for number, route in enumerate(layout.routes):
            own, (method, path) = requests["route"] == number, route.split()
            methods[own], paths[own] = method, self._texts(path, int(own.sum()))
        probes = np.flatnonzero(requests["route"] == CRAWLER)
        for number, path in enumerate(_PROBES):
            paths[probes[number :: len(_PROBES)]] = self._texts(path, len(probes[number :: len(_PROBES)]))
        tenants, agents = (
            np.array([*layout.tenants, "-"], object),
            np.array([*_AGENTS, "SiteBot/2.1"], object),
        )
        clients = np.array([f"10.{20 + n % 7}.{n // 250}.{n % 250 + 1}" for n in range(5000)], object)
        for number, host in enumerate(self._story.hosts):
            own = requests[is_own := requests["host"] == number]
            lines = self.files.lines(
                layout.access_line,
                own["time"],
                method=methods[is_own],
                path=paths[is_own],
                status=own["status"],
                seconds=own["seconds"],
                milliseconds=np.ceil(own["seconds"] * 1000).astype(int),
                size=np.where(own["status"] == 200, self._random.lognormal(8, 0.7, len(own)), 153).astype(
                    int
                ),
                tenant=tenants[own["tenant"]],
                client=clients[own["client"]],
                agent=agents[np.where(own["tenant"] == CRAWLER, -1, own["client"] % len(_AGENTS))],
            )
            self.files.add(layout.access_path.format(host=host), own["time"], lines)

    # Pods

    def _pods(self, service: str, scales: bool) -> Iterator[Process]:
        """Two replicas that each deploy replaces in turn. With `scales`, more come for the busy hours."""
        story, random, bad = self._story, self._random, self._span("bad deploy")
        deploys = [span.start for span in story.harmless("deploy") if span.service == service]
        deploys += [bad.start - 1, bad.end] if bad.service == service else []
        extras = [
            (story.at(day, random.uniform(8, 11)), story.at(day, random.uniform(15, 20)))
            for day in range(story.days * scales)
            for _ in range(random.integers(1, 3) if day % 7 < 5 else 0)
        ]
        for release, (start, end) in enumerate(pairwise([story.start - HOUR, *sorted(deploys), story.end])):
            group = self._letters(10)
            lives = [(start - 10 + 40 * replica, end + 40 * replica) for replica in range(2)]
            lives += [(max(start, first), min(end, last)) for first, last in extras]
            for first, last in lives:
                if last - first > MINUTE:
                    path = self._path(self._layout.pod_path, service, group)
                    yield Process(service, path, True, first, last, release)

    def _live(self, pod: Process, leak: Span | None = None) -> None:
        """What a pod writes whatever its work: its start, its heap and its farewell."""
        if pod.start > self._story.start:
            self._say(pod, pod.start - 3, "info", f"starting {pod.service} version 2.{pod.release + 3}.0")
            self._say(pod, pod.start - 2, "warn", "setting pool.size is deprecated, use pool.max")
            self._say(pod, pod.start - 1, "info", "listening on port 8080")
        times = self._every(5 * MINUTE, pod.start, pod.end)
        heap = self._random.uniform(380, 420) - 120 * np.exp((pod.start - times) / (20 * MINUTE))
        heap += self._random.uniform(-35, 35, len(times))
        if leak and pod.start < leak.start:
            heap += 900 * np.clip((times - leak.start) / (leak.end - leak.start), 0, None)
        self._say(pod, times, "info", "gc finished, heap {heap} MB", heap=heap.astype(int))
        self._say(pod, pod.end + 0.5, "info", "received SIGTERM, draining connections")
        self._say(pod, pod.end + 2, "info", "shutdown complete")

    def application(self, service: str, requests: Requests) -> None:
        random, pods = self._random, list(self._pods(service, scales=True))
        requests = requests[(requests["status"] >= 500) | (random.random(len(requests)) < 0.25)]
        times, owners, best = requests["time"], np.zeros(len(requests), int), np.zeros(len(requests))
        for number, pod in enumerate(pods):
            bids = random.random(len(times)) * ((pod.start <= times) & (times < pod.end))
            owners[bids > best], best = number, np.maximum(best, bids)
        debugging = [span for span in self._story.harmless("debug level") if span.service == service]
        for number, pod in enumerate(pods):
            self._live(pod)
            own = requests[owners == number]
            for cause, message in enumerate(_ERRORS[name] for name in CAUSES):
                failed = own["time"][(own["status"] >= 500) & (own["cause"] == cause)]
                self._say(pod, failed, "error", message, ms=random.integers(3000, 3020, len(failed)))
            fine = own["time"][own["status"] < 500]
            kinds = random.choice(len(_WORDINGS) + 1, len(fine), p=(0.6, 0.25, 0.14, 0.01))
            for kind, wordings in enumerate(_WORDINGS):
                self._say(pod, fine[kinds == kind], "info", wordings[pod.release % len(wordings)])
            self._say(pod, fine[kinds == len(_WORDINGS)], "warn", "retrying call to {word} backend")
            for message in _DEBUG:
                self._say(pod, np.repeat(fine[within(debugging, fine)], 3), "debug", message)

    def cache(self) -> None:
        for pod in self._pods(self._layout.services[2], scales=False):
            self._live(pod, self._span("leak"))
            self._say(pod, self._every(10 * MINUTE, pod.start, pod.end), "info", "evicted {small} entries")

    # The back end

    def worker(self) -> None:
        story, name = self._story, self._layout.worker
        worker = Process(name, self._layout.worker_path.format(service=name), False)
        beats, tasks = self._every(2 * MINUTE), arrivals(story, self._rate / MINUTE, self._random)
        beats, tasks = (times[~story.during("worker hangs", times)] for times in (beats, tasks))
        self._say(worker, beats, "info", "heartbeat, queue depth {n}", n=self._random.poisson(3, len(beats)))
        self._say(worker, tasks, "info", "task {id} started", id=(ids := np.arange(len(tasks)) + 10_000))
        failures = (
            (story.during("database down", tasks), _ERRORS["database down"]),
            (story.during("at once: mail fails", tasks), "task {id} failed: certificate has expired"),
            (self._random.random(len(tasks)) < 0.004, "task {id} failed: mailbox unavailable, will retry"),
        )
        done, took = np.ones(len(tasks), np.bool_), self._random.lognormal(-0.7, 0.5, len(tasks))
        for failed, message in failures:
            self._say(worker, tasks[failed & done] + 0.1, "error", message, id=ids[failed & done])
            done &= ~failed
        ended = (tasks + took)[done]
        self._say(worker, ended, "info", "task {id} done in {took:.2f}s", id=ids[done], took=took[done])

    def database(self) -> None:
        story, layout, random, down = self._story, self._layout, self._random, self._span("database down")

        def say(when: Any, level: str, template: str, **given: Any) -> None:
            times = np.atleast_1d(np.asarray(when, np.float64))
            times = times[~story.during("database down", times)]
            messages, pids = (
                self._texts(template, len(times), **given),
                random.integers(900, 32000, len(times)),
            )
            lines = self.files.lines(layout.database_line, times, LEVEL=level, message=messages, pid=pids)
            self.files.add(layout.database_path, times, lines)

        say(checkpoints := self._every(5 * MINUTE), "LOG", "checkpoint starting: time")
        say(checkpoints + 27, "LOG", "checkpoint complete: wrote {ms} buffers; {small} WAL files recycled")
        say(self._scattered(20 * MINUTE), "LOG", "automatic vacuum of table app.{word}: index scans: 1")
        slow = arrivals(story, 1 / (15 * MINUTE), random)
        say(slow, "LOG", "duration: 10{small:02}.{ms} ms  statement: SELECT * FROM items WHERE id = {id}")
        say(self._scattered(2 * HOUR), "ERROR", 'duplicate key value violates unique constraint "items_pkey"')
        # The rare error grows from three a day to one a minute, doubling every four hours.
        growth = self._span("rare error grows")
        more = self._scattered(MINUTE, growth)
        more = more[random.random(len(more)) < 2 ** ((more - growth.end) / (4 * HOUR))]
        say(np.concatenate([self._scattered(8 * HOUR), more]), "ERROR", "deadlock detected")
        say(down.end, "LOG", "database system was interrupted; automatic recovery in progress")
        say(down.end + 2, "LOG", "database system is ready to accept connections")

    def jobs(self) -> None:
        story, layout, random = self._story, self._layout, self._random
        for day, (number, name) in (
            (day, job) for day in range(story.days) for job in enumerate(layout.jobs)
        ):
            due = story.at(day, JOB_HOURS[number])
            troubles = {each.span.name for each in story.faults.values() if each.span.start == due}
            if "job does not start" in troubles:
                continue
            date = self.files.stamps("local", np.array([due]))[0][:10]
            path = self._path(layout.job_path, name, str(int(due // MINUTE)), date)
            job = Process(name, path, layout.job_path == layout.pod_path)
            steps = due + random.uniform(1, 20) + np.cumsum(random.uniform(30, 90, 14 + 6 * number))
            rows = (200_000 + 900 * day) * (1 + 2 * number) * random.lognormal(0, 0.05)
            rows *= 0.02 if "job writes too little" in troubles else 1
            self._say(job, due + random.uniform(0, 5), "info", f"{name} started")
            parts = steps[: len(steps) // 3] if "job ends early" in troubles else steps
            self._say(
                job, parts, "info", "part {n} of {all} written", n=np.arange(len(parts)) + 1, all=len(steps)
            )
            if len(parts) == len(steps):
                self._say(job, steps[-1] + 2, "info", f"{name} finished, wrote {rows:.0f} rows")

    def syslog(self) -> None:
        story, layout = self._story, self._layout

        def say(times: Times, template: str) -> None:
            messages = self._texts(template, len(times))
            lines = self.files.lines(layout.syslog_line, times, machine="core1", message=messages)
            self.files.add(layout.syslog_path, times, lines)

        hours = np.arange(story.start + 17 * MINUTE, story.end, HOUR)
        say(hours, "CRON[{id}]: (root) CMD (cd / && run-parts --report /etc/cron.hourly)")
        say(collections := self._every(10 * MINUTE), "systemd[1]: Starting sysstat-collect.service...")
        say(collections + 1, "systemd[1]: Finished sysstat-collect.service.")
        say(self._every(DAY), "systemd[1]: logrotate.service: Deactivated successfully.")
        say(self._scattered(9 * HOUR), "chronyd[611]: Selected source 10.0.0.{small}")
        logins = arrivals(story, 1 / (4 * HOUR), self._random)
        say(logins, "sshd[{id}]: Accepted publickey for deploy from 10.0.1.{small} port {id} ssh2")
        guesses = [self._scattered(3, span) for span in story.harmless("password guessing")]
        guessed = np.concatenate([self._scattered(HOUR), *guesses])
        say(
            guessed,
            "sshd[{id}]: Failed password for invalid user {login} from 203.0.113.{small} port {id} ssh2",
        )
        say(guessed + 1, "sshd[{id}]: Connection closed by 203.0.113.{small} port {id} [preauth]")
        errors = self._scattered(20, self._span("at once: disk fails"))
        say(errors, "kernel: I/O error, dev sdb, sector {id} op 0x1:(WRITE) flags 0x800")
