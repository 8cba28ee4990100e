"""What every text of a table goes through before it becomes a token, a key or a category."""

import re
import unicodedata
from typing import Literal

from reverie.clients.formats.secrets import hide_in_column
from reverie.substrate.limits import MAX_ATTRIBUTE_BYTES, MAX_TOKEN_BYTES

Role = Literal["token", "key", "attribute"]

_MAX_BYTES = {"token": MAX_TOKEN_BYTES, "attribute": MAX_ATTRIBUTE_BYTES}
_MAX_CHARACTER_BYTES = 4
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f]")
_INVISIBLE = re.compile("[\0\u00ad\u200b\u2060\ufeff]|\x1b\\[[0-9;]*m")  # the last is a terminal's colour


def clean(texts: list[str], role: Role, column: str = "") -> list[str]:
    """Secrets are hidden, and texts that look the same become the same. Keys stay as they are spelled."""
    if role != "key" and not ((whole := "".join(texts)).isascii() and whole.isprintable()):
        texts = [_ODD_SPACES.sub(" ", _INVISIBLE.sub("", text)) for text in texts]
        texts = [unicodedata.normalize("NFC", text) for text in texts]
    texts = hide_in_column(column, texts, role)
    if role != "key" and max(map(len, texts), default=0) * _MAX_CHARACTER_BYTES > _MAX_BYTES[role]:
        texts = [text.encode()[: _MAX_BYTES[role]].decode(errors="ignore") for text in texts]
    return texts
