"""The formats of text by name, and the way back to one from the settings that a substrate stores."""

import json
from collections.abc import Callable, Sequence
from zoneinfo import ZoneInfo

from reverie.clients.blocks import Format
from reverie.clients.formats.dates import zone_named
from reverie.clients.formats.key_pattern import KeyPattern
from reverie.clients.formats.otlp.format import LogsOrOtlp
from reverie.clients.formats.text import Chars, Lines, Words
from reverie.substrate.errors import InvalidInput


# The rules for logs take a tenth of a second to import, so other input does without them.
def _logs(masks: Sequence[str], key_pattern: KeyPattern | None, zone: ZoneInfo | None) -> Format:
    from reverie.clients.formats.logs.format import Logs

    return LogsOrOtlp(Logs(masks, key_pattern, zone))


def looks_like_log(top: bytes) -> bool:
    from reverie.clients.formats.logs import recognition

    return recognition.looks_like_log(top)


# What --tokens takes. Each is given the masks, the key pattern and the zone of times that state none.
TEXT_FORMATS: dict[str, Callable[[Sequence[str], KeyPattern | None, ZoneInfo | None], Format]] = {
    "log": _logs,
    "lines": lambda _, key_pattern, __: Lines(key_pattern),
    "words": lambda *_: Words(),
    "chars": lambda *_: Chars(),
}


def text_format(
    kind: str, masks: Sequence[str] = (), key_pattern: str | None = None, time_zone: str | None = None
) -> Format:
    if kind not in TEXT_FORMATS:
        raise InvalidInput(f"--tokens takes {', '.join(TEXT_FORMATS)}, not {kind!r}")
    if masks and kind != "log":
        raise InvalidInput(f"--mask is for raw logs, not for --tokens {kind}")
    if key_pattern and kind not in ("log", "lines"):
        raise InvalidInput(f"--key-pattern is for --tokens log or lines, not {kind}")
    zone = zone_named(time_zone) if time_zone else None
    return TEXT_FORMATS[kind](masks, KeyPattern(key_pattern) if key_pattern else None, zone)


def format_of(settings: dict[str, str]) -> Format | None:
    """The format of a substrate with these stored settings, or None if it was not fed text."""
    if settings.get("tokens") not in TEXT_FORMATS:
        return None
    return text_format(
        settings["tokens"], json.loads(settings.get("mask", "[]")), settings.get("key-pattern")
    )


def tokens_of(arguments: list[str], settings: dict[str, str]) -> list[str]:
    """Cut a command's arguments as the input of a substrate with these settings was cut."""
    if not (chosen := format_of(settings)):
        return arguments
    texts = (argument.encode(errors="surrogateescape") for argument in arguments)
    cuts = (chosen.for_file(b"", None).cut(text, 1, hold=False, final=True) for text in texts)
    return [token for cut in cuts for token in cut.events.tokens]
