"""Tells the user when alerts are not yet on."""

from reverie.clients.feed.target import Target
from reverie.substrate.alerts.signals import WARM_UP_KEYS, WARM_UP_TOKENS


class WarmUp:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.waiting: str | None = None  # the message last given; "" once alerts are on

    def state(self, keyed: bool) -> str:
        stats = self._target.substrate.stats()
        if not stats.token_alerts_ready:
            return f"Warming up: surprises cannot alert until it has learned {WARM_UP_TOKENS:,} tokens."
        if keyed and not stats.key_alerts_ready:
            return (
                f"Warming up: single events can alert, but whole keys cannot until {WARM_UP_KEYS} have ended."
            )
        return ""

    def news(self, keyed: bool) -> str | None:
        """A message, if the state has changed."""
        if self.waiting == "":
            return None
        before, self.waiting = self.waiting, self.state(keyed)
        if self.waiting == before:
            return None
        return self.waiting or ("Warm-up is over: alerts are on." if before else "Alerts are on.")
