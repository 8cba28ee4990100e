"""Tells what a column holds: numbers, categories, or something that is of no use as an attribute."""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.blocks import Integers, Mask
from reverie.clients.formats.secrets import is_secret_name
from reverie.clients.formats.tables.cells import SAMPLE_ROWS, filled, holds_times
from reverie.clients.formats.tables.columns import UNDECODED, names_labels
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.numbers import COMMA, POINT, are_missing, read_numbers
from reverie.substrate.columns import Numbers
from reverie.substrate.limits import MAX_ATTRIBUTE_NAME_BYTES, MAX_ATTRIBUTES
from reverie.substrate.meanings import DURATION

# Why a column is left out, in the summary's words.
HINDSIGHT = "fixed for each key, and named like what is known only afterwards; --attribute uses one"
IDS = "ids or free text"
TIMES = "other times"
CONSTANT = "empty, or one value"
COPY = "a copy of another column"
SECRET = "secrets"
BAD_NAME = f"a name over {MAX_ATTRIBUTE_NAME_BYTES} bytes, or in another encoding"
TOO_MANY = f"past the limit of {MAX_ATTRIBUTES} attributes"
LISTS = "lists"
IGNORED = "--ignore"

MAX_MEAN_BYTES = 200  # longer cells are prose
MIN_UNIQUE_CELLS = 10  # fewer may all differ by chance...
MIN_VARIED_CELLS = 100  # ...and fewer than these may mostly differ
MAX_CATEGORIES = 100_000
MIN_NUMBER_SHARE = 0.9  # of a column's distinct values, if it is to be numbers with a few remarks among them
MIN_DISTINCT_NUMBERS = 50
SAMPLE_VALUES = 1000
LISTED_NAMES = 12
_CODE = r"^(0\d+|\d{16,19}|\+\d{7,})$"  # a leading zero, more digits than a float holds, or a phone number


def fault_of_name(name: str) -> str | None:
    if UNDECODED.search(name) or len(name.encode(errors="replace")) > MAX_ATTRIBUTE_NAME_BYTES:
        return BAD_NAME
    return SECRET if is_secret_name(name) else None


def as_numbers(name: str, values: pa.Array) -> Numbers | None:
    """A column's distinct values as quantities, if that is what they are."""
    given = ~are_missing(values)
    # Text is slow to read as numbers, so it is told by its first letter, or by a sample.
    worded = np.asarray(pc.utf8_is_alpha(pc.utf8_slice_codeunits(values, 0, 1))) & given
    if worded.sum() > (1 - MIN_NUMBER_SHARE) * given.sum():
        return None
    if len(values) > SAMPLE_VALUES and np.isnan(read_numbers(values[:SAMPLE_VALUES])[0]).all():
        return None
    numbers = read_numbers(values, COMMA if _has_grouping_points(values) else POINT)[0]
    found = numbers[~np.isnan(numbers)]
    if len(found) < given.sum() and len(found) < max(MIN_DISTINCT_NUMBERS, MIN_NUMBER_SHARE * given.sum()):
        return None
    is_whole = bool((found == np.floor(found)).all())
    if is_whole and (names_labels(name) or pc.any(pc.match_substring_regex(values, _CODE)).as_py()):
        return None
    return numbers if len(found) else None


def _has_grouping_points(values: pa.Array) -> bool:
    """As in 917 beside 2.706, where no number has another count of digits after its point."""
    texts = filled(values[:SAMPLE_VALUES].to_pylist())
    is_grouped = [bool(re.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})+", text)) for text in texts]
    others = [text for text, grouped in zip(texts, is_grouped, strict=True) if not grouped]
    has_hundreds = any(len(text) == 3 for text in others)
    return sum(is_grouped) >= 3 and has_hundreds and all(re.fullmatch(r"-?\d{1,3}", text) for text in others)


def fault_of_values(name: str, values: pa.Array, counts: Integers, numbers: Numbers | None) -> str | None:
    """`values` are distinct and in order of appearance, and `counts` says how many cells hold each."""
    given = ~are_missing(values)
    distinct, cells = int(given.sum()), int(counts[given].sum())
    if holds_times(name, values.filter(given)[:SAMPLE_ROWS].to_pylist()):
        return TIMES
    is_unique = distinct == cells >= MIN_UNIQUE_CELLS
    if numbers is not None:  # row numbers count up in ones, though the rows may have been sorted since
        return (
            IDS if is_unique and (np.diff(np.sort(numbers[given])) == 1).mean() > MIN_NUMBER_SHARE else None
        )
    is_varied = distinct > MAX_CATEGORIES or 2 * distinct > cells >= MIN_VARIED_CELLS
    is_long = np.asarray(pc.binary_length(values)) @ counts > MAX_MEAN_BYTES * max(cells, 1)
    return IDS if is_unique or is_varied or is_long else None


def keys_with_each(keys: Integers, codes: Integers, filled: Mask) -> Integers | None:
    """If each key has one value, copied onto its rows: how many keys have each. Both are numbered from 0.

    A value that few of its key's rows have describes those rows.
    """
    value = np.full(keys.max() + 1, -1, codes.dtype)
    value[keys[filled]] = codes[filled]
    if (value[keys[filled]] != codes[filled]).any():
        return None
    if filled.sum() - (value >= 0).sum() < max((value[keys[~filled]] >= 0).sum(), 1):
        return None
    return np.bincount(value[value >= 0], minlength=codes.max() + 1)


class ColumnChoices:
    """Which columns are used and which are not, for the summary."""

    def __init__(self) -> None:
        self.used: dict[str, bool] = {}  # whether each is numbers
        self.left_out: dict[str, str] = {}
        self.spares_one = False  # a place is kept for the service
        self.per_key: list[str] = []  # those of the used ones that never change within a key

    def is_full(self, layout: Layout) -> bool:
        kept = layout.work or layout.pairs_steps, layout.deadline, self.spares_one or layout.requests
        return len(self.used) + sum(map(bool, kept)) >= MAX_ATTRIBUTES

    def notes(self, layout: Layout) -> list[str]:
        if layout.metrics:
            names = [*layout.metrics.left_out, *layout.lists]
            return [f"Left out {listed(names)}: neither readings nor labels."] if names else []
        used = [
            name
            + " (number)" * is_numbers
            + (f" (as {new})" if (new := layout.renamed.get(name, name)) != name else "")
            for name, is_numbers in self.used.items()
        ]
        by_reason = defaultdict(list)
        left_out = dict.fromkeys(layout.ignored, IGNORED) | dict.fromkeys(layout.unread, TOO_MANY)
        left_out |= {name: LISTS for name in layout.lists if name not in self.used}
        for name, reason in (self.left_out | left_out).items():
            by_reason[reason].append(name)
        notes = [f"Attributes from {listed(used, MAX_ATTRIBUTES)}."] if used else []
        if layout.work:
            notes.append(f"{DURATION} is the time from {' to '.join(layout.work)}.")
        if self.per_key:
            notes.append(
                f"Fixed for each key: {listed(self.per_key)}; --ignore any that was filled in later."
            )
        return notes + [f"Left out {listed(names)}: {reason}." for reason, names in by_reason.items()]


def listed(names: list[str], most: int = LISTED_NAMES) -> str:
    shown = [name[:60].encode(errors="replace").decode() for name in names[:most]]
    return ", ".join(shown) + (f" and {len(names) - most} more" if len(names) > most else "")
