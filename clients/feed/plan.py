"""Turns the names that the user gave into inputs, each with the format that its name or content calls for."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from reverie.clients.blocks import Format, Notify, counted
from reverie.clients.feed.input import Input, is_pipe
from reverie.clients.feed.messages import MessageInput, is_url, message_input
from reverie.clients.feed.options import InputOptions
from reverie.clients.formats.choice import TEXT_FORMATS, looks_like_log, text_format
from reverie.clients.formats.tables.options import TableOptions, table_format
from reverie.clients.sources.binary import binary_kind
from reverie.clients.sources.patterns import files_of, is_pattern
from reverie.clients.sources.rotation import is_log, is_rotation, log_of, number_of, unpacked_name
from reverie.clients.sources.streams import top_of
from reverie.clients.sources.unread import check_encoding
from reverie.clients.transforms.endings import Endings
from reverie.substrate.errors import InvalidInput

WAIT_SECONDS = 0.2
_TABLE, _EMPTY = "table", ""


class InputPlan:
    """`stored` are the tokeniser settings of the substrate, if it has some: its input is read as before."""

    def __init__(
        self, names: list[str], options: InputOptions, stored: dict[str, str] | None, notify: Notify
    ) -> None:
        self._options, self._notify = options, notify
        self._encoding = check_encoding(options.encoding)
        self._stored_kind = (stored or {}).get("tokens")
        self.inputs: list[Input] = []
        self._patterns: list[str] = []
        if any(map(is_url, names)):
            if len(names) > 1:
                raise InvalidInput("a URL is fed by itself: run one feed for each, into the same substrate")
            self.inputs = [message_input(names[0], options, stored or {})]
        else:
            self._plan_files(names)

    def __enter__(self) -> "InputPlan":
        return self

    def __exit__(self, *_: object) -> None:
        for each in self.inputs:
            if isinstance(each, MessageInput):
                each.close()

    def _plan_files(self, names: list[str]) -> None:
        options = self._options
        absolute = [name if name == "-" else os.path.abspath(name) for name in names]  # noqa: PTH100
        self._patterns = [name for name in absolute if is_pattern(name)]
        self._named = [name for name in dict.fromkeys(absolute) if name not in self._patterns]
        self._seen = set(self._named)
        self._check_options()
        kinds = self._first_kinds()
        self._kind = self._common_kind(kinds)
        self._format: Format | None = None
        if self._kind != _TABLE:
            self._check_text_options(next(iter(kinds)))
            self._format = text_format(self._kind, options.masks, options.key_pattern)
        self.inputs = self._inputs(kinds)

    @property
    def is_watching(self) -> bool:
        """Whether more files may turn up."""
        return self._options.follow and bool(self._patterns)

    def new_inputs(self) -> list[Input]:
        """Those that have appeared in the folders and globs since it last looked."""
        self.inputs += (inputs := self._inputs(self._found_kinds()))
        return inputs

    def let_go(self, gone: Input) -> None:
        """A file of this name is new again, if it comes back."""
        if self.is_watching and not Path(gone.source).exists():
            self.inputs = [each for each in self.inputs if each is not gone]

    def _check_options(self) -> None:
        options, table = self._options, self._options.table
        self._names_columns = bool(table.format or table.key or table.token or table.time)
        if options.tokens and self._names_columns:
            raise InvalidInput(
                "--tokens is for text and logs; --format, --key, --token and --time are for tables"
            )
        for name in self._named:
            if name != "-" and not options.follow:
                Path(name).stat()
        for pattern in self._patterns:
            if not options.follow and not files_of(pattern):
                raise InvalidInput(f"there is no file in {pattern}")

    def _check_text_options(self, source: str) -> None:
        if self._options.table != TableOptions():
            options = "--end-token, --open-within, --date-order, --attribute and --ignore"
            raise InvalidInput(f"{options} are for tables, which {source} is not")

    def _first_kinds(self) -> dict[str, str]:
        """A follower waits until there is something to tell the kind by."""
        said = False
        while True:
            kinds = {name: self._kind_of(name) for name in self._named} | self._found_kinds()
            if any(kinds.values()) or not self._options.follow or any(map(is_pipe, kinds)):
                if not kinds:
                    raise InvalidInput(f"nothing in {self._patterns[0]} can be read")
                return kinds
            if not said:
                said = True
                self._notify(f"Waiting for {', '.join(self._named + self._patterns)}.")
            time.sleep(WAIT_SECONDS)

    def _found_kinds(self) -> dict[str, str]:
        """Of the files in the folders and globs that are new, and that can be read."""
        present, kinds = [name for pattern in self._patterns for name in files_of(pattern)], {}
        self._seen &= {*present, *self._named}
        for name in dict.fromkeys(present):
            if name not in self._seen:
                try:
                    if kind := self._kind_of(name):
                        kinds[name] = kind
                    elif self._options.follow:
                        continue  # it is looked at again when it holds something
                except (InvalidInput, OSError) as error:
                    self._notify(f"Passed over: {error}")
                self._seen.add(name)
        return kinds

    def _kind_of(self, source: str) -> str:
        options, named = self._options, table_format(unpacked_name(Path(source)))
        is_raw = bool(options.masks or options.key_pattern)
        if not options.tokens and (self._names_columns or (named and named != "jsonl")):
            if is_raw:
                raise InvalidInput(
                    f"--mask and --key-pattern are for raw logs: add --tokens log to read {source} as one"
                )
            return _TABLE
        by_name = "log" if is_raw or (source != "-" and is_log(Path(source))) else _EMPTY
        if source == "-" and os.isatty(0):
            return options.tokens or by_name or self._stored_text_kind("lines")
        if is_pipe(source) and (options.tokens or by_name):
            return options.tokens or by_name  # so that it need not be waited for
        if not options.tokens and not is_raw and _starts(source).startswith(b"PAR1"):
            return _TABLE
        top = self._top(source)
        if options.tokens or by_name or not top.strip():
            return options.tokens or by_name or (_TABLE if named and self._stored_kind == _TABLE else _EMPTY)
        if named:  # JSON is a table of cases, or a log
            is_table = self._stored_kind == _TABLE or options.table != TableOptions()
            return "log" if self._stored_kind == "log" or (not is_table and looks_like_log(top)) else _TABLE
        return self._stored_text_kind("log" if looks_like_log(top) else "lines")

    def _stored_text_kind(self, guess: str) -> str:
        return self._stored_kind if self._stored_kind in ("log", "lines") else guess

    def _top(self, source: str) -> bytes:
        top = _starts(source)
        if self._encoding != "utf-8":
            return top.decode(self._encoding, "replace").encode()
        if kind := binary_kind(top):
            raise InvalidInput(f"{'standard input' if source == '-' else source} is {kind}")
        return top

    def _common_kind(self, kinds: dict[str, str]) -> str:
        """Beside a log, any text is a log. A folder is read for the kind that most of its files are."""
        named = {kind: name for name in self._named if (kind := kinds[name])}
        if "log" in named:
            named.pop("lines", None)
        if len(named) > 1:
            first, second = (f"{name} as {kind}" for kind, name in list(named.items())[:2])
            raise InvalidInput(
                f"one substrate takes one kind of token, but this would read {first} and {second}"
            )
        if found := [kind for kind in named or kinds.values() if kind]:
            return next(
                (kind for kind in (self._stored_kind, "log") if kind in found), max(found, key=found.count)
            )
        if any(table_format(unpacked_name(Path(name))) for name in kinds):
            return _TABLE
        return self._stored_kind if self._stored_kind in TEXT_FORMATS else "lines"

    def _inputs(self, kinds: dict[str, str]) -> list[Input]:
        sources = [name for name, kind in kinds.items() if kind == self._kind or name in self._named]
        if others := [name for name in kinds if name not in sources]:
            self._notify(f"Passed over {counted(len(others), 'file')} of another kind, such as {others[0]}.")
        if self._format is None:
            return [self._table(source) for source in sources]
        logs = {each.source for each in self.inputs}
        return [
            self._text(log, files, self._format)
            for log, files in _by_log(sources, logs).items()
            if log not in logs
        ]

    def _table(self, source: str) -> Input:
        from reverie.clients.feed.tables import table_input

        options = self._options
        return table_input(source, options.table, options.encoding, options.follow and not _is_packed(source))

    def _text(self, log: str, files: list[Path], chosen: Format) -> Input:
        options, is_named = self._options, log in self._named
        follows = options.follow and Path(log) in files
        if options.follow and not follows and str(files[-1]) in self._named:
            if _is_packed(str(files[-1])):
                raise InvalidInput(f"{files[-1]} is compressed, so it cannot be followed")
            log, follows = str(files[-1]), True
        made = Input(log, chosen, options.encoding, follows, Endings() if options.key_pattern else None)
        made.files, made.until_removed = files, not is_named and str(files[-1]) not in self._named
        return made


def _starts(source: str) -> bytes:
    return top_of(source) if source == "-" or Path(source).exists() else b""


def _is_packed(source: str) -> bool:
    return unpacked_name(Path(source)) != Path(source).name


def _by_log(sources: list[str], known: set[str]) -> dict[str, list[Path]]:
    """Each log's files, oldest first. A pipe is a log of its own."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for path in map(Path, {*sources, *known}):
        by_folder[path.parent].append(path)
    logs: dict[str, list[Path]] = defaultdict(list)
    for path in map(Path, sources):
        parents = (other for other in by_folder[path.parent] if other != path and is_rotation(path, other))
        log = (
            path
            if is_pipe(str(path))
            else log_of(min(parents, key=lambda other: len(other.name), default=path))
        )
        logs[str(log)].append(path)
    for name, files in logs.items():
        with suppress(OSError):
            files.sort(
                key=lambda path: (
                    (1, 0, 0) if path == Path(name) else (0, path.stat().st_mtime_ns, number_of(path))
                )
            )
    return logs
