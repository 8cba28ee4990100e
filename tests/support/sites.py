"""The live page, served from a thread, and some streams to show in it."""

import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
import uvicorn
from cases import DAY, START, by_time, cases, observe
from pages import Page

from reverie.clients.location import Location, Recipe, open_hosted
from reverie.clients.ui.app import make_app
from reverie.clients.ui.guard import Secrets
from reverie.protos.access import ensure_token
from reverie.services.listening import listen
from reverie.substrate import Events

BAD = "<img src=x onerror=alert(1)>5xx"


class Site(NamedTuple):
    location: Location
    address: str  # as `reverie ui` prints it

    @property
    def origin(self):
        return f"http://{urlsplit(self.address).netloc}"

    @property
    def token(self):
        return ensure_token(self.location.folder)

    def ask(self, path, method="GET", body=None, **headers):
        connection = HTTPConnection(urlsplit(self.address).netloc)
        connection.request(
            method, path, body, {name.replace("_", "-"): value for name, value in headers.items()}
        )
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def session(self):
        headers = self.ask(f"/?{urlsplit(self.address).query}").headers
        return headers["location"], headers["set-cookie"].split(";")[0]

    def page(self, page, **query):
        path, cookie = self.session()
        return Page(self.ask(f"{path}{page}?{urlencode(query)}", Cookie=cookie).text)


@contextmanager
def serve(location):
    known = Secrets(ensure_token(location.folder))
    server = uvicorn.Server(uvicorn.Config(make_app(location, known), log_config=None, ws="none"))
    with listen("127.0.0.1:0") as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/?link={known.link}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Site(location, address)
        finally:
            server.should_exit = True
            thread.join()


def feed(location, name, events):
    with open_hosted(location, name, Recipe()) as opened:
        observe(opened.substrate, events)


def outage(start=START, source="web.log"):
    """Ten requests a second for 15 minutes. Nine in ten fail in the eleventh."""
    rng = np.random.default_rng(0)
    seconds = np.cumsum(rng.exponential(0.1, 9000))
    failing = rng.random(9000) < np.where((seconds > 600) & (seconds < 660), 0.9, 0.005)
    status = {"status": np.where(failing, "500", "200")}
    return Events.of(np.where(failing, BAD, "2xx"), source=source, times=start + seconds, attributes=status)


def orders():
    """After 300 whole cases come 30 with a strange step, 30 that stop at their first, and one with no END."""
    strange = [["open", f"step {number}"] for number in range(30)]
    stuck = cases([*strange, *[["open"]] * 30, ["open", "pay", "close"]], 400, ended=False)
    stuck.times[:] = START + 9 * DAY
    return by_time(Events.join([cases([["open", "pay", "close"]] * 300), stuck]))
