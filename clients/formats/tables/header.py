"""Finds a table's header among its first rows, below any titles."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from reverie.clients.formats.tables.layout import Layout, choose_columns
from reverie.clients.formats.tables.options import MAX_TITLE_LINES, TableOptions
from reverie.clients.formats.tables.spellings import is_date
from reverie.substrate.errors import InvalidInput


class OnlyHeader(InvalidInput):
    """The columns cannot be told by their names, and there is no row to tell them by."""


class Header(NamedTuple):
    at: int  # how many rows are above it
    separator: str
    names: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))


def find_header(
    splits: Mapping[str, Sequence[list[str]]], options: TableOptions, final: bool
) -> tuple[Header, Layout] | None:
    """The widest row that names the columns. `splits` has the first rows, as each separator would split them.

    Unless they are `final`, there is no answer before a row of data has come.
    """
    rows = [
        Header(at, separator, names) for separator in splits for at, names in enumerate(splits[separator])
    ]
    rows = sorted((row for row in rows if row.at < MAX_TITLE_LINES), key=lambda row: (-row.filled, row.at))

    def below(header: Header) -> list[list[str]]:
        return [row for row in splits[header.separator][header.at + 1 :] if any(row)]

    def layout_of(header: Header) -> Layout:
        whole = [row for row in below(header) if len(row) == len(header.names)]
        sample = dict(zip(header.names, zip(*whole, strict=True), strict=False))
        return choose_columns(header.names, options, sample)

    for row in rows:
        with suppress(InvalidInput):
            layout = layout_of(row)
            if layout.token or not is_date(layout.time[0]):  # a row of a series is not the header of the rest
                return (row, layout) if final or below(row) else None
    # No row will do. Let the likeliest one say why: the first of the shape that holds most cells.
    shapes = Counter((row.separator, len(row.names)) for row in rows if row.filled)
    shape = max(shapes, key=lambda shape: (shape[1] - 1) * shapes[shape], default=("", 0))
    if final or (shape[1] > 1 and shapes[shape] > 1):
        alike = [row for row in rows if (row.separator, len(row.names)) == shape]
        if not alike:
            raise InvalidInput("it holds no events")
        try:
            return alike[0], layout_of(alike[0])
        except InvalidInput as error:
            raise (error if below(alike[0]) else OnlyHeader(*error.args)) from None
    return None
