"""Data frames: all that `observe_table` does, and the reading of their columns."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reverie.clients import observe_table
from reverie.clients.speed.rows import SpeedFigure
from reverie.clients.speed.workloads import Workload
from reverie.substrate import END, Substrate
from reverie.substrate.columns import read_attributes

_COPIES, _MAX_COPIED_EVENTS = 10, 500_000


def _least_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _frame_of(workload: Workload) -> Any:
    """As a user has it: with no ENDs, and with real times."""
    frame = pd.DataFrame({**workload.attributes, "token": workload.tokens})
    if workload.keys:
        frame["key"] = workload.keys
    if workload.times is not None:
        frame["time"] = pd.to_datetime(workload.times, unit="s")
    return frame[[token is not END for token in workload.tokens]].astype({"token": "str"})


def _lengthened(frame: Any) -> Any:
    """Each copy has keys of its own, and its times follow those of the last."""
    copies = [frame.copy() for _ in range(_COPIES)]
    for number, copy in enumerate(copies):
        if "key" in frame:
            copy["key"] += f"-{number}"
        if "time" in frame:
            copy["time"] += number * (frame["time"].max() - frame["time"].min())
    return pd.concat(copies, ignore_index=True)


def _observe(frame: Any) -> None:
    observe_table(Substrate(), frame)


def measure(workload: Workload, peer_rate: float | None, repeats: int) -> Iterator[SpeedFigure]:
    frame, count, name = _frame_of(workload), len(workload.tokens), workload.name
    rate = count / _least_seconds(partial(_observe, frame), repeats)
    yield SpeedFigure(f"observe_table, with dreams: {name}", rate, "/s", "VW", peer_rate)
    if count <= _MAX_COPIED_EVENTS:
        rate = _COPIES * count / _least_seconds(partial(_observe, _lengthened(frame)), 1)
        yield SpeedFigure(f"observe_table, {_COPIES} times as long: {name}", rate, "/s", "VW", peer_rate)

    def microseconds(columns: dict[str, Any]) -> float:
        return _least_seconds(partial(read_attributes, columns), repeats) / count * 1e6

    lists = {
        each: values for each, values in workload.attributes.items() if not isinstance(values, np.ndarray)
    }
    for kind in ("str", "category") if lists else ():
        taken = microseconds({each: pd.Series(values, dtype=kind) for each, values in lists.items()})
        measure = f"reading {len(lists)} pandas {kind} attributes, for each event: {name}"
        yield SpeedFigure(measure, taken, "µs", "lists", microseconds(lists))
