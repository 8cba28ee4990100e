"""The rules that turn a log line's skeleton into its token.

They see one line and keep no state, so a line has the same token on any day. Each rule writes `0` over
what varies, as the skeleton does, and the last step spells every run of those as one mask.
"""

import re
from functools import lru_cache

from reverie.clients.formats.dates import ASIAN_WEEKDAY, MONTH, WEEKDAY, ZONE
from reverie.clients.formats.logs.byte_classes import KEEP
from reverie.clients.formats.shortening import MASK, shorten
from reverie.clients.formats.units import TIMES_AND_SIZES

MAX_TOKEN_CHARS = 800  # with a trace's exception after it, still within the limit in bytes
LEVELS = r"TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|ERR|SEVERE|CRIT(?:ICAL)?|FATAL|PANIC|ALERT|EMERG"
_LEVEL = re.compile(rf"\b(?:{LEVELS})\b", re.IGNORECASE)

METHODS = "GET|POST|PUT|DELETE|PATCH|HEAD|OPTIONS|CONNECT"
_CODE = r"([1-5])00\b(?!/[A-Z]| ?(?:[mµun]?s|[kKMG]?i?B|bytes)\b(?![=:]))"
# The words must fit the code, or `badge 502 accepted` would be a failure. Everyday ones need their capitals.
_REASONS = {
    2: "(?-i:OK|Created|Accepted|No Content)",
    3: "Moved Perm|Not Modified|(?-i:Found)|See Other|\\w+ Redirect",
    4: "Bad Request|Unauthorized|Forbidden|Too Many Req|Client Error|(?-i:Not [A-Z]|Conflict|Method Not)",
    5: "(?:Internal )?Server Error|Bad Gateway|Service (?:Temp|Unavail)|Gateway Time|(?-i:Internal|Not Impl)",
}
_WITH_REASON = "|".join(rf"{digit}00[\s:(]+(?:{reasons})" for digit, reasons in _REASONS.items())
_STATUS = re.compile(
    rf"""(?:(?:status|http|response|resp)[ _.-]?(?:status|code|error)?|status was)"""
    rf"""\\?["']?[\s=:"'(\[]+{_CODE}"""
    rf"""|(?:HTTP/0(?:\.0)?\W+| (?:TCP|NONE)[A-Z_]*/){_CODE}"""
    rf"|\b(?={_WITH_REASON}){_CODE}|\b(?-i:Sent|Completed) {_CODE} in 0",
    re.IGNORECASE,
)
_ANY_CODE = re.compile("[1-5]00")
STATUS_CLASS = re.compile(r"\b[1-5]xx\b")  # in a token
_ABOUT_HTTP = re.compile(rf"\b(?:{METHODS}|HTTP|https?:)\b")
_LIKELY_STATUS = re.compile(  # only in a line that is about HTTP and names no status
    r'(?:(?:code|returned|responded|completed|answered|failed|result)(?: with)?[ =:"]+'
    rf"|(?:{METHODS})\W+(?:[a-z0.:-]+ ?/|https?:/)?0@?\W+(?:[\d.]+ ?m?s\) |HTTP/\S+ from \S+ - )?"
    r"|(?:-0 ){3}"
    rf"|[|>] *|0[./]0 +|took [\d.]+(?: m?s)? +|(?=\d00\W{{1,3}}(?:{METHODS})\b))"
    rf"(?!1){_CODE}"
)
_REQUEST = re.compile(r'(?<![\\:=])"[A-Z]{3,9} [^"]* HTTP/[0.]+"')
_BROWSER = re.compile(r' "[A-Za-z][\w.-]*/0[^"]*"')
_QUOTED = re.compile(r'"[^"]*"')
W3C_LINE = re.compile(  # as IIS writes it: the status, two further codes, perhaps sizes, and the time taken
    rf"0-0-0 0:0:0 (?:\S+ ){{0,3}}(?P<method>{METHODS}) (?P<route>/0)(?:\S* ){{1,12}}?"
    r"(?P<status>[1-5])00 0 \d+(?:(?: (?P<size>\d+) \d+)? (?P<milliseconds>\d+))?\s*$"
)

