"""The peers for forecasts. Each is fitted anew at every dream, on all the waits that are over by then."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from reverie.clients.bench.cases import Cases, CaseState
from reverie.substrate import InvalidInput, Prediction, Scores, Token
from reverie.substrate.compiled import Array
from reverie.substrate.results import FORECAST_SCORES, PERCENTILES

Model = Callable[[Sequence[CaseState]], Array]  # a row of PERCENTILES for each
Waiting = tuple[CaseState, float]  # a key, and the seconds since its last event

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
        # For chances: the time and the open keys at each dream, and each key's tokens with their times.
        self._now = -math.inf
        self._snapshots: list[tuple[float, dict[str, CaseState]]] = []
        self._steps: dict[str, list[tuple[Token, float]]] = {}

    def fit(self, states: Sequence[CaseState], seconds: Array) -> Model:
        raise NotImplementedError

    def fit_chances(self, known: Sequence[Waiting], came: Array, asked: Sequence[Waiting]) -> Array:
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
        steps = self._cases.follow(tokens, keys, times, attributes)
        for token, (key, ends, before, after) in zip(tokens, steps, strict=True):
            states.append(after)
            time = before.time if math.isnan(after.time) else after.time
            self._now = max(self._now, time)
            self._steps.setdefault(key, []).append((token, time))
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

    def chance(self, keys: Sequence[str], reach: Token, within: float) -> Array:
        """It learns from the keys that were open at earlier dreams, wherever the answer is known by now."""
        first_times = {
            key: next((time for token, time in steps if token == reach), math.inf)
            for key, steps in self._steps.items()
        }
        known, came = [], []
        for then, states in self._snapshots:
            for key, state in states.items():
                in_time = first_times[key] <= then + within
                if first_times[key] >= then and (
                    in_time or then + within <= self._now or key not in self._open
                ):
                    known.append((state, then - state.time))
                    came.append(in_time)
        asked = [(self._open[key][-1], self._now - self._open[key][-1].time) for key in keys]
        return self.fit_chances(known, np.array(came), asked) if known else np.full(len(keys), np.nan)

    def predict(self, *, context: Sequence[Token] | None = None, top_k: int = 5) -> list[Prediction]:
        raise InvalidInput("a peer for forecasts answers no probes")

    def excite(self, ticks: int) -> int:
        """The fit itself waits until a forecast is asked for."""
        self._dreamt = {name: len(outcomes) for name, outcomes in self._outcomes.items()}
        self._snapshots.append((self._now, {key: states[-1] for key, states in self._open.items()}))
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

    def fit_chances(self, known: Sequence[Waiting], came: Array, asked: Sequence[Waiting]) -> Array:
        tokens, wanted = (np.array([state.tokens[-1] for state, _ in each]) for each in (known, asked))
        counts, hits = (np.bincount(tokens, weights, wanted.max() + 1)[wanted] for weights in (None, came))
        return np.asarray(np.where(counts >= _MIN_TOKEN_WAITS, hits / np.maximum(counts, 1), came.mean()))


class BoostedTrees(RefittedPeer):
    """LightGBM's quantile regression and classifier, with their default settings."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._settings = {"seed": seed, "num_threads": 1, "verbose": -1}

    def _train(
        self, rows: Array, truths: Array, categories: list[int], **settings: Any
    ) -> Callable[[Array], Any]:
        import lightgbm

        data = lightgbm.Dataset(rows, truths, categorical_feature=categories)
        return partial(lightgbm.train(self._settings | settings, data, _TREES).predict, num_threads=1)

    def fit(self, states: Sequence[CaseState], seconds: Array) -> Model:
        features, categories = _features_like(states)
        rows = np.array([*map(features, states)])
        models = [
            self._train(rows, seconds, categories, objective="quantile", alpha=p / 100) for p in PERCENTILES
        ]

        def forecast(asked: Sequence[CaseState]) -> Array:
            rows = np.array([*map(features, asked)])
            return np.sort(np.maximum(np.column_stack([model(rows) for model in models]), 0))

        return forecast

    def fit_chances(self, known: Sequence[Waiting], came: Array, asked: Sequence[Waiting]) -> Array:
        features, categories = _features_like([state for state, _ in known])
        rows, wanted = (
            np.array([[*features(state), waited, state.age + waited] for state, waited in each])
            for each in (known, asked)
        )
        return np.asarray(self._train(rows, came, categories, objective="binary")(wanted))


def _features_like(states: Sequence[CaseState]) -> tuple[Callable[[CaseState], list[float]], list[int]]:
    """Also returns which of them are categories."""
    is_text = {name: isinstance(v, str) for state in states for name, v in state.attributes.items()}
    codes: dict[str, dict[Any, int]] = {name: {} for name in is_text if is_text[name]}
    numbers = [name for name in is_text if name not in codes]

    def features(state: CaseState) -> list[float]:
        row: list[Any] = list(state.tokens[-_TREE_TOKENS:])
        row += [known.setdefault(state.attributes.get(name), len(known)) for name, known in codes.items()]
        row += [state.attributes.get(name, math.nan) for name in numbers]
        return [*row, state.length, state.gap, state.age, state.hour, state.weekday]

    return features, list(range(_TREE_TOKENS + len(codes)))
