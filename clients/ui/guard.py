"""Lets in only those who have shown the access token, and only from the page itself."""

import secrets
from urllib.parse import parse_qs

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from reverie.clients.web.page import TEMPLATES
from reverie.protos.access import is_secret

COOKIE = "reverie"
MAX_FORM_BYTES = 4096
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; form-action 'self'"
)
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none at all, a form would send no Origin either
    "X-Content-Type-Options": "nosniff",
}


class Secrets:
    """All but the token last for one run, so that a browser's history and cookies never hold the token."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.link, self.session = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        # A browser sends a cookie to every port of its host, but only within the cookie's path.
        self.path = f"/{secrets.token_urlsafe(9)}"


class Guard(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, known: Secrets) -> None:
        super().__init__(app)
        self._known = known

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        if _is_cross_site(request):
            response: Response = PlainTextResponse("Requests from other sites are refused.", 403)
        elif request.url.path == "/":
            response = await self._sign_in(request)
        elif self._has_token(request) or is_secret(request.cookies.get(COOKIE, ""), self._known.session):
            response = await call_next(request)
        else:
            response = _sign_in_page(refused=False)
        response.headers.update(_HEADERS)
        return response

    def _has_token(self, request: Request) -> bool:
        return is_secret(request.headers.get("authorization", ""), f"Bearer {self._known.token}")

    async def _sign_in(self, request: Request) -> Response:
        form = b""
        async for chunk in request.stream():
            if len(form := form + chunk) > MAX_FORM_BYTES:
                return PlainTextResponse("The form is too long.", 413)
        typed = parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()
        link, known = request.query_params.get("link", ""), self._known
        if not (is_secret(link, known.link) or is_secret(typed, known.token) or self._has_token(request)):
            return _sign_in_page(refused=bool(link or typed))
        response = RedirectResponse(f"{known.path}/", 303)
        response.set_cookie(COOKIE, known.session, path=known.path, httponly=True, samesite="strict")
        return response


def _is_cross_site(request: Request) -> bool:
    """Another port of this host is another site. A request that no browser made has neither header."""
    own = f"http://{request.headers['host']}"
    site = request.headers.get("sec-fetch-site", "none")
    return request.headers.get("origin", own) != own or site not in ("none", "same-origin")


def _sign_in_page(refused: bool) -> Response:
    return HTMLResponse(
        TEMPLATES.get_template("ui/sign_in.html.jinja").render(refused=refused, policy=POLICY), 401
    )
