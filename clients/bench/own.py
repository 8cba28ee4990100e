"""A researcher's own learners and tasks, named as MODULE:NAME."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from reverie.clients.bench.plain import PlainSubject
from reverie.clients.bench.play import Subject, takes
from reverie.clients.bench.steps import Task
from reverie.clients.bench.variants import Baseline, PresetVariant, Variant
from reverie.substrate import PRESETS, InvalidInput
from reverie.substrate.options import Options
from reverie.substrate.presets import Preset

FORM = "or MODULE:NAME for a module in this folder or on Python's path"
_named_folders: set[Path] = set()  # of the modules that were named


def is_module(name: str) -> bool:
    """As with `python -m`, the working folder is searched, though after what is installed."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    top = name.partition(".")[0]
    return top.isidentifier() and find_spec(top) is not None


def _load(spec: str) -> Any:
    module_name, _, name = spec.partition(":")
    if module_name.endswith(".py"):
        raise InvalidInput(f"name the module without .py, as in {module_name.removesuffix('.py')}:{name}")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__)[1:] if is_own_file(frame.filename)
        ]
        place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        raise InvalidInput(f"cannot import {module_name}: {type(error).__name__}: {error}{place}") from None
    if module.__file__:
        _named_folders.add(Path(module.__file__).resolve().parents[module_name.count(".")])
    if not hasattr(module, name):
        raise InvalidInput(f"{module_name} ({module.__file__}) has no {name!r}")
    return getattr(module, name)


def is_own_file(filename: str) -> bool:
    """Whether it is Python source that came neither with Python nor with an installed package."""
    path = Path(filename)
    installed = "site-packages" in path.parts or path.is_relative_to(Path(inspect.__file__).parent)
    return path.suffix == ".py" and not installed


def own_modules() -> list[ModuleType]:
    """Those that were imported from beside the script, or from beside a module that was named."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    folders = {*_named_folders, Path(script).resolve().parent if script else Path.cwd()}
    return [
        module
        for name, module in list(sys.modules.items())
        if name == getattr(module, "__name__", None) and name.partition(".")[0] not in ("reverie", "__main__")
        if (filename := getattr(module, "__file__", None)) and is_own_file(filename)
        if any(Path(filename).resolve().is_relative_to(folder) for folder in folders)
    ]


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Its arguments that can be set from the command line."""
    return {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "seed" and isinstance(parameter.default, int | float | str | None)
    }


def own_task(spec: str) -> Task:
    found = _load(spec)
    if isinstance(found, Task):
        return replace(found, name=spec)
    if inspect.isfunction(found):
        return Task(spec, found, _defaults(found))
    raise InvalidInput(f"{spec} is neither a Task nor a function that yields steps")


def own_variant(spec: str) -> Variant:
    found = _load(spec)
    if isinstance(found, Baseline):
        return replace(found, name=spec)
    if hasattr(found, "renumber"):  # it is a `Learner`, for inside a substrate
        found = Preset(found, get_type_hints(found.__init__).get("options", Options), {})
    if isinstance(found, Preset):
        PRESETS[spec] = found
        return PresetVariant(spec)
    if inspect.isclass(found) and hasattr(found, "predict"):
        baseline = Baseline(spec, partial(_build, found), _defaults(found))
        if hasattr(found, "learn"):
            return baseline
        if hasattr(found, "observe") and hasattr(found, "excite"):
            forecasts = takes(found.observe, "forecast")
            return replace(baseline, skills=baseline.skills | {"forecasts"}) if forecasts else baseline
    raise InvalidInput(f"{spec} must be a class with predict(context) and learn(context, token)")


def _build(learner: Callable[..., Any], /, seed: int, **options: Any) -> Subject:
    made = learner(**options, **({"seed": seed} if takes(learner, "seed") else {}))
    return PlainSubject(made) if hasattr(made, "learn") else made
