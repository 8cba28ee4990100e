"""The columns by which spans and their logs are joined."""

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Link
from reverie.clients.formats.otlp.attributes import category
from reverie.clients.formats.otlp.wire import Parts
from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.columns import Attribute, Numbers

TRACE_BYTES, SPAN_BYTES = 16, 8
_EXACT_BITS = 53  # that a float holds


def links_of(traces: Parts, spans: Parts | None, parents: Parts) -> dict[str, Attribute]:
    """Each is missing where an id is: OTLP writes that as empty, or as zeros. A log has no `spans`."""
    ids = np.hstack([traces.ids(TRACE_BYTES), (spans or parents).ids(SPAN_BYTES)])
    high, low, span = ids.view(np.uint64).T
    parent = parents.ids(SPAN_BYTES).view(np.uint64)[:, 0]
    has_trace, trace = (high | low) != 0, _mixed(_mixed(high) ^ low)
    letters = np.frombuffer(ids.tobytes().hex().encode(), np.uint8).reshape(len(ids), -1)
    keys = np.insert(letters, [2 * TRACE_BYTES, letters.shape[1]], [ord("/"), ord(" ")], axis=1)
    return {
        Link.KEY: category(keys.tobytes().decode().split(), np.where(has_trace, np.arange(len(ids)), -1)),
        Link.TRACE: _as_numbers(trace, has_trace),
        Link.SPAN: _as_numbers(_mixed(trace ^ span), has_trace & (span != 0) & bool(spans)),
        Link.PARENT: _as_numbers(_mixed(trace ^ parent), has_trace & (parent != 0)),
    }


def _mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        words = (words ^ words >> np.uint64(32)) * GOLDEN
    return words


def _as_numbers(hashes: NDArray[np.uint64], known: NDArray[np.bool_]) -> Numbers:
    return np.where(known, hashes >> np.uint64(64 - _EXACT_BITS), np.nan)


def seconds_of(nanoseconds: NDArray[np.int64]) -> Numbers:
    """A time that was left out is 0."""
    return np.where(nanoseconds > 0, (nanoseconds + 500) // 1000 / 1e6, np.nan)
