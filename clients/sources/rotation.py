"""The names that logs have, before and after rotation."""

import re
from pathlib import Path

_STAMP = r"[._-](?:\d[\d._:T-]*|old)"
_ROTATED = re.compile(rf"(.+?)(?:{_STAMP})?(?:\.gz)?", re.DOTALL)
_LOG = re.compile(r".*[._-](?:log|out|err)|log|syslog|messages|secure|maillog|cron|dmesg", re.IGNORECASE)


def is_log(path: Path) -> bool:
    return _is_log_name(log_of(path)) or path.is_relative_to("/var/log")


def log_of(path: Path) -> Path:
    """The name that a file had before it was rotated or gzipped: `app.log` for `app.log.2.gz`."""
    match = _ROTATED.fullmatch(path.name)
    if match and _is_log_name(path.with_name(match[1])):
        return path.with_name(match[1])
    return path.with_name(
        path.name.removesuffix(".gz") or path.name
    )  # `part-1` and `part-2` are not one file


def is_rotation(path: Path, log: Path) -> bool:
    """Whether `path` is named as a rotation of `log`, as `app.log.1` and `app-2026-01-31.log.gz` are."""
    name, stem, suffix = re.escape(log.name), re.escape(log.stem), re.escape(log.suffix)
    dated = rf"{stem}[._-]\d{{4}}-?\d\d-?\d\d[\d._:T-]*{suffix}"
    return re.fullmatch(rf"(?:{name}{_STAMP}|{dated})(?:\.gz)?", path.name) is not None


def relatives(log: Path) -> list[Path]:
    """The files beside `log` that could hold what it once held."""
    if not log.parent.is_dir():
        return []
    return [
        path
        for path in log.parent.iterdir()
        if path != log and path.name.startswith(log.stem) and path.is_file()
    ]


def age(path: Path) -> tuple[int, int]:
    """A sort key that puts older rotations first."""
    number = re.search(r"\.(\d{1,4})(?:\.gz)?$", path.name)
    return path.stat().st_mtime_ns, -int(number[1]) if number else 0


def _is_log_name(path: Path) -> bool:
    return _LOG.fullmatch(path.name) is not None
