"""One call to `observe`: the events, what to do with them, and who sends them."""

from dataclasses import dataclass, replace

import numpy as np

from reverie.substrate.arguments import check_count, check_label
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.events import Events
from reverie.substrate.limits import MAX_TOP_K
from reverie.substrate.storage.limits import MAX_BATCH_BOOKMARK_BYTES, MAX_BOOKMARK_BYTES


class Claim:
    """One stream's right to use a writer."""

    fenced = False  # a newer stream has claimed it


@dataclass(slots=True, eq=False)
class Batch:
    """Making one refuses all that a substrate would refuse, as what is journalled must be learned."""

    events: Events
    learn: bool = True
    normal: bool = False
    top_k: int = 0
    writer: str | None = None
    offset: int | None = None  # how many tokens the writer sent before these; None: all that were learned
    bookmark: bytes | None = None
    claim: Claim | None = None
    forecast: bool = False
    other_bookmarks: dict[str, bytes] | None = None  # by writer: of inputs that were merged into this one

    def __post_init__(self) -> None:
        self.learn, self.normal, self.forecast = bool(self.learn), bool(self.normal), bool(self.forecast)
        self.top_k = check_count("top_k", self.top_k, 0, MAX_TOP_K)
        if (
            self.writer is not None
            or self.offset is not None
            or self.bookmark is not None
            or self.other_bookmarks
        ):
            self._check_writer()

    def _check_writer(self) -> None:
        if self.writer is not None:
            check_label(self.writer, "a writer's name")
        elif self.offset is not None or self.bookmark or self.other_bookmarks:
            raise InvalidInput("an offset or a bookmark needs a writer")
        others = self.other_bookmarks or {}
        for bookmark in self.bookmark, *others.values():
            if not isinstance(bookmark, bytes | None):
                raise InvalidInput("a bookmark must be bytes")
            if bookmark and len(bookmark) > MAX_BOOKMARK_BYTES:
                raise LimitExceeded(f"a bookmark may have at most {MAX_BOOKMARK_BYTES} bytes")
        for name in others:
            check_label(name, "a writer's name")
        if sum(len(name) + len(bookmark) for name, bookmark in others.items()) > MAX_BATCH_BOOKMARK_BYTES:
            raise LimitExceeded(f"a batch's bookmarks may have at most {MAX_BATCH_BOOKMARK_BYTES >> 20} MB")
        if self.offset is not None:
            if not (isinstance(self.offset, int | np.integer) and self.offset >= 0):
                raise InvalidInput("an offset must be a whole number, 0 or more")
            self.offset = int(self.offset)

    def __len__(self) -> int:
        return len(self.events)

    def part(self, start: int, stop: int) -> "Batch":
        """The bookmarks stay with the last token."""
        return replace(
            self,
            events=self.events[start:stop],
            offset=None if self.offset is None else self.offset + start,
            bookmark=self.bookmark if stop >= len(self) else None,
            other_bookmarks=self.other_bookmarks if stop >= len(self) else None,
        )
