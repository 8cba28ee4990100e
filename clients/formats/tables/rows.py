"""What every format's parser gives, and the checks that they share."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reverie.clients.blocks import Integers, Mask, counted
from reverie.clients.formats.tables.cells import clean
from reverie.clients.formats.tables.layout import NO_TOKEN, Layout
from reverie.clients.formats.tables.metrics import COUNTER_NAME, MILLICORES, Metrics, names_cores, names_value
from reverie.clients.formats.tables.numbers import COMMA, POINT, are_missing
from reverie.substrate.errors import InvalidInput
from reverie.substrate.limits import MAX_KEY_BYTES, MAX_TOKEN_BYTES
from reverie.substrate.meanings import COUNTER, ROUTE, STATUS, VALUE
from reverie.substrate.tokens import END_INDEX, Column

MAX_ROW_CHARACTERS = 16_000_000
_MIDNIGHT = r"[ T]0?0:00(:00(\.0+)?)?$"
_TOTAL = r"(?i)^(grand )?(totals?|sum|average|mean)\b"


class BadRow(InvalidInput):
    """One row is at fault, and the rest may be fine."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass(frozen=True)
class Rows:
    """Checked rows, as Arrow strings. A part that has no column is empty in every row."""

    keys: pa.Array
    tokens: pa.Array
    times: pa.Array
    lines: Integers
    skipped: Integers  # the lines of rows that held something, but no token
    others: dict[str, pa.Array]

    def only(self, kept: Mask) -> "Rows":
        keys, tokens, times = (column.filter(kept) for column in (self.keys, self.tokens, self.times))
        others = {name: column.filter(kept) for name, column in self.others.items()}
        return Rows(keys, tokens, times, self.lines[kept], self.skipped, others)


def check_rows(
    layout: Layout, cells: Mapping[str, Any], lines: Sequence[int] | Integers, blank_is_empty: bool = True
) -> Rows:
    """Makes rows from each column's cells, given as a list or an Arrow array.

    With `blank_is_empty`, a row with nothing in these cells is a spacer, and is not counted as skipped.
    """
    numbers = np.asarray(lines, np.int64)
    texts = {name: trimmed(cells[name], numbers) for name in layout.roles}
    others = {name: trimmed(readable(cells[name]), numbers) for name in layout.others if name in cells}
    if status := layout.requests.get(STATUS):  # a column with gaps is often saved as 200.0
        for columns in (others, texts) if layout.masks_token else (others,):
            if status in columns:
                columns[status] = pc.replace_substring_regex(columns[status], r"[.,]0+$", "")
    if route := layout.requests.get(ROUTE):
        others[route] = routes(others.get(route, pa.repeat("", len(numbers))))
        texts |= {route: others[route]} if layout.masks_token else {}
    if len(layout.time) == 2:  # a date that stands beside a time of day may have been saved as its midnight
        texts[layout.time[0]] = pc.replace_substring_regex(texts[layout.time[0]], _MIDNIGHT, "")
    keys, tokens, times = (
        joined([texts[name] for name in names], len(numbers))
        for names in (layout.key, layout.token, layout.time)
    )
    if layout.metrics:
        return readings(layout.metrics, times, others, numbers, " ".join(layout.time))
    key_bytes, token_bytes = lengths(keys), lengths(tokens)
    keep = token_bytes > 0
    skipped = numbers[~keep & ((key_bytes > 0) | (lengths(times) > 0) | (not blank_is_empty))]
    if layout.key:
        # Exports that were joined end to end repeat their header.
        keep &= ~(equals(keys, " ".join(layout.key)) & equals(tokens, " ".join(layout.token)))
        refuse(keep & (key_bytes == 0), numbers, f"the key ({'+'.join(layout.key)}) is empty")
    refuse(keep & (key_bytes > MAX_KEY_BYTES), numbers, f"the key is over {MAX_KEY_BYTES:,} bytes long")
    refuse(token_bytes > MAX_TOKEN_BYTES, numbers, f"the token is over {MAX_TOKEN_BYTES:,} bytes long")
    rows = Rows(keys, tokens, times, numbers, skipped, others)
    return rows if keep.all() else rows.only(keep)


