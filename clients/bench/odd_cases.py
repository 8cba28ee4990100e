"""The task of ranking a table's keys from a cold start, against a column that says which are odd."""

import re
from functools import partial
from pathlib import Path
from random import Random

import numpy as np

from reverie.clients.bench.files import read_table, tables_in
from reverie.clients.bench.steps import Measure, Restart, Script, Task
from reverie.clients.bench.timed import in_tenths
from reverie.clients.formats.tables.options import TableOptions
from reverie.substrate import Events, InvalidInput, Scores
from reverie.substrate.compiled import Array
from reverie.substrate.oddness.hindsight import Hindsight

LABEL = "anomalous"
_NORMAL_LABELS = ("0", "false", "no", "normal")


def best_f1(scores: Array, odd: Array) -> float:
    """Over all thresholds. Keys with equal scores are on one side of it together."""
    order = np.argsort(-scores, kind="stable")
    cuts = np.flatnonzero(np.append(scores[order][1:] != scores[order][:-1], True))
    return float(np.max(2 * np.cumsum(odd[order])[cuts] / (cuts + 1 + odd.sum())))


def ranked(events: Events, scores: Scores) -> dict[str, float]:
    """Each key's score, as `feed --key-output` gives it."""
    assert events.keys is not None
    verdicts = Hindsight().judge(events, events.keys, scores.fresh)
    return dict(zip(verdicts.keys, verdicts.columns.states["score"].tolist(), strict=True))


def odd_cases(tables: list[tuple[Events, set[str]]], random: Random) -> Script:
    for number, (events, odd_keys) in enumerate(tables):
        if number:
            yield Restart()
        scores = yield from in_tenths(events)
        live = dict(zip(events.keys or (), scores.key_score.tolist(), strict=True))
        for measure, by_key in ("best F1", ranked(events, scores)), ("best F1 without hindsight", live):
            odd = np.array([key in odd_keys for key in by_key])
            yield Measure(measure, "F1", best_f1(np.nan_to_num(list(by_key.values())), odd))


def read_labelled(path: Path) -> tuple[Events, set[str]]:
    """The events without their labels, and the keys that have an odd event."""
    labels = read_table(path, TableOptions(token=LABEL))
    if labels.keys is None:
        raise InvalidInput(f"{path} has no keys to rank")
    labels = labels[~labels.tokens.ends]
    pairs = zip(labels.keys or (), labels.tokens, strict=True)
    odd_keys = {key for key, label in pairs if str(label).lower() not in _NORMAL_LABELS}
    return read_table(path, TableOptions(ignored=(LABEL,))), odd_keys


def odd_cases_tasks(path: Path) -> list[Task]:
    """Files whose names differ only in their digits are versions of one log, and get one mean."""
    logs: dict[Path, list[Path]] = {}
    for each in tables_in(path):
        logs.setdefault(each.with_name(re.sub(r"\d+", "*", each.name)), []).append(each)
    return [
        Task(
            f"odd-cases:{pattern if len(paths) > 1 else paths[0]}",
            partial(odd_cases, [read_labelled(each) for each in paths]),
            needs="substrate",
        )
        for pattern, paths in logs.items()
    ]
