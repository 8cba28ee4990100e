"""Follows a substrate's alerts: each is given once, and a reset is noticed."""

from reverie.substrate.interface import AnySubstrate
from reverie.substrate.results import Alert


class AlertTail:
    def __init__(self, after: int = 0) -> None:
        self.after = after  # the last id that was given

    def news(self, substrate: AnySubstrate) -> list[Alert]:
        latest = substrate.stats().last_alert_id
        if latest < self.after:  # that id was given out before a reset, so every stored alert is news
            self.after = 0
        alerts = substrate.alerts(self.after) if latest > self.after else []
        self.after = alerts[-1].id if alerts else self.after
        return alerts
