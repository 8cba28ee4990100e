"""When a feed dreams: at set token counts, so that the result repeats."""

from collections.abc import Callable

FIRST_DREAM_TOKENS = 1024  # the count doubles from here...
LONGEST_WAKE_TOKENS = 1 << 19  # ...up to this step
DREAM_TICKS = 200  # on public logs, dreaming on until rested gained under 0.5% more
SMALL_TOKENS = 4096  # up to here a dream is short anyway, and is left to finish
WHOLE_DREAM_TICKS = 3000


class Dreams:
    def __init__(self, excite: Callable[[int], int] | None) -> None:
        """`excite` is the substrate's, or None if it is not to dream."""
        self._run = excite
        self._tokens, self._due = 0, FIRST_DREAM_TOKENS
        self.ticks = 0

    @property
    def tokens_until_due(self) -> int:
        return self._due - self._tokens

    def count(self, tokens: int) -> None:
        self._tokens += tokens
        if self._tokens >= self._due:
            self._excite(WHOLE_DREAM_TICKS if self._due <= SMALL_TOKENS else DREAM_TICKS)
        while self._due <= self._tokens:
            self._due += min(self._due, LONGEST_WAKE_TOKENS)

    def at_end(self) -> None:
        if self._tokens:
            self._excite(WHOLE_DREAM_TICKS)

    def _excite(self, ticks: int) -> None:
        if self._run:
            self.ticks += self._run(ticks)
