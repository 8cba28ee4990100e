"""Secrets that have no name before them, and are known by their looks or by the command that they are in."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_LETTERS = r"a-z0-9_\xc0-\u1fff"  # not those of scripts with no spaces, whose next word would go too
_ARGUMENT = r"""('[^']*'|\\?"[^"]*"|[^\s"]+)"""
_OPTIONS = r"\b(?: +[^\s|;&]+){0,16}? +"
_QUOTED = r'\\?"(?:[^"\\]|\\[^"])*\\?"'

# (what the text must hold, the pattern), both for text in lower case. The group is the secret.
_FORMS = [
    ("://", r"://([^\s/]+)@"),
    ("://", r"://[\w.-]*:(?!\d*(?:[/?]|\s))([^\s@]{1,128})@"),  # with a slash in it
    ("@tcp(", r"(?<![\w.-])[\w.-]+:(\S{1,128})@tcp\("),  # Go's MySQL driver
    ("@", r"(?:jdbc:oracle:\w+:|\b(?:sqlplus|(?:exp|imp)dp) (?:-\w+ )*)\w+/([^\s@]+)@"),
    (":host=", r":host=[^']*', ?'[^']*', ?('[^']*')"),  # PHP's PDO
    ("://", r"/(?=[a-z]*+\d)(?![0-9a-f]++\b)([a-z0-9]{20,})"),  # a long random part of a path is a capability
    ("code=", r"[?&]code=([^\s&\"';]+)"),  # OAuth's
    ("ticket=", r"[?&]ticket=([^\s&\"';]+)"),
    ("id=", r"[?&;](?:s|j?session|phpsess)id=([^\s&\"';]+)"),
    ("hook", r"(?:://hooks?\.[\w.-]+/\w+/|/webhook(?:s|b2)?/(?=[\w@/-]{20}))([^\s\"'<>]+)"),
    ("/bot", r"/bot(\d+:[\w-]+)"),
    ("@", rf"(?<![{_LETTERS}.+%'-])([{_LETTERS}.+%'-]{{1,128}}@[{_LETTERS}-]+(?:\.[{_LETTERS}-]+)+)"),
    ("%40", r"(?<![\w.+%'-])([\w.+%'-]{1,128}%40[\w-]+(?:\.[\w-]+)+)"),
    (" -p", rf"\b(?:mysql[a-z]*|mariadb[a-z-]*){_OPTIONS}-p{_ARGUMENT}"),
    (" -p", rf"\b(?:sshpass|mongo[a-z]*){_OPTIONS}-p *{_ARGUMENT}"),
    (" -p", rf"\b(?:login|sqlcmd|bcp|(?:un)?zip|ipmitool|cqlsh){_OPTIONS}-p +{_ARGUMENT}"),
    (" -u", rf"\b(?:smb|rpc)client{_OPTIONS}-u *[^\s%]*%{_ARGUMENT}"),
    ("htpasswd", rf"htpasswd +-[a-z]*b[a-z]* +\S+ +\S+ +{_ARGUMENT}"),
    ("echo ", rf"\becho (?:-\w )?{_ARGUMENT} *\|[^|;]{{0,128}}?(?:sudo -s|passwd|password-stdin)"),
    ("-securestring", rf"convertto-securestring +(?:-\w+ +)*{_ARGUMENT}"),
    ("identified with", r"identified with \S+ (?:by|as) ('[^']*')"),
    ("set password", r"set password for [^=]{1,128}= *(\S+)"),
    (" -a ", rf"\b(?:redis|valkey)-cli{_OPTIONS}-a +{_ARGUMENT}"),
    (" -w ", rf"\bldap[a-z]+{_OPTIONS}-w +{_ARGUMENT}"),
    (" -u", r""" -u *+['"]?[^\s:]{0,128}:(?!\d+(?!\S))([^\s"']+)"""),  # curl; `1000:1000` is a user and group
    ("-user", r"""-user[ =] *+['"]?[^\s:]{0,128}:(?!\d+(?!\S))([^\s"']+)"""),
    ("auth(", rf"auth\(\\?['\"][^,]{{0,128}}, ?('[^']*'|{_QUOTED})"),  # after the user, in a call
    ('"auth', rf'"auth\\?" ({_QUOTED}(?: {_QUOTED})?)'),  # Redis's MONITOR
    ("private key", r"-----begin [a-z ]*private key-----(.+?)(?:-----end|$)"),
]
_PATTERNS = [(hint, re.compile(pattern)) for hint, pattern in _FORMS]

