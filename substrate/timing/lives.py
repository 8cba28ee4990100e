"""Corrects the chance of ending, for an export that leaves out the keys that ended before some date.

Such an export shows months in which no key ended, so its precedents make every wait look long. Two life
tables tell how much: one of all the time, and one of the time since keys began to end. In a stream that
leaves nothing out, they are the same.
"""

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.timing.history import NONE, History
from reverie.substrate.timing.precedents import START_HASH

_BANDS, _LEAST_ENDS = 16, 50  # bands of age, with equally many ends in each
_STRAY_SHARE = 0.01  # of the ends may lie before the date


class Lives:
    def __init__(self, history: History) -> None:
        firsts = history.following[(history.tokens == START_HASH) & (history.following != NONE)]
        finals = history.finals[firsts]
        ended, began = history.ends[finals], history.times[firsts]
        ages = np.where(ended | np.isnan(history.idle[finals]), history.times[finals], history.now) - began
        ended, began, ages = (each[ages > 0] for each in (ended, began, ages))
        self._tables: list[Array] = []
        if ended.sum() >= _LEAST_ENDS:
            bounds = np.quantile(ages[ended], np.arange(_BANDS) / _BANDS) * (np.arange(_BANDS) > 0)
            self._bounds = np.unique(bounds)
            date = np.quantile((began + ages)[ended], _STRAY_SHARE)
            self._tables = [self._rates(each, ages, ended) for each in (0 * ages, date - began)]

    def _spent(self, low: Array, high: Array) -> Array:
        """[key, band]: the seconds in each band, between two ages."""
        tops = np.append(self._bounds[1:], np.inf)
        spans: Array = np.minimum(high[:, None], tops) - np.maximum(low[:, None], self._bounds)
        return spans.clip(min=0.0)

    def _rates(self, watched_from: Array, ages: Array, ended: Array) -> Array:
        """Ends in a second, for a key in each band."""
        bands = self._bounds.searchsorted(ages[ended & (ages >= watched_from)]) - 1
        ends = np.bincount(bands, minlength=len(self._bounds))
        return np.asarray((ends + 1) / (self._spent(watched_from, ages).sum(axis=0) + 1e-9))

    def corrected(self, chances: Array, ages: Array, within: Array) -> Array:
        if not self._tables:
            return chances
        spent = self._spent(ages, ages + np.where(within < np.inf, within, np.nan))
        always, lately = ((spent * rates).sum(axis=1) for rates in self._tables)
        raised = chances * np.divide(lately, always, np.ones(len(ages)), where=always > 0)  # as odds
        return np.asarray(raised / (raised + 1 - chances))