_SPACED_UNITS = "|".join(filter(str.islower, TIMES_AND_SIZES))
_UNIT = rf"(?:[kKMGTP]i?[bB](?:ps|/s)?|B|{_SPACED_UNITS}|days?|[AP]M|[ap]m|{ZONE})"
_SUFFIXES = (  # of host and file names; other dotted names are loggers, classes and settings
    "(?:com|net|org|edu|gov|co|ac)(?:\\.[a-z]{2})?|io|uk|de|fr|nl|jp|cn|ru|br|au|ca|eu|us|ch|se|it|es|pl|"
    "local|localdomain|internal|lan|corp|svc|"
    "txt|log|csv|json|xml|ya?ml|html?|pdf|png|jpe?g|gif|zip|gz|tar|tmp|dat|bak|docx?|xlsx?|parquet|css|js|exe"
)
_IDENTITY = (
    r"(?:user(?:_?name)?|logname|ruser|login|account|owner|tenant|customer|client|peer|remote|r?host(?:name)?"
    r"|node|pod|ip|addr(?:ess)?|e?mail|session|path|file(?:name)?|dir|ur[il]|refere?r|agent|query|caller"
    r"|thread(?:_name)?|txn?|trace|span|[ug]?u?id|(?-i:[a-z]+(?:Id|ID|Agent|Path)))"
)
_NAME_IN_QUOTES = r"""(?:'[^']*'(?:@'[^']*')?|"[^"]*"|`[^`']*[`']|(?<=[ =])<[^<>]*>|(?<=ser )\[[^\]]*\])"""
_AFTER_NAME = r"(?= from | \(0|$| ?[:,] | (?:has|was|failed|succeeded)\b)"
_SIGNING_IN = r"\b(?i:log[ -]?[io]n|sign[ -]?in|auth|password|publickey|none|pam|access denied)"

_GAP = "\x03"  # while the rules run, it parts a value from the words of a script that has no spaces
_UNSPACED = "[\u3000-\ud7ff\uff00-\uffef]"
_SCRIPT_CHANGES = re.compile(f"(?<=[0-9A-Za-z])(?={_UNSPACED})|(?<={_UNSPACED})(?=[0-9A-Za-z])")
_WITH_UNIT = re.compile(r"0(?<![A-Za-z0-9]0)[A-Za-z][A-Za-z0]*+(?![=:][^0])")

# (a hint that the line must hold, the pattern, its replacement), in order.
_RULES = [
    (hint, re.compile(pattern), replacement)
    for hint, pattern, replacement in [
        ("", rf"\b(?:{WEEKDAY},? +(?={MONTH}|\d)|{MONTH}(?=[ /.,-]+\d))", "0 "),
        # IPv6 and MAC addresses
        (":", r"(?i)(?<![\w:])(?:[0-9a-f]{0,4}:){2,}[0-9a-f]{1,4}(?!\w)|\b(?:[0-9a-f]{1,4}::)", "0"),
        (":/0", r"\b[a-zA-Z][\w+.:-]{0,20}:/0", "0"),  # the scheme of a URL
        (
            "\\",
            r"""(?:\b[A-Za-z]:|\\)\\[^\s"',;|\uff0c\uff1b]*?(?=[\s"',;|\uff0c\uff1b]|\x03[^\s\\.]*(?!\S)|$)""",
            "0",
        ),  # Windows paths
        ("/", r"(?<![\w./-])[\w.-]+(?:(?:/[\w.-]+){2,}/?|/[\w-]+\.\w+)", "0"),  # relative paths
        (".", rf"(?<![\w.-])(?:[\w-]+\.)+(?:{_SUFFIXES})(?!\.?[\w-])", "0"),
        (".", r"(?<![\w.-])(?:www(?:\.[\w-]+)+|[a-z0-]++(?:\.[a-z0-]++){2,}(?=:\d))", "0"),  # other hosts
        ("%0=", r"%0=[^\s&]+", "%0=0"),  # a form's `user%5Bpassword%5D`, whose name no longer shows
        ("localhost", r"\blocalhost\b", "0"),
        (
            "=",
            rf"""(?i)((?<![a-z]){_IDENTITY}=)(?:"[^"]*"|'[^']*'|[^\s,;|&)\]"{_GAP}\uff0c\uff1b]+)""",
            r"\g<1>0",
        ),
        ('":', rf"""(?i)((?<![a-z]){_IDENTITY}": ?)(?:"(?:[^"\\]|\\.)*"|null|\d+)""", r"\g<1>0"),
        ("", rf"\b((?i:user(?: ?name)?|account|login|by|as)[:=]? ?){_NAME_IN_QUOTES}", r"\g<1>0"),
        (":", r"\b([Uu](?i:ser(?: ?name)?): ?)(?!\w+ed\b)[\w.-]+(?=$|[,;)\]]| \w+[:=]| from )", r"\g<1>0"),
        (" for ", rf"({_SIGNING_IN}.{{0,40}}? for )(?:{_NAME_IN_QUOTES}|[\w.-]+{_AFTER_NAME})", r"\g<1>0"),
        (_GAP, rf"(?:0{_GAP}[年월月년][ {_GAP}]){{1,2}}0{_GAP}[日일](?: ?(?:{ASIAN_WEEKDAY}))?", "0"),
        (
            "ser ",
            r"\b([Uu]ser )(?!(?:logged|login|logout|not|is|was|has|\w+ed)\b)[\w.-]+"
            r"(?= (?:from|by|logged|signed|port|0)\b|\(uid)|(?:(?<=for user )|(?<=nvalid user ))[\w.-]+",
            r"\g<1>0",
        ),
    ]
]

