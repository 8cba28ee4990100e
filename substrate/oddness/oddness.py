"""The part that scores keys."""

from reverie.substrate.part import Part
from reverie.substrate.stream.stream import Stream


class Oddness(Part):
    def __init__(self, stream: Stream, scale_mb: int) -> None:
        self._stream = stream
