"""The peers for forecasts. Each is fitted anew at every dream, on all the waits that are over by then."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from reverie.clients.bench.cases import Cases, CaseState
from reverie.substrate import InvalidInput, Prediction, Scores, Token
from reverie.substrate.compiled import Array
from reverie.substrate.results import FORECAST_SCORES, PERCENTILES

Model = Callable[[Sequence[CaseState]], Array]  # a row of PERCENTILES for each

_MIN_TOKEN_WAITS = 5  # a token with fewer gets the percentiles of all
_TREES = 100
_TREE_TOKENS = 3  # of the key's last


class RefittedPeer:
    def __init__(self) -> None:
        self._cases = Cases()
        self._open: dict[str, list[CaseState]] = {}
        # For the next wait and for the remaining time: each state with its outcome, and how many a dream had.
        self._outcomes: dict[str, list[tuple[CaseState, float]]] = {name: [] for name in FORECAST_SCORES}
        self._dreamt = dict.fromkeys(FORECAST_SCORES, 0)

    def fit(self, states: Sequence[CaseState], seconds: Array) -> Model:
        raise NotImplementedError

    def observe(
        self,
        tokens: Sequence[Token],
        keys: Sequence[str] | None = None,
        times: Any = None,
        attributes: Mapping[str, Any] | None = None,
        forecast: bool = False,
    ) -> Scores:
        states = []
        for key, ends, before, after in self._cases.follow(tokens, keys, times, attributes):
            states.append(after)
            if ends:
                remaining = [(state, before.time - state.time) for state in self._open.pop(key, [])[:-1]]
                self._outcomes["remaining_seconds"] += [pair for pair in remaining if pair[1] >= 0]
            else:
                self._open.setdefault(key, []).append(after)
                self._outcomes["next_seconds"] += [(before, after.gap)] * (after.gap >= 0)
        scores = Scores.unknown(len(tokens), forecast)
        for name, count in self._dreamt.items():
            if forecast and count and states:
                known, seconds = zip(*self._outcomes[name][:count], strict=True)
                getattr(scores, name)[:] = self.fit(known, np.array(seconds))(states)
        return scores

    def predict(self, *, context: Sequence[Token] | None = None, top_k: int = 5) -> list[Prediction]:
        raise InvalidInput("a peer for forecasts answers no probes")

    def excite(self, ticks: int) -> int:
        """The fit itself waits until a forecast is asked for."""
        self._dreamt = {name: len(outcomes) for name, outcomes in self._outcomes.items()}
        return 0


class TokenPercentiles(RefittedPeer):
    """The percentiles of the waits that followed the key's last token."""

    def fit(self, states: Sequence[CaseState], seconds: Array) -> Model:
        tokens = np.array([state.tokens[-1] for state in states])
        order = np.argsort(tokens, kind="stable")
        distinct, starts = np.unique(tokens[order], return_index=True)
        groups = zip(distinct.tolist(), np.split(seconds[order], starts[1:]), strict=True)
        own = {
            token: np.percentile(waits, PERCENTILES)
            for token, waits in groups
            if len(waits) >= _MIN_TOKEN_WAITS
        }
        overall = np.percentile(seconds, PERCENTILES)
        return lambda asked: np.array([own.get(state.tokens[-1], overall) for state in asked])


class BoostedTrees(RefittedPeer):
    """LightGBM's quantile regression, with its default settings."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._settings = {"objective": "quantile", "seed": seed, "num_threads": 1, "verbose": -1}

    def fit(self, states: Sequence[CaseState], seconds: Array) -> Model:
        import lightgbm

        is_text = {name: isinstance(v, str) for state in states for name, v in state.attributes.items()}
        codes: dict[str, dict[Any, int]] = {name: {} for name in is_text if is_text[name]}
        numbers = [name for name in is_text if name not in codes]

        def features(state: CaseState) -> list[float]:
            """The categories come first."""
            row: list[Any] = list(state.tokens[-_TREE_TOKENS:])
            row += [known.setdefault(state.attributes.get(name), len(known)) for name, known in codes.items()]
            row += [state.attributes.get(name, math.nan) for name in numbers]
            return [*row, state.length, state.gap, state.age, state.hour, state.weekday]

        categories = list(range(_TREE_TOKENS + len(codes)))
        data = lightgbm.Dataset(np.array([*map(features, states)]), seconds, categorical_feature=categories)
        models = [lightgbm.train(self._settings | {"alpha": p / 100}, data, _TREES) for p in PERCENTILES]

        def forecast(asked: Sequence[CaseState]) -> Array:
            rows = np.array([*map(features, asked)])
            columns = [model.predict(rows, num_threads=1) for model in models]
            return np.sort(np.maximum(np.column_stack(columns), 0))

        return forecast
