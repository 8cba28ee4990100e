"""Finding passwords, access tokens and e-mail addresses in a log line."""

import re

_PASSWORD = r"pass(?:word|wd|phrase|code)"
_NAME = (
    rf"(?:{_PASSWORD}|secret|token|credential|signature|jwt|authorization|cookie"
    r"|(?<![a-z])(?:pass|pwd?|pin|otp|auth|sig|key)(?![a-z])"
    r"|(?:api|access|private|secret|signing|encryption|license|account)[ _-]?key)"
)
_QUOTED = r"""\\"(?:(?!\\").)*(?:\\")?|"(?:[^"\\]|\\.)*"?|b?'(?:[^'\\]|\\.)*'?"""
_BARE = r"""(?:(?!"[,}])\S)+"""  # up to a space, or the end of the JSON string around it
_SCHEME = r"(?:(?:bearer|basic|digest|negotiate|ntlm|token|apikey|bot)\s+)?"
_VALUE = rf"(?:{_QUOTED}|\[[^\]]*\]\S*|{_SCHEME}{_BARE})"
_ASSIGNS = r"\s*(?:=>|:=|->|[=:])\s*"

# The words after "password" or "bearer" that are prose. Any other word there is taken for the secret.
_PROSE = (
    r"(?!(?:for|from|of|to|in|on|by|and|or|not|is|was|has|must|will|does|did|cannot|with|too|the|a|an|ok|"
    r"reset|changed?|updated?|expire[ds]|expiry|required|accepted|rejected|verified|verification|"
    r"fail(?:ed|ure|s)|check|policy|hash|file|login|auth|authentication|(?:in)?correct|(?:in)?valid|wrong|"
    r"mismatch|missing|empty|error|attempts?|set|supplied|provided|token|scheme)[.,:;!]?(?:[\s\"]|$))"
)

# In each pattern, the one group is the secret.
_PATTERNS = [
    r"""cookie\s*[=:]\s*([^"\s](?:[^"\s;]|;\s*)*)""",
    rf"""{_NAME}[\w.-]{{0,24}}\\?["']{_ASSIGNS}({_QUOTED}|\[[^\]]*\]|\{{[^}}]*\}}|[^\s,}}]+)""",
    rf"(?:{_NAME}[\w.-]{{0,24}}\]?|/0@){_ASSIGNS}({_VALUE})",
    rf"--[\w-]{{0,24}}?{_NAME}\s+({_VALUE})",
    rf"<[\w:-]{{0,24}}?{_NAME}>([^<]*)",
    rf"(?:{_PASSWORD}|bearer|identified by)(?:\s+(?:token|is|was|(?:set|changed|reset) to))?+"
    rf"\s+{_PROSE}({_VALUE})",
    rf"""{_NAME}\s+(?:is\s+)?(?=["'])({_QUOTED})""",
    rf"{_PASSWORD} for [^\s:]{{1,64}}(?: is|:)\s+{_PROSE}({_VALUE})",
    r"://([^\s/]+)@",
    r"(?<![\w.-])((?:[sprw]k[_-]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|(?-i:AKIA|ASIA|AIza|eyJ))[\w.=+/-]{10,})",
    r"(?<![\w.+%'-])([\w.+%'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)+)",
]
_SECRET = re.compile("|".join(_PATTERNS), re.IGNORECASE)
_HINT = re.compile(
    r"[@%]|pass|pw|secret|token|credential|sig|jwt|pin|otp|auth|key|cookie|bearer|identified"
    r"|k[_-]|gh._|github_|glpat|xox|akia|asia|aiza|eyj"
)


def may_hold_secret(text: str) -> bool:
    """A quick test, on a line or its skeleton, that never misses what `secret_spans` finds."""
    return _HINT.search(text.lower()) is not None


def secret_spans(text: str) -> list[tuple[int, int]]:
    if not may_hold_secret(text):
        return []
    return [match.span(match.lastindex or 0) for match in _SECRET.finditer(text)]


def hide_secrets(text: str, mask: str) -> str:
    pieces, at = [], 0
    for start, end in secret_spans(text):
        pieces.append(text[at:start])
        at = end
    return mask.join([*pieces, text[at:]])
