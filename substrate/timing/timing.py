"""The part that forecasts."""

from collections.abc import Sequence

from reverie.substrate.learner import Learner
from reverie.substrate.options import Options
from reverie.substrate.part import Part
from reverie.substrate.results import Forecast
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import Token


class Timing(Part):
    def __init__(self, options: Options, stream: Stream, learner: Learner) -> None:
        self._stream, self._learner = stream, learner

    def forecasts(self, keys: Texts, top_k: int) -> list[Forecast]:
        raise NotImplementedError

    def generate(self, context: Texts, length: int, seed: int) -> Sequence[Token]:
        raise NotImplementedError
