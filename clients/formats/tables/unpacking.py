"""A limit on how far a table may unpack. A few bytes can say that a long text stands in a billion cells."""

from reverie.substrate.errors import LimitExceeded

ALWAYS_ALLOWED_BYTES = 128 << 20


class Allowance:
    """For a file of `size` bytes, which may unpack to `ratio` times that."""

    def __init__(self, size: int, ratio: int) -> None:
        self._ratio, self.left = ratio, max(size * ratio, ALWAYS_ALLOWED_BYTES)

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            limit = f"{ALWAYS_ALLOWED_BYTES >> 20} MB and {self._ratio:,} times its size"
            raise LimitExceeded(f"it unpacks to more than {limit}: save it as CSV, or with fewer cells")
