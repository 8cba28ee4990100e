"""Fills the gaps of one table from its own facts: by groups of like rows, or else by the rectangle rule."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, reserve
from reverie.substrate.dreams import grouping, kept, rectangles
from reverie.substrate.dreams.dream import STEP_WORK
from reverie.substrate.dreams.rectangles import BLANK, SIDE

_MAX_PASSES = 8
_LEAST_AGREED = 12  # rectangles of facts that rules from other facts must foretell...
_FIRST_AGREEMENT, _LAST_AGREEMENT = 0.65, 0.9  # ...and their share, before and after completing
_LEAST_KEPT = 0.92  # the share of facts that the completed table must agree with
_LEAST_FILLED, _DECIDED = 0.6, 0.75
_WELL_FILLED = 0.9  # if groups leave more gaps, rectangles may do better

_SWEEP_WORK = 300  # for each fact


class Completion:
    def __init__(self, max_rules: int) -> None:
        self.grid = reserve(1, rectangles.GRID)
        self._progress = np.zeros(1, rectangles.PROGRESS)
        self.progress = self._progress[0]
        self._rules = reserve(max_rules, rectangles.RULE)
        self._scratch = np.zeros(2 * SIDE + 1, np.int64)
        self._grouping, self._blocks = np.zeros(1, grouping.GROUPING), reserve(1, grouping.SCRATCH)

    def table(self, name: str) -> Array:
        table: Array = self.grid[0][name]
        return table[: self.progress["height"], : self.progress["width"]]

    def start(self, facts: Array) -> bool:
        """Takes a kept table's facts. Returns whether they are fit to complete."""
        named = [np.unique(facts[:, column], return_inverse=True) for column in (0, 1, kept.ANSWER)]
        sizes = [len(tokens) for tokens, _ in named]
        if min(sizes) < 2 or max(sizes) > BLANK:
            return False
        grid = self.grid[0]
        grid["tokens"] = 0
        for row, (tokens, _) in zip(grid["tokens"], named, strict=True):
            row[: len(tokens)] = tokens
        grid["facts"] = grid["next"] = BLANK
        grid["facts"][named[0][1], named[1][1]] = named[2][1]
        grid["known"] = grid["facts"]
        rules = min(max(1 << (sizes[2] ** 3).bit_length(), 4096), len(self._rules))
        self._progress[0], self._grouping[0] = (*sizes, rules, 0, False, 0, 0, 0), 0
        if not grouping.may_have_groups(self.table("facts"), sizes[2]):
            self._start_rectangles()
        return True

    def _start_rectangles(self) -> None:
        self._grouping["sweeps"] = grouping.SWEEPS
        self._start_pass()

    def _start_pass(self) -> None:
        facts, known, progress = self.table("facts"), self.table("known"), self.progress
        rectangles.fill_constant_lines(facts, known)
        rectangles.fill_mirror_images(facts, known, self.grid[0]["tokens"], least_pairs=3)
        self._rules[: progress["rules"]].view(np.uint32)[:] = 0
        progress["filling"] = progress["cursor"] = progress["agreed"] = progress["disagreed"] = 0

    def step(self) -> tuple[int | None, int]:
        """Returns the method that explains the table, or None if that is not yet known; and the work done."""
        return self._group() if self._grouping["sweeps"][0] < grouping.SWEEPS else self._apply_rectangles()

    def _group(self) -> tuple[int | None, int]:
        facts = np.ascontiguousarray(self.table("facts"))
        grouping.sweep(facts, int(self.progress["answers"]), self._grouping, self._blocks)
        work = _SWEEP_WORK * int(np.count_nonzero(facts != BLANK))
        if self._grouping["sweeps"][0] == grouping.SWEEPS:
            known = self.table("known")
            if (
                grouping.fill_blocks(facts, known, self._grouping[0])
                and (known != BLANK).mean() > _WELL_FILLED
            ):
                return kept.BY_GROUPS, work
            known[:] = facts
            self._start_rectangles()
        return None, work

    def _apply_rectangles(self) -> tuple[int | None, int]:
        progress = self.progress
        arguments = self.grid, self._rules[: progress["rules"]], self._progress, self._scratch, STEP_WORK
        if progress["filling"]:
            work = rectangles.fill_gaps(*arguments)
            if progress["cursor"] < progress["height"] * progress["width"]:
                return None, work
            return self._finish_pass(), work + STEP_WORK
        work = rectangles.gather_rules(*arguments)
        if progress["disagreed"] > 10 * progress["agreed"] + 1000:
            return self._give_up_rectangles(), work
        if progress["cursor"] >= progress["height"] ** 2:
            # In the first pass the rectangles are facts, each tested on rules that were made without it.
            if progress["passes"] == 0 and (self._is_lopsided() or not self._agrees(_FIRST_AGREEMENT)):
                return self._give_up_rectangles(), work
            progress["filling"], progress["cursor"] = True, 0
        return None, work

    def _is_lopsided(self) -> bool:
        """If one answer is much of the table, or one operand all but decides it, then agreeing rectangles
        and mirror images prove nothing."""
        facts = self.table("facts")
        counts = np.bincount(facts.ravel())[:BLANK]
        return bool(5 * counts.max() > 2 * counts.sum() or grouping.share_of_one_operand(facts) > _DECIDED)

    def _agrees(self, share: float) -> bool:
        agreed, disagreed = self.progress["agreed"], self.progress["disagreed"]
        return bool(agreed >= max(_LEAST_AGREED, share * (agreed + disagreed)))

    def _finish_pass(self) -> int | None:
        facts, known, following = self.table("facts"), self.table("known"), self.table("next")
        changed = ((following != known) & (following != BLANK)).any()
        np.copyto(known, following, where=following != BLANK)
        self.progress["passes"] += 1
        if changed and self.progress["passes"] < _MAX_PASSES:
            self._start_pass()
            return None
        agreeing, filled = (known == facts)[facts != BLANK].mean(), (known != BLANK).mean()
        trusted = self._agrees(_LAST_AGREEMENT) and agreeing >= _LEAST_KEPT and filled >= _LEAST_FILLED
        return kept.BY_RECTANGLES if trusted else self._give_up_rectangles()

    def _give_up_rectangles(self) -> int:
        """Drop all that the rectangles inferred. With no rule to check it, symmetry needs more proof."""
        facts, known = self.table("facts"), self.table("known")
        known[:] = facts
        if grouping.fill_blocks(facts, known, self._grouping[0]):
            return kept.BY_GROUPS
        if not self._is_lopsided():
            rectangles.fill_mirror_images(facts, known, self.grid[0]["tokens"], least_pairs=24)
        return kept.BY_SYMMETRY if (known != facts).any() else kept.UNEXPLAINED

    def inferred_facts(self) -> Array:
        tokens, known = self.grid[0]["tokens"], self.table("known")
        rows, columns = np.nonzero((known != BLANK) & (self.table("facts") == BLANK))
        facts = np.zeros((len(rows), kept.LEAD + 1), np.uint32)
        facts[:, 0], facts[:, 1] = tokens[0][rows], tokens[1][columns]
        facts[:, kept.ANSWER] = tokens[2][known[rows, columns]]
        return facts

    def workspace(self) -> Iterator[tuple[str, Array]]:
        yield "grid", self.grid
        yield "progress", self._progress
        yield "grouping", self._grouping
        yield "rules", self._rules[: self.progress["rules"]]

    def is_sound(self, token_ids: int) -> bool:
        progress, facts = self.progress, self.table("facts")
        sizes = progress["height"], progress["width"], progress["answers"]
        return bool(
            0 < progress["rules"] <= len(self._rules)
            and 2 <= min(sizes) <= max(sizes) <= BLANK
            and 0 <= progress["cursor"] <= SIDE * SIDE
            and self.grid["tokens"].max() < token_ids
            and 0 <= self._grouping["sweeps"][0] <= grouping.SWEEPS
            and max(self._grouping["groups"].max(), self._grouping["best"].max()) < grouping.GROUPS
            and ((facts < sizes[2]) | (facts == BLANK)).all()
            and (sizes[2] <= grouping.MAX_ANSWERS or self._grouping["sweeps"][0] == grouping.SWEEPS)
        )
