"""Vowpal Wabbit as a peer: one-against-all logistic regression on what is known of each key."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from reverie.clients.bench.cases import Cases, CaseState
from reverie.substrate import InvalidInput, Prediction, Scores, Token

_ORDERS = (1, 2, 3, 4, 6)
_BINS_PER_OCTAVE = 2


def arguments(classes: int) -> list[str]:
    return ["--oaa", str(max(classes, 2)), "-b", "22", "--loss_function", "logistic", "--quiet"]


class Examples:
    """Writes the key's last tokens as five features, and crosses all else that is known with the last."""

    def __init__(self) -> None:
        self._codes: dict[tuple[str, Any], int] = {}  # a user's text could break the line's syntax

    def line(self, label: int, state: CaseState) -> str:
        features = [f"o{order}_" + "_".join(map(str, state.tokens[-order:])) for order in _ORDERS]
        known = [(f"of {name}", _binned(value)) for name, value in state.attributes.items()]
        if not math.isnan(state.time):
            known += [("gap", _binned(state.gap)), ("age", _binned(state.age))]
            known += [("hour", state.hour), ("weekday", state.weekday)]
        features += [
            f"a{self._codes.setdefault(pair, len(self._codes))}_{state.tokens[-1]}" for pair in known
        ]
        return f"{label} | {' '.join(features)}"


def _binned(value: str | float) -> str | float | None:
    if isinstance(value, str):
        return value
    return (
        None if math.isnan(value) else int(math.copysign(_BINS_PER_OCTAVE * math.log2(1 + abs(value)), value))
    )


class VowpalWabbit:
    def __init__(self, classes: int) -> None:
        from vowpalwabbit import Workspace

        self._workspace, self._classes = Workspace(arg_list=arguments(classes)), classes
        self._cases, self._examples = Cases(), Examples()

    def observe(
        self,
        tokens: Sequence[Token],
        keys: Sequence[str] | None = None,
        times: Any = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> Scores:
        scores = Scores.unknown(len(tokens))
        for at, step in enumerate(self._cases.follow(tokens, keys, times, attributes)):
            if (label := step.after.tokens[-1]) > self._classes:
                raise InvalidInput(f"there are more than {self._classes} tokens: raise the setting `classes`")
            example = self._workspace.parse(self._examples.line(label, step.before))
            self._workspace.learn(example)  # it predicts first
            scores.hit[at] = example.get_multiclass_prediction() == label
            self._workspace.finish_example(example)
        return scores

    def predict(self, *, context: Sequence[Token] | None = None, top_k: int = 5) -> list[Prediction]:
        raise InvalidInput("vw answers no probes")

    def excite(self, ticks: int) -> int:
        return 0
