"""When a feed dreams: at set token counts, so that the result repeats, and in the pauses of a live stream."""

from reverie.clients.feed.writer import Target
from reverie.substrate.storage.stored import StoredSubstrate

FIRST_DREAM_TOKENS = 1024  # the count doubles from here...
LONGEST_WAKE_TOKENS = 1 << 19  # ...up to this step
DREAM_TICKS = 200  # on public logs, dreaming on until rested gained under 0.5% more
SMALL_TOKENS = 4096  # up to here a dream is short anyway, and is left to finish
WHOLE_DREAM_TICKS = 3000
IDLE_SECONDS = 0.5
SLICE_TICKS = 4  # short, so that the next token hardly waits


class Dreams:
    def __init__(self, target: Target, learn: bool) -> None:
        self._target = target
        self._local = target if isinstance(target, StoredSubstrate) else None
        self._on = learn and (target.dreams if isinstance(target, StoredSubstrate) else target.dream)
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

    def in_pause(self, quiet_seconds: float) -> bool:
        """Dream one slice if it is time to, and say so. A server dreams by itself."""
        if not (self._on and self._local and quiet_seconds >= IDLE_SECONDS) or self._local.rested:
            return False
        self.ticks += self._local.dream(SLICE_TICKS)
        return True

    def at_end(self) -> None:
        if self._tokens:
            self._excite(WHOLE_DREAM_TICKS)

    def _excite(self, ticks: int) -> None:
        if self._on:
            self.ticks += self._target.excite(ticks)
