"""The presets: a learner, and the options that it starts from."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from reverie.substrate.classic.learner import ClassicLearner, ClassicOptions
from reverie.substrate.default import DefaultLearner, DefaultOptions
from reverie.substrate.errors import InvalidInput
from reverie.substrate.learner import Learner
from reverie.substrate.options import Options
from reverie.substrate.stream.stream import Stream


class Preset(NamedTuple):
    learner: Callable[[Any, Stream], Learner]
    options: type[Options]
    settings: Mapping[str, Any]


_EVICTING = {"context_template_eviction": True}

PRESETS = {
    "default": Preset(DefaultLearner, DefaultOptions, {}),
    "frozen": Preset(ClassicLearner, ClassicOptions, {}),
    "lru": Preset(ClassicLearner, ClassicOptions, {**_EVICTING, "context_template_consolidation": False}),
    "full": Preset(ClassicLearner, ClassicOptions, _EVICTING),
    "worth": Preset(ClassicLearner, ClassicOptions, {**_EVICTING, "evict_by_worth": True}),
}


def parse_options(preset: str, overrides: Mapping[str, Any]) -> Options:
    if not isinstance(preset, str) or preset not in PRESETS:
        raise InvalidInput(f"there is no preset {preset!r}: choose from {', '.join(PRESETS)}")
    _, options, settings = PRESETS[preset]
    for name in overrides:
        if name not in options.model_fields:
            raise InvalidInput(f"{preset} has no option {name!r}: it has {', '.join(options.model_fields)}")
    try:
        return options(**{**settings, **overrides})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInput(f"option {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def check_options(preset: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """All the options that a substrate made this way would have."""
    return parse_options(preset, overrides).model_dump()
