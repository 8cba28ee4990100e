"""Says in words why a key is odd. Findings hold only hashes, so this looks their texts up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import counted
from reverie.clients.sinks.display import shown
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
        """The kind and the sentence of each, which must have a finding."""
        for row in states[list(Finding._fields)].tolist():
            finding = Finding(*row)
            yield KINDS[KeyReason(finding.reason)], self._sentence(finding)

    def _quoted(self, hashed: int, unknown: str = "another step") -> str:
        return f'"{shown(self.texts[hashed])}"' if hashed in self.texts else unknown

    def _sentence(self, found: Finding) -> str:
        token, before, usual = self._quoted(found.token), self._quoted(found.about), self._quoted(found.usual)
        seen = f"(others did so {counted(round(found.alike), 'time')} in {found.total:,.0f})"
        place = f"after {before}" if found.about else "first"
        if found.reason == KeyReason.ODD_ATTRIBUTE:
            return self._attribute(found, token, seen)
        if found.reason == KeyReason.LONG_WAIT:
            wait, usual = map(duration, _numbers(found))
            return f"{wait} from {before} to {token}, usually {usual}"
        if found.reason == KeyReason.RARE_STEPS:
            least = f"; the least usual is {token}" if found.token in self.texts else ""
            return f"{found.alike:,.0f} of {found.total:,.0f} others have just these steps{least}"
        if found.token == END_HASH:
            return f"ended {place if found.about else 'at once'}, with no {usual} to follow {seen}"
        if found.reason == KeyReason.MISSING_STEP:
            return f"no {usual} {f'between {before} and' if found.about else 'before'} {token} {seen}"
        if found.reason == KeyReason.EARLY_STEP:
            return f"{token} came {place}, ahead of {usual} {seen}"
        again = "again " * (found.reason == KeyReason.REPEATED_STEP)
        instead = "the end" if found.usual == END_HASH else usual
        where = f", where {instead} is usual" * (found.usual != found.token)
        return f"{token} came {again}{place}{where} {seen}"

    def _attribute(self, found: Finding, token: str, seen: str) -> str:
        name = shown(self.texts.get(found.about, "an attribute"))
        if found.numeric:
            value, usual = _numbers(found)
            return f"{name} was {value:,.12g} at {token}, usually about {float(f'{usual:.3g}'):,.12g}"
        usually = f", usually {self._quoted(found.usual)}" * (found.usual in self.texts)
        return f"{name} was {self._quoted(found.value, 'unusual')} at {token}{usually} {seen}"


def _numbers(found: Finding) -> list[float]:
    return np.array([found.value, found.usual], np.uint64).view(np.float64).tolist()  # type: ignore[no-any-return]
