"""The dream that replays each service's history, and lists its cycle, its jobs and its beats."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from reverie.substrate.alerts import cycles
from reverie.substrate.alerts.detectors.jobs import is_job
from reverie.substrate.alerts.entries import Signature
from reverie.substrate.alerts.phrases import duration, time_of_day
from reverie.substrate.alerts.series import tables
from reverie.substrate.alerts.series.state import DAY, HOUR, TOKEN
from reverie.substrate.alerts.series.timers import REGULAR_BEATS
from reverie.substrate.alerts.series.view import Series, Watched
from reverie.substrate.compiled import Array
from reverie.substrate.results import Slot

_STALE_SECONDS, _STALE_SHARE = 6 * HOUR, 0.25  # a service is looked at again when it has grown by the larger
_MAX_LISTED = 5  # beats or jobs of one service
_FOUND = TypeAdapter(dict[Signature, list[Signature]])


class Rhythms:
    """Detectors read the history themselves, so no page waits for an idle gap. This is for people to see."""

    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._found: dict[int, list[int]] = {}  # by a service's seed: the keys of its series that have one

    def _stale(self) -> Array:
        services = tables.services_of(self._watched.state)
        wait = np.clip(_STALE_SHARE * services["dreamt"], 60.0, _STALE_SECONDS * 4)
        return np.flatnonzero(services["timed"] & (services["clock"] >= services["dreamt"] + wait))

    @property
    def rested(self) -> bool:
        return self._watched.head["last"] < 0 or not len(self._stale())

    def excite(self, ticks: int) -> int:
        """A tick looks at one service."""
        numbers = self._stale()[:ticks] if self._watched.head["last"] >= 0 else ()
        for service in (self._watched.state.services[number] for number in numbers):
            whole = Series(self._watched, int(service["whole"]))
            service["dreamt"], service["cycle_days"] = service["clock"], cycles.length_in_days(whole)
            rows = whole.relatives([TOKEN])
            rows = rows[(whole.column("job_due", rows) > 0) | (whole.column("beats", rows) >= REGULAR_BEATS)]
            chosen = [whole] if is_job(whole) or service["cycle_days"] else []
            chosen += [] if is_job(whole) else map(whole.at, rows[:_MAX_LISTED])
            self._found[int(service["seed"])] = [series.key for series in chosen]
        if len(numbers):
            seeds = set(tables.services_of(self._watched.state)["seed"].tolist())
            self._found = {seed: keys for seed, keys in self._found.items() if keys and seed in seeds}
        return len(numbers)

    def slots(self) -> Iterator[Slot]:
        for key in (key for _, keys in sorted(self._found.items()) for key in keys):
            if series := self._watched.series(key):
                name, title = series.token or series.service_text, series.title(series.token)
                if is_job(series):
                    detail = (
                        f"comes each day at about {time_of_day(series.time_at(series.own['run_times'][0]))}"
                    )
                    yield Slot("job", name, 0.0, f"it {detail}", rule=f"{title} {detail}")
                elif series.subject != TOKEN and (days := series.service["cycle_days"]):
                    detail = f"has a {'weekly' if days > 1 else 'daily'} cycle"
                    yield Slot("cycle", name, 0.0, f"its traffic {detail}", rule=f"{title} {detail}")
                elif series["beats"] >= REGULAR_BEATS and series["period"] < DAY / 2:
                    detail = f"comes every {duration(series['period'])}"
                    yield Slot(
                        "period", name, 0.0, f"it {detail} in {series.service_text}", rule=f"{title} {detail}"
                    )

    def dump(self) -> dict[str, Any]:
        return {str(seed): keys for seed, keys in self._found.items()}

    def load(self, stored: Any) -> None:
        self._found = _FOUND.validate_python(stored)
