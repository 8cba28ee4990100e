"""What each page shows. A view takes a request's query, and gives the values of the template of its name."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from reverie.clients.location import stored_forms
from reverie.clients.ui import keys, trends
from reverie.clients.ui.access import SubstrateAccess
from reverie.substrate.errors import InvalidInput, NotFound

MAX_ROWS = 100  # of incidents or templates in a page
MAX_KEY_ALERTS = 25
_TOP_K = 3

Query = Mapping[str, str]
Values = dict[str, Any]


def whole_number(query: Query, name: str) -> int:
    text = query.get(name, "0")
    if not (text.isascii() and text.isdecimal() and len(text) < 19):  # so that it fits 64 bits
        raise InvalidInput(f"{name} must be a whole number")
    return int(text)


class Views:
    def __init__(self, access: SubstrateAccess) -> None:
        self._access = access
        self._trends: dict[str, trends.Trend] = defaultdict(trends.Trend)

    def substrates(self, name: str, query: Query) -> Values:
        return {"listed": self._access.listed()}

    def overview(self, name: str, query: Query) -> Values:
        with self._access.reading(name) as substrate:
            stats, incidents = substrate.stats(), substrate.incidents()
        if live := self._access.is_live(name):
            self._trends[name].add(stats)
        charts = (
            self._trends[name].charts() if live else trends.recent_charts(self._access.copy(name).substrate)
        )
        incidents.sort(key=lambda each: (each.open, each.id), reverse=True)
        charts |= trends.incident_charts(incidents, stats.time)
        return {"stats": stats, "live": live, "charts": charts} | _page_of(incidents, query)

    def incident(self, name: str, query: Query) -> Values:
        number = whole_number(query, "id")
        with self._access.reading(name) as substrate:
            found = [each for each in substrate.incidents(max(number - 1, 0)) if each.id == number]
            if not found:
                raise NotFound(f"the log has no incident {number}")
            alerts = substrate.alerts(min(found[0].alerts, default=1) - 1)
        return {"incident": found[0], "alerts": [each for each in alerts if each.id in found[0].alerts]}

    def templates(self, name: str, query: Query) -> Values:
        found = known = self._access.templates(name)
        for word in query.get("search", "").casefold().split():
            found = [row for row in found if word in row[0]]
        return {"known": len(known), "search": query.get("search", "")} | _page_of(found, query)

    def keys(self, name: str, query: Query) -> Values:
        waiting = self._access.open_keys(name)
        with self._access.reading(name) as substrate:
            alerts = [each for each in substrate.alerts() if each.kind == "key"][-MAX_KEY_ALERTS:]
        odd = (
            keys.oddest_open_keys(self._access.copy(name).substrate, self._tokens(name))
            if waiting.total
            else []
        )
        return {"open": waiting, "odd": odd, "alerts": alerts[::-1]}

    def key(self, name: str, query: Query) -> Values:
        """All from one copy, so that its steps and its forecast agree."""
        state = self._access.copy(name)
        substrate, forms = state.substrate, stored_forms(query.get("key", ""), state.tokeniser)
        forecast = min(substrate.forecasts(forms, _TOP_K), key=lambda each: each.fresh)
        return {
            "forecast": forecast,
            "now": substrate.stats().time,
            "described": keys.open_key(substrate, self._tokens(name), forecast.key),
            "evidence": substrate.predict(None, forecast.key, _TOP_K, explain=True).evidence,
            "alerts": [each for each in substrate.alerts() if each.key in forms][-MAX_KEY_ALERTS:],
        }

    def dreams(self, name: str, query: Query) -> Values:
        with self._access.reading(name) as substrate:
            return {"stats": substrate.stats()}

    def _tokens(self, name: str) -> list[str]:
        return [each.token for _, each in self._access.templates(name)]


def _page_of(rows: list[Any], query: Query) -> Values:
    first = whole_number(query, "first")
    return {"rows": rows[first : first + MAX_ROWS], "first": first, "total": len(rows), "page_rows": MAX_ROWS}
