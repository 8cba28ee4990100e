"""Tells how far the stream had got one timeout ago."""

from collections import deque


class QuietTimer:
    """Marks are not stored, so time that the substrate was not open does not count."""

    def __init__(self, now: float, position: int) -> None:
        self._marks = deque([(now, position)])

    def quiet_since(self, now: float, position: int, timeout_seconds: float) -> int | None:
        """A position such that every earlier token is older than the timeout; None if there is no new one."""
        if not self._marks or now - self._marks[-1][0] >= timeout_seconds / 1000:
            self._marks.append((now, position))
        found = None
        while self._marks and now - self._marks[0][0] >= timeout_seconds:
            _, found = self._marks.popleft()
        return found
