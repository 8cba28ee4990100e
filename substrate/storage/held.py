"""A writer's latest scores, kept so that a batch that is sent again gets the same answer."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from reverie.substrate.results import Prediction, Scores
from reverie.substrate.snapshot import Columns
from reverie.substrate.storage.limits import HELD_BATCHES, HELD_TOKENS, MAX_RECORD_BYTES, PREDICTION_BYTES
from reverie.substrate.storage.records import Fields, Record, encode, typed
from reverie.substrate.tokens import END

FLAGS = ("hit", "novel", "fresh", "alert")
GROUP_BYTES = 128 << 10


def unknown_scores(count: int) -> Scores:
    """Stands for scores that are no longer held."""
    hit, novel, fresh, alert = np.zeros((4, count), np.bool_)
    return Scores(np.full(count, np.nan, np.float32), hit, novel, fresh, alert, [])


def join_scores(parts: Sequence[Scores]) -> Scores:
    predictions = []
    if any(part.predictions for part in parts):
        for part in parts:
            predictions += part.predictions or [[] for _ in range(len(part))]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ("surprise", *FLAGS)}
    return Scores(**arrays, predictions=predictions)


def copy_scores(scores: Scores, span: slice) -> Scores:
    return Scores(
        scores.surprise[span].copy(),
        scores.hit[span].copy(),
        scores.novel[span].copy(),
        scores.fresh[span].copy(),
        scores.alert[span].copy(),
        [list(row) for row in scores.predictions[span]],
    )


def _size_bytes(scores: Scores) -> int:
    """An estimate, with Python's overheads."""
    return 800 + 8 * len(scores) + PREDICTION_BYTES * sum(map(len, scores.predictions))


class HeldScores:
    def __init__(self) -> None:
        self._batches: deque[Scores] = deque()
        self._tokens = 0
        self.size_bytes = 0

    def add(self, scores: Scores) -> None:
        held = copy_scores(scores, slice(-HELD_TOKENS, None))  # the caller may change its own
        self._batches.append(held)
        self._tokens += len(held)
        self.size_bytes += _size_bytes(held)
        while len(self._batches) > HELD_BATCHES or self._tokens - len(self._batches[0]) >= HELD_TOKENS:
            self.drop_oldest()

    def drop_oldest(self) -> None:
        dropped = self._batches.popleft()
        self._tokens -= len(dropped)
        self.size_bytes -= _size_bytes(dropped)

    def repeat(self, back: int, count: int) -> Scores:
        """The scores of `count` tokens, starting `back` tokens before the writer's position."""
        start = self._tokens - back
        stop = start + count
        parts = [unknown_scores(min(count, max(0, -start)))]
        for scores in self._batches:
            if start < len(scores) and stop > 0:
                parts.append(copy_scores(scores, slice(max(start, 0), stop)))
            start, stop = start - len(scores), stop - len(scores)
        return join_scores(parts)

    def dump(self) -> Iterator[Record]:
        """Small batches share a record, for speed; large ones do not, to save memory."""
        group: list[Scores] = []
        group_bytes = 0
        for scores in self._batches:
            group.append(scores)
            group_bytes += _size_bytes(scores)
            if group_bytes >= GROUP_BYTES or scores is self._batches[-1]:
                yield _record(join_scores(group))
                group, group_bytes = [], 0

    def load(self, fields: Fields, arrays: Columns) -> None:
        tokens = [END if token is None else typed(token, str) for token in fields["predicted"]]
        rows = [
            [Prediction(tokens[at], float(chance)) for at, chance in row] for row in fields["predictions"]
        ]
        count = len(arrays["surprise"])
        flags = {name: arrays[name].reshape(count) != 0 for name in FLAGS}
        if len(rows) not in (0, count):
            raise ValueError("a writer's held scores are uneven")
        self.add(Scores(arrays["surprise"].reshape(count).astype(np.float32), **flags, predictions=rows))


def _record(scores: Scores) -> Record:
    numbers: dict[str | None, int] = {}  # tokens are long and repeat, so each is stored once
    rows = [
        [(numbers.setdefault(None if token is END else token, len(numbers)), chance) for token, chance in row]
        for row in scores.predictions
    ]
    arrays = {name: getattr(scores, name) for name in ("surprise", *FLAGS)}
    record = encode({"predicted": list(numbers), "predictions": rows}, arrays)
    return record if record.size_bytes <= MAX_RECORD_BYTES else _record(unknown_scores(len(scores)))
