"""Opens a table: a file or a pipe, gzipped or not."""

import gzip
import os
import select
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from reverie.clients.sources.table_options import DATE_ORDERS, FORMATS, TableOptions, table_format
from reverie.substrate.errors import InvalidInput

CHUNK_BYTES = 1 << 20
GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
# A pipe that closes this soon after its first byte, and within this size, is a finished file.
PIPE_SECONDS = 0.5
PIPE_BYTES = 64 << 20


def checked(options: TableOptions, source: str) -> TableOptions:
    """The options, with the format filled in where the name tells it."""
    formats = sorted(set(FORMATS.values()))
    if options.format not in (None, *formats):
        raise InvalidInput(f"--format takes {', '.join(formats)}, not {options.format!r}")
    if options.date_order not in (None, *DATE_ORDERS):
        raise InvalidInput(f"--date-order takes {' or '.join(DATE_ORDERS)}, not {options.date_order!r}")
    try:
        "".encode(options.encoding)
    except LookupError:
        raise InvalidInput(f"there is no text encoding called {options.encoding!r}") from None
    return replace(options, format=options.format or table_format(source))


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Puts the source's name before any complaint about it."""
    name = "standard input" if source == "-" else source
    try:
        yield
    except InvalidInput as error:
        error.args = (f"{name}: {error}",)
        raise
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InvalidInput(f"{name}: the gzip data is cut short or damaged ({error})") from None


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    """A finished file's bytes, from its start."""
    file.seek(0)
    start = file.read(len(ZIP))
    if start == ZIP:
        raise InvalidInput("this is a workbook or a zip file: save the sheet as CSV, or unpack it")
    zipped = start.startswith(GZIP)
    file.seek(0)
    return iter(partial((gzip.open(file) if zipped else file).read, CHUNK_BYTES), b"")


@contextmanager
def opened(source: str, whole: bool) -> "Iterator[IO[bytes] | chain[bytes]]":
    """A finished file, or else the chunks of a live pipe. With `whole`, waits for the pipe's end."""
    with ExitStack() as stack:
        file = sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))
        if file.seekable():
            yield file
            return
        arrivals = iter(partial(os.read, file.fileno(), CHUNK_BYTES), b"")
        head = bytearray(next(arrivals, b""))
        deadline = time.monotonic() + PIPE_SECONDS
        while not (whole or head.startswith(GZIP)):
            left = deadline - time.monotonic()
            if left <= 0 or len(head) > PIPE_BYTES or not select.select([file], [], [], left)[0]:
                starts = range(0, len(head), CHUNK_BYTES)
                yield chain((bytes(head[at : at + CHUNK_BYTES]) for at in starts), arrivals)
                return
            data = next(arrivals, b"")
            head += data
            whole = not data
        copy = stack.enter_context(tempfile.TemporaryFile())
        copy.write(head)
        if not file.isatty():  # a terminal would wait for a second Ctrl-D
            shutil.copyfileobj(file, copy)
        yield copy
