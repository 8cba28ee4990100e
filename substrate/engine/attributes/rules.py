"""Rules that tell people what a slot's column does: when amount is over 1,000, this token follows that one.

A slot's weights do not read as a rule, so each column in use gets the few rules that best sum up the newest
occasions. They play no part in a prediction.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.compiled import Array, layout
from reverie.substrate.engine.attributes import slots
from reverie.substrate.engine.attributes.categories import Categories
from reverie.substrate.engine.attributes.columns import Columns
from reverie.substrate.engine.attributes.tables import NAMED_VALUES, TERMS, AttributeTables
from reverie.substrate.engine.attributes.values import BODY, COLUMNS
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import UNKNOWN
from reverie.substrate.stream.stream import Stream

EQUAL, ABOVE, BELOW = range(1, 4)
RULE = layout(
    after="u4",  # the key's last token
    token="u4",  # what comes next if the conditions are met; UNKNOWN in a row that only dates a column
    columns=("i8", TERMS),
    tests=("i8", TERMS),  # 0 where there is no condition
    bounds=("u4", (TERMS, 2)),  # a category's value, twice; or the values seen on either side of a cut
    # How often the token came, of how many times: where the conditions were met, and elsewhere.
    met=("i8", 2),
    unmet=("i8", 2),
    made_at="i8",  # how many occasions had been recorded
)
Condition = tuple[int, int, tuple[int, int]]  # a column, a test and its bounds

_OCCASIONS, _LIFE_OCCASIONS = 8192, 1 << 17  # rules sum up so many of the newest, and stand for so many
_TARGETS, _BINS = 48, 32
_RULES_PER_COLUMN = 3
_LEAST_TIMES, _LEAST_MERIT = 8, 20.0  # a merit is a chi-squared
_LEAST_LIFT = 0.1  # by which a rule must raise its token's share
_LESSER_SHARE = 0.3  # of the merit of a column's first rule, which its others need
_SECOND_CONDITION_GAIN = 1.2
_PLAINER = 1.001  # "over" wins a tie with "at most", which says the same of the other token


class _Coded(NamedTuple):
    """A column of some occasions."""

    distinct: Array  # its values, rising
    codes: Array  # each occasion's place among them


def _merits(right: Array, count: Array, all_right: Array, total: Array) -> Array:
    """Chi-squared, where a token came `right` times of `count`, and that is more than its share overall."""
    excess = np.maximum(right * total - count * all_right, 0).astype(np.float64)
    merits: Array = (
        excess
        * excess
        * total
        / np.maximum(1.0 * count * (total - count) * all_right * (total - all_right), 1)
    )
    return merits * (right >= _LEAST_TIMES)


def _meets(column: _Coded, test: int, bounds: tuple[int, int]) -> Array:
    values = column.distinct[column.codes]
    met: Array = (
        values == bounds[0]
        if test == EQUAL
        else values > bounds[0]
        if test == ABOVE
        else (values <= bounds[0]) & (values > 0)
    )
    return met


def _best_condition(
    column: int, values: _Coded, numeric: bool, came: Array, within: Array
) -> tuple[float, Condition]:
    """For one token after one other. Only occasions `within` may meet it, but all are its yardstick."""
    count, right = (np.bincount(values.codes, each, len(values.distinct)) for each in (within, within & came))
    present = (count > 0) & (values.distinct > 0)
    distinct, count, right = values.distinct[present], count[present], right[present]
    if len(distinct) < 1 + numeric:
        return 0.0, (0, 0, (0, 0))
    overall = np.array(came.sum()), np.array(len(came))
    if not numeric:
        merits = _merits(right, count, *overall)
        return merits.max(), (column, EQUAL, (int(distinct[merits.argmax()]),) * 2)
    below = right.cumsum()[:-1], count.cumsum()[:-1]
    above = right.sum() - below[0], count.sum() - below[1]
    merits = np.stack([_PLAINER * _merits(*above, *overall), _merits(*below, *overall)])
    side, at = divmod(int(merits.argmax()), merits.shape[1])
    return merits.max(), (column, (ABOVE, BELOW)[side], (int(distinct[at]), int(distinct[at + 1])))


class _Sample:
    """The newest occasions. A target is a last token with a next one."""

    def __init__(self, tables: AttributeTables, columns: Columns) -> None:
        recorded = int(tables.counts["recorded"][0])
        rows = np.arange(recorded - min(slots.kept_occasions(tables), _OCCASIONS), recorded) % (
            len(tables.occasions) - 1
        )
        self._rows = rows = rows[tables.occasions["token"][rows] != UNKNOWN]
        self._values, self._numeric = tables.values, columns.numeric
        self._coded: dict[int, _Coded] = {}
        self.lasts, self._contexts = np.unique(tables.occasions["contexts"][rows, 1], return_inverse=True)
        self._tokens = tables.occasions["token"][rows]
        targets, places, counts = np.unique(
            self._contexts << 32 | self._tokens, return_inverse=True, return_counts=True
        )
        order = np.argsort(-counts, kind="stable")
        self._targets, self._target_of = (
            targets[order[:_TARGETS]],
            np.minimum(np.argsort(order), _TARGETS)[places],
        )

    def _column(self, column: int) -> _Coded:
        if column not in self._coded:
            values = self._values[column][self._rows] & BODY
            self._coded[column] = _Coded(*np.unique(values, return_inverse=True))
        return self._coded[column]

    def _target_merits(self, column: int, left: Array) -> Array:
        """How much the column says about each target among these occasions, judged on coarse bins."""
        distinct, codes = self._column(column)
        counts = np.bincount(codes)
        if self._numeric[column]:
            bins = ((counts.cumsum() - counts) * _BINS // len(codes))[codes]
        else:
            bins = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _BINS - 1)[codes]
        left = left & (codes >= (distinct[0] == 0))
        right, count = (
            np.bincount(groups * _BINS + bins, left, size * _BINS).reshape(-1, _BINS)
            for groups, size in ((self._target_of, _TARGETS + 1), (self._contexts, len(self.lasts)))
        )
        right, count = right[: len(self._targets)], count[self._targets >> 32]
        overall = right.sum(axis=1, keepdims=True), count.sum(axis=1, keepdims=True)
        if not self._numeric[column]:
            return np.asarray(_merits(right, count, *overall)[:, :-1].max(axis=1))
        right, count = right.cumsum(axis=1), count.cumsum(axis=1)
        above = _PLAINER * _merits(overall[0] - right, overall[1] - count, *overall)
        return np.asarray(np.maximum(above, _merits(right, count, *overall)).max(axis=1))

    def commonest(self, column: int) -> list[int]:
        values, codes = self._column(column)
        counts = np.bincount(codes)
        order = np.argsort(-counts, kind="stable")[:NAMED_VALUES]
        return list(values[order[(counts[order] >= _LEAST_TIMES) & (values[order] > 0)]].tolist())

    def _conditions(
        self, column: int, partners: list[int], here: Array, came: Array, left: Array
    ) -> tuple[float, list[Condition], Array]:
        """The best one or two for a token, with their merit and where they are met."""
        coded, numeric, everywhere = map(self._column, partners), self._numeric, np.ones_like(came)
        values = {
            each: _Coded(all_.distinct, all_.codes[here]) for each, all_ in zip(partners, coded, strict=True)
        }
        merit, first = _best_condition(
            column, values[column], numeric[column], came, everywhere if numeric[column] else left
        )
        met = _meets(values[column], *first[1:])
        narrower, second = max(
            _best_condition(each, values[each], numeric[each], came, met) for each in partners
        )
        if narrower <= _SECOND_CONDITION_GAIN * merit:
            return merit, [first], met
        alone = _best_condition(second[0], values[second[0]], numeric[second[0]], came, everywhere)[0]
        is_its_own = narrower > _SECOND_CONDITION_GAIN * alone  # else it is the partner's rule
        return narrower * is_its_own, [first, second], met & _meets(values[second[0]], *second[1:])

    def rules_of(self, column: int, partners: list[int]) -> Iterator[tuple[int, Array]]:
        """Each with its last token's place in `lasts`. A second condition may be on a partner column."""
        left = np.ones(len(self._rows), np.bool_)  # the occasions that no rule covers
        least_merit = _LEAST_MERIT
        for _ in range(_RULES_PER_COLUMN if len(self._rows) else 0):
            merits = self._target_merits(column, left)
            if merits.max() < _LEAST_MERIT / 2:  # what is left would only say the last rule in other words
                return
            context, token = divmod(int(self._targets[merits.argmax()]), 1 << 32)
            here = np.flatnonzero(self._contexts == context)
            came = self._tokens[here] == token
            merit, conditions, met = self._conditions(column, partners, here, came, left[here])
            if merit < least_merit or min(came[met].sum(), (~met).sum()) < _LEAST_TIMES:
                return
            if came[met].mean() < came[~met].mean() + _LEAST_LIFT or left[here][met].mean() < 0.5:
                return
            left[here[met]], least_merit = False, max(least_merit, _LESSER_SHARE * merit)
            rule = np.zeros(1, RULE)
            rule["token"], rule["met"], rule["unmet"] = (
                token,
                *((came[each].sum(), each.sum()) for each in (met, ~met)),
            )
            for field, parts in zip(
                ("columns", "tests", "bounds"), zip(*conditions, strict=True), strict=True
            ):
                rule[field][0, : len(conditions)] = parts
            yield context, rule


