"""Tells data that is not text, so that it is never learned as if it were."""

_KINDS = {
    b"PAR1": "a Parquet file",
    b"PK\x03\x04": "a zip file or a workbook",
    b"\xd0\xcf\x11\xe0": "an old Office file",
    b"SQLite format 3": "an SQLite database",
    b"LPKSHHRH": "a systemd journal, which `journalctl -o json` turns into text",
    b"ElfFile": "a Windows event log",
    b"\x7fELF": "a program",
    b"%PDF": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x04\x22\x4d\x18": "LZ4 data, which `lz4cat` unpacks",
    b"7z\xbc\xaf": "a 7-Zip archive",
}
_TAR_PLACE = slice(257, 262)
_CONTROLS = bytes(sorted({*range(1, 32)} - {*b"\t\n\v\f\r\x1b\x1e"}))
_MOST_CONTROLS = 0.05  # of a text's bytes; random data has 10%
_LEAST_BYTES = 64  # to judge by shares


def binary_kind(top: bytes) -> str | None:
    """What a file with this start is, if it is not UTF-8 or a like encoding."""
    if kind := next((kind for magic, kind in _KINDS.items() if top.startswith(magic)), None):
        return kind
    if top[_TAR_PLACE] == b"ustar":
        return "a tar archive"
    text = top.strip(b"\0")  # truncation and crashes leave runs of zeros in logs
    pieces = text.split(b"\0")
    if top.startswith((b"\xff\xfe", b"\xfe\xff")) or (
        len(pieces) > 4 and 3 * sum(map(bool, pieces)) > len(text)
    ):
        return "UTF-16 or other wide text: read it with --encoding utf-16"
    odd = len(text) - len(text.translate(None, _CONTROLS)) + sum(map(bool, pieces)) - 1
    return "binary data" if odd > _MOST_CONTROLS * max(sum(map(len, pieces)), _LEAST_BYTES) else None
