"""Files that a command was asked to write."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from reverie.substrate import files


def check_writable(path: str | Path) -> None:
    """Fails now, and not after a long run, if the file could not be written."""
    path = Path(path)
    if path.is_dir():
        code = errno.EISDIR
    elif not path.parent.is_dir():
        code = errno.ENOENT
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), str(path))


@contextmanager
def output_file(path: str | Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block ends well, and else leaves it as it was."""
    check_writable(path)
    path = Path(path)
    if path.exists() and not path.is_file():  # such as /dev/stdout
        with path.open("wb") as file:
            yield file
        return
    with files.replacing(path.resolve(), mode=0o666) as file:
        if path.exists():
            shutil.copymode(path, file.name)
        yield file
