"""How a skeleton flattens one word or one path."""

import numpy as np

from reverie.clients.formats.logs.byte_classes import (
    CLOSES,
    DIGIT,
    ENDS_PATH,
    ENDS_URL,
    GLOG,
    HEX,
    JOINS,
    KEEP,
    LEADS,
    LETTER,
    QUERY,
    SMALL,
    TRAILS,
    UNIT,
    WORD,
    Bytes,
    is_in,
)
from reverie.substrate.compiled import flag, index, inline, routine

_MAX_UNIT_LETTERS = 4  # as in `secs`; more would keep the letters of random ids

_KEEP, _BYTES_UNIT = ord(KEEP), ord("B")
_SPACE, _ZERO, _ONE, _THREE, _FOUR, _FIVE, _SLASH, _COLON, _EQUALS, _DASH, _DOT, _AT, _LESS = b" 01345/:=-.@<"
_COMMA, _BRACE, _UNDERSCORE, _PERCENT, _A, _Z, _L, _S = b",}_%AZls"
_GLOG_LENGTHS = (len("E0302"), len("E260302"), len("E20260302"))
_LEVEL_NAMES = np.frombuffer(
    b" level levelno lvl loglevel severity severitynumber severity_number ", np.uint8
)
_QUOTE, _BRACKET = b'"['
_OWNER_NAMES = np.frombuffer(b"user username tenant tenant_id tenant_name org org_name workspace ", np.uint8)
_PROGRAMS = np.frombuffer(b"bin/", np.uint8)
# In UTF-8, Chinese, Japanese and Korean start at this byte. They put no spaces between words.
_NOT_ASCII, _FIRST_UNSPACED = 0x80, 0xE3


@inline
def is_hex_id(out: Bytes, line: int, start: int, end: int) -> bool:
    """Whether a word of only the letters a to f is too long to be one, or is part of a UUID."""
    in_uuid = end - start == 4 and start - line > 1 and out[start - 1] == _DASH and out[start - 2] == _ZERO
    return end - start >= 8 or in_uuid


@inline
def names_owner(text: Bytes, start: int, end: int) -> bool:
    """Whether a word is the value of a field such as `user` or `tenant`, or an access log's user."""
    if start < len("user=") or text[end] in (_EQUALS, _COLON):  # then it may be the name of a secret
        return False
    if text[start - 1] == _SPACE:
        is_before_time = text[end] == _SPACE and text[end + 1] == _BRACKET and is_in(text[end + 2], DIGIT)
        return flag(is_before_time and text[start - 2] == _DASH and _is_day(text, end + 2))
    at = start - 1
    if text[at] == _QUOTE:
        at -= 1 + (text[at - 1] == _SPACE)
        if text[at] != _COLON or text[at - 1] != _QUOTE:
            return False
        at -= 1
    elif text[at] != _EQUALS:
        return False
    first = 0
    for last in range(len(_OWNER_NAMES)):
        if _OWNER_NAMES[last] == _SPACE:
            if _ends_with(text, at, first, last):
                return True
            first = last + 1
    return False


@inline
def _is_day(text: Bytes, at: int) -> bool:
    return is_in(text[at + 1], DIGIT) and text[at + 2] == _SLASH and is_in(text[at + 3], LETTER)


@inline
def _ends_with(text: Bytes, end: int, first: int, last: int) -> bool:
    """Whether that one of the owners' names, and no longer word, ends there."""
    start = end - (last - first)
    if start < 0 or (start > 0 and is_in(text[start - 1], WORD)):
        return False
    for at in range(last - first):  # noqa: SIM110
        if text[start + at] | SMALL != _OWNER_NAMES[first + at] | SMALL:
            return False
    return True


@inline
def flatten_word(text: Bytes, start: int, end: int, every: int, out: Bytes, size: int, line: int) -> int:
    """Flatten a word that has been copied to `size`, and return where it then ends in `out`."""
    length = end - start
    if every & DIGIT:
        if length <= 3 and (_follows_level(out, size, line) or _is_severity(text, start, end)):
            out[size] = _KEEP
            for at in range(length):
                out[size + 1 + at] = text[start + at] if text[start + at] > _ZERO else _ZERO
            return size + length + 1
        if length == 3 and _may_be_status(text, start):
            out[size + 1] = out[size + 2] = _ZERO
            return size + length
    elif size == line and length in _GLOG_LENGTHS and is_in(text[start], GLOG) and text[end] == _SPACE:
        out[size + 1] = _SPACE  # glog's header, such as E0102, is a level and a date
        size += 2
    elif every & UNIT and is_in(text[start], DIGIT) and (not every & HEX or text[end - 1] == _BYTES_UNIT):
        return _keep_units(out, size, size + length)
    elif length >= 6 and not every & HEX and is_in(text[start], LETTER) and _is_name(text, end):
        for at in range(size, size + length):
            if is_in(out[at], DIGIT):
                out[at] = _ZERO
        return size + length
    out[index(size)] = _ZERO
    return size + 1


