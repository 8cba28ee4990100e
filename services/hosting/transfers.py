"""A substrate's file on its way in or out, in parts. `folder` is where it lies meanwhile."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from reverie.protos.limits import FILE_PART_BYTES, MAX_IMPORT_BYTES
from reverie.substrate import LimitExceeded, ReverieError
from reverie.substrate.storage.database import writing
from reverie.substrate.storage.stored import StoredSubstrate


def exported(stored: StoredSubstrate, folder: Path | None) -> Iterator[bytes]:
    with ExitStack() as stack:
        # The open file outlives its name, so a stalled or killed export leaves no copy behind.
        with _scratch_file(folder) as path:
            stored.save(path)
            file = stack.enter_context(path.open("rb"))
        while data := file.read(FILE_PART_BYTES):
            yield data


@contextmanager
def _scratch_file(folder: Path | None) -> Iterator[Path]:
    if folder:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as private:
        yield Path(private, "transfer")


@contextmanager
def received(requests: Iterable[Any], folder: Path | None) -> Iterator[Path]:
    """The file whose parts the requests carry. Errors in the block do not give its path away."""
    with _scratch_file(folder) as path:
        with writing(path), path.open("wb") as file:
            for request in requests:
                if file.tell() + len(request.data) > MAX_IMPORT_BYTES:
                    raise LimitExceeded(f"an import may have at most {MAX_IMPORT_BYTES >> 30} GB")
                file.write(request.data)
        try:
            yield path
        except ReverieError as error:
            raise type(error)(str(error).replace(str(path), "the imported file")) from None
