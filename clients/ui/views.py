"""What each page shows. A view takes a request's query, and gives the values of the template of its name."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from reverie.clients.location import stored_forms
from reverie.clients.sinks.forecasts import risks_of
from reverie.clients.ui import incidents, keys, services, trends
from reverie.clients.ui.access import SubstrateAccess
from reverie.clients.ui.feeds import FeedWatch
from reverie.clients.ui.search import find_templates
from reverie.substrate.alerts.phrases import short_names
from reverie.substrate.errors import InvalidInput, NotFound, ReverieError
from reverie.substrate.results import SEVERITIES, LearnedToken

PAGES = ("overview", "incident", "confirm", "service", "templates", "keys", "key", "dreams")
TEMPLATE_ROWS = 100
_TOP_K = 3
_ORDERS: dict[str, Callable[[LearnedToken], float | None]] = {
    "count": lambda each: each.count,
    "rate": lambda each: each.rate_per_second,
    "first": lambda each: each.first_time,
    "last": lambda each: each.last_time,
}

Values = dict[str, Any]
Query = Mapping[str, str]
PAGE_ROWS = 25


class Views:
    def __init__(self, access: SubstrateAccess) -> None:
        self._access, self._feeds = access, FeedWatch(access)
        self._trends: dict[str, trends.Trend] = defaultdict(trends.Trend)

    def heading(self, name: str) -> Values:
        """What every page of a substrate has."""
        with self._access.reading(name) as substrate:
            stats = substrate.stats()
            going_on = [each for each in substrate.incidents() if each.open] if stats.open_incidents else []
        worst = max((each.severity for each in going_on), key=SEVERITIES.index, default="info")
        return {"stats": stats, "worst": worst, "stopped": self._feeds.stopped(name, stats)}

    def substrates(self) -> Values:
        listed, headings = self._access.listed(), {}
        for each in listed:
            with suppress(ReverieError):  # its own page will say what is wrong
                if each.is_running:
                    headings[each.name] = self.heading(each.name)
        return {"listed": listed, "headings": headings}

    def overview(self, name: str, query: Query) -> Values:
        with self._access.reading(name) as substrate:
            stats, listed = substrate.stats(), incidents.newest_first(substrate.incidents())
        if self._access.is_live(name):
            self._trends[name].add(stats)
            charts = self._trends[name].charts()
        else:
            charts = trends.recent_charts(self._access.copy(name).substrate)
        span, is_harm_only = one_of(services.SPANS, query, "span"), bool(query.get("harm"))
        found = self._access.services(name, services.SPANS[span])
        shown = paged(services.troubled_first(found, listed), query, "services")
        earlier = [each for each in listed if not (each.open or (is_harm_only and each.severity == "info"))]
        return {
            "stats": stats,
            "open": paged([each for each in listed if each.open], query, "open"),
            "span": span,
            "services": shown._replace(rows=[services.service_row(each, listed) for each in shown.rows]),
            "names": short_names(each.name for each in found),
            "shared": services.shared_time(found, services.SPANS[span], stats.time or 0.0),
            "earlier": paged(earlier, query, "earlier"),
            "is_harm_only": is_harm_only,
            "charts": charts,
        }

    def incident(self, name: str, query: Query) -> Values:
        number = whole_number(query, "id")
        with self._access.reading(name) as substrate:
            listed = substrate.incidents()
            if not (incident := next((each for each in listed if each.id == number), None)):
                raise NotFound(f"the log has no incident {number}")
            alerts = substrate.alerts(min(incident.alerts, default=1) - 1)
        alerts = incidents.in_order([each for each in alerts if each.incident == number])
        files = [*(each.source for each in incident.lines), *(each.source for each in alerts)]
        return {
            "incident": incident,
            "alerts": alerts,
            "lead": next((each for each in alerts if each.history and each.reason in incident.summary), None),
            "listed_alerts": paged(alerts, query, "alerts"),
            "lines": sorted(
                (each for each in incident.lines if each.text), key=lambda each: each.time or 0.0
            ),
            "changes": incidents.changes_before(incident, alerts, listed),
            "beside": incidents.harm_beside(incident, listed),
            "names": short_names([*incident.suspects, *(each.service for each in alerts)]),
            "files": short_names(files),
        }

    confirm = incident

    def service(self, name: str, query: Query) -> Values:
        wanted, span = query.get("service", ""), one_of(services.SPANS, query, "span")
        with self._access.reading(name) as substrate:
            own = incidents.newest_first(
                [one for one in substrate.incidents() if services.involves(one, wanted)]
            )
        found = [each for each in self._access.services(name, services.SPANS[span]) if each.name == wanted]
        if not (found or own):
            raise NotFound(f"there is no service {wanted!r}")
        return {
            "service": wanted,
            "row": services.service_row(found[0], own) if found else None,
            "span": span,
            "incidents": paged(own, query, "incidents"),
        }

    def templates(self, name: str, query: Query) -> Values:
        (known, tokeniser), search = self._access.vocabulary(name), query.get("search", "")
        found, order = find_templates(known, search, tokeniser), one_of(_ORDERS, query, "order")
        rows = found.templates
        if not found.is_near:
            rows = sorted(rows, key=lambda each: _ORDERS[order](each) or 0.0, reverse=True)
        return {
            "vocabulary": len(known),
            "search": search,
            "order": order,
            "found": found,
            "templates": paged(rows, query, "first", TEMPLATE_ROWS),
        }

    def keys(self, name: str, query: Query) -> Values:
        with self._access.reading(name) as substrate:
            alerts = [each for each in reversed(substrate.alerts()) if each.kind == "key"]
            values = {"ended": paged(alerts, query, "ended"), "open": None}
            if not substrate.stats().open_keys:
                return values
        found = self._access.open_keys(name)
        for title in "at_risk", "missed", "overdue", "latest":
            part = paged(getattr(found, title), query, title)
            values[title] = part._replace(rows=risks_of(found.substrate, part.rows, top_k=1))
        odd = paged(found.odd.tolist(), query, "odd")
        places = found.odd[odd.first : odd.first + odd.size]
        described = keys.describe_keys(found.substrate, self._tokens(name), places)
        return values | {"open": found, "odd": odd._replace(rows=described)}

    def key(self, name: str, query: Query) -> Values:
        """All from one copy, so that its steps and its forecast agree."""
        state = self._access.copy(name)
        substrate, forms = state.substrate, stored_forms(query.get("key", ""), state.tokeniser)
        risk = min(risks_of(substrate, forms, top_k=_TOP_K), key=lambda each: each.forecast.fresh)
        return {
            "risk": risk,
            "forecast": risk.forecast,
            "described": keys.open_key(substrate, self._tokens(name), risk.forecast.key),
            "evidence": substrate.predict(None, risk.forecast.key, _TOP_K, explain=True).evidence,
            "alerts": paged(
                [each for each in reversed(substrate.alerts()) if each.key and each.key in forms],
                query,
                "alerts",
            ),
        }

    def dreams(self, name: str, query: Query) -> Values:
        return {}

    def _tokens(self, name: str) -> list[str]:
        return [each.token for each in self._access.vocabulary(name).templates]


class Paged(NamedTuple):
    """One part of a long list, whose place is kept in a parameter of the query."""

    rows: Sequence[Any]
    parameter: str
    first: int
    total: int
    size: int


def paged(rows: Sequence[Any], query: Query, parameter: str, size: int = PAGE_ROWS) -> Paged:
    """A list that has shrunk below the place shows its last part."""
    first = min(whole_number(query, parameter), max(len(rows) - 1, 0) // size * size)
    return Paged(rows[first : first + size], parameter, first, len(rows), size)


def whole_number(query: Query, name: str) -> int:
    text = query.get(name, "0")
    if not (text.isascii() and text.isdecimal() and len(text) < 19):  # so that it fits 64 bits
        raise InvalidInput(f"{name} must be a whole number")
    return int(text)


def one_of(choices: Mapping[str, Any], query: Query, name: str) -> str:
    """The first, unless the query says."""
    if (chosen := query.get(name) or next(iter(choices))) not in choices:
        raise InvalidInput(f"{name} must be one of {', '.join(choices)}")
    return chosen
