"""Turns a file's bytes into UTF-8, and tells data that is not text.

Formats see only the UTF-8. A file's place is counted in its own bytes.
"""

import codecs

from reverie.substrate.errors import InvalidInput

_BYTE_ORDERS = {codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF32_BE: "utf-32-be"}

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


def check_encoding(encoding: str) -> str:
    """Its standard name."""
    try:
        "".encode(encoding)
    except LookupError:
        raise InvalidInput(f"there is no text encoding called {encoding!r}") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


class Unread:
    """`top` is the start of the file, if that was read before."""

    def __init__(self, encoding: str, top: bytes = b"") -> None:
        self.raw = self.text = b""
        self._encoding = check_encoding(encoding)
        self._started = False
        if top:
            self._start(top)

    def _start(self, top: bytes) -> None:
        """The mark at a file's start gives the order of bytes in all of it."""
        if self._encoding in ("utf-16", "utf-32"):
            marked = (name for mark, name in _BYTE_ORDERS.items() if top.startswith(mark))
            self._encoding = next(marked, f"{self._encoding}-le")
        self._decoder = codecs.getincrementaldecoder(self._encoding)("surrogateescape")
        self._started = True

    def decoded(self, top: bytes) -> bytes:
        return top.decode(self._encoding, "replace").encode()

    def ends_with(self, raw: bytes, separators: bytes) -> bool:
        return raw.endswith(tuple(chr(each).encode(self._encoding) for each in separators))

    def add(self, data: bytes, name: str) -> None:
        if not self._started:
            self._start(data)
            if self._encoding == "utf-8" and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InvalidInput(f"{name} is UTF-16: read it with --encoding utf-16")
        self.raw += data
        if self._encoding == "utf-8":
            self.text = self.raw
            return
        try:
            self.text += self._decoder.decode(data).encode(errors="surrogatepass")
        except UnicodeError:
            raise InvalidInput(f"{name} is not {self._encoding} text: give its --encoding") from None

    def take(self, size: int) -> tuple[bytes, bytes]:
        """Remove the first `size` bytes of the text, and return them with the file's own."""
        text, self.text = self.text[:size], self.text[size:]
        if self._encoding == "utf-8":
            self.raw = self.text
            return text, text
        size = len(text.decode(errors="surrogatepass").encode(self._encoding, "surrogateescape"))
        raw, self.raw = self.raw[:size], self.raw[size:]
        return text, raw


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
