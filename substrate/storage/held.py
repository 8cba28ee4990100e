"""A writer's latest scores, kept so that a batch that is sent again gets the same answer."""

from collections.abc import Iterator

from reverie.substrate.mentions import ERASED, Mentions
from reverie.substrate.results import Prediction, Scores
from reverie.substrate.snapshot import Columns
from reverie.substrate.storage.limits import HELD_BATCHES, HELD_TOKENS, MAX_RECORD_BYTES, PREDICTION_BYTES
from reverie.substrate.storage.records import Fields, Record, encode, typed
from reverie.substrate.tokens import END

GROUP_BYTES = 128 << 10


def _size_bytes(scores: Scores) -> int:
    """An estimate, with Python's overheads."""
    return (
        800
        + sum(column.nbytes for column in scores.columns().values())
        + PREDICTION_BYTES * sum(map(len, scores.predictions))
    )


class HeldScores:
    __slots__ = "_batches", "_tokens", "size_bytes"  # there is one for each writer

    def __init__(self) -> None:
        self._batches: list[Scores] = []
        self._tokens = 0
        self.size_bytes = 0

    def add(self, scores: Scores) -> None:
        held = scores[-HELD_TOKENS:]  # the caller may change its own
        self._batches.append(held)
        self._tokens += len(held)
        self.size_bytes += _size_bytes(held)
        while len(self._batches) > HELD_BATCHES or self._tokens - len(self._batches[0]) >= HELD_TOKENS:
            self.drop_oldest()

    def drop_oldest(self) -> None:
        dropped = self._batches.pop(0)
        self._tokens -= len(dropped)
        self.size_bytes -= _size_bytes(dropped)

    def forget(self, mentions: Mentions) -> None:
        """Predicted tokens are held as text."""
        rows = [row for scores in self._batches for row in scores.predictions]
        tokens = {token for row in rows for token, _ in row if token is not END}
        if erased := {token for token in tokens if mentions.found_in(token)}:
            for row in rows:
                row[:] = [
                    Prediction(ERASED, each.probability) if each.token in erased else each for each in row
                ]

    def repeat(self, back: int, count: int) -> Scores:
        """The scores of `count` tokens, starting `back` tokens before the writer's position."""
        start = self._tokens - back
        stop = start + count
        parts = [Scores.unknown(min(count, max(0, -start)))]
        for scores in self._batches:
            if start < len(scores) and stop > 0:
                parts.append(scores[max(start, 0) : stop])
            start, stop = start - len(scores), stop - len(scores)
        return Scores.join(parts)

    def dump(self) -> Iterator[Record]:
        """Small batches share a record, for speed; large ones do not, to save memory."""
        group: list[Scores] = []
        group_bytes = 0
        for scores in self._batches:
            group.append(scores)
            group_bytes += _size_bytes(scores)
            if group_bytes >= GROUP_BYTES or scores is self._batches[-1]:
                yield _record(Scores.join(group))
                group, group_bytes = [], 0

    def load(self, fields: Fields, arrays: Columns) -> None:
        tokens = [END if token is None else typed(token, str) for token in fields["predicted"]]
        rows = [
            [Prediction(tokens[at], float(chance)) for at, chance in row] for row in fields["predictions"]
        ]
        scores = Scores.unknown(len(arrays["surprise"]), forecast=bool(len(arrays.get("next_seconds", ()))))
        if len(rows) not in (0, len(scores)):
            raise ValueError("a writer's held scores are uneven")
        for name, column in arrays.items():
            scores.columns()[name][:] = column
        scores.predictions = rows
        self.add(scores)


def _record(scores: Scores) -> Record:
    numbers: dict[str | None, int] = {}  # tokens are long and repeat, so each is stored once
    rows = [
        [(numbers.setdefault(None if token is END else token, len(numbers)), chance) for token, chance in row]
        for row in scores.predictions
    ]
    record = encode({"predicted": list(numbers), "predictions": rows}, scores.columns())
    return record if record.size_bytes <= MAX_RECORD_BYTES else _record(Scores.unknown(len(scores)))
