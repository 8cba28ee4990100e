"""The verbs that a substrate has, whether it is local, stored or served. docs/python.md describes them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.batch import Batch
from reverie.substrate.events import Events, Lines
from reverie.substrate.results import (
    Alert,
    Changes,
    Cursor,
    Forecast,
    Incident,
    LearnedToken,
    Line,
    Predictions,
    Scores,
    Service,
    Stats,
    Update,
)
from reverie.substrate.storage.writers import Position
from reverie.substrate.tokens import END, Token

Answer = TypeVar("Answer", covariant=True)


class Observer(Protocol[Answer]):
    """Inherit from it to turn `observe`'s arguments into one checked batch."""

    def observe(
        self,
        tokens: Sequence[Token],
        keys: Sequence[str] | None = None,
        learn: bool = True,
        normal: bool = False,
        top_k: int = 0,
        source: str | Sequence[str] = "",
        lines: Lines | None = None,
        writer: str | None = None,
        offset: int | None = None,
        bookmark: bytes | None = None,
        *,
        times: Any = None,
        attributes: Mapping[str, Any] | None = None,
        forecast: bool = False,
    ) -> Answer:
        """Score each token, then learn it.

        `keys` holds one key for each token. `learn=False` only scores, and moves the keys' contexts.
        `normal=True` marks known-good history. `top_k` asks what is expected after each token. `source` and
        `lines` are the places that alerts report. `times` and each of the `attributes` have one value for
        each token. `forecast=True` asks how long each key will wait, and take.

        A stored or served substrate has the tokens on disk, once, when this returns. To go on from another
        process, name a `writer` and give the `offset` of the first token. A `bookmark` commits with the last.
        """
        events = Events.of(tokens, keys, source, lines, times, attributes)
        return self.observe_batch(
            Batch(events, learn, normal, top_k, writer, offset, bookmark, None, forecast)
        )

    def observe_batch(self, batch: Batch) -> Answer: ...


class SubstrateVerbs(Observer[Scores], Protocol):
    """The verbs that follow from others, for each kind of substrate to inherit."""

    def forecast(self, key: str = "") -> Forecast:
        """When and how this key will go on. It changes nothing."""
        return self.forecasts([key])[0]

    def forecasts(self, keys: Sequence[str], top_k: int = 5) -> list[Forecast]: ...


class AnySubstrate(SubstrateVerbs, Protocol):
    @property
    def preset(self) -> str: ...
    @property
    def options(self) -> dict[str, Any]: ...
    @property
    def rested(self) -> bool: ...

    def predict(
        self,
        context: Sequence[Token] | None = None,
        key: str | None = None,
        top_k: int = 5,
        explain: bool = False,
        *,
        among: Iterable[Token] | None = None,
        exclude: Iterable[Token] | None = None,
    ) -> Predictions: ...
    def chance(self, keys: Sequence[str], reach: Token = END, within: Any = None) -> NDArray[np.float64]: ...
    def generate(self, context: Sequence[Token] = (), length: int = 200, seed: int = 0) -> list[Token]: ...
    def advance(self, time: Any) -> None: ...
    def pause(self, sources: Sequence[str], lost: bool = False) -> None: ...
    def excite(self, ticks: int) -> int: ...
    def alerts(self, after: int = 0) -> list[Alert]: ...
    def accept(self, alert_id: int) -> None: ...
    def incidents(self, after: int = 0) -> list[Incident]: ...
    def accept_incident(self, incident_id: int) -> None: ...
    def undo_accept(self, incident_id: int) -> None: ...
    def outbox(self, after: int = 0) -> list[Update]: ...
    def quote(self, lines: Sequence[Line]) -> None: ...
    def services(self, seconds: float = 3600.0) -> list[Service]: ...
    def changes(self, after: Cursor | None = None) -> Changes: ...
    def templates(self) -> list[LearnedToken]: ...
    def open_keys(self, quiet_since: int | None = None) -> list[str]: ...
    def forget(self, keys: Iterable[str]) -> None: ...
    def stats(self) -> Stats: ...
    def digest(self) -> str: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...


class NamedSubstrate(AnySubstrate, Protocol):
    """A stored or a served one. It outlives its callers, and so remembers who fed it, and how."""

    name: str

    @property
    def dreams(self) -> bool: ...
    @property
    def tokeniser(self) -> dict[str, str] | None: ...

    def position(self, writer: str) -> Position: ...
    def writers(self) -> dict[str, Position]: ...
    def use_tokeniser(self, settings: dict[str, str]) -> None: ...
    def configure(self, /, **options: Any) -> None: ...
    def replace_with(self, path: str | os.PathLike[str]) -> None: ...
    def reset(self, /, preset: str | None = None, **options: Any) -> None: ...