@inline
def _keep_units(out: Bytes, start: int, end: int) -> int:
    """Flatten each run of digits in a word that has been copied to `out`. Returns where it then ends."""
    out[start], size, letters = _ZERO, start + 1, 0
    for at in range(start + 1, end):
        is_letter = is_in(out[at], LETTER)
        letters += is_letter
        if is_letter or out[size - 1] != _ZERO:
            out[size] = out[at] if is_letter else _ZERO
            size += 1
    return size if letters <= _MAX_UNIT_LETTERS else start + 1


@inline
def _is_name(text: Bytes, end: int) -> bool:
    """Whether a value is assigned to the word that ends at `end`."""
    while is_in(text[end], CLOSES):
        end += 1
    return text[end] in (_EQUALS, _COLON)


@inline
def _follows_level(out: Bytes, size: int, line: int) -> bool:
    if size - line == 1 and out[line] == _LESS:  # syslog's priority
        return True
    name_end = size
    while name_end > line and name_end > size - 4 and is_in(out[name_end - 1], LEADS):
        name_end -= 1
    if name_end == size or (name_end == size - 1 and out[size - 1] == _SPACE):
        return False
    start = name_end
    while start > line and (is_in(out[start - 1], LETTER) or out[start - 1] == _UNDERSCORE):
        start -= 1
    if name_end - start < len("lvl") or out[start] | SMALL not in (_L, _S):
        return False
    matched = 0
    for letter in _LEVEL_NAMES:
        if letter == _SPACE:
            if matched == name_end - start:
                return True
            matched = 0
        elif 0 <= matched < name_end - start and out[start + matched] | SMALL == letter | SMALL:
            matched += 1
        else:
            matched = -1
    return False


@inline
def _is_severity(text: Bytes, start: int, end: int) -> bool:
    """As in `%LINK-3-UPDOWN`, which routers write."""
    if end - start > 1 or start < 2 or text[start - 1] != _DASH or text[end] != _DASH:
        return False
    at = start - 2
    while at > 0 and (_A <= text[at] <= _Z or text[at] == _UNDERSCORE):
        at -= 1
    return flag(text[at] == _PERCENT)


@inline
def _may_be_status(text: Bytes, start: int) -> bool:
    if not _ONE <= text[start] <= _FIVE or start < 2:
        return False
    if not is_in(text[start - 1], LEADS):  # but for Squid's TCP_MISS/503
        return flag(text[start - 1] == _SLASH and _A <= text[start - 2] <= _Z)
    if text[start] == text[start + 1] == _FOUR and text[start + 2] == _THREE:  # the port of HTTPS
        return False
    ends_a_number = is_in(text[start - 1], JOINS) and is_in(text[start - 2], DIGIT)
    starts_a_number = text[start + 3] in (_DOT, _COLON, _SLASH) and is_in(text[start + 4], DIGIT)
    if starts_a_number and text[start + 4] == _ZERO:  # some write each number of JSON as 200.0
        starts_a_number = text[start + 3] != _DOT or text[start + 5] not in (_COMMA, _BRACE)
    return not (ends_a_number or starts_a_number)


@routine
def flatten_path(text: Bytes, start: int, out: Bytes, size: int) -> tuple[int, int]:
    """Flatten the path, or the part of a URL from its `//`, at `start`."""
    enders = ENDS_URL if text[start + 1] == _SLASH else ENDS_URL | ENDS_PATH
    end, flagged = start + 1, False
    while not is_in(text[end], enders) and not (text[end] >= _FIRST_UNSPACED and _words_resume(text, end)):
        if is_in(text[end], QUERY):
            enders, flagged = ENDS_URL, True
        end += 1
    while is_in(text[end - 1], TRAILS):
        end -= 1
    out[size], out[size + 1] = _SLASH, _ZERO
    if flagged:
        out[size + 2] = _AT
        return end, size + 3
    name = end
    while is_in(text[name - 1], LETTER) or text[name - 1] == _DASH:
        name -= 1
    is_program = start + len(_PROGRAMS) < name < end and text[end] == _SPACE
    for at in range(len(_PROGRAMS)):
        is_program = is_program and text[name - len(_PROGRAMS) + at] == _PROGRAMS[at]
    if not is_program:
        return end, size + 2
    out[size + 2] = _SLASH
    return name, size + 3


@inline
def _words_resume(text: Bytes, at: int) -> bool:
    """Whether the unspaced character at `at` is the sentence going on, and no part of the path before it."""
    if (text[at] == 0xE3 and text[at + 1] == 0x80) or (text[at] == 0xEF and text[at + 1] == 0xBC):
        return True  # the blocks of ideographic and full-width punctuation
    if not is_in(text[at - 1], WORD):
        return False
    while text[at] >= _NOT_ASCII:
        at += 1
    return not (text[at] == _SLASH or (text[at] == _DOT and is_in(text[at + 1], LETTER)))
