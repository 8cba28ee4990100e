"""Says in words why a key is odd. Findings hold only hashes, so this looks their texts up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import counted
from reverie.clients.sinks.display import shown
from reverie.clients.sinks.recount import Recount, recount
from reverie.clients.sinks.rounds import Round
from reverie.substrate.alerts.phrases import duration
from reverie.substrate.compiled import Array
from reverie.substrate.oddness.hindsight import Verdicts
from reverie.substrate.oddness.reasons import ODD_BITS, KeyReason
from reverie.substrate.stream.texts import END_HASH, Texts, read

MAX_TEXTS = 1 << 18  # are remembered from earlier rounds
NO_REASON = "nothing unusual"
KINDS = {
    KeyReason.WRONG_STEP: "wrong step",
    KeyReason.MISSING_STEP: "missing step",
    KeyReason.ODD_ATTRIBUTE: "odd attribute",
    KeyReason.LONG_WAIT: "long wait",
    KeyReason.REPEATED_STEP: "repeated step",
    KeyReason.EARLY_STEP: "wrong order",
    KeyReason.RARE_STEPS: "rare set of steps",
}


class Finding(NamedTuple):
    """Fields of a key's state, as Python values."""

    reason: int
    step: int
    token: int
    about: int
    value: int
    usual: int
    alike: float
    total: float
    numeric: bool


def odd_rows(verdicts: Verdicts) -> Array:
    states = verdicts.columns.states
    return np.flatnonzero((states["score"] >= ODD_BITS) & (states["reason"] != KeyReason.NONE))


class ReasonWriter:
    def __init__(self) -> None:
        self.texts: dict[int, str] = {}  # by hash

    def learn_tokens(self, tokens: Sequence[str]) -> None:
        self.texts.update(zip(read(tokens, "token").hashes.tolist(), tokens, strict=True))

    def learn(self, verdicts: Verdicts) -> None:
        """Keep the texts that a round's findings name. An open key's may be wanted in a later round."""
        if len(self.texts) > MAX_TEXTS:
            self.texts.clear()
        events, found = verdicts.events, verdicts.columns.states["reason"] != KeyReason.NONE
        states = verdicts.columns.states[found]
        self._keep(events.tokens, states["token"], states["about"], states["usual"])
        self._keep(events.places, verdicts.columns.places["source"][found])
        names = read(list(events.attributes), "source")
        for name, hashed in zip(names, names.hashes.tolist(), strict=True):
            self.texts[hashed], own, values = name, states["about"] == hashed, events.attributes[name]
            if isinstance(values, Texts):
                self._keep(values, states["value"][own], states["usual"][own])

    def _keep(self, texts: Texts, *wanted: Array) -> None:
        if len(wanted[0]):
            distinct = texts[texts.last_places()]
            kept = distinct[np.isin(distinct.hashes, np.concatenate(wanted)) & ~distinct.ends]
            self.texts.update(zip(kept.hashes.tolist(), kept, strict=True))

    def reasons(self, states: Array) -> Iterator[tuple[str, str]]:
        """The kind and the sentence of each, which must have a finding, with the substrate's own counts."""
        return self._reasons(states, [None] * len(states), "")

    def recounted(self, judged: Round, rows: Array) -> Iterator[tuple[str, str]]:
        """The same with the input's counts, unless it was judged by what had been learned before."""
        states = judged.verdicts.columns.states[rows]
        if judged.has_history:
            return self.reasons(states)
        counts = recount(judged, rows)
        named = np.array([each.before_last for each in counts if each], np.uint64)
        self._keep(judged.verdicts.events.tokens, named)
        return self._reasons(states, counts, "" if judged.is_whole else " in this part of the input")

    def _reasons(
        self, states: Array, counts: Sequence[Recount | None], scope: str
    ) -> Iterator[tuple[str, str]]:
        for row, count in zip(states[list(Finding._fields)].tolist(), counts, strict=True):
            finding = Finding(*row)
            yield KINDS[KeyReason(finding.reason)], self._sentence(finding, count, scope)

    def _quoted(self, hashed: int, unknown: str = "another step") -> str:
        return f'"{shown(self.texts[hashed])}"' if hashed in self.texts else unknown

    def _sentence(self, found: Finding, count: Recount | None, scope: str) -> str:
        token = self._quoted(found.token)
        alike, total = count[:2] if count else (round(found.alike), round(found.total))
        scope = scope if count else " learned so far"
        times = f"{counted(alike, 'time')} in {total:,}"
        if found.reason == KeyReason.ODD_ATTRIBUTE:
            return self._attribute(found, token, f"(others{scope} did so {times})")
        if found.reason == KeyReason.LONG_WAIT:
            wait, usual = _numbers(found)
            usual = count.usual_seconds if count and count.usual_seconds >= 0 else usual
            return f"{duration(wait)} from {self._quoted(found.about)} to {token}, usually {duration(usual)}"
        if found.reason == KeyReason.RARE_STEPS:
            least = f"; the least usual is {token}" if found.token in self.texts else ""
            return f"{alike:,} of {total:,} finished others{scope} have just these steps{least}"
        if not count:
            context = "after the same earlier steps, " if found.step else "at their start, "
            return f"{self._step(found)} ({context}others{scope} did so {times})"
        context, outcome = self._counted_step(found, count)
        return f"{self._step(found)} ({context}others{scope} {outcome} {times})"

    def _step(self, found: Finding) -> str:
        token, before, usual = self._quoted(found.token), self._quoted(found.about), self._quoted(found.usual)
        place = f"after {before}" if found.about else "first"
        if found.token == END_HASH:
            return f"ended {place if found.about else 'at once'}, with no {usual} to follow"
        if found.reason == KeyReason.MISSING_STEP:
            return f"no {usual} {f'between {before} and' if found.about else 'before'} {token}"
        if found.reason == KeyReason.EARLY_STEP:
            return f"{token} came {place}, ahead of {usual}"
        again = "again " * (found.reason == KeyReason.REPEATED_STEP)
        instead = "the end" if found.usual == END_HASH else usual
        return f"{token} came {again}{place}" + f", where {instead} is usual" * (found.usual != found.token)

    def _counted_step(self, found: Finding, count: Recount) -> tuple[str, str]:
        """Where the others were, and what they did there."""
        token, last, ends = self._quoted(found.token), self._quoted(found.about), found.token == END_HASH
        if not count.context:
            return "", "ended at once" if ends else f"started with {token}"
        if count.context == "last" and found.reason == KeyReason.WRONG_STEP and not ends:
            return "", "did so"
        if count.context == "all" and found.step > 1:
            last = f"the same {found.step:,} steps in any order"
        elif count.context != "last":
            last = (
                f"{self._quoted(count.before_last)} then {last}"
                if found.step > 1
                else f"starting with {last}"
            )
        return f"straight after {last}, ", "ended" if ends else f"had {token} {count.occasion}".rstrip()

    def _attribute(self, found: Finding, token: str, seen: str) -> str:
        name = shown(self.texts.get(found.about, "an attribute"))
        if found.numeric:
            value, usual = _numbers(found)
            return f"{name} was {value:,.12g} at {token}, usually about {float(f'{usual:.3g}'):,.12g}"
        usually = f", usually {self._quoted(found.usual)}" * (found.usual in self.texts)
        return f"{name} was {self._quoted(found.value, 'unusual')} at {token}{usually} {seen}"


def _numbers(found: Finding) -> list[float]:
    return np.array([found.value, found.usual], np.uint64).view(np.float64).tolist()  # type: ignore[no-any-return]
