"""Reads cells as numbers, with a decimal point or a decimal comma, and perhaps a unit."""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.formats.units import IN_CELLS, scaled
from reverie.substrate.columns import Numbers

# What programs write for a number or a time that is not there, in lower case.
MISSING = (
    *("", "-", "?", "na", "n/a", "nan", "nat", "null", "none", "\\n", "inf", "-inf", "infinity", "-infinity"),
    *("+inf", "-nan", "<na>", "nil", "undefined", "unknown", "unavailable", "no data", "[n/a]"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
_SPACERS = "' \u2019"  # between thousands, in any style
# In order: a true minus sign, the two negatives of accountants, and a currency.
_RESPELLINGS = (
    ("\u2212", "-"),
    (r"^\((.*)\)$", r"-\1"),
    ("^(.+)-$", r"-\1"),
    ("^(-?)[$€£¥] ?| ?[$€£¥]$", r"\1"),
)
# A lone letter must stand apart, as `3A` is a seat. Spaces within a unit do not count, as in `2 K req/s`.
_WITH_UNIT = r"^(?P<number>.*[0-9)])(?P<unit> ?[%°][A-Z]*| ?s| [A-Za-z]| ?[A-Za-zμ][A-Za-z/ ]*[A-Za-z])$"
_UNIT_NAMES = pa.array(list(IN_CELLS))
_SCALES = np.array([*(unit.scale for unit in IN_CELLS.values()), 1])


class NumberStyle(NamedTuple):
    decimal: str
    thousands: str

    @property
    def pattern(self) -> str:
        whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{self.thousands}{_SPACERS}][0-9]{{3}})+"
        mark = f"[{self.decimal}]"
        return f"^[+-]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?$"

    def read(self, texts: pa.Array) -> Numbers:
        """NaN for what is not a number in this style. Times are in seconds, and sizes in bytes."""
        if self.decimal == ".":
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(pa.float64())  # a cast is slow to fail on many
                return _finite(pc.if_else(pc.equal(texts, ""), None, texts))
        texts, units = _split_units(texts)
        for pattern, replacement in _RESPELLINGS:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        texts = pc.if_else(pc.match_substring_regex(texts, self.pattern), texts, None)
        texts = pc.replace_substring_regex(texts, f"[{self.thousands}{_SPACERS}]", "")
        return scaled(_finite(pc.replace_substring(texts, self.decimal, ".")), _SCALES[units])


POINT, COMMA = NumberStyle(".", ","), NumberStyle(",", ".")
_NUMBER = re.compile(f"{POINT.pattern}|{COMMA.pattern}")


def _split_units(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each text without its unit, and the place of that among the known ones, or -1."""
    texts = pc.utf8_normalize(texts, "NFKC")
    numbers, names = pc.extract_regex(texts, _WITH_UNIT).flatten()
    units = pc.index_in(pc.replace_substring(names, " ", ""), _UNIT_NAMES.cast(names.type))
    return pc.if_else(units.is_valid(), numbers, texts), np.asarray(units.fill_null(-1))


def base_unit(texts: pa.Array) -> str:
    """What they are read in, such as `seconds`, `bytes` or `°C`. Empty if they state none, or several."""
    units = list(IN_CELLS.values())
    bases = {units[at].base for at in np.unique(_split_units(texts)[1]).tolist() if at >= 0}
    return bases.pop() if len(bases) == 1 else ""


def _finite(texts: pa.Array) -> Numbers:
    numbers = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers + 0.0, np.nan)  # and no negative zero


def is_number(text: str) -> bool:
    text = unicodedata.normalize("NFKC", text)
    if (found := re.match(_WITH_UNIT, text)) and found["unit"].replace(" ", "") in IN_CELLS:
        text = found["number"]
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
