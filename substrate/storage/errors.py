"""What storage refuses or cannot do."""

from reverie.substrate.errors import DamagedFile, ReverieError


class AlreadyExists(ReverieError):
    """A substrate has this name."""

    reason = "ALREADY_EXISTS"


class InUse(ReverieError):
    """Another process owns the substrate."""

    reason = "IN_USE"


class StorageFailed(ReverieError):
    """The file could not be read or written. Nothing was changed."""

    reason = "STORAGE_FAILED"


class DiskFull(StorageFailed):
    """There is no room to write. Nothing was changed, so the call can be repeated."""

    reason = "DISK_FULL"


class NewerFile(DamagedFile):
    """The file is in a format from a later release. It is left as it is."""

    reason = "NEWER_FILE"


class OffsetGap(ReverieError):
    """A batch starts past its writer's position, so tokens are missing."""

    reason = "OFFSET_GAP"


class WriterFenced(ReverieError):
    """A newer stream has taken over this writer."""

    reason = "WRITER_FENCED"


class WriterExpired(ReverieError):
    """The substrate no longer knows the writer's position: it expired, or predates a reset or delete."""

    reason = "WRITER_EXPIRED"


class TokeniserMismatch(ReverieError):
    """The substrate learned from tokens that were cut another way."""

    reason = "TOKENISER_MISMATCH"
