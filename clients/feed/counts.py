"""What a feed has seen, for its progress bar and its summary."""

import time
from dataclasses import dataclass, field

import numpy as np

from reverie.clients.blocks import counted, named_keys
from reverie.clients.sinks.display import VERDICTS
from reverie.substrate import Events, Scores
from reverie.substrate.alerts.tail import News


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
