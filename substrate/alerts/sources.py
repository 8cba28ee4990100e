"""The names of sources. Tables hold only their hashes."""

from collections.abc import Callable, Iterable

from reverie.substrate.mentions import Mentions
from reverie.substrate.stream.texts import read

_SPARE_NAMES = 1024  # that nothing refers to any more, before they are swept


class SourceNames:
    def __init__(self, in_use: Callable[[], set[int]]) -> None:
        self._in_use = in_use
        self._hashes: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._limit = _SPARE_NAMES

    def add(self, names: Iterable[str]) -> None:
        if len(self._names) >= self._limit:
            kept, self._hashes, self._names = self.kept(), {}, {}
            self._limit = 2 * len(kept) + _SPARE_NAMES
            self.add(kept)
        for name in names:
            if name not in self._hashes:
                hashed = self._hashes[name] = int(read([name], "source").hashes[0])
                self._names[hashed] = name

    def name(self, hashed: int) -> str:
        return self._names.get(hashed, "")

    def forget(self, mentions: Mentions) -> None:
        for name in [name for name in self._hashes if mentions.found_in(name)]:
            del self._names[self._hashes.pop(name)]

    def kept(self) -> list[str]:
        return sorted(self._names[hashed] for hashed in self._in_use() if hashed in self._names)
