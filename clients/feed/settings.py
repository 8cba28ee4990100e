"""Turns the alert budgets and the key timeout, as typed, into a substrate's options."""

import re
from fractions import Fraction
from typing import Any

from reverie.clients.durations import read_seconds
from reverie.substrate.errors import InvalidInput

KEYS_PER_TOKEN_BUDGET = 50  # as in the defaults
MAX_DERIVED_KEY_BUDGET = 0.1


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
