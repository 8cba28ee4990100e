"""Finds passwords, access tokens and e-mail addresses in a log line.

The patterns are for text in lower case. Each is tried only where a plain search has found a reason to.
"""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_PASSWORDS = ("password", "passwd", "passphrase", "passcode", "bearer", "identified by")
_NAMES = ("secret", "token", "credential", "signature", "jwt", "authorization", "cookie", "/0@")
_KEYS = [
    f"{kind}{gap}key"
    for kind in ("api", "access", "private", "signing", "encryption", "license", "account")
    for gap in ("", "_", "-", " ")
]
_SHORT_NAMES = ("pass", "pwd", "pw", "pin", "otp", "auth", "sig", "key")  # only as whole words
_ALSO_LOGGERS = ("auth", "sig", "key")  # `auth: started` is a message
_NAME = re.compile("|".join([*_PASSWORDS, *_NAMES, *_KEYS, *(f"{name}(?![a-z])" for name in _SHORT_NAMES)]))

_QUOTED = r"""\\"(?:(?!\\").)*(?:\\")?|"(?:[^"\\]|\\.)*"?|b?'(?:[^'\\]|\\.)*'?"""
_BARE = r"""(?:(?!"[,}])\S)+"""  # up to a space, or the end of the JSON string around it
_SCHEME = r"(?:(?:bearer|basic|digest|negotiate|ntlm|token|apikey|bot)\s+)?+"
_OUTCOME = r"(?:ok|success|failed|failure|denied|expired|missing|(?:in)?valid|true|false)(?![^\s,])"
_VALUE = rf"(?:{_QUOTED}|\[[^\]]*\]?\S*|{_SCHEME}(?!{_OUTCOME}){_BARE})"
_ASSIGNS = r"\s*(?:=>|:=|->|[=:])\s*"

# The words after "password" or "bearer" that are prose. Any other word there is taken for the secret.
_NOT_PROSE = (
    r"(?!(?:for|from|of|to|in|on|by|and|or|not|is|was|has|must|will|does|did|cannot|with|too|the|a|an|ok|"
    r"reset|changed?|updated?|expire[ds]|expiry|required|accepted|rejected|verified|verification|"
    r"fail(?:ed|ure|s)|check|policy|hash|file|login|auth|authentication|(?:in)?correct|(?:in)?valid|wrong|"
    r"mismatch|missing|empty|error|attempts?|set|supplied|provided|token|scheme)[.,:;!]?(?:[\s\"]|$))"
)

# What may follow a name. The one group that matches is the secret.
_ASSIGNED = re.compile(
    r'(?<=cookie)\s*[=:]\s*([^"\s](?:[^"\s;]|;\s*)*)'
    rf"""|[\w.-]{{0,24}}\\?["']{_ASSIGNS}({_QUOTED}|\[[^\]]*\]?|\{{[^}}]*\}}?|[^\s,}}]+)"""
    rf"|[\w.-]{{0,24}}\]?(?!: ){_ASSIGNS}({_VALUE})"
    rf"|(?:s|\d+|[_-]?(?:key|hash|value|confirm\w*))?\]?{_ASSIGNS}({_VALUE})"
    rf"""|\s+(?:is\s+)?(?=["'])({_QUOTED})"""
    r"|>([^<]{0,512})(?=<)"
)
_SPOKEN = re.compile(
    r"(?: for [^\s:]{1,64}(?: is|:)|(?:\s+(?:token|is|was|(?:set|changed|reset) to))?+)"
    rf"\s+{_NOT_PROSE}({_VALUE})"
)
_OPTION = re.compile(r"--[\w-]*$")
_ARGUMENT = re.compile(rf"\s+({_VALUE})")

# Secrets with no name: (what the line must hold, the pattern).
_UNNAMED = [
    (re.compile("://"), re.compile(r"://([^\s/]+)@")),
    (re.compile("@|%40"), re.compile(r"(?<![\w.+%'-])([\w.+%'-]{1,128}(?:@|%40)[\w-]+(?:\.[\w-]+)+)")),
]
_ISSUED = re.compile(  # as providers issue them; this one is for the text as it is
    r"(?:sk[_-]|rk_|pk_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|ASIA|AIza|eyJ)[\w.=+/-]{10,}"
)


def secret_spans(text: str) -> list[Span]:
    """In order, and not overlapping."""
    lower = text.encode().lower().decode()  # only ASCII changes, so the places are the same
    found = [*_named(lower)]
    for hint, pattern in _UNNAMED:
        if hint.search(lower):
            found += (match.span(1) for match in pattern.finditer(lower))
    found += (match.span() for match in _ISSUED.finditer(text) if not _follows_letter(text, match.start()))
    spans: list[Span] = []
    for start, end in sorted(found):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def looks_issued(word: str) -> bool:
    return _ISSUED.match(word) is not None


def hide_secrets(text: str, mask: str) -> str:
    pieces, at = [], 0
    for start, end in secret_spans(text):
        pieces.append(text[at:start])
        at = end
    return mask.join([*pieces, text[at:]])


def _named(lower: str) -> Iterator[Span]:
    at = 0
    while name := _NAME.search(lower, at):
        start, at = name.span()
        if name[0] in _SHORT_NAMES and _follows_letter(lower, start):
            continue
        if name[0] in _ALSO_LOGGERS and lower.startswith(": ", at):
            continue
        value = _ASSIGNED.match(lower, at)
        if not value and _OPTION.search(lower, max(start - 32, 0), start):
            value = _ARGUMENT.match(lower, at)
        if not value and name[0] in _PASSWORDS:
            value = _SPOKEN.match(lower, at)
        if value:
            yield value.span(value.lastindex or 0)
            at = value.end()


def _follows_letter(text: str, at: int) -> bool:
    return at > 0 and text[at - 1].isascii() and text[at - 1].isalpha()
