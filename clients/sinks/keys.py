"""The file of `reverie feed --key-output`: one row for each key, oddest first."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from reverie.clients.blocks import Sink
from reverie.clients.output import check_writable, output_file
from reverie.clients.sinks.ranking import Ranking
from reverie.clients.sinks.reasons import NO_REASON, ReasonWriter, odd_rows
from reverie.clients.sinks.rounds import Round
from reverie.clients.sinks.sheets import cell, cells, time_cells, write_header, write_rows
from reverie.substrate import AnySubstrate, Events, Scores
from reverie.substrate.compiled import Array

COLUMNS = ("key", "score", "reason", "finished", "events", "time", "line", "source", "cut_off")
_CUTS = pa.array([None, "start", "end", "both"], pa.large_string())


class KeySink(Sink):
    def __init__(self, path: str | Path) -> None:
        check_writable(path)
        self._path, self._ranking = path, Ranking(self._take)
        self._tables: list[pa.Table] = []

    def begin(self, substrate: AnySubstrate, learn: bool, settings: dict[str, str]) -> None:
        self._ranking.begin(substrate, learn)

    def add(self, events: Events, scores: Scores) -> None:
        self._ranking.add(events, scores.fresh)

    def _take(self, judged: Round, wording: ReasonWriter) -> None:
        verdicts = judged.verdicts
        states, odd, ended = verdicts.columns.states, odd_rows(verdicts), verdicts.ended
        places, texts = verdicts.columns.places[odd], wording.texts
        reasons = [cell(f"{kind}: {sentence}") for kind, sentence in wording.recounted(judged, odd)]
        sources = [cell(texts.get(source, "")) for source in places["source"].tolist()]
        numbers = np.full(len(states), -1)
        numbers[odd] = np.arange(len(odd))
        spread = pa.array(numbers, mask=numbers < 0)  # takes the odd keys' columns to their rows
        columns = (
            cells(verdicts.keys).cast(pa.large_string()),
            states["score"].astype(np.float64).round(3),
            pa.array(reasons, pa.large_string()).take(spread).fill_null(NO_REASON),
            ended | judged.cut_end,
            states["length"] - ended,
            time_cells(places["time"]).take(spread),
            pa.array(places["line"], mask=places["line"] == 0).take(spread),
            pa.array(sources, pa.large_string()).take(spread),
            _CUTS.take(judged.cut_start + 2 * judged.cut_end),
        )
        self._tables.append(pa.table([*columns, verdicts.keys.hashes], names=[*COLUMNS, "hash"]))

    def finish(self, substrate: AnySubstrate, notes: list[str]) -> None:
        self._ranking.finish()
        with output_file(self._path) as file:
            write_header(file, *COLUMNS)
            if self._tables:
                table = pa.concat_tables(self._tables)
                rows = _oddest_first(table["hash"].to_numpy(), table["score"].to_numpy())
                write_rows(file, *table.select(COLUMNS).take(rows).columns)


def _oddest_first(keys: Array, scores: Array) -> Array:
    """One row for each key: its oddest, and of those its latest. Equal keys stay in order."""
    rows = np.argsort(scores, kind="stable")[::-1]
    rows = np.sort(rows[np.unique(keys[rows], return_index=True)[1]])
    return rows[np.argsort(-scores[rows], kind="stable")]
