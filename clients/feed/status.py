"""What a feed says while it runs: its progress, its messages, and whether alerts are on yet."""

import sys
from typing import TYPE_CHECKING

from reverie.clients.terminal import note
from reverie.substrate import AnySubstrate, Stats
from reverie.substrate.alerts.odd.signals import WARM_UP_KEYS, WARM_UP_TOKENS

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
