"""Compiles the kernels that read logs and OTLP ahead of their first use."""

from reverie.clients.feed import exports
from reverie.clients.formats.choice import text_format
from reverie.clients.formats.logs import warming


def warm_up() -> None:
    warming.warm_up()
    exports.warm_up(text_format("log"))
