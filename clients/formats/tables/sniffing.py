"""Tells a finished table's format from its first bytes, since a name may be wrong, and a pipe has none."""

import re
from contextlib import suppress

from reverie.substrate.errors import InvalidInput

HEAD_BYTES = 4096
_BINARY = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}


def format_of(head: bytes, encoding: str, named: str | None) -> str | None:
    """`named` is what the file's name or the user says. "json" comes back only for an array."""
    for magic, found in _BINARY.items():
        if head.startswith(magic):
            return found
    if named == "parquet":
        raise InvalidInput("this is not a Parquet file")
    text = ""
    with suppress(LookupError, UnicodeError):  # the reader says what is wrong with the encoding
        text = head.decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    if named not in ("csv", "tsv", "xes") and re.match(r"\[\s*[{\]]", text):
        return "json"
    if named == "xlsx" and text.startswith("<"):
        raise InvalidInput(
            "this is HTML or XML under a workbook's name: open it, and save it as .xlsx or CSV"
        )
    if named is None and re.match(r"(?s)(<\?xml.*)?<log\b", text):
        return "xes"
    return {"json": "jsonl", "xlsx": None}.get(named or "", named)  # programs call their CSV .xls
