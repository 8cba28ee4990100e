"""Users' text, made safe to show on a terminal."""

import json
import sys
from collections.abc import Container, Sequence


def printable(text: object) -> str:
    """Escapes control characters, so that text cannot move the cursor, start a line or hide itself."""
    shown = str(text)
    if shown.isprintable():
        return shown
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in shown)


def note(message: object) -> None:
    """Prints one line for a person, on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def print_table(rows: Sequence[Sequence[object]], right: Container[int] = ()) -> None:
    """Prints rows in columns. Those numbered in `right` are aligned right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row)
        )
        print("  ".join(padded).rstrip())


def print_json(value: object) -> None:
    """One line, in ASCII, so that no character in it can act on a terminal."""
    print(json.dumps(value))
