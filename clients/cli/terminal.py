"""Users' text, made safe to show on a terminal."""

import sys


def printable(text: object) -> str:
    """Escapes control characters, so that text cannot move the cursor, start a line or hide itself."""
    shown = str(text)
    if shown.isprintable():
        return shown
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in shown)


def note(message: object) -> None:
    """Prints one line for a person, on standard error."""
    print(printable(message), file=sys.stderr, flush=True)
