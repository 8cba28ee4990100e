"""The columns of the table: every preset of the substrate, and the baselines."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reverie.clients.bench.ngram import NGram
from reverie.clients.bench.play import Subject
from reverie.substrate import PRESETS, InvalidInput, check_options


@dataclass(frozen=True)
class Preset:
    name: str
    dreams: bool = True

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
    build: Callable[..., Subject]
    options: Mapping[str, Any] = field(default_factory=dict)
    dreams: bool = True

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.options, **like(self.options, options)}


Variant = Preset | Baseline


def like(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given values, each of the type of its default. A number may be negative only if its default is."""
    checked = {}
    for name, value in given.items():
        default = defaults[name]
        try:
            checked[name] = TypeAdapter(type(default)).validate_python(value)
        except ValidationError as error:
            raise InvalidInput(f"setting {name}: {error.errors()[0]['msg']}") from None
        if isinstance(default, int | float) and default >= 0 and not 0 <= checked[name] < math.inf:
            raise InvalidInput(f"setting {name}: Input should be a number of 0 or more")
    return checked


def transformer(seed: int, **options: Any) -> Subject:
    from reverie.clients.bench.transformer import Transformer

    return Transformer(seed, **options)


def has_transformer() -> bool:
    return all(find_spec(package) for package in ("jax", "optax"))


BASELINES = [
    Baseline("ngram", lambda seed, order: NGram(order), {"order": 4}, dreams=False),
    Baseline("transformer", transformer, {"window": 4, "stride": 5, "learning_rate": 1e-3}, dreams=False),
]
VARIANTS: dict[str, Variant] = {
    **{name: Preset(name, dreams=name not in ("frozen", "lru")) for name in PRESETS if name != "default"},
    "default": Preset("default"),
    **{baseline.name: baseline for baseline in BASELINES},
}
