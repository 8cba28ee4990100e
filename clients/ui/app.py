"""The web application. Pages are made here; the only script fetches them again."""

import math
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route

from reverie.clients.blocks import counted
from reverie.clients.location import Location
from reverie.clients.sinks import display, forecasts
from reverie.clients.sinks.report.figures import series_chart
from reverie.clients.sinks.report.incidents import without_folders
from reverie.clients.sinks.times import moment
from reverie.clients.terminal import printable
from reverie.clients.ui.access import SubstrateAccess
from reverie.clients.ui.guard import POLICY, Guard, Secrets
from reverie.clients.ui.views import Query, Values, Views, whole_number
from reverie.clients.web.page import TEMPLATES
from reverie.substrate import END
from reverie.substrate.alerts.phrases import duration, per_time
from reverie.substrate.errors import InvalidInput, NotFound, ReverieError

HOST = "127.0.0.1"

_HELPERS = {
    "END": END,
    "counted": counted,
    "duration": duration,
    "known": math.isfinite,
    "moment": moment,
    "per_time": per_time,
    "place": display.place,
    "policy": POLICY,
    "printable": printable,
    "series_chart": series_chart,
    "shown": display.shown,
    "status": forecasts.status,
    "waited_seconds": forecasts.waited_seconds,
    "without_folders": without_folders,
}


def make_app(location: Location, known: Secrets) -> Starlette:
    access = SubstrateAccess(location)
    views = Views(access)

    def accept(request: Request) -> Response:
        query = request.query_params
        access.accept_incident(query.get("name", ""), whole_number(query, "id"))
        return RedirectResponse(f"incident?{urlencode(query)}", 303)

    pages = views.overview, views.incident, views.templates, views.keys, views.key, views.dreams
    routes = [
        Route("/", _endpoint(views.substrates)),
        *(Route(f"/{view.__name__}", _endpoint(view)) for view in pages),
        Route("/accept", accept, methods=["POST"]),
        Route("/live.js", lambda _: FileResponse(Path(__file__).with_name("live.js"))),
    ]
    return Starlette(
        routes=[Mount(known.path, routes=routes)],
        # Another name for this address would be a site that has pointed its own name here.
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]),
            Middleware(Guard, known),
        ],
        exception_handlers={ReverieError: _problem, OSError: _problem},
    )


def _endpoint(view: Callable[[str, Query], Values]) -> Callable[[Request], Response]:
    def endpoint(request: Request) -> Response:
        return _page(request, view.__name__, view(request.query_params.get("name", ""), request.query_params))

    return endpoint


def _problem(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, InvalidInput) else 503
    return _page(request, "problem", {"problem": str(error), "passing": status == 503}, status)


def _page(request: Request, page: str, values: Values, status: int = 200) -> Response:
    name = request.query_params.get("name", "")

    def link(target: str, **query: object) -> str:
        return f"{target}?{urlencode({'name': name, **query})}"

    html = TEMPLATES.get_template(f"ui/{page}.html.jinja").render(
        _HELPERS | values, page=page, name=name, link=link
    )
    return HTMLResponse(html.encode(errors="replace"), status)
