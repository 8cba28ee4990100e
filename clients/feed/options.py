"""What `reverie feed` was asked to do."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

from reverie.clients.blocks import NetworkOptions
from reverie.clients.durations import read_seconds
from reverie.clients.formats.tables.options import TableOptions
from reverie.substrate.errors import InvalidInput

KEYS_PER_TOKEN_BUDGET = 50  # as in the defaults
MAX_DERIVED_KEY_BUDGET = 0.1


@dataclass(frozen=True)
class InputOptions:
    """How files become events."""

    tokens: str | None = None  # log, lines, words or chars; None: from each file's name
    masks: tuple[str, ...] = ()
    key_pattern: str | None = None
    table: TableOptions = field(default_factory=TableOptions)
    follow: bool = False
    encoding: str = "utf-8"
    network: NetworkOptions = field(default_factory=NetworkOptions)
    services: tuple[str, ...] = ()  # each NAME=GLOB
    time_zone: str | None = None  # of times that state none; None: UTC

    @property
    def are_for_table(self) -> bool:
        return self.table != TableOptions(time_zone=self.time_zone)


@dataclass(frozen=True)
class Learning:
    """What the substrate does with them."""

    learn: bool = True
    normal: bool = False
    again: bool = False  # ignore the bookmarks


@dataclass(frozen=True)
class Showing:
    """What the user gets back."""

    json: bool = False
    alerts_only: bool = False
    report: Path | None = None
    output: Path | None = None
    key_output: Path | None = None
    within: str | None = None  # such as "10d": the report ranks open keys by their risk of taking longer


def substrate_options(
    token_budget: str | None, key_budget: str | None, key_timeout: str | None, memory_mb: int | None
) -> dict[str, Any]:
    """Only those that were given, so that a stored substrate keeps the rest."""
    options: dict[str, Any] = {} if memory_mb is None else {"memory_mb": memory_mb}
    if token_budget is not None:
        share = options["token_alert_budget"] = _share(token_budget, "--alert-budget")
        options["key_alert_budget"] = min(share * KEYS_PER_TOKEN_BUDGET, max(share, MAX_DERIVED_KEY_BUDGET))
    if key_budget is not None:
        options["key_alert_budget"] = _share(key_budget, "--key-alert-budget")
    if key_timeout is not None:
        unit = "s" if re.fullmatch(r"\d+(\.\d+)?", key_timeout) else ""
        options["key_timeout_seconds"] = read_seconds(key_timeout + unit, "--key-timeout")
    return options


def _share(text: str, option: str) -> float:
    try:
        share = float(Fraction(text.replace(",", "")) if "/" in text else text.removesuffix("%"))
    except (ValueError, ZeroDivisionError):
        share = -1
    if text.endswith("%"):
        share /= 100
    if not 0 <= share <= 0.5:
        raise InvalidInput(
            f"{option} takes a share of at most a half, such as 0.001, 0.1% or 1/1000, not {text!r}"
        )
    return share
