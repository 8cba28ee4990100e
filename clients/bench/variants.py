"""The columns of the table: every preset of the substrate, and the baselines."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from reverie.clients.bench.grep import Grep
from reverie.clients.bench.ngram import NGram
from reverie.clients.bench.play import Subject
from reverie.clients.bench.steps import Skill
from reverie.clients.bench.vowpal import VowpalWabbit
from reverie.clients.bench.waits import BoostedTrees, TokenPercentiles
from reverie.substrate import PRESETS, InvalidInput, check_options


@dataclass(frozen=True)
class PresetVariant:
    name: str
    dreams: bool = True
    skills = frozenset(get_args(Skill))

    @property
    def options(self) -> dict[str, Any]:
        return self.checked({})

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """All its options but the seed, with these in place of the defaults."""
        complete = check_options(self.name, dict(options))
        return {name: value for name, value in complete.items() if name != "seed"}


@dataclass(frozen=True)
class Baseline:
    """A learner that is no substrate. It lives in the worker, and is made by `build(seed, **options)`."""

    name: str
    build: Callable[..., Any]  # gives a `Subject`, or for pages a `Grep`
    options: Mapping[str, Any] = field(default_factory=dict)
    dreams: bool = True
    skills: frozenset[Skill] = frozenset({"tokens", "timed"})

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.options, **like(self.options, options)}


Variant = PresetVariant | Baseline


def like(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given values, each of the type of its default. A number may be negative only if its default is."""
    checked = {}
    for name, value in given.items():
        default = defaults[name]
        try:
            checked[name] = value if default is None else TypeAdapter(type(default)).validate_python(value)
        except ValidationError as error:
            raise InvalidInput(f"setting {name}: {error.errors()[0]['msg']}") from None
        if isinstance(default, int | float) and default >= 0 and not 0 <= checked[name] < math.inf:
            raise InvalidInput(f"setting {name}: Input should be a number of 0 or more")
    return checked


def transformer(seed: int, **options: Any) -> Subject:
    from reverie.clients.bench.transformer import Transformer

    return Transformer(seed, **options)


def missing(name: str) -> str | None:
    """How to get what this variant needs, if it is not installed."""
    what, extra, packages = _REQUIREMENTS.get(name, ("", "", ()))
    if all(find_spec(package) for package in packages):
        return None
    return f"the {name} column needs {what}: run pip install '.[{extra}]' in Reverie's folder"


_REQUIREMENTS = {
    "transformer": ("JAX", "transformer", ("jax", "optax")),
    "vw": ("Vowpal Wabbit", "peers", ("vowpalwabbit",)),
    "lightgbm": ("LightGBM", "peers", ("lightgbm",)),
}
BASELINES = [
    Baseline("ngram", lambda seed, order: NGram(order), {"order": 4}, dreams=False),
    Baseline("transformer", transformer, {"window": 4, "stride": 5, "learning_rate": 1e-3}, dreams=False),
    Baseline(
        "vw", lambda seed, classes: VowpalWabbit(classes), {"classes": 256}, False, frozenset({"timed"})
    ),
    Baseline("percentiles", lambda seed: TokenPercentiles(), skills=frozenset({"forecasts"})),
    Baseline("lightgbm", BoostedTrees, skills=frozenset({"forecasts"})),
    Baseline("grep", lambda seed: Grep(), skills=frozenset({"pages"})),
]
VARIANTS: dict[str, Variant] = {
    **{
        name: PresetVariant(name, dreams=name not in ("frozen", "lru"))
        for name in PRESETS
        if name != "default"
    },
    "default": PresetVariant("default"),
    **{baseline.name: baseline for baseline in BASELINES},
}
USUAL_VARIANTS: dict[Skill, tuple[str, ...]] = {
    "tokens": tuple(name for name, variant in VARIANTS.items() if "tokens" in variant.skills),
    "timed": ("default", "ngram", "vw"),
    "forecasts": ("default", "percentiles", "lightgbm"),
    "pages": ("default", "grep"),
    "substrate": ("default",),
}
