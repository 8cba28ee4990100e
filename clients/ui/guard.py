"""Lets in only those who have shown the access token, and only from the page itself.

A link from elsewhere, such as a notification's, leads to the sign-in page and no further. That page's script
goes on by itself in a browser that has signed in before.
"""

import secrets
from collections.abc import Collection
from urllib.parse import parse_qs, urlencode

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from reverie.clients.web.page import TEMPLATES
from reverie.protos.access import is_secret

COOKIE = "reverie"
SIGN_IN_SCRIPT = "/sign_in.js"
MAX_FORM_BYTES = 4096
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; form-action 'self'"
)
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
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
    def __init__(self, app: ASGIApp, known: Secrets, pages: Collection[str]) -> None:
        """Signing in may lead to one of the `pages`."""
        super().__init__(app)
        self._known, self._pages = known, pages

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        is_foreign, path = _is_cross_site(request), request.url.path
        if is_foreign and not _is_followed_link(request):
            response: Response = PlainTextResponse("Requests from other sites are refused.", 403)
        elif not is_foreign and (path == SIGN_IN_SCRIPT or self._is_signed_in(request)):
            response = await call_next(request)
        else:
            response = await self._sign_in(request)
        response.headers.update(_HEADERS)
        return response

    def _is_signed_in(self, request: Request) -> bool:
        has_session = is_secret(request.cookies.get(COOKIE, ""), self._known.session)
        is_inside = f"{request.url.path}/".startswith(f"{self._known.path}/")
        return is_inside and (has_session or self._has_token(request))

    def _has_token(self, request: Request) -> bool:
        return is_secret(request.headers.get("authorization", ""), f"Bearer {self._known.token}")

    async def _sign_in(self, request: Request) -> Response:
        form = b""
        async for chunk in request.stream():
            if len(form := form + chunk) > MAX_FORM_BYTES:
                return PlainTextResponse("The form is too long.", 413)
        typed = parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()
        link, known, wanted = request.query_params.get("link", ""), self._known, self._wanted(request)
        if not (is_secret(link, known.link) or is_secret(typed, known.token) or self._has_token(request)):
            page = TEMPLATES.get_template("ui/sign_in.html.jinja")
            return HTMLResponse(page.render(refused=bool(link or typed), wanted=wanted, policy=POLICY), 401)
        response = RedirectResponse(f"{known.path}/{wanted}", 303)
        response.set_cookie(COOKIE, known.session, path=known.path, httponly=True, samesite="strict")
        return response

    def _wanted(self, request: Request) -> str:
        """The page and query that were asked for, under the path of any run or of none."""
        page = request.url.path.rpartition("/")[2]
        query = urlencode({name: value for name, value in request.query_params.items() if name != "link"})
        return f"{page}?{query}" if page in self._pages else ""


def _is_cross_site(request: Request) -> bool:
    """Another port of this host is another site. A request that no browser made has neither header."""
    own = f"http://{request.headers['host']}"
    site = request.headers.get("sec-fetch-site", "none")
    return request.headers.get("origin", own) != own or site not in ("none", "same-origin")


def _is_followed_link(request: Request) -> bool:
    return request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
