"""The web application. Pages are made here; a script keeps them up to date."""

import math
from functools import partial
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
from reverie.clients.sinks.display import time_text
from reverie.clients.terminal import printable
from reverie.clients.ui.access import SubstrateAccess
from reverie.clients.ui.guard import POLICY, SIGN_IN_SCRIPT, Guard, Secrets
from reverie.clients.ui.incidents import alert_chart, lasted_seconds
from reverie.clients.ui.search import MAX_QUERY_CHARACTERS
from reverie.clients.ui.services import SPANS
from reverie.clients.ui.views import PAGES, Values, Views, whole_number
from reverie.clients.web.history import history_chart, sparkline
from reverie.clients.web.page import TEMPLATES
from reverie.substrate import END
from reverie.substrate.alerts.phrases import duration, per_time
from reverie.substrate.errors import InvalidInput, NotFound, ReverieError

HOST = "127.0.0.1"

_HELPERS = {
    "END": END,
    "MAX_QUERY_CHARACTERS": MAX_QUERY_CHARACTERS,
    "SPANS": SPANS,
    "alert_chart": alert_chart,
    "counted": counted,
    "duration": duration,
    "history_chart": history_chart,
    "known": math.isfinite,
    "lasted_seconds": lasted_seconds,
    "median_time": forecasts.median_time,
    "time_text": time_text,
    "per_time": per_time,
    "place": display.place,
    "policy": POLICY,
    "printable": printable,
    "shown": display.shown,
    "sparkline": sparkline,
    "status": forecasts.status,
}


def make_app(location: Location, known: Secrets) -> Starlette:
    access = SubstrateAccess(location)
    views = Views(access)

    def show(page: str, request: Request) -> Response:
        name, query = request.query_params.get("name", ""), request.query_params
        return _page(request, page, views.heading(name) | getattr(views, page)(name, query))

    def change(verb: str, request: Request) -> Response:
        name, number = request.query_params.get("name", ""), whole_number(request.query_params, "id")
        with access.changing(name) as substrate:
            getattr(substrate, verb)(number)
        return RedirectResponse(f"incident?{urlencode({'name': name, 'id': number})}", 303)

    routes = [
        Route("/", lambda request: _page(request, "substrates", views.substrates())),
        *(Route(f"/{page}", partial(show, page)) for page in PAGES),
        Route("/accept", partial(change, "accept_incident"), methods=["POST"]),
        Route("/undo", partial(change, "undo_accept"), methods=["POST"]),
        Route("/live.js", _script),
    ]
    return Starlette(
        routes=[Route(SIGN_IN_SCRIPT, _script), Mount(known.path, routes=routes)],
        # Another name for this address would be a site that has pointed its own name here.
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]),
            Middleware(Guard, known, PAGES),
        ],
        exception_handlers={ReverieError: _problem, OSError: _problem},
    )


def _script(request: Request) -> Response:
    return FileResponse(Path(__file__).with_name(Path(request.url.path).name))


def _problem(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, InvalidInput) else 503
    return _page(request, "problem", {"problem": str(error), "passing": status == 503}, status)


def _page(request: Request, page: str, values: Values, status: int = 200) -> Response:
    name = request.query_params.get("name", "")

    def link(target: str, **query: object) -> str:
        return f"{target}?{urlencode({'name': name, **query})}"

    def here(**changes: object) -> str:
        return f"{page}?{urlencode({**request.query_params, **changes})}"

    html = TEMPLATES.get_template(f"ui/{page}.html.jinja").render(
        _HELPERS | {"stats": None, "stopped": None, "method": request.method} | values,
        page=page,
        name=name,
        link=link,
        here=here,
    )
    return HTMLResponse(html.encode(errors="replace"), status)
