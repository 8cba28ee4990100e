"""The paths and outcomes of many keys. A search takes hundreds of predictions, so like keys share one."""

from collections.abc import Hashable, Iterator

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.learner import Learner
from reverie.substrate.stream import intake
from reverie.substrate.stream.rows import START
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import read
from reverie.substrate.timing.ahead import LookAhead
from reverie.substrate.timing.features import FIRST_ATTRIBUTE
from reverie.substrate.timing.paths import FINISHED_CHANCE, MAX_WORK, Prospect, search
from reverie.substrate.timing.state import TimingTables

# With each this many predictions, which take about a second, keys need be less alike to share.
_WORK_FOR_EACH_LIKENESS = 25_000
_HURRIED_WORK = 128  # for each search, once even that is not enough
_NOTHING = Prospect([], [], 0)


def _each_row(table: Array) -> list[bytes]:
    return [row.tobytes() for row in table] if table.size else [b""] * len(table)


def find_prospects(
    stream: Stream,
    learner: Learner,
    tables: TimingTables,
    hashes: Array,
    rows: Array,
    predictions: list[list[tuple[int, float]]],
) -> Iterator[Prospect]:
    """`rows` are the keys' own, or -1 for those that are not open."""
    slots, contexts = learner.contents().slots, stream.tables.contexts
    names = read(sorted({name for slot in slots for name in slot.attributes}), "source").hashes
    features = FIRST_ATTRIBUTE + np.flatnonzero(np.isin(tables.named["name"], names))
    # If the learner reads only tokens, equal contexts are sure to give equal results.
    work = 0 if any(slot.kind in ("attribute", "time") for slot in slots) else _WORK_FOR_EACH_LIKENESS
    found: dict[Hashable, Prospect] = {}
    for key_hash, ranked, last_token, members, counts, window, codes in zip(
        hashes,
        predictions,
        np.where(rows < 0, START, contexts["window"][rows, 0]).tolist(),
        contexts["members"][rows].tolist(),
        contexts["counts"][rows].tolist(),
        _each_row(contexts["window"][rows]),
        _each_row(tables.keys["codes"][rows[:, None], features]),
        strict=True,
    ):
        if not ranked:
            yield _NOTHING
            continue
        step = last_token, ranked[0][0], ranked[0][1] >= FINISHED_CHANCE
        likenesses = (step, codes, counts, window), (step, codes, members), (step, members), step
        level = work // _WORK_FOR_EACH_LIKENESS
        prospect = next(filter(None, map(found.get, likenesses[:level])), None)
        if prospect is None:
            intake.stage_key(stream.tables, key_hash)
            max_work = MAX_WORK if level <= len(likenesses) else _HURRIED_WORK
            prospect = search(LookAhead(stream, learner, max_work, of_key=True), last_token, max_work)
            work += prospect.work
            for likeness in likenesses:
                found.setdefault(likeness, prospect)
        yield prospect
