"""The report's oddest keys, grouped by what went wrong, each with the steps around that."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from reverie.clients.sinks.reasons import ReasonWriter, odd_rows
from reverie.clients.sinks.rounds import Round
from reverie.substrate.compiled import Array
from reverie.substrate.oddness.hindsight import Verdicts
from reverie.substrate.tokens import Token

MAX_GROUPS = 15
MAX_ALIKE = 8  # other keys are named for each
_NEARBY_STEPS = 24  # more would not fit, even with the shortest names
_BEFORE_CHARACTERS, _AFTER_CHARACTERS = 90, 45

Steps = list[Token | None]  # None stands for steps that are left out


@dataclass
class OddKey:
    key: str
    score: float
    group: tuple[int, ...]  # the same for keys that went wrong in the same way
    kind: str
    sentence: str
    source: str
    line: int
    time: float
    before: Steps = field(default_factory=list)
    token: Token | None = None  # None if it came before this input
    after: Steps = field(default_factory=list)


class OddKeys:
    def __init__(self) -> None:
        self._kept: dict[str, OddKey] = {}

    def groups(self) -> list[list[OddKey]]:
        """Oddest first. A group has one key more than is named if there are further ones."""
        groups: dict[tuple[int, ...], list[OddKey]] = {}
        for each in sorted(self._kept.values(), key=lambda each: -each.score):
            groups.setdefault(each.group, []).append(each)
        return [group[: MAX_ALIKE + 2] for group in groups.values()][:MAX_GROUPS]

    def take(self, judged: Round, wording: ReasonWriter) -> None:
        verdicts = judged.verdicts
        states, rows = verdicts.columns.states, odd_rows(verdicts)
        rows = _leading(states, rows[np.argsort(-states["score"][rows], kind="stable")])
        steps = states["step"] - verdicts.steps_before
        for row, (kind, sentence) in zip(rows, wording.recounted(judged, rows), strict=True):
            state, (source, line, time) = states[row], verdicts.columns.places[row].item()
            group = state[["reason", "token", "about"]].item()
            source = wording.texts.get(source, "")
            odd = OddKey(verdicts.keys[row], float(state["score"]), group, kind, sentence, source, line, time)
            earlier = self._kept.get(odd.key)
            if steps[row] >= 0:
                _add_steps(
                    odd, verdicts, row, steps[row], whole=state["whole"] and steps[row] == state["step"]
                )
            elif earlier:
                odd.before, odd.token, odd.after = earlier.before, earlier.token, earlier.after
            if not earlier or odd.score > earlier.score or steps[row] >= 0:
                self._kept[odd.key] = odd
        self._kept = {each.key: each for group in self.groups() for each in group}


def _leading(states: Array, rows: Array) -> Array:
    """Of rows in order, the first few of the first few groups."""
    groups = (states["token"][rows] * np.uint64(3) + states["about"][rows]) ^ states["reason"][rows]
    firsts = np.sort(np.unique(groups, return_index=True)[1])[:MAX_GROUPS]
    return np.concatenate([rows[:0], *(rows[groups == groups[at]][: MAX_ALIKE + 2] for at in firsts)])


def _add_steps(odd: OddKey, verdicts: Verdicts, row: int, step: int, whole: bool) -> None:
    places, tokens = verdicts.order[verdicts.bounds[row] : verdicts.bounds[row + 1]], verdicts.events.tokens
    before, after = places[:step][::-1], places[step + 1 :]
    odd.before = fitted(tokens[before[:_NEARBY_STEPS]], _BEFORE_CHARACTERS, more=not whole)[::-1]
    odd.token, odd.after = tokens[places[step]], fitted(tokens[after[:_NEARBY_STEPS]], _AFTER_CHARACTERS)


def fitted(tokens: Iterable[Token], room: int, more: bool = False) -> Steps:
    """The first tokens, to about `room` characters, and then None if there are more."""
    kept: Steps = []
    for token in tokens:
        room -= len(str(token)) + 3
        if room < 0 and kept:
            return [*kept, None]
        kept.append(token)
    return [*kept, None] if more else kept
