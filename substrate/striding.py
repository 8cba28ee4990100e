"""Makes a batch ready to be taken a stride at a time."""

from functools import lru_cache

import numpy as np

from reverie.substrate.batch import Batch
from reverie.substrate.compiled import Array
from reverie.substrate.part import NO_ATTRIBUTES, AttributeTable, Stride
from reverie.substrate.results import NO_FORECASTS, Scores
from reverie.substrate.stream.texts import NO_INDEXES, Texts, read

_UNKEYED = (0, NO_INDEXES, np.empty(0, np.uint64))


def stride_over(batch: Batch, staged: Array) -> Stride:
    events, source = batch.events, batch.events.source
    attributes = AttributeTable.of(events) if events.attributes else NO_ATTRIBUTES
    sources = _source_hashes(source) if isinstance(source, str) else source.hashes.copy()
    files = sources if events.files is None else events.files.hashes.copy()
    scores, manner = _blank_scores(len(batch), batch.forecast), (batch.learn, batch.normal, batch.forecast)
    return Stride(events, attributes, sources, files, scores, *manner, staged, staged)


def addressed(texts: Texts | None) -> tuple[int, Array, Array]:
    """As `intake.stage_events` takes them."""
    if texts is None:
        return _UNKEYED
    return id(texts.items), np.ascontiguousarray(texts.indexes), np.ascontiguousarray(texts.hashes)


@lru_cache(maxsize=256)
def _source_hashes(source: str) -> Array:
    return read([source], "source").hashes


def _blank_scores(count: int, forecast: bool) -> Scores:
    if forecast:
        return Scores.unknown(count, forecast)
    flags, key_score = np.zeros((5, count), np.bool_), np.empty(count, np.float32)  # quicker for a few tokens
    key_score.fill(np.nan)
    surprise, key_reason = np.empty(count, np.float32), flags[4].view(np.uint8)
    return Scores(
        surprise,
        flags[0],
        flags[1],
        flags[2],
        flags[3],
        [],
        key_score,
        key_reason,
        NO_FORECASTS,
        NO_FORECASTS,
    )