class Rules:
    def __init__(
        self, tables: AttributeTables, columns: Columns, stream: Stream, categories: Categories
    ) -> None:
        self._tables, self._columns, self._stream, self._categories = tables, columns, stream, categories
        self.rows = np.zeros(0, RULE)

    def revise(self) -> None:
        """Give the columns in use new rules, unless theirs were made from much the same occasions."""
        partners: dict[int, set[int]] = {}
        for slot in self._tables.slots[slots.live(self._tables)]:
            for column in (read := slot["columns"][slot["views"] != 0].tolist()):
                partners.setdefault(column, set()).update(read)
        recorded, rows = int(self._tables.counts["recorded"][0]), self.rows
        made_at = rows["made_at"]
        # Once the sample is large, a later one would differ only if the stream had changed.
        is_fresh = recorded - made_at < np.where(2 * made_at < _OCCASIONS, made_at // 2, _LIFE_OCCASIONS)
        parts = [rows[is_fresh & np.isin(rows["columns"][:, 0], list(partners))]]
        if stale := sorted(partners.keys() - set(parts[0]["columns"][:, 0].tolist())):
            sample, hashes = (
                _Sample(self._tables, self._columns),
                self._tables.vocabulary["hash"][: self._stream.token_ids],
            )
            lasts = hashes * GOLDEN >> np.uint64(32)  # as an occasion has them
            for column in stale:
                parts.append(np.zeros(1, RULE))
                parts[-1]["columns"], parts[-1]["made_at"] = column, recorded
                for context, rule in sample.rules_of(column, sorted(partners[column])):
                    rule["after"], rule["made_at"] = (lasts == sample.lasts[context]).argmax(), recorded
                    parts.append(rule[rule["after"] != UNKNOWN])
        rows = self.rows = np.concatenate(parts, dtype=RULE)
        for column in stale:
            named = rows["bounds"][(rows["columns"] == column) & (rows["tests"] == EQUAL), 0].tolist()
            # The commonest values are asked for too, so that the next rules find their text at hand.
            self._categories.ask_for(column, named + sample.commonest(column))

    def renumber(self, new_ids: Array) -> None:
        rows = self.rows
        rows["after"], rows["token"] = new_ids[rows["after"]], new_ids[rows["token"]]
        self.rows = rows[(rows["after"] != UNKNOWN) & (rows["token"] != UNKNOWN)]

    def forget(self) -> None:
        """A rule's bounds may be a forgotten key's own values."""
        self.rows = self.rows[:0]
        self.revise()

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("attribute_rules", self.rows)

    def load(self, reader: Reader) -> None:
        rows = self.rows = reader.table("attribute_rules", RULE, COLUMNS * (_RULES_PER_COLUMN + 1))
        require(((rows["columns"] >= 0) & (rows["columns"] < len(self._columns.names))).all(), "rules")
        require(((rows["tests"] >= 0) & (rows["tests"] <= BELOW)).all(), "rules")
        require((np.maximum(rows["after"], rows["token"]) < self._stream.token_ids).all(), "rules")
