"""Turns the names that the user gave into inputs, and finds the files that turn up later."""

import os
import re
import time
from collections.abc import Collection
from pathlib import Path

from reverie.clients.blocks import Format, Notify, counted
from reverie.clients.feed.input import Input
from reverie.clients.feed.kinds import TABLE, InputKinds
from reverie.clients.feed.messages import SOURCES, MessageInput, is_url, message_input
from reverie.clients.feed.options import InputOptions
from reverie.clients.feed.periods import Period, oldest_first, periods_of, written_at_once
from reverie.clients.formats.choice import text_format
from reverie.clients.sources.rotation import files_by_log, plain_path, scheme_of, unpacked_name
from reverie.clients.sources.service_names import FileService, ServiceRule, service_of
from reverie.clients.sources.streams import files_of, is_pattern, is_pipe
from reverie.clients.transforms.endings import Endings
from reverie.substrate.errors import InvalidInput

WAIT_SECONDS = 0.2
_SCHEME = re.compile(r"[a-z][a-z0-9+]*://")


class InputPlan:
    """`stored` are the tokeniser settings of the substrate, if it has some: its input is read as before."""

    def __init__(
        self, names: list[str], options: InputOptions, stored: dict[str, str] | None, notify: Notify
    ) -> None:
        self._options, self._notify = options, notify
        self._kinds = InputKinds(options, (stored or {}).get("tokens"))
        self.inputs: list[Input] = []
        self._patterns: list[str] = []
        self._log_names: set[str] = set()  # even if they look like those of another log's rotations
        self._side_by_side: set[tuple[Path, str]] = set()  # rules for names, whose files are written at once
        self._rules = list(map(ServiceRule, options.services))
        if any(map(is_url, names)):
            if self._rules:
                raise InvalidInput("--service is for files: what comes from a URL names its own services")
            if len(names) > 1:
                raise InvalidInput("a URL is fed by itself: run one feed for each, into the same substrate")
            self.inputs = [message_input(names[0], options, stored or {})]
        elif scheme := next(filter(None, map(_SCHEME.match, names)), None):
            raise InvalidInput(f"{scheme[0]} cannot be read: a URL starts with {':// or '.join(SOURCES)}://")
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
        self._named = dict.fromkeys(name for name in absolute if name not in self._patterns)
        self._seen = set(self._named)
        if not options.follow:
            self._check_present()
        kinds = self._first_kinds()
        self._kind = self._kinds.common(kinds, self._named)
        self._format: Format | None = None
        if self._kind != TABLE:
            if options.are_for_table:
                for_tables = "--end-token, --open-within, --date-order, --attribute and --ignore"
                raise InvalidInput(f"{for_tables} are for tables, which {next(iter(kinds))} is not")
            self._format = text_format(self._kind, options.masks, options.key_pattern, options.time_zone)
        self.inputs = self._inputs(kinds)
        for rule in self._rules:
            if not (self.is_watching or any(rule.fits([each.source, *each.files]) for each in self.inputs)):
                raise InvalidInput(f"no input fits --service {rule.name}={rule.glob}")

    @property
    def is_watching(self) -> bool:
        """Whether more files may turn up."""
        return self._options.follow and bool(self._patterns)

    def new_inputs(self) -> list[Input]:
        """Those that have appeared in the folders and globs since it last looked."""
        self.inputs += (inputs := self._inputs(self._found_kinds()))
        return inputs

    def let_go(self, gone: Input) -> None:
        """A file of its name is new again, if it comes back."""
        if self.is_watching and not Path(gone.source).exists():
            self.inputs = [each for each in self.inputs if each is not gone]
            self._log_names.discard(gone.source)
            self._seen -= {*map(str, gone.files)} - {*self._named}

    def _check_present(self) -> None:
        for name in self._named:
            if name != "-":
                Path(name).stat()
        for pattern in self._patterns:
            if not files_of(pattern):
                raise InvalidInput(f"there is no file in {pattern}")

    def _first_kinds(self) -> dict[str, str]:
        """A follower waits until there is something to tell the kind by."""
        said = False
        while True:
            kinds = {name: self._kinds.of(name) for name in self._named} | self._found_kinds()
            if any(kinds.values()) or not self._options.follow or any(map(is_pipe, kinds)):
                if not kinds:
                    raise InvalidInput(f"nothing in {self._patterns[0]} can be read")
                return kinds
            if not said:
                said = True
                self._notify(f"Waiting for {', '.join([*self._named, *self._patterns])}.")
            time.sleep(WAIT_SECONDS)

    def _found_kinds(self) -> dict[str, str]:
        """Of the files in the folders and globs that are new, and that can be read."""
        present = dict.fromkeys(name for pattern in self._patterns for name in files_of(pattern))
        self._seen &= {*present, *self._named}
        kinds = {}
        for name in present:
            if name not in self._seen and not _is_link_among(name, present):
                try:
                    # An empty one may yet turn out to be compressed.
                    is_early = self._options.follow and not Path(name).stat().st_size
                    if not is_early and (kind := self._kinds.of(name)):
                        kinds[name] = kind
                    elif self._options.follow:
                        continue  # it is looked at again when it holds something
                except FileNotFoundError:  # it was renamed just now
                    continue
                except (InvalidInput, OSError) as error:
                    self._notify(f"Passed over: {error}")
                self._seen.add(name)
        return kinds

    def _inputs(self, kinds: dict[str, str]) -> list[Input]:
        wanted = {name: kind == self._kind or name in self._named for name, kind in kinds.items()}
        sources = [name for name in kinds if wanted[name]]
        if others := [name for name in kinds if not wanted[name]]:
            self._notify(f"Passed over {counted(len(others), 'file')} of another kind, such as {others[0]}.")
        if self._format is None:
            return [self._with_service(self._table(source)) for source in sources]
        if not sources:
            return []
        known, made = {each.source: each for each in self.inputs}, []
        for log, files in self._logs(sources, known, self._format).items():
            if log in known:
                known[log].files = list(dict.fromkeys([*filter(Path.exists, known[log].files), *files]))
            else:
                made.append(self._with_service(self._text(log, files, self._format)))
        return made

    def _logs(self, sources: list[str], known: dict[str, Input], chosen: Format) -> dict[str, list[Path]]:
        """Each log's files, oldest first. Names suggest which belong together, and their times decide."""
        others = {file: log for log, each in known.items() for file in (*each.files, Path(log))}
        self._log_names |= {
            plain_path(path) for path in map(Path, sources) if scheme_of(path) in self._side_by_side
        }
        periods: dict[Path, Period | None] = {}
        for log, files in files_by_log(sources, others, self._log_names).items():
            periods |= (found := periods_of(files, chosen, self._options.encoding))
            if log not in known and (apart := written_at_once(log, found)):
                self._log_names |= apart
                self._side_by_side |= {scheme_of(Path(name)) for name in apart}
        logs = files_by_log(sources, others, self._log_names)
        self._log_names.update(logs)
        return {
            log: oldest_first(log, {path: periods[path] for path in files}) for log, files in logs.items()
        }

    def _with_service(self, made: Input) -> Input:
        """The first rule that fits decides. A pipe has no path to be named by."""
        if rule := next((each for each in self._rules if each.fits([made.source, *made.files])), None):
            made.service = FileService(rule.name, overrides=True)
        elif made.resumes:
            made.service = FileService(service_of(made.source))
        return made

    def _table(self, source: str) -> Input:
        from reverie.clients.feed.tables import table_input

        options = self._options
        return table_input(source, options.table, options.encoding, options.follow and not _is_packed(source))

    def _text(self, log: str, files: list[Path], chosen: Format) -> Input:
        options, newest = self._options, str(files[-1])
        if options.follow and newest != log and newest in self._named:
            if _is_packed(newest):
                raise InvalidInput(f"{newest} is compressed, so it cannot be followed")
            log = newest
        made = Input(
            log, chosen, options.encoding, options.follow, Endings() if options.key_pattern else None
        )
        made.files, made.until_removed = files, log not in self._named and newest not in self._named
        made.is_apart = lambda path: plain_path(path) in self._log_names
        return made


def _is_link_among(name: str, names: Collection[str]) -> bool:
    """/var/log/containers holds links to the files of /var/log/pods, and `current` may link to a folder."""
    return (real := os.path.realpath(name)) != name and real in names


def _is_packed(source: str) -> bool:
    return unpacked_name(Path(source)) != Path(source).name
