"""The texts of sources, services, attributes and slices. Tables hold only their hashes."""

from collections.abc import Callable, Iterable

from reverie.substrate.mentions import Mentions
from reverie.substrate.stream.texts import read

_SPARE_NAMES = 1024  # that nothing refers to any more, before they are swept


class Names:
    def __init__(self, in_use: Callable[[], set[int]]) -> None:
        self._in_use = in_use
        self._texts: dict[int, str] = {}
        self._limit = _SPARE_NAMES

    def __getitem__(self, hashed: int) -> str:
        return self._texts.get(hashed, "")

    def add(self, texts: Iterable[str]) -> None:
        column = read(list(texts), "source")
        self._texts.update(zip(column.hashes.tolist(), column, strict=True))

    def sweep(self) -> None:
        if len(self._texts) >= self._limit:
            self._texts = {hashed: self._texts[hashed] for hashed in self._in_use() & self._texts.keys()}
            self._limit = 2 * len(self._texts) + _SPARE_NAMES

    def forget(self, mentions: Mentions) -> None:
        self._texts = {
            hashed: text for hashed, text in self._texts.items() if mentions.erase_value(text) == text
        }

    def kept(self) -> list[str]:
        return sorted(self._texts[hashed] for hashed in self._in_use() & self._texts.keys())
