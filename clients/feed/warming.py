"""Compiles the kernels that read logs and OTLP ahead of their first use."""

from concurrent.futures import Future

from reverie.clients.blocks import Export, Signal
from reverie.clients.feed.exports import ExportReader
from reverie.clients.formats.choice import text_format

_LINE = b'2026-03-02 09:00:01 "GET /a HTTP/1.1" 200 5\n'  # which has a time, a route and a number
_REQUEST = b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"a"}]}]}]}'


def warm_up() -> None:
    text_format("log").cut(_LINE, 1, hold=False)
    list(ExportReader(text_format("log")).blocks([Export(Signal.TRACES, _REQUEST, True, Future())]))
