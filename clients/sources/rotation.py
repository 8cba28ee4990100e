"""The names that logs have, before and after rotation."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from reverie.clients.sources.streams import is_pipe

_ADDRESS = r"[._-](?:\d{1,3}\.){3}\d{1,3}(?!\d)"  # names a host, and never a rotation
_STAMP = rf"(?!{_ADDRESS})[._-](?:\d[\d._:T-]*|old)"
_PACKED = r"(?:\.(?:gz|xz|bz2|zst))?"
_DRAFT = r"(?:\.(?:te?mp|part|partial))?"  # while it is being packed or copied
_DATE = r"(?:\d{4}[._-]?\d\d[._-]?\d\d|\d\d[._-]\d\d[._-]\d{4})[\d._:T-]*"
_STAMP_AFTER, _STAMP_INSIDE = re.compile(_STAMP), re.compile(rf"[._-]{{1,2}}{_DATE}|\.\d+")
_ROTATED = re.compile(rf"(.+?(?:{_ADDRESS})?)(?:{_STAMP})?{_PACKED}{_DRAFT}", re.DOTALL)
_LOG = re.compile(
    rf"(?:.*[._-](?:log|out|err)|log|syslog|messages|secure|maillog|cron|dmesg)(?:{_ADDRESS})?", re.IGNORECASE
)
_MAX_SEARCHED_NAMES = 20_000  # in the folders around a log


def is_log(path: Path) -> bool:
    return _is_log_name(log_of(path)) or path.is_relative_to("/var/log")


def unpacked_name(path: Path) -> str:
    return re.sub(rf"(?<=.){_PACKED}$", "", path.name)


def _bare_name(path: Path) -> str:
    return re.sub(rf"(?<=.){_PACKED}{_DRAFT}$", "", path.name)


def log_of(path: Path) -> Path:
    """The name that a file had before it was rotated or compressed: `app.log` for `app.log.2.gz`."""
    match = _ROTATED.fullmatch(path.name)
    if match and _is_log_name(path.with_name(match[1])):
        return path.with_name(match[1])
    return path.with_name(unpacked_name(path))  # `part-1` and `part-2` are not one file


def is_rotation(path: Path, log: Path) -> bool:
    """Whether `path` is named as a rotation of `log`: `app.log.1`, `app.1.log`, `app-2026-01-31.log.gz`.

    `app-1.log` may as well be another program's, so its name alone does not make it one.
    """
    if not (name := _bare_name(path)).startswith(log.stem):
        return False
    if name.startswith(log.name) and _STAMP_AFTER.fullmatch(name, len(log.name)):
        return True
    stamp_end = len(name) - len(log.suffix)
    return name.endswith(log.suffix) and bool(_STAMP_INSIDE.fullmatch(name, len(log.stem), stamp_end))


def files_by_log(
    names: Sequence[str], known: Mapping[Path, str], logs: Collection[str]
) -> dict[str, list[Path]]:
    """Each log's files, as their names tell. `known` gives the logs of the files that came before.

    `logs` are logs whatever their names say, and so are pipes, and files that have rotations of their own.
    """
    by_stem: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in {*map(Path, names), *known}:
        by_stem[path.parent, path.stem].append(path)

    def log_for(path: Path, logs: Collection[str]) -> str:
        parents = [each for stem in _stems(path) for each in by_stem.get((path.parent, stem), ())]
        line = [*sorted((each for each in parents if is_rotation(path, each)), key=_name_length), path]
        if own := [name for each in line if (name := plain_path(each)) in logs]:
            return own[-1]
        log = path if is_pipe(str(path)) else log_of(line[0])
        return known.get(line[0]) or known.get(log) or str(log)

    first = {path: log_for(path, logs) for path in map(Path, names)}
    all_logs, found = {*logs, *first.values()}, defaultdict(list)
    for path, log in first.items():
        found[log if log == str(path) else log_for(path, all_logs)].append(path)
    return found


def _name_length(path: Path) -> int:
    return len(path.name)


def _stems(path: Path) -> list[str]:
    return [path.name[: mark.start()] for mark in re.finditer("[._-]", path.name)]


def possible_logs(path: Path) -> set[str]:
    """Those that a file may count as a part of, depending on which others there are."""
    stems = list(filter(None, _stems(path)))
    names = {*stems, *(stem + Path(other).suffix for stem in stems for other in (*stems, path.name))}
    return {plain_path(path), *(f"{path.parent / name}" for name in names)}


def plain_path(path: Path) -> str:
    return str(path.with_name(_bare_name(path)))


def scheme_of(path: Path) -> tuple[Path, str]:
    """Equal for files that were named by one rule, and so differ only in their numbers."""
    return path.parent, re.sub(r"\d+", "0", _bare_name(path))


def names_of(log: Path) -> list[Path]:
    """A link's target is what gets rotated, as in Kubernetes' /var/log/containers."""
    return [log, log.resolve()] if log.is_symlink() else [log]


def relatives(log: Path, far: bool = False) -> list[Path]:
    """The files that could hold what `log` once held: those beside it or, if `far`, in the folders nearby."""
    found: dict[Path, None] = {}
    for name in names_of(log):
        entries = islice(_around(name.parent), _MAX_SEARCHED_NAMES) if far else _entries(name.parent)
        found |= dict.fromkeys(Path(entry) for entry in entries if entry.name.startswith(name.stem))
    return [path for path in found if path not in names_of(log) and os.path.isfile(path)]  # noqa: PTH113


def _around(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Where logrotate's `olddir` usually is: below the log's folder, beside it, or below one of those."""
    folders = [folder, folder.parent]
    for _ in range(3):
        below = []
        for entry in (entry for each in folders for entry in _entries(each)):
            if entry.is_dir(follow_symlinks=False):
                below.append(Path(entry))
            elif Path(entry).parent != folder:
                yield entry
        folders = [each for each in below if each != folder]


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from entries


def age_of(path: Path, stat: os.stat_result) -> tuple[int, int]:
    """Sorts rotations, oldest first. Of two that were written at once, the higher number is older."""
    number = re.search(r"\.(\d{1,4})(?:\.[a-z]+)?$", unpacked_name(path))
    return stat.st_mtime_ns, -int(number[1]) if number else 0


def _is_log_name(path: Path) -> bool:
    return _LOG.fullmatch(path.name) is not None
