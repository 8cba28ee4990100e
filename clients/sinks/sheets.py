"""CSV files of scores, next steps and forecasts, safe to open in a spreadsheet."""

import codecs
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from reverie.clients.blocks import END_TEXT, Sink
from reverie.clients.output import output_file
from reverie.clients.sinks.display import milliseconds
from reverie.clients.sinks.forecasts import Risk, risk_object, status, waited_seconds
from reverie.substrate import AnySubstrate, Events
from reverie.substrate.results import Prediction, Scores
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import END, END_INDEX, Token

# What starts a formula, also in full width, and also after a ; or a tab, at which some spreadsheets split.
FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=[\t\r']|\(end\)$)")

_KEYS_AT_A_TIME = 4096
_SCORE_COLUMNS = ("key", "token", "surprise", "hit", "novel", "alert", "line", "source", "time", "key_score")
_STEP_COLUMNS = ("key", "rank", "token", "probability")
_FORECAST_COLUMNS = (
    *("status", "last_token", "last_time", "waited_seconds"),
    *("next_seconds_10", "next_seconds_50", "next_seconds_90", "next_time"),
    *("remaining_seconds_10", "remaining_seconds_50", "remaining_seconds_90", "end_time"),
    *("path", "outcome", "outcome_probability", "outcomes"),
    *("risk", "reason", "deadline"),
)


def cell(text: str) -> str:
    """An apostrophe keeps text from being run as a formula, or taken for END."""
    is_plain = text[:1].isalnum() and text.isprintable() and ";" not in text  # as most are, and quick to tell
    return text if is_plain else FORMULA.sub("'", text)


def cells(texts: Texts, spell: Callable[[str], str] = cell) -> pa.Array:
    column = texts.column()
    values = pa.array([*map(spell, column.values), END_TEXT], pa.string())
    return values.take(np.where(column.indexes == END_INDEX, len(column.values), column.indexes))


def _token_cell(token: Token) -> str:
    return END_TEXT if token is END else cell(token)


def _score_cells(scores: NDArray[np.float32]) -> pa.Array:
    return pa.array(scores.astype(np.float64).round(4) + 0.0, from_pandas=True)  # NaN: not known


def time_cells(seconds: NDArray[np.float64]) -> pa.Array:
    """As `json_times` spells them, several times faster."""
    spelled = pa.array(milliseconds(seconds)).cast(pa.string())
    return pc.binary_join_element_wise(pc.replace_substring(spelled, " ", "T"), "Z", "")


def write_header(file: IO[bytes], *names: str) -> None:
    file.write(codecs.BOM_UTF8 + ",".join(names).encode() + b"\n")  # Excel needs the mark to read UTF-8


def write_rows(file: IO[bytes], *columns: Any) -> None:
    table = pa.table(list(columns), names=list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


class ScoreSink(Sink):
    """One row for each token. The file takes its place at `finish`."""

    def __init__(self, path: str | Path) -> None:
        self.stack = ExitStack()
        self.file = self.stack.enter_context(output_file(path))
        write_header(self.file, *_SCORE_COLUMNS)

    def __exit__(self, *error: Any) -> None:
        self.stack.__exit__(*error)

    def add(self, events: Events, scores: Scores) -> None:
        count = len(scores)
        write_rows(
            self.file,
            pa.repeat("", count) if events.keys is None else cells(events.keys),
            cells(events.tokens),
            _score_cells(scores.surprise),
            scores.hit,
            scores.novel,
            scores.alert,
            events.line_numbers,
            cells(events.places),
            pa.nulls(count) if events.times is None else time_cells(events.times),
            _score_cells(scores.key_score),
        )

    def finish(self, substrate: AnySubstrate, notes: list[str]) -> None:
        self.stack.close()


def _step_columns(steps: Sequence[tuple[int, Prediction]]) -> list[Any]:
    token_cell = cache(_token_cell)
    return [
        pa.array([rank for rank, _ in steps], pa.int64()),
        pa.array([token_cell(step.token) for _, step in steps], pa.string()),
        np.array([step.probability for _, step in steps]).round(6),
    ]


def write_next_steps(path: str | Path, predictions: Sequence[Prediction], key: str = "") -> None:
    """One row for each likely next token."""
    with output_file(path) as file:
        write_header(file, *_STEP_COLUMNS)
        write_rows(
            file, pa.repeat(cell(key), len(predictions)), *_step_columns(list(enumerate(predictions, 1)))
        )


def _forecast_columns(risks: Sequence[Risk], now: float | None) -> list[Any]:
    """One row for each key."""
    text_cell, forecasts, goals = cache(cell), [each.forecast for each in risks], [*map(risk_object, risks)]
    times = np.array([each.last_time for each in forecasts], np.float64)
    waits = np.array([each.next_seconds for each in forecasts]).round(6)
    remainders = np.array([each.remaining_seconds for each in forecasts]).round(6)
    odds = [list(each.outcomes.items()) for each in forecasts]
    columns = [
        [status(each) for each in forecasts],
        [each.last_token and text_cell(each.last_token) for each in forecasts],
        time_cells(times),
        [waited_seconds(each, now) for each in forecasts],
        *waits.T,
        time_cells(times + waits[:, 1]),
        *remainders.T,
        time_cells(times + remainders[:, 1]),
        [text_cell(" → ".join(map(str, each.path[:-1]))) for each in forecasts],
        [text_cell(str(each[0][0])) if each else None for each in odds],
        [round(each[0][1], 6) if each else None for each in odds],
        [text_cell(", ".join(f"{token} {chance:.0%}" for token, chance in each)) for each in odds],
        [each.get("risk") for each in goals],
        [cell(each["reason"]) if each else None for each in goals],
        [each.get("deadline") for each in goals],
    ]
    return [pa.array(column, from_pandas=True) for column in columns]


def write_forecasts(path: str | Path, risks: Sequence[Risk], now: float | None) -> None:
    """One row for each key and likely next token. Each of a key's rows has its whole forecast."""
    with output_file(path) as file:
        write_header(file, *_STEP_COLUMNS, *_FORECAST_COLUMNS)
        for start in range(0, len(risks), _KEYS_AT_A_TIME):
            ranked = risks[start : start + _KEYS_AT_A_TIME]
            some = [each.forecast for each in ranked]
            owners = np.repeat(np.arange(len(some)), [len(each.predictions) for each in some])
            write_rows(
                file,
                pa.array([cell(each.key) for each in some]).take(owners),
                *_step_columns([step for each in some for step in enumerate(each.predictions, 1)]),
                *(column.take(owners) for column in _forecast_columns(ranked, now)),
            )
