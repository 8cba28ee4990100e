"""One table of facts, taken through passes of the rectangle rule until it is complete or fails."""

from collections.abc import Iterator
from enum import Enum

import numpy as np

from reverie.substrate.compiled import Array, reserve
from reverie.substrate.dreams import rectangles
from reverie.substrate.dreams.dream import STEP_WORK
from reverie.substrate.dreams.rectangles import BLANK, SIDE

_MAX_PASSES = 8
_LEAST_AGREED = 12  # rectangles of facts that rules from other facts must foretell...
_FIRST_AGREEMENT, _LAST_AGREEMENT = 0.65, 0.9  # ...and their share, before and after completing
_LEAST_KEPT = 0.92  # the share of facts that the completed table must agree with
_LEAST_FILLED = 0.6

Outcome = Enum("Outcome", ["UNFINISHED", "COMPLETED", "NO_STRUCTURE"])


class Completion:
    def __init__(self, max_rules: int) -> None:
        self.grid = reserve(1, rectangles.GRID)
        self._progress = np.zeros(1, rectangles.PROGRESS)
        self.progress = self._progress[0]
        self._rules = reserve(max_rules, rectangles.RULE)
        self._scratch = np.zeros(2 * SIDE + 1, np.int64)

    def table(self, name: str) -> Array:
        table: Array = self.grid[0][name]
        return table[: self.progress["height"], : self.progress["width"]]

    def start(self, facts: Array) -> bool:
        """`facts` has rows of first operands, second operands and answers, oldest first. False if unfit."""
        named = [np.unique(tokens, return_inverse=True) for tokens in facts]
        sizes = [len(tokens) for tokens, _ in named]
        if min(sizes) < 3 or max(sizes) > BLANK:
            return False
        # Where facts differ, the commonest answer stands, and of equals the newest.
        codes = (named[0][1] * SIDE + named[1][1]) * SIDE + named[2][1]
        codes, ages, counts = np.unique(codes[::-1], return_index=True, return_counts=True)
        codes = codes[np.lexsort((ages, -counts))]
        entries, firsts = np.unique(codes // SIDE, return_index=True)
        answers = codes[firsts] % SIDE
        if 5 * np.bincount(answers).max() > 2 * len(answers):
            return False  # one answer is much of the table, so agreeing rectangles would prove nothing
        grid = self.grid[0]
        grid["tokens"] = [np.pad(tokens, (0, SIDE - len(tokens))) for tokens, _ in named]
        grid["facts"] = grid["next"] = BLANK
        grid["facts"].flat[entries] = answers
        grid["known"] = grid["facts"]
        rules = min(max(1 << (sizes[2] ** 3).bit_length(), 4096), len(self._rules))
        self._progress[0] = *sizes, rules, 0, False, 0, 0, 0
        self._start_pass()
        return True

    def _start_pass(self) -> None:
        facts, known, progress = self.table("facts"), self.table("known"), self.progress
        rectangles.fill_constant_lines(facts, known)
        rectangles.fill_mirror_images(facts, known, self.grid[0]["tokens"], least_pairs=3)
        self._rules[: progress["rules"]].view(np.uint32)[:] = 0
        progress["filling"] = progress["cursor"] = progress["agreed"] = progress["disagreed"] = 0

    def step(self) -> tuple[Outcome, int]:
        """Also returns the work done."""
        progress = self.progress
        arguments = self.grid, self._rules[: progress["rules"]], self._progress, self._scratch, STEP_WORK
        if progress["filling"]:
            work = rectangles.fill_gaps(*arguments)
            if progress["cursor"] < progress["height"] * progress["width"]:
                return Outcome.UNFINISHED, work
            return self._finish_pass(), work + STEP_WORK
        work = rectangles.gather_rules(*arguments)
        if progress["disagreed"] > 10 * progress["agreed"] + 1000:
            return Outcome.NO_STRUCTURE, work
        if progress["cursor"] >= progress["height"] ** 2:
            # In the first pass the rectangles are facts, each tested on rules that were made without it.
            if progress["passes"] == 0 and not self._agrees(_FIRST_AGREEMENT):
                return Outcome.NO_STRUCTURE, work
            progress["filling"], progress["cursor"] = True, 0
        return Outcome.UNFINISHED, work

    def _agrees(self, share: float) -> bool:
        agreed, disagreed = self.progress["agreed"], self.progress["disagreed"]
        return bool(agreed >= max(_LEAST_AGREED, share * (agreed + disagreed)))

    def _finish_pass(self) -> Outcome:
        facts, known, following = self.table("facts"), self.table("known"), self.table("next")
        changed = ((following != known) & (following != BLANK)).any()
        np.copyto(known, following, where=following != BLANK)
        self.progress["passes"] += 1
        if changed and self.progress["passes"] < _MAX_PASSES:
            self._start_pass()
            return Outcome.UNFINISHED
        kept, filled = (known == facts)[facts != BLANK].mean(), (known != BLANK).mean()
        trusted = self._agrees(_LAST_AGREEMENT) and kept >= _LEAST_KEPT and filled >= _LEAST_FILLED
        return Outcome.COMPLETED if trusted else Outcome.NO_STRUCTURE

    def keep_only_symmetry(self) -> None:
        """Drop all that the rectangles inferred. With no rule to check it, symmetry needs more proof."""
        facts, known = self.table("facts"), self.table("known")
        known[:] = facts
        rectangles.fill_mirror_images(facts, known, self.grid[0]["tokens"], least_pairs=24)

    def foretells(self, facts: Array) -> Array:
        """Which of these facts have the table's answer."""
        tokens, progress = self.grid[0]["tokens"], self.progress
        row = np.searchsorted(tokens[0, : progress["height"] - 1], facts[0])
        column = np.searchsorted(tokens[1, : progress["width"] - 1], facts[1])
        right: Array = tokens[2][self.grid[0]["known"][row, column]] == facts[2]
        return right

    def inferred_facts(self) -> Array:
        """Rows of first operands, second operands and answers."""
        tokens, known = self.grid[0]["tokens"], self.table("known")
        rows, columns = np.nonzero((known != BLANK) & (self.table("facts") == BLANK))
        return np.stack([tokens[0][rows], tokens[1][columns], tokens[2][known[rows, columns]]])

    def workspace(self) -> Iterator[tuple[str, Array]]:
        yield "grid", self.grid
        yield "progress", self._progress
        yield "rules", self._rules[: self.progress["rules"]]

    def is_sound(self, token_ids: int) -> bool:
        progress = self.progress
        sizes = progress["height"], progress["width"], progress["answers"]
        return bool(
            0 < progress["rules"] <= len(self._rules)
            and 3 <= min(sizes) <= max(sizes) <= BLANK
            and 0 <= progress["cursor"] <= SIDE * SIDE
            and self.grid["tokens"].max() < token_ids
        )
