"""Splits the skeleton of a JSON or logfmt record into its fields.

A skeleton is no longer valid JSON, as it may be cut short or partly masked, so nothing here refuses one.
"""

import re
from typing import NamedTuple

from reverie.clients.formats.logs.skeleton import MAX_SKELETON_BYTES

MAX_FIELDS = 256  # of a record; any more are passed over
_MAY_BE_CUT_CHARS = MAX_SKELETON_BYTES // 4  # of any width

_STRING = r'"((?:[^"\\]++|\\.)*+)"?'
_JSON_PIECE = re.compile(rf'{_STRING}(\s*:)?|([{{\[])|([}}\]])|([^\s,:"{{}}\[\]]+)')
_JSON_START = re.compile(r'(?<![^\s\ufeff])\{\s*"')
# A unit may stand apart from its number. After `Basic`, what looks like a name is a secret with its padding.
_BARE = r'[\d.]+ (?:[mµun]?s|[kKMG]i?B)(?!\S)|(?!(?i:basic|bearer) )[^\s"]*'
_PAIR = re.compile(rf"""([^\s="'|,;:()\[\]]+)=(?:{_STRING}|({_BARE}))(?:\s+|$)""")
_LABELLED = re.compile(r"([a-z][\w.-]*):([^\t]*)(?:\t|$)")  # LTSV
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "", "t": "\t"}


class LogField(NamedTuple):
    name: str  # with those of the objects around it, as in `http.status`
    value: str  # with its escapes
    at: int  # where the value starts


def find_fields(skeleton: str, start: int) -> tuple[str, list[LogField]]:
    """The text from `start` to the record, and the record's fields. There are none if it is all text."""
    opening = _JSON_START.search(skeleton, start) if "{" in skeleton else None
    if opening and (opening.start() == start or skeleton.endswith("}") or len(skeleton) > _MAY_BE_CUT_CHARS):
        fields, end = _json_fields(skeleton, opening.start())
        if end == len(skeleton):
            return skeleton[start : opening.start()], fields
    return "", _pairs(_PAIR, skeleton, start) or _pairs(_LABELLED, skeleton, 0)


def unescaped(value: str) -> str:
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), value) if "\\" in value else value


def _json_fields(skeleton: str, start: int) -> tuple[list[LogField], int]:
    """The fields that are in no array, and where the object ends."""
    fields: list[LogField] = []
    around: list[str | None] = []  # for each open bracket, what the names in it start with; None in an array
    name: str | None = ""
    for piece in _JSON_PIECE.finditer(skeleton, start):
        string, colon, opens, closes, bare = piece.groups()
        if opens:
            is_named = opens == "{" and name is not None and len(around) < MAX_FIELDS
            around.append((f"{name}." if name else "") if is_named else None)
        elif closes:
            around.pop()
            if not around:
                return fields, piece.end()
        elif colon:
            name = None if around[-1] is None else around[-1] + string
            continue
        elif name and len(fields) < MAX_FIELDS:
            fields.append(LogField(name, bare or string, piece.start() + (not bare)))
        name = None
    return fields, len(skeleton)


def _pairs(pattern: re.Pattern[str], skeleton: str, at: int) -> list[LogField]:
    """One pair alone, or any word between pairs, makes it text."""
    fields = []
    while pair := pattern.match(skeleton, at):
        group = pair.lastindex or 0
        fields.append(LogField(pair[1], pair[group], pair.start(group)))
        at = pair.end()
    return fields[:MAX_FIELDS] if at == len(skeleton) and len(fields) > 1 else []
