"""Folders and globs: the files that they stand for now."""

import glob
import os
from pathlib import Path


def is_pattern(name: str) -> bool:
    """A file that exists is itself, whatever signs its name has."""
    return name != "-" and (Path(name).is_dir() or (glob.has_magic(name) and not os.path.lexists(name)))


def files_of(pattern: str) -> list[str]:
    """In order of name. A folder stands for all the files below it, but for hidden ones."""
    if Path(pattern).is_dir():
        pattern = f"{glob.escape(pattern)}/**"
    names = glob.glob(pattern, recursive=True)  # noqa: PTH207
    return sorted(name for name in names if os.path.isfile(name))  # noqa: PTH113