def readings(
    metrics: Metrics, times: pa.Array, columns: dict[str, pa.Array], lines: Integers, time_name: str
) -> Rows:
    """A row for each number. Its token names the metric and its labels, as in `load{disk=sda}`."""
    count = len(times)
    texts = {name: _hidden(columns.get(name, pa.repeat("", count)), name) for name in metrics.texts}
    series = {name: columns[name] for name in sorted(columns) if name not in texts}
    series |= {
        name: pc.replace_substring_regex(series[name], *MILLICORES) for name in series if names_cores(name)
    }
    is_total = np.asarray(pc.match_substring_regex(times, _TOTAL))
    is_data, cells = ~equals(times, time_name) & ~is_total, pa.concat_arrays(list(series.values()))
    row, which = np.nonzero((~are_missing(cells).reshape(len(series), count) & is_data).T)
    skipped, cells, lines = lines[is_total], cells.take(which * count + row), lines[row]
    if (unread := np.isnan(POINT.read(cells))).any():
        unread &= np.isnan(COMMA.read(cells))
        refuse(unread, lines, f"a cell is not a number, so this is not a set of series, and {NO_TOKEN}")
    names = trimmed(readable(list(series)), lines).take(which)
    if metrics.name:
        own, is_value = texts[metrics.name].take(row), np.array(list(map(names_value, series)))[which]
        names = pc.if_else(is_value & (lengths(own) > 0), own, joined([own, names], len(row)))
    others = {meaning: texts[name].take(row) for meaning, name in metrics.owners} | {VALUE: cells}
    distinct = names.dictionary_encode()
    counters = [
        bool(re.search(COUNTER_NAME, name)) and name not in metrics.gauges
        for name in distinct.dictionary.to_pylist()
    ]
    if any(counters):
        is_counter = np.array(counters)[np.asarray(distinct.indices)]
        others |= {VALUE: pc.if_else(is_counter, "", cells), COUNTER: pc.if_else(is_counter, cells, "")}
    if metrics.labels:
        pairs = [
            pc.binary_join_element_wise(readable([name])[0], texts[name], "=") for name in metrics.labels
        ]
        labels = pc.binary_join_element_wise(*pairs, ",").take(row)
        names = pc.binary_join_element_wise(names, "{", labels, "}", "")
    return Rows(pa.repeat("", len(row)), names, times.take(row), lines, skipped, others)


def routes(paths: pa.Array) -> pa.Array:
    """With their ids masked, by the rule for logs."""
    from reverie.clients.formats.logs.routes import routes_in  # it is slow to import

    offsets = np.frombuffer(paths.buffers()[1], np.int32, len(paths) + 1, paths.offset * 4).copy()
    found, indexes = routes_in(bytes(paths.buffers()[2] or b""), offsets[:-1], offsets[1:])
    return pa.array([*found, ""], pa.string()).take(np.where(indexes == END_INDEX, len(found), indexes))


def _hidden(labels: pa.Array, name: str) -> pa.Array:
    """Without secrets, which only the column's name may give away."""
    distinct = labels.dictionary_encode()
    return pa.array(clean(distinct.dictionary.to_pylist(), "attribute", name), pa.string()).take(
        distinct.indices
    )


def join_rows(parts: list[Rows]) -> Rows:
    nothing, nowhere = pa.array([], pa.string()), np.zeros(0, np.int64)
    return Rows(
        pa.concat_arrays([nothing, *(part.keys for part in parts)]),
        pa.concat_arrays([nothing, *(part.tokens for part in parts)]),
        pa.concat_arrays([nothing, *(part.times for part in parts)]),
        np.concatenate([nowhere, *(part.lines for part in parts)]),
        np.concatenate([nowhere, *(part.skipped for part in parts)]),
        {
            name: pa.concat_arrays([part.others.get(name, pa.repeat("", len(part.lines))) for part in parts])
            for name in dict.fromkeys(name for part in parts for name in part.others)
        },
    )


def column(texts: pa.Array) -> Column:
    used = texts.dictionary_encode()
    return Column(np.asarray(used.dictionary).tolist(), np.array(used.indices))


def readable(cells: Any) -> Any:
    """Bytes of another encoding stop nothing in a column that may never be used."""
    if isinstance(cells, list):
        with suppress(UnicodeEncodeError):
            return pa.array(cells, pa.string())
        return [cell and cell.encode(errors="backslashreplace").decode() for cell in cells]
    return cells


def trimmed(cells: Any, lines: Integers) -> pa.Array:
    try:
        texts = pa.array(cells, pa.string()) if isinstance(cells, list) else cells
    except UnicodeEncodeError as error:  # bytes that did not decode were kept as surrogates
        problem = "the text is in another encoding: give it with --encoding, such as cp1252"
        raise BadRow(lines[cells.index(error.object)], problem) from None
    return pc.utf8_trim_whitespace(texts.fill_null(""))


def joined(parts: list[pa.Array], count: int) -> pa.Array:
    if len(parts) > 1:
        return pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, " "))
    return parts[0] if parts else pa.repeat("", count)


def lengths(texts: pa.Array) -> NDArray[np.int32]:
    return np.asarray(pc.binary_length(texts))


def equals(texts: pa.Array, text: str) -> Mask:
    return np.asarray(pc.equal(texts, text))


def refuse(wrong: Mask, lines: Integers, problem: str) -> None:
    if wrong.any():
        raise BadRow(lines[wrong.argmax()], problem)


class Skipped:
    """Counts the rows that had no token, so that none goes in silence."""

    def __init__(self) -> None:
        self.count = 0
        self.first_line = 0

    def add(self, rows: Rows) -> None:
        if len(rows.skipped) and not self.count:
            self.first_line = int(rows.skipped[0])
        self.count += len(rows.skipped)

    def notes(self) -> list[str]:
        note = f"Skipped {counted(self.count, 'row')} with no token, the first at line {self.first_line}."
        return [note] if self.count else []
