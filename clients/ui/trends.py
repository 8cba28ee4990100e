"""The charts of learning. A substrate keeps only totals, so a live one is sampled while it is watched."""

import time
from collections import deque

import numpy as np
from markupsafe import Markup

from reverie.clients.web.charts import Series, line_chart
from reverie.substrate import Substrate
from reverie.substrate.results import Stats

MAX_SAMPLES = 900  # half an hour of a page that is open
_MIN_SAMPLE_SECONDS = 1.0
_POINTS = 60
_HEIGHT = 170
_RECENT_EVENTS = 100_000

Charts = dict[str, Markup]  # by title


class Trend:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, int, float]] = deque(maxlen=MAX_SAMPLES)  # time, tokens, bits

    def add(self, stats: Stats) -> None:
        if self._samples and stats.tokens < self._samples[-1][1]:  # it has been reset
            self._samples.clear()
        if not self._samples or time.time() - self._samples[-1][0] >= _MIN_SAMPLE_SECONDS:
            self._samples.append((time.time(), stats.tokens, stats.tokens * stats.mean_surprise))

    def charts(self) -> Charts:
        samples = np.array(self._samples.copy())
        samples = samples[:: -(len(samples) // _POINTS + 1)][::-1]
        if len(samples) < 2:
            return {}
        times, (seconds, tokens, bits) = samples[1:, 0], np.diff(samples, axis=0).T
        rate, surprise = tokens / seconds, bits / np.where(tokens > 0, tokens, np.nan)
        return {
            "Events a second": line_chart([Series("events", times, rate)], dates=True, height=_HEIGHT),
            "Surprise, in bits an event": line_chart(
                [Series("bits", times, surprise)], dates=True, height=_HEIGHT
            ),
        }


def recent_charts(substrate: Substrate) -> Charts:
    """Of a stored substrate, from its replay buffer, which holds no times."""
    surprise = substrate.stream.recent(_RECENT_EVENTS)["surprise"]
    if not len(surprise):
        return {}
    spans = np.array_split(surprise, min(_POINTS, len(surprise)))
    series = Series("bits", np.cumsum([len(span) for span in spans]), [span.mean() for span in spans])
    chart = line_chart([series], x_label="events", height=_HEIGHT)
    return {f"Surprise of the last {len(surprise):,} events, in bits": chart}