_PREFIXES = ["sk_", "sk-", "rk_", "pk_", "github_pat_", "glpat-", "AKIA", "ASIA", "AIza", "eyJ"]
_PREFIXES += [*(f"gh{kind}_" for kind in "pousr"), *(f"xox{kind}-" for kind in "abeoprs")]
_PREFIXES += ["hvs.", "ya29.", "xapp-", "whsec_", "shpat_", "glsa_", "dop_v1_"]
_ALSO_IN_NAMES = [
    "npm_",
    "hf_",
    "pypi-",
    "SG.",
]  # so they need a long run of letters and digits
_ISSUED = re.compile(  # as providers issue them
    "|".join(
        [rf"{re.escape(prefix)}[\w.=+/-]{{10,}}" for prefix in _PREFIXES]
        + [rf"{re.escape(prefix)}[A-Za-z0-9-]{{20}}[\w.-]*" for prefix in _ALSO_IN_NAMES]
    ),
    re.ASCII,
)
# Visa, Mastercard, Discover, JCB and UnionPay; American Express. The last digit checks the others.
_CARD = re.compile(
    r"[2-6](?<![\w.-].)(?:(?:(?<=4)\d|(?<=5)[1-5]|(?<=2)[2-7]|(?<=6)[025]|(?<=3)5)"
    r"\d\d([ -]?)\d{4}\1\d{4}\1\d{4}"
    r"|(?<=3)[47]\d\d([ -]?)\d{6}\2\d{5})(?![\w-]|\.\d)",
    re.ASCII,
)

# A command's words as a list prints them, in quotes or bare. One of them is an option.
_ITEM = re.compile(r"""(?<![^\[({, ])(?:a?\d+=|[bu])?(\\*+["'])((?:(?!\1|['" ]-).)*+)\1(?![^\s,\])}"])""")
_LISTED_OPTION = re.compile(r"""(?:, ?[bu]?\\*["']?|["'] (?:a?\d+=)?\\*["'])--?[a-z]""")
_BETWEEN_ITEMS = re.compile(r"(?<= ),|,(?= )")

UNNAMED_HINTS = [*(hint for hint, _ in _FORMS), *map(str.lower, _PREFIXES + _ALSO_IN_NAMES)]
UNNAMED_HINTS += [" -a,", " -w,", *(f"{quote}-{option}" for quote in "'\"" for option in "pawu")]
CARD_HINTS = ("0" * 15, "0000 0000", "0000-0000")  # for text in which every digit is 0


def unnamed_spans(text: str, lower: str) -> Iterator[Span]:
    """`lower` is the text in lower case, with the same places."""
    for hint, pattern in _PATTERNS:
        if hint in lower:
            yield from (match.span(1) for match in pattern.finditer(lower))
    yield from (match.span() for match in _ISSUED.finditer(text) if not follows_letter(text, match.start()))
    yield from (match.span() for match in _CARD.finditer(text) if _passes_luhn(match[0]))


def as_command(lower: str) -> str:
    """`['curl', '-u', 'a b']` as `[ curl    -u    a_b ]`, with the places kept; or else nothing."""
    if "-" not in lower or not _LISTED_OPTION.search(lower):
        return ""
    return _BETWEEN_ITEMS.sub(" ", _ITEM.sub(_unquoted, lower)).replace("]", " ")


def _unquoted(item: re.Match[str]) -> str:
    start, end = item.span(item.lastindex or 0)
    word = re.sub(r"""[\s"',\]]""", "_", item.string[start:end])
    return (" " * (start - item.start()) + word).ljust(len(item[0]))


def looks_secret(word: str) -> bool:
    """Whether it is an access token or a card number, which a skeleton no longer shows."""
    return bool(_ISSUED.match(word) or (_CARD.fullmatch(word) and _passes_luhn(word)))


def follows_letter(text: str, at: int) -> bool:
    """The last letter of a URL's escape, as in `%3F`, is none."""
    return at > 0 and text[at - 1].isascii() and text[at - 1].isalpha() and text[at - 3 : at - 2] != "%"


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
