"""Reads cells as numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.substrate.columns import Numbers

# What programs write for a number or a time that is not there, in lower case.
MISSING = (
    *("", "-", "?", "na", "n/a", "nan", "nat", "null", "none", "\\n", "inf", "-inf", "infinity", "-infinity"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
_SPACERS = "' \u2019"  # between thousands, in any style
# In order: a true minus sign, the two negatives of accountants, and a currency or a percent sign.
_RESPELLINGS = (
    ("\u2212", "-"),
    (r"^\((.*)\)$", r"-\1"),
    ("^(.+)-$", r"-\1"),
    ("^(-?)[$€£¥] ?| ?[$€£¥%]$", r"\1"),
)


class NumberStyle(NamedTuple):
    decimal: str
    thousands: str

    @property
    def pattern(self) -> str:
        whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{self.thousands}{_SPACERS}][0-9]{{3}})+"
        mark = f"[{self.decimal}]"
        return f"^[+-]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?$"

    def read(self, texts: pa.Array) -> Numbers:
        """NaN for what is not a number in this style."""
        if self.decimal == ".":
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(pa.float64())  # a cast is slow to fail on many
                return _finite(pc.if_else(pc.equal(texts, ""), None, texts))
        texts = pc.utf8_normalize(texts, "NFKC")
        for pattern, replacement in _RESPELLINGS:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        texts = pc.if_else(pc.match_substring_regex(texts, self.pattern), texts, None)
        texts = pc.replace_substring_regex(texts, f"[{self.thousands}{_SPACERS}]", "")
        return _finite(pc.replace_substring(texts, self.decimal, "."))


POINT, COMMA = NumberStyle(".", ","), NumberStyle(",", ".")
_NUMBER = re.compile(f"{POINT.pattern}|{COMMA.pattern}")


def _finite(texts: pa.Array) -> Numbers:
    numbers = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers + 0.0, np.nan)  # and no negative zero


def is_number(text: str) -> bool:
    text = unicodedata.normalize("NFKC", text)
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return bool(_NUMBER.match(text))


def are_missing(texts: pa.Array) -> np.ndarray:
    return np.asarray(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING, texts.type)))


def read_numbers(texts: pa.Array, usual: NumberStyle = POINT) -> tuple[Numbers, NumberStyle]:
    """In the usual style, unless the other one reads more of them."""
    numbers = usual.read(texts)
    if (unread := np.isnan(numbers)).any() and not are_missing(texts.filter(unread)).all():
        other = COMMA if usual == POINT else POINT
        if np.isnan(others := other.read(texts)).sum() < unread.sum():
            return others, other
    return numbers, usual
