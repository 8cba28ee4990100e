"""Finds passwords, access tokens, e-mail addresses and card numbers in text.

The patterns are for text in lower case. Each is tried only where a plain search has found a reason to.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Literal

from reverie.clients.formats.secret_forms import (
    CARD_HINTS,
    UNNAMED_HINTS,
    Span,
    as_command,
    follows_letter,
    unnamed_spans,
)
from reverie.clients.formats.shortening import MASK, disguise

SHOWN_MASK = "***"
_OPTION_CHARS = 32  # how far back the dashes of an option may be
_LONGEST_NAME_CHARS, _LONGEST_VALUE_CHARS = 64, 1024
_ESCAPED_QUOTE = re.compile(r"&quot;|&#34;|&#39;|%2[27]|(?<!\\)\\++(?:x|u00)2[27]")
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1) if chr(code) not in ",;"}

_PASSWORDS = (
    *("password", "passwd", "passphrase", "passcode", "bearer", "identified by", "requirepass"),
    *("passwort", "kennwort", "mot de passe", "contraseña", "wachtwoord", "пароль"),
    *("密码", "密碼", "口令", "パスワード", "비밀번호"),
)
_NAMES = (
    *("secret", "token", "credential", "signature", "jwt", "client_assertion", "authorization", "cookie"),
    *("密钥", "令牌", "验证码"),
    "/0@",  # a skeleton's path that may have ended with one of these
)
_KEYS = "api app auth access account private master signing subscription encryption license"
_KEY = "|".join(f"{kind}[_ -]?key" for kind in _KEYS.split())  # flat, which `re` searches faster
_SHORT_NAMES = ("pass", "pwd", "pw", "pin", "otp", "auth", "sig", "key", "cvv", "cvc", "senha")  # as words
_WHOSE = re.compile(r"(?:db|sql|store|key|user|admin|root|smtp|mail|ftp|ssh|redis|proxy|new)$")  # `dbpass`
_ALSO_LOGGERS = ("auth", "sig", "key")  # `auth: started` is a message
_SELDOM_ALONE = ("key", "sig", "/0@")  # the item after these is seldom a secret
_NAME = re.compile("|".join([*_PASSWORDS, *_NAMES, _KEY, *(f"{name}(?![a-z])" for name in _SHORT_NAMES)]))

_QUOTE = r"""\\*+["']"""
_GAP = r"(?:[\s↵]|\\++(?:[rnt]|x0[ad]))"  # a line break may have been escaped
_OPENING = f"(?:[bu]?{_QUOTE})"
# As in `b'a'`, `Some("a")`, PHP's `s:1:"a"`, Go's `[]string{"a"}` and Scala's `String = "a"`.
_WRAPPER = r"(?:[bur]|<<|[\w.]+\([bur]?|string\(\d+\) |s:\d+:|\[\]\w+\{|(?:\([\w=]+\) ){1,2}|\w+ = )?"
_QUOTED = rf"""{_WRAPPER}(?:\\+["'](?:(?!\\+["']).)*(?:\\+["'])?|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?)"""
# Up to a space, the end of the JSON string around it, or the next field.
_BARE = r"""(?:(?!"[,}]|[|&;,][a-z_][\w.-]{2,24}=|[\uff0c\uff1b。])\S)+"""
_SCHEME = r"(?:(?:bearer|basic|digest|negotiate|ntlm|token|apikey|bot)\s+)?+"
_OUTCOME = r"(?:ok|success|failed|failure|denied|expired|missing|(?:in)?valid|true|false)(?![^\s,])"
_VALUE = rf"(?:{_QUOTED}|\[[^\]]*\]?\S*|\([bur]?{_QUOTE}[^)]*\)?|{_SCHEME}(?!{_OUTCOME}){_BARE})"
_GROUP = r"\[[^\]]*\]?|\{[^}]*\}?|\([^)]*\)?"
_SUFFIX = r"(?:s|\d+|(?<=secret)[_-]?id|[_-]?(?:key(?:_base)?|hash|digest|value|new|old|plain|confirm\w*))?"
_ASSIGNS = r"\s*+(?:=>|:=|->|<-|[=:为是]|%3[ad]|%253d)\s*+"

# The words after "password" or "bearer" that are prose. Any other word there is taken for the secret.
_NOT_PROSE = (
    r"(?!(?:for|from|of|to|in|on|by|and|or|not|is|was|has|must|will|does|doesn't|did|cannot|with|too|the|a|an|ok|"
    r"reset|changed?|updated?|expire[ds]|expiry|required|accepted|rejected|verified|verification|"
    r"fail(?:ed|ure|s)|check|policy|hash|file|login|auth|authentication|(?:in)?correct|(?:in)?valid|wrong|"
    r"mismatch|missing|empty|error|attempts?|set|supplied|provided|token|scheme)[.,:;!]?(?:[\s\"\])}]|$))"
)

# What may follow a name. The one group that matches is the secret.
_ASSIGNED = re.compile(
    r'(?<=cookie)\s*[=:]\s*([^"\s](?:[^"\s;]|;\s*)*)'
    rf"|(?<=authorization)[=:] ?(?!{_OUTCOME})([a-z][\w-]{{1,23}} {_NOT_PROSE}(?![\w.-]+=[^\s=]){_BARE})"
    rf"|(?:{_QUOTE})?:(?:[\w\\\"]+:)?(?:protected|private)\]{_ASSIGNS}({_VALUE})"  # a member in PHP
    rf"|[\w.-]{{0,24}}(?:{_QUOTE}|`|%5d| \(\w+\))(?:\]|>>)?{_ASSIGNS}({_QUOTED}|{_GROUP}|[^\s,}}]+)"
    rf"|[\w.-]{{0,24}}\]?(?!: ){_ASSIGNS}({_VALUE})"
    rf"|{_SUFFIX}\]?{_ASSIGNS}({_VALUE})"
    rf"|(?:\s+(?:is\s+)?|\()(?=[bur]?{_QUOTE})({_QUOTED})"
    rf"|{_SUFFIX}(?:{_QUOTE})?>(?!>|\s*<(?!!))(?:<!\[cdata\[)?([^<]{{0,512}})(?=<)"
)
# A name may be a value itself: the first of a pair, an item of a command's list, or beside a field `value`.
_NAME_START = re.compile(rf"(?:[\[({{,;:=>]\s*(?:[bu]|<<|:)?(?:{_QUOTE})?|{_QUOTE})\s*[\w.-]*$")
_ABOUT_VALUE = rf"[\s,;]+{_OPENING}?(?!name|key|value)\w+(?:{_QUOTE})?{_ASSIGNS}(?>{_QUOTED}|\w+)"  # its type
_PAIRED = re.compile(
    rf"{_SUFFIX}(?:(?:{_QUOTE})?(?:{_ABOUT_VALUE}){{0,3}}"
    rf"(?:[,;]|{_GAP})+{_OPENING}?(?:[a-z_]{{0,12}}values?|val|v|second)(?:{_QUOTE})?{_ASSIGNS}"
    rf"({_QUOTED}|{_GROUP}|{_SCHEME}[^\s,}})]+)"
    r"|</[\w-]+>\s*<(?:[\w-]*value|string)>([^<]*)"
    rf"|(?:{_QUOTE}(?:>>)?)?(?:\s*[,;]\s*| \. )((?>{_QUOTED}|(?=\[{_OPENING}){_GROUP}))(?!(?:>>)?\s*[:=]))"
)
_IN_BRACKETS = re.compile(
    rf"{_SUFFIX}(?:, ?| {_NOT_PROSE}){_SCHEME}([^\s,\])}}]+)(?:[\])}}]| nil\}})"
)  # `[password, a]`
_OPENS_BRACKETS = re.compile(r"(?:[\[(][\w.-]*|\{[\w.-]*)$")
_VALUE_FIRST = re.compile(
    rf"value(?:{_QUOTE})?{_ASSIGNS}({_QUOTED})[\s,]+{_OPENING}?(?:name|key)(?:{_QUOTE})?{_ASSIGNS}{_OPENING}[\w.-]*$"
)
_SPOKEN = re.compile(
    r"(?: for [^\s:]{1,64}(?: is|:)|(?:\s+(?:token|is|was|(?:set|changed|reset) to))?+)"
    rf"(?:\s|\\++t)+{_NOT_PROSE}({_VALUE})"
)
_SECRET_COLUMN = re.compile(
    rf"(?:{'|'.join([*_PASSWORDS, *_NAMES, _KEY])}|(?<![a-z])(?:pwd|pw|pin|otp|cvv|cvc|senha))"
    r"(?:s|\d+|[ _-]?(?:key|hash|value|code))?$"
)
_OPTION = re.compile(r"(?:--|(?<!\S)-)[\w-]*$|\b(?:setx?|setenv|export|env) \w+_$")
_ARGUMENT = re.compile(rf"\s+({_VALUE})")
_RANDOM = re.compile(
    r"(?: provided: |(?: is| was)?:? (?=[^\s\d]*\d)(?=\S*[a-z]{3})(?=[\w+/=.-]{12}))([\w+/=.-]++)(?!:)"
)
# Each is (what must stand before a name, what follows it): in a multipart form, and among SQL's columns.
_APART = [
    (
        re.compile(r"form-data; ?name=\\*[\"']? *[\w.\[\]-]*$"),
        re.compile(
            rf"{_SUFFIX}\]?(?:{_QUOTE})?(?:{_GAP}++content-[\w-]+: ?[^\s\\]+(?: charset=[\w-]+)?)*+{_GAP}++"
            r"((?:(?!\\+(?:[rn]|x0[ad])| ↵| --).)+)"
        ),
    ),
    (
        re.compile(r"[(,] ?[`\\\"\[]*\w*$"),
        re.compile(r"[^()]{0,512}\) ?values ?\(((?:'[^']*'|[^')])*+(?:\), ?\((?:'[^']*'|[^')])*+)*)"),
    ),
]

_STOPS_SENTENCE = re.compile(  # after a colon, these are the sentence going on
    r"(?:he|she|it|they|we|you|i|the|a|an|this|that|his|her|their|my|no|not|there|what|never|and|but|to)\W*"
)
_IN_SENTENCE = re.compile(r"\b(?:this|that|an?|in|his|her|my) $")  # as in `by this token: rise`
_SURELY_SPOKEN = re.compile(r"\b(?:with|using) (?:the )?$")
_PLAIN_WORD = re.compile(r"(?:\(|--)?[^\W\d_]+(?:[-'/][^\W\d_]+)*[.,:;!?)`'\"”]*|\W+")
_SIGNS = {*_PASSWORDS, *_NAMES, *_SHORT_NAMES, *UNNAMED_HINTS}
_HINTS = [sign for sign in _SIGNS if not any(other in sign for other in _SIGNS - {sign})]
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")


def secret_spans(text: str, ordinary: bool = False) -> list[Span]:
    """In order, and not overlapping. In `ordinary` text, a plain word beside `password` is only a word."""
    lower = _lower(text)
    if "&" in lower or "%" in lower or "\\" in lower:
        lower = _ESCAPED_QUOTE.sub(lambda quote: '"'.ljust(len(quote[0])), lower)
    spans = [*_named(text, lower, ordinary), *unnamed_spans(text, lower)]
    if command := as_command(lower):
        spans += [*_named(text, command, ordinary), *unnamed_spans(text, command)]
    return _merged(spans)


def holders_of_secrets(texts: Sequence[str]) -> list[int]:
    """Which may hold a secret. A few plain searches through all of them spare the rest the rules."""
    lower, holders = _lower("\n".join(texts)), set()
    has = cache(lower.__contains__)
    searches = [(lower, hint) for hint in _HINTS if all(map(has, hint))]
    digits = lower.encode(errors="replace").translate(_DIGITS_AS_ZERO).decode()
    ends: list[int] = []
    for text, hint in [*searches, *((digits, hint) for hint in CARD_HINTS)]:
        at = 0
        while (at := text.find(hint, at)) >= 0:
            if hint in _SHORT_NAMES and hint != "key" and not _NAME.match(text, at):  # as in `passing`
                at += 1
                continue
            ends = ends or list(accumulate(len(each) + 1 for each in texts))
            holders.add(holder := bisect_right(ends, at))
            at = ends[holder]
    return sorted(holders)


def is_secret_name(name: str) -> bool:
    """Whether a column of this name holds secrets, as `db_password` does and `password_age` does not."""
    words = _lower(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip()
    return words != "key" and _SECRET_COLUMN.search(words) is not None


def hide_secrets(text: str, mask: str, ordinary: bool = False) -> str:
    return hide_spans(text, secret_spans(text, ordinary), mask)


def hide_spans(text: str, spans: Iterable[Span], mask: str) -> str:
    pieces, at = [], 0
    for start, end in _merged(spans):
        pieces.append(text[at:start])
        at = end
    return mask.join([*pieces, text[at:]])


def blank_spans(text: str, spans: Iterable[Span]) -> str:
    """With the places of all else kept."""
    for start, end in spans:
        text = text[:start] + "*" * (end - start) + text[end:]
    return text


def blank_secrets(text: str) -> str:
    return blank_spans(text, secret_spans(text))


def _merged(found: Iterable[Span]) -> list[Span]:
    spans: list[Span] = []
    for start, end in sorted(found):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        elif start < end:
            spans.append((start, end))
    return spans


def _lower(text: str) -> str:
    """With the places kept: the dotted capital I is the one letter that would become two."""
    return text.lower() if text.isascii() else text.replace("İ", "I").translate(_FROM_FULL_WIDTH).lower()


def _named(text: str, lower: str, ordinary: bool) -> Iterator[Span]:
    at = 0
    while name := _NAME.search(lower, at):
        start, at = name.span()
        if name[0] in _SHORT_NAMES and not _is_word(text, name):
            continue
        value = _ASSIGNED.match(lower, at) or _beside(name)
        if not value and _OPTION.search(lower, max(start - _OPTION_CHARS, 0), start):
            value = _ARGUMENT.match(lower, at)
        elif not value and name[0] in _PASSWORDS:
            value = _SPOKEN.match(lower, at)
        elif not value and name[0] not in (*_SHORT_NAMES, "/0@"):
            value = _RANDOM.match(lower, at)
        if value and ordinary and _is_prose(text, name, value):
            continue
        if value:
            yield value.span(value.lastindex or 0)
            if name[0] != "key" or value.end() - at > _LONGEST_NAME_CHARS:  # a key may be a secret's name
                at = max(at, value.end())


def _is_word(text: str, name: re.Match[str]) -> bool:
    """Whether a short name stands for itself, and is neither the end of a word nor a logger."""
    lower, (start, end) = name.string, name.span()
    if name[0] in _ALSO_LOGGERS and lower.startswith(": ", end):
        is_header = lower.endswith("x-", 0, start)
        return is_header or (name[0] == "auth" and lower.startswith(("'", '"', '\\"'), end + 2))
    if not follows_letter(lower, start):
        return True
    is_capitalised = text[start].isupper() and text[start - 1].islower()
    return name[0][0] == "p" and (is_capitalised or bool(_WHOSE.search(lower, max(start - 8, 0), start)))


def _beside(name: re.Match[str]) -> re.Match[str] | None:
    lower, (start, end) = name.string, name.span()
    before = max(start - _LONGEST_NAME_CHARS, 0), start
    if name[0] in _SELDOM_ALONE:
        return None
    for start_of_name, rest in _APART:
        if start_of_name.search(lower, *before) and (value := rest.match(lower, end)):
            return value
    if not _NAME_START.search(lower, *before):
        return None
    return (
        _PAIRED.match(lower, end)
        or (_IN_BRACKETS.match(lower, end) if _OPENS_BRACKETS.search(lower, *before) else None)
        or _VALUE_FIRST.search(lower, max(start - _LONGEST_VALUE_CHARS, 0), start)
    )


def _is_prose(text: str, name: re.Match[str], value: re.Match[str]) -> bool:
    """As in `Reset password request`, `Signature: Approved` or `a secret: he was there`."""
    start, end = value.span(value.lastindex or 0)
    word, link = text[start:end], name.string[name.end() : start].strip()
    if not _PLAIN_WORD.fullmatch(word) or value.re is _ARGUMENT:
        return False
    if value.re is _IN_BRACKETS:  # as in `(password reset)`
        return "," not in link and not value[0].endswith("}")
    before = name.string[max(name.start() - _OPTION_CHARS, 0) : name.start()]
    if link == ":" and name[0] not in _PASSWORDS and _IN_SENTENCE.search(before):
        return True
    if link.endswith(":") and text[start - 1] == " " and '"' not in link:
        return bool(_STOPS_SENTENCE.fullmatch(word.lower())) or (name[0] not in _PASSWORDS and word.istitle())
    is_bare = value.re is _SPOKEN and (not link or name[0] in ("bearer", "identified by"))
    return is_bare and not (_SURELY_SPOKEN.search(before) and name[0] != "bearer")


def hide_in_column(name: str, values: Sequence[str], role: Literal["token", "key", "attribute"]) -> list[str]:
    """A column's distinct values, in their order, without their secrets. Some may then be equal.

    Keys that are secrets stay apart, as hashes. So do attributes that are wholly an e-mail address, as those
    name who did a step.
    """
    if is_secret_name(name) and not (role == "token" and name.strip().lower() == "token"):
        return [value and (disguise(value) if role == "key" else MASK) for value in values]
    hidden = list(values)
    for at in holders_of_secrets(values):
        value, masked = values[at], hide_secrets(values[at], MASK, ordinary=True)
        is_address = role == "attribute" and masked == MASK and "@" in value
        hidden[at] = disguise(value) if masked != value and (role == "key" or is_address) else masked
    return hidden
