"""A tokeniser as the settings that a substrate stores, and back."""

import json
from collections.abc import Sequence

from reverie.clients.sources.key_pattern import KeyPattern
from reverie.clients.sources.logs import RULES_VERSION, Logs
from reverie.clients.sources.tokenisers import Chars, Lines, Tokeniser, Words
from reverie.substrate.errors import InvalidInput


def settings_of(kind: str, masks: Sequence[str] = (), key_pattern: str | None = None) -> dict[str, str]:
    if masks and kind != "log":
        raise InvalidInput(f"--mask is for raw logs, not for --tokens {kind}")
    if key_pattern and kind not in ("log", "lines"):
        raise InvalidInput(f"--key-pattern is for --tokens log or lines, not {kind}")
    settings = {
        "tokens": kind,
        "masking rules": RULES_VERSION if kind == "log" else "",
        "mask": json.dumps(list(masks), ensure_ascii=False) if masks else "",
        "key-pattern": key_pattern or "",
    }
    return {name: value for name, value in settings.items() if value}


def tokeniser_of(settings: dict[str, str]) -> Tokeniser:
    key_pattern = KeyPattern(settings["key-pattern"]) if "key-pattern" in settings else None
    match settings["tokens"]:
        case "log":
            return Logs(json.loads(settings.get("mask", "[]")), key_pattern)
        case "words":
            return Words()
        case "chars":
            return Chars()
    return Lines(key_pattern)


def tokens_of(arguments: list[str], settings: dict[str, str]) -> list[str]:
    """Cut a command's arguments as the input of a substrate with these settings was cut."""
    if settings.get("tokens") not in ("log", "lines", "words", "chars"):
        return arguments
    tokeniser = tokeniser_of(settings)
    blocks = (argument.encode(errors="surrogateescape") for argument in arguments)
    return [token for block in blocks for token in tokeniser.cut(block, 1, hold=False).tokens]
