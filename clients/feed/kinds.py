"""Tells how to read an input, from the options, its name, its content, and how a substrate was fed before.

A kind is "table", a name in `TEXT_FORMATS`, or empty if the input is.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from reverie.clients.blocks import source_name
from reverie.clients.feed.options import InputOptions
from reverie.clients.formats.choice import TEXT_FORMATS, looks_like_log
from reverie.clients.formats.otlp.format import is_otlp
from reverie.clients.formats.tables.options import table_format
from reverie.clients.sources.decoding import binary_kind, check_encoding
from reverie.clients.sources.rotation import is_log
from reverie.clients.sources.streams import is_pipe, top_of
from reverie.substrate.errors import InvalidInput

TABLE = "table"


class InputKinds:
    """`stored` is the kind that the substrate has had, if any."""

    def __init__(self, options: InputOptions, stored: str | None) -> None:
        self._options, self._stored, table = options, stored, options.table
        self._encoding = check_encoding(options.encoding)
        self._names_columns = bool(table.format or table.key or table.token or table.time)
        if options.tokens and self._names_columns:
            raise InvalidInput(
                "--tokens is for text and logs; --format, --key, --token and --time are for tables"
            )

    def of(self, source: str) -> str:
        options, named = self._options, table_format(source)
        is_raw = bool(options.masks or options.key_pattern)
        if not options.tokens and (self._names_columns or (named and named != "jsonl")):
            if is_raw:
                raise InvalidInput(
                    f"--mask and --key-pattern are for raw logs: add --tokens log to read {source} as one"
                )
            return TABLE
        told = options.tokens or ("log" if is_raw or (source != "-" and is_log(Path(source))) else "")
        if source == "-" and os.isatty(0):
            return told or self._stored_or("lines")
        if told and is_pipe(source):
            return told  # so that it need not be waited for
        top = top_of(source) if source == "-" or Path(source).exists() else b""
        if top.startswith(b"PAR1") and not (options.tokens or is_raw):
            return TABLE
        top = self._as_text(source, top)
        if not told and is_otlp(top):
            return "log"
        if told or not top.strip():
            return told or (TABLE if named and self._stored == TABLE else "")
        if named:  # JSON is a table of cases, or a log
            is_table = self._stored == TABLE or options.are_for_table
            return "log" if self._stored == "log" or (not is_table and looks_like_log(top)) else TABLE
        return self._stored_or("log" if looks_like_log(top) else "lines")

    def _stored_or(self, guess: str) -> str:
        return self._stored if self._stored in ("log", "lines") else guess

    def _as_text(self, source: str, top: bytes) -> bytes:
        if self._encoding != "utf-8":
            return top.decode(self._encoding, "replace").encode()
        if kind := binary_kind(top):
            raise InvalidInput(f"{source_name(source)} is {kind}")
        return top

    def common(self, kinds: dict[str, str], named: Iterable[str]) -> str:
        """Of all the inputs. Beside a log, any text is a log. A folder is what most of its files are."""
        given = {kind: name for name in named if (kind := kinds[name])}
        if "log" in given:
            given.pop("lines", None)
        if len(given) > 1:
            first, second = (f"{name} as {kind}" for kind, name in list(given.items())[:2])
            raise InvalidInput(
                f"one substrate takes one kind of token, but this would read {first} and {second}"
            )
        if found := [kind for kind in given or kinds.values() if kind]:
            commonest = max(dict.fromkeys(found), key=found.count)
            return next((kind for kind in (self._stored, "log") if kind in found), commonest)
        if any(map(table_format, kinds)):
            return TABLE
        return self._stored if self._stored in TEXT_FORMATS else "lines"
