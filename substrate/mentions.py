"""Finds forgotten keys inside other text, such as a token or an alert."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

ERASED = "<forgotten>"

# A shorter key, such as "a" or "404", stands in many texts by chance, and to erase those would cost what
# was learned of them.
_MIN_CHARACTERS, _MIN_DIGITS = 3, 6
_WORD = re.compile(r"[^\W_]+")


class Mentions:
    """A key is mentioned where no letter or digit goes on from it: "ann" is in "/home/ann", not in "anna"."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = set(keys)
        # By their first word: where that starts in them, and their length. Many keys share all three.
        self._shapes: dict[str, set[tuple[int, int]]] = defaultdict(set)
        for key in self._keys:
            if len(key) >= (_MIN_DIGITS if key.isdigit() else _MIN_CHARACTERS) and (
                word := _WORD.search(key)
            ):
                self._shapes[word[0]].add((word.start(), len(key)))

    def found_in(self, text: str) -> bool:
        return bool(self._shapes) and any(self._spans(text))

    def erase(self, text: str) -> str:
        parts, done = [], 0
        for start, stop in sorted(self._spans(text)):
            if start >= done:
                parts += [text[done:start], ERASED]
            done = max(done, stop)
        return "".join([*parts, text[done:]])

    def erase_value(self, text: str) -> str:
        """A text that is just a key goes too, however short."""
        return ERASED if text and text in self._keys else self.erase(text)

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for word in _WORD.finditer(text):
            for lead, length in self._shapes.get(word[0], ()):
                start = word.start() - lead
                stop = start + length
                goes_on = stop < len(text) and text[stop - 1 : stop + 1].isalnum()
                if start >= 0 and stop <= len(text) and text[start:stop] in self._keys and not goes_on:
                    yield start, stop
