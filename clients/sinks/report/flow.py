"""What keys usually do: which token follows which, how long that takes, and the commonest whole paths.

A *move* is a token and the next one in its key. A *variant* is the sequence of a whole key's tokens.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from reverie.clients.sinks.report.timings import Timings
from reverie.clients.sinks.rounds import Round, joint, places_in
from reverie.substrate.compiled import Array, layout
from reverie.substrate.oddness.hindsight import MAX_OPEN_KEYS
from reverie.substrate.stream.clock import MAX_LEAP_SECONDS
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import Token

MAX_TOKENS = 1 << 14  # later ones share a number
START, FINISH, OTHER, UNSEEN = range(4)  # numbers that are no token's. Before a cut-off key comes UNSEEN.
MAX_VARIANT_STEPS = 40  # that are kept to be shown
_EXAMPLES = 100  # of the commonest variants
_OPEN_KEY = layout(hash="u8", token="i8", time="f8", work="f8", variant="u8")


class Example(NamedTuple):
    key: str
    runs: list[tuple[Token, int]]  # its first tokens, each with how often it came in a row
    more: int  # steps


def move_of(source: Array | int, target: Array | int) -> Array:
    return np.add(np.multiply(source, MAX_TOKENS), target)


def ends_of(move: int) -> tuple[int, int]:
    return divmod(move, MAX_TOKENS)


class Flow:
    def __init__(self) -> None:
        self.names = ["start", "end", "others", ""]  # by number
        self._numbers: dict[str, int] = {}
        self.moves = Timings()  # the waits, by when they began
        self.arrivals = Timings()  # the same, by the token that was waited for
        self.work = Timings()  # by token
        self.variants = Timings()  # how long whole keys took, by when they ended
        self.keys = Timings()  # the same, as the one kind 0
        self.examples: dict[int, Example] = {}  # by variant
        self._debuts = np.zeros((2, MAX_TOKENS))  # by token: the keys that had it, and the steps before it
        self.cut_start_times = np.zeros(0)
        self.cut_ends = 0
        self.open = np.zeros(0, _OPEN_KEY)  # each as its last event left it

    def take(self, judged: Round) -> None:
        verdicts, is_whole = judged.verdicts, judged.verdicts.columns.states["whole"]
        tokens, times = judged.column(self._numbered(verdicts.events.tokens)), judged.times
        work, before = judged.work, self._resumed(judged)
        sources = judged.previous(tokens, before["token"])
        began = judged.previous(times, before["time"])
        waits = _waits(times - began, work, judged.previous(work, before["work"]))
        waits[tokens == FINISH] = np.nan
        self.moves.add(move_of(sources, tokens), began, waits)
        self.arrivals.add(tokens, began, waits)
        if (has_work := (work >= 0) & np.isfinite(work + times)).any():
            self.work.add(tokens[has_work], times[has_work], work[has_work])

        steps = np.arange(len(tokens)) - judged.spread(judged.firsts - verdicts.steps_before)
        debuts = ~judged.is_again & judged.spread(before["token"] == START)
        self._debuts += [np.bincount(tokens[debuts], each, MAX_TOKENS) for each in (None, steps[debuts])]
        variants = before["variant"] + np.add.reduceat(joint(steps, judged.tokens), judged.firsts)
        is_followed = (before["token"] == START) | (before["variant"] != 0)
        self._count_variants(judged, variants, np.flatnonzero(verdicts.ended & is_whole & is_followed))
        self.cut_start_times = np.append(
            self.cut_start_times, times[judged.firsts[judged.cut_start & (verdicts.steps_before == 0)]]
        )
        self.cut_ends += int(judged.cut_end.sum())

        before["token"], before["variant"] = tokens[judged.lasts], variants * is_followed
        before["time"], before["work"] = times[judged.lasts], work[judged.lasts]
        self.open = np.append(self.open, before[~verdicts.ended])[-MAX_OPEN_KEYS:]

    def usual_place(self, token: int) -> float:
        """How many steps a key has taken, on average, when it first comes to this token."""
        keys, steps = self._debuts[:, token]
        return -1.0 if token == START else steps / keys if keys and token != FINISH else np.inf

    def _numbered(self, tokens: Texts) -> Array:
        column = tokens.column()
        for text in column.values:
            if text not in self._numbers and len(self.names) < MAX_TOKENS:
                self._numbers[text] = len(self.names)
                self.names.append(text)
        numbers = [self._numbers.get(text, OTHER) for text in column.values]
        return np.array([*numbers, FINISH])[column.indexes]  # END's index picks the last

    def _resumed(self, judged: Round) -> Array:
        """What came before each key's first event in the round. Those that were open are so no longer."""
        verdicts = judged.verdicts
        before, is_new = np.zeros(len(verdicts.keys), _OPEN_KEY), verdicts.steps_before == 0
        before["hash"], before["time"], before["work"] = verdicts.keys.hashes, np.nan, np.nan
        before["token"] = np.where(is_new & verdicts.columns.states["whole"], START, UNSEEN)
        rows = places_in(np.ascontiguousarray(self.open["hash"]), verdicts.keys.hashes)
        goes_on = rows < len(before)
        before[rows[goes_on]], self.open = self.open[goes_on], self.open[~goes_on]
        return before

    def _count_variants(self, judged: Round, variants: Array, rows: Array) -> None:
        verdicts, times = judged.verdicts, judged.verdicts.columns.times[rows]
        seconds = np.where(times["known"], np.maximum(times["last"] - times["first"], 0), np.nan)
        self.variants.add(variants[rows], times["last"], seconds)
        self.keys.add(np.zeros(len(rows)), times["last"], seconds)
        rows, common = rows[verdicts.steps_before[rows] == 0], self.variants.kinds[:_EXAMPLES]
        self.examples = {each: self.examples[each] for each in common.tolist() if each in self.examples}
        for variant, at in zip(common.tolist(), places_in(common, variants[rows]), strict=True):
            if at < len(rows) and variant not in self.examples:
                places = verdicts.order[judged.firsts[rows[at]] : judged.lasts[rows[at]]]
                steps = verdicts.events.tokens[places[:MAX_VARIANT_STEPS]]
                runs = [(token, len(list(run))) for token, run in groupby(steps)]
                self.examples[variant] = Example(verdicts.keys[rows[at]], runs, len(places) - len(steps))


def _waits(gaps: Array, work: Array, work_before: Array) -> Array:
    """The gaps between events, less the work that was done in them. Work that overlaps leaves no wait."""
    gaps = np.where((gaps >= 0) & (gaps <= MAX_LEAP_SECONDS), gaps, np.nan)
    # An event's time is that of its work's end, unless the work fits far better after it.
    is_start = 2 * (gaps < work_before).sum() < (gaps < work).sum()
    waits: Array = np.maximum(gaps - np.nan_to_num(work_before if is_start else work).clip(min=0), 0)
    return waits
