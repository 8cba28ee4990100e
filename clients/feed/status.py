"""What a feed says: its progress, its messages, whether alerts are on yet, and the counts for its summary."""

import sys
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from reverie.clients.blocks import counted, named_keys
from reverie.clients.sinks.display import VERDICTS
from reverie.clients.terminal import note
from reverie.substrate import AnySubstrate, Events, Scores, Stats
from reverie.substrate.alerts.odd.signals import WARM_UP_KEYS, WARM_UP_TOKENS
from reverie.substrate.alerts.tail import News

if TYPE_CHECKING:
    from rich.progress import Progress


def warm_up_state(stats: Stats, keyed: bool) -> str:
    """Empty once it is over."""
    if not stats.token_alerts_ready:
        return f"Warming up: surprises cannot alert until it has learned {WARM_UP_TOKENS:,} tokens."
    if keyed and not stats.key_alerts_ready:
        return f"Warming up: single events can alert, but whole keys cannot until {WARM_UP_KEYS} have ended."
    return ""


class WarmUp:
    def __init__(self) -> None:
        self.waiting: str | None = None  # the message last given; "" once alerts are on

    def news(self, substrate: AnySubstrate, keyed: bool) -> str | None:
        """A message, if the state has changed."""
        if self.waiting == "":
            return None
        before, self.waiting = self.waiting, warm_up_state(substrate.stats(), keyed)
        if self.waiting == before:
            return None
        return self.waiting or ("Warm-up is over: alerts are on." if before else "Alerts are on.")


class Status:
    """A bar on standard error, if that is a terminal and `wanted`."""

    def __init__(self, wanted: bool) -> None:
        self._bar = _progress_bar() if wanted and sys.stderr.isatty() else None
        self._name: str | None = None

    def update(self, name: str, fraction: float | None, text: str) -> None:
        if not self._bar:
            return
        if name != self._name:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._bar.add_task(name, total=None, text=text)
            self._name = name
            self._bar.start()
        total = None if fraction is None else 1
        self._bar.update(self._bar.task_ids[0], total=total, completed=fraction, text=text)

    def say(self, message: str) -> None:
        self.clear()
        note(message)

    def clear(self) -> None:
        """Take the bar away, so that something else can be printed. The next update brings it back."""
        if self._bar and self._name is not None:
            self._bar.stop()
            self._name = None


def _progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TextColumn("{task.fields[text]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        refresh_per_second=4,
    )


@dataclass
class FeedCounts:
    tokens: int = 0
    ends: int = 0
    hits: int = 0
    novel: int = 0
    alerts: int = 0
    keyed: bool = False
    keys_begun: int = 0
    keys_left_open: int | None = None  # known if another process may have ended the rest
    attributes: set[str] = field(default_factory=set)
    incidents: dict[int, bool] = field(default_factory=dict)  # by id: whether it is open
    bits: float = 0.0
    started: float = field(default_factory=time.monotonic)

    def add(self, events: Events, scores: Scores) -> None:
        self.tokens += len(scores)
        self.ends += int(np.count_nonzero(events.tokens.ends))
        if events.keys is not None:
            named = named_keys(events)
            self.keyed |= bool(named.any())
            self.keys_begun += int(np.count_nonzero(named & scores.fresh & ~events.tokens.ends))
        self.attributes.update(events.attributes)
        self.hits += int(np.count_nonzero(scores.hit))
        self.novel += int(np.count_nonzero(scores.novel))
        self.alerts += int(np.count_nonzero(scores.alert))
        self.bits += float(np.nansum(scores.surprise, dtype=np.float64))

    def add_news(self, news: News, events: Events | None = None) -> None:
        """The verdicts on `events` have been counted from their scores. A server may also end other keys."""
        ended = set(events.keys[events.tokens.ends]) if events and events.keys and news.raised else set()
        for alert in news.raised:
            is_scored = alert.key in ended if alert.kind == "key" else alert.kind in VERDICTS
            self.alerts += not (events and is_scored)
        self.incidents.update((incident.id, incident.open) for incident in news.incidents)

    def brief(self) -> str:
        mean = f"{self.bits / self.tokens:.2f} bits each, " if self.tokens else ""
        return f"{counted(self.tokens, 'token')}, {mean}{counted(self.alerts, 'alert')}"

    def summary(self, dream_ticks: int, dropped_keys: int) -> list[tuple[str, str]]:
        events = self.tokens - self.ends
        rows = [("Events", f"{events:,} in {time.monotonic() - self.started:.1f} s")]
        gone = 0 if self.keys_left_open is None else self.keys_begun - self.keys_left_open - dropped_keys
        if ended := max(self.ends, gone):
            rows.append(("Keys", f"{ended:,} ended"))
        if self.tokens:
            rows += [
                ("Predicted", f"{self.hits / self.tokens:.1%} of {counted(self.tokens, 'token')}"),
                ("Surprise", f"{self.bits / self.tokens:.3f} bits a token"),
                ("New", f"{counted(self.novel, 'token')} never seen before"),
                ("Dreams", counted(dream_ticks, "tick")),
            ]
        still_open = f", of which {count:,} still open" if (count := sum(self.incidents.values())) else ""
        return [*rows, ("Alerts", f"{self.alerts:,}"), ("Incidents", f"{len(self.incidents):,}{still_open}")]