_WORD = re.compile(rf"{KEEP}\w+|(?<![\w.+/~@$#-])[\w.+/~@$#-]*?(?:\d|[A-Za-z]{{16}})[\w.+/~@$#-]*", re.ASCII)
_OUTCOME = re.compile(
    rf"(?<![A-Za-z])(?:{LEVELS}|[A-Za-z]*(?:Exception|Error)|error|fail(?:ed|ure)|timeout|denied|started|stopped)"
    r"(?![A-Za-z])"
)
_MEASURE = re.compile(rf"(?:(?<= )[<>~])?0 ?{_UNIT}\b(?![=:])|0%|0=+(?![^\s\",])|(?<= )[<>~]0(?!>)")
_ABSENT = re.compile(r'(?<=[=\["])-(?![^\s\]",])')  # the dash that stands for a missing value
_RUN = re.compile(
    rf'(?<![\d{KEEP}])(?:(?<!\S)- ){{0,8}}0(?:(?:[\s,:;|*-]{{0,80}}+|", ?")0| -(?![^\s\]])| \((?:0[ 0]*)?\))*'
)
_PREAMBLE = re.compile(r"^(?:[\s,:|-]|<\*>|\[ ?<\*>\])+(?=[^\s,:|-])")


@lru_cache(maxsize=4096)  # lines that differ only in their headers share it
def token_of(skeleton: str) -> str:
    """`skeleton` has had its secrets hidden."""
    text = _keep_status(_evened(skeleton))
    for hint, pattern, replacement in _RULES:
        if hint in text:
            text = pattern.sub(replacement, text)
    text = _WORD.sub(_mask_word, text)
    text = _MEASURE.sub("0", _ABSENT.sub("0", text))
    text = _PREAMBLE.sub("", _RUN.sub(MASK, text).replace(KEEP, "").replace(_GAP, ""))
    return shorten(text, MAX_TOKEN_CHARS)


def status_at(skeleton: str) -> int:
    """Where the HTTP status is that the token keeps, or -1."""
    if (at := _find_status(text := _evened(skeleton))) < 0:
        return -1
    return [code.start() for code in _ANY_CODE.finditer(skeleton)][len(_ANY_CODE.findall(text, 0, at))]


def _evened(skeleton: str) -> str:
    text = _WITH_UNIT.sub("0", " ".join(skeleton.split()))
    return text if text.isascii() else _SCRIPT_CHANGES.sub(_GAP, text)


def _find_status(text: str) -> int:
    if "00" not in text:
        return -1
    status = _STATUS.search(text) or (_ABOUT_HTTP.search(text) and _LIKELY_STATUS.search(text))
    return status.start(status.lastindex or 0) if status else -1


def _keep_status(text: str) -> str:
    """Spell an HTTP status as its class, and mask who asked in an access log's line."""
    if (at := _find_status(text)) < 0:
        return text
    before, code, after = text[:at], f"{KEEP}{text[at]}xx", text[at + 3 :]
    if request := _REQUEST.search(before):
        level = _LEVEL.search(before, 0, request.start())
        before = f"{level[0] if level else ''} {before[request.start() :]}"
        after = _QUOTED.sub("0", after)  # the referrer and the browser
    elif request := _REQUEST.search(after):
        after = after[: request.end()] + _QUOTED.sub("0", after[request.end() :])
    return before + code + _BROWSER.sub(' "0"', after)


def _mask_word(match: re.Match[str]) -> str:
    """Mask a word that has a digit or looks random, except for a level or an outcome in it."""
    word = match[0]
    if word == "0" or word[0] == KEEP:
        return word
    if "0" not in word and not any(map(str.isdigit, word)):
        capitals, small = sum(map(str.isupper, word)), sum(map(str.islower, word))
        return "0" if min(capitals, small) * 3 > len(word) else word
    kept = [] if word[0] == "/" else _OUTCOME.findall(word)
    return " ".join(["0", *kept]) + ("." if word[-1] == "." else "")
