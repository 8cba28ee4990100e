"""Takes out of a log what stands between the rules and its words: terminal colours, and JSON's escapes."""

import json
import re
import unicodedata
from functools import lru_cache

# ECMA-48's control sequences, and its commands such as a link, which end with a bell or with `ESC \`.
_COLOUR = re.compile(rb"\x1b(?:\[[0-?]*+[ -/]*+[@-~]?|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)?|\([0-B])")
_ESCAPE = re.compile(rb"\\(?:u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*|[\\/]|x1b(?=\[)|033(?=\[))")
_STILL_ESCAPED = re.compile(r'["\\\n\r\t]')  # these would end a string or a line
_NO_BREAK_SPACE = "\xa0"
LINE_BREAK = " ↵ "  # within a message that rsyslog has put on one line
_RSYSLOG = {b"#033[": b"\x1b[", b"#011": b"\t", b"#012": LINE_BREAK.encode(), b"#015": b""}  # in octal
_RSYSLOG_ESCAPE = re.compile(rb"#0(?:33\[|11(?![0-9])|1[25](?:(?<! #...)|(?=[A-Za-z#]|  )))")


def plain(text: bytes) -> bytes:
    """The same lines, in valid UTF-8. Each search for one byte spares most logs a slower one."""
    if b"\\" in text:
        text = _ESCAPE.sub(lambda match: _unescaped(match[0]), text)
    if b"#" in text:
        text = _RSYSLOG_ESCAPE.sub(lambda match: _RSYSLOG[match[0]], text)
    if b"\x1b" in text:
        text = _COLOUR.sub(b"", text)
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.decode(errors="replace")).replace(_NO_BREAK_SPACE, " ").encode()


@lru_cache(maxsize=1024)
def _unescaped(escape: bytes) -> bytes:
    if escape in (rb"\x1b", rb"\033"):
        return b"\x1b"
    characters = json.loads(b'"%s"' % escape)
    return _STILL_ESCAPED.sub(lambda match: json.dumps(match[0])[1:-1], characters).encode(errors="replace")
