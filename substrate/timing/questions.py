"""The questions that are put to the precedents. Each picks those that can answer it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.results import PERCENTILES
from reverie.substrate.stream.texts import END_HASH
from reverie.substrate.timing import estimates, forest
from reverie.substrate.timing.endings import Endings
from reverie.substrate.timing.history import NONE, History
from reverie.substrate.timing.lives import Lives
from reverie.substrate.timing.precedents import UNKNOWN_HASH

_SHARED_ROWS = 8  # of each token, teach what to expect of a token that has none
_WORKING_ALLOWANCE = 1.02  # working hours are used unless they do this much worse
_COMPARED_ROWS = 8192
_KEPT_REACHES = 3


class Tuning(NamedTuple):
    evidence: float  # that a split must gain
    half_life: float  # of a row's weight, as a share of all rows


# The events of a key share its end, and a few long keys can mislead its percentiles. Chances need more rows.
_WAIT, _END, _REACH = Tuning(6.0, 0.25), Tuning(9.0, 0.25), Tuning(4.0, 0.5)


class Keys(NamedTuple):
    """Those that are asked about."""

    tokens: Array  # the hash of each one's last
    codes: Array
    times: Array  # of their last events, or NaN
    waited: Array


class Durations:
    """How long it takes until something comes, if it ever does."""

    def __init__(
        self,
        grove: forest.Grove,
        history: History,
        rows: Array,
        seconds: Array,
        settled: Array,
        tuning: Tuning,
        shared: bool,
    ) -> None:
        """`settled` is the row that showed each answer. With `shared`, a token with no rows gets one too."""
        self._grove, self._clock, self._otherwise = grove, history.clock, 0 if shared and len(rows) else NONE
        rows, self._tokens, bounds = history.by_token(rows)
        if self._otherwise != NONE:
            early = rows[np.arange(len(rows)) - bounds[forest.owners(bounds)] < _SHARED_ROWS]
            rows, self._tokens = np.append(early, rows), np.append(UNKNOWN_HASH, self._tokens)
            bounds = np.append(0, len(early) + bounds)
        owners, seconds, times = forest.owners(bounds), seconds[rows], history.times[rows]
        is_final = history.following[rows] == NONE
        waits = np.where(is_final, seconds, history.waits[rows])  # stuck, or pending
        # Each of these has a last item, for NONE.
        self._untimed = np.bincount(owners[np.isnan(seconds)], minlength=len(bounds)) > 0
        self._working = np.zeros(len(bounds), np.bool_)
        if self._clock.known:
            self._working = self._keep_working_hours(owners, bounds, times, seconds)
            chosen = np.flatnonzero(self._working[owners])
            for column in seconds, waits:
                column[chosen] = self._clock.working_seconds(times[chosen], column[chosen])
        order = np.argsort(
            owners << 32 | np.where(seconds > 0, seconds, 0.0).astype(np.float32).view(np.int32)
        )
        answers = history.answers(rows[order], settled[rows[order]], tuning.half_life)
        answers["seconds"], answers["wait"] = seconds[order], waits[order]
        answers["pending"] = (is_final & np.isfinite(seconds))[order]
        self._question = forest.new_question(history.kinds, answers, bounds, tuning.evidence)

    def _keep_working_hours(self, owners: Array, bounds: Array, times: Array, seconds: Array) -> Array:
        """For each token. People's steps do, and machines' do not, so rows forecast others on both clocks."""
        own = np.arange(0, len(owners), 1 + len(owners) // _COMPARED_ROWS)
        firsts, sizes = bounds[owners[own]], np.diff(bounds)[owners[own]]
        others = firsts + (own - firsts + sizes // 2) % sizes
        usable = np.isfinite(seconds[own]) & np.isfinite(seconds[others])
        own, others = own[usable], others[usable]
        worked = self._clock.real_seconds(
            times[own], self._clock.working_seconds(times[others], seconds[others])
        )
        working, plain = (
            np.bincount(owners[own], np.sqrt(np.abs(forecasts - seconds[own])), len(bounds))
            for forecasts in (worked, seconds[others])
        )
        return np.asarray(working < _WORKING_ALLOWANCE * plain)

    def _ask(self, keys: Keys) -> tuple[Array, Array]:
        """Also returns the places of those that keep working hours."""
        asked = np.empty(len(keys.tokens), forest.ASKED)
        asked["codes"], asked["waited"], asked["token"] = keys.codes, keys.waited, self._otherwise
        if len(self._tokens):
            places = self._tokens.searchsorted(keys.tokens) % len(self._tokens)
            asked["token"] = np.where(self._tokens[places] == keys.tokens, places, self._otherwise)
        working = (self._working[asked["token"]] & ~np.isnan(keys.times)).nonzero()[0]
        if len(working):
            asked["waited"][working] = self._clock.working_seconds(keys.times[working], keys.waited[working])
        return asked, working

    def percentiles(self, keys: Keys) -> Array:
        """From each key's last event, given that it has waited. NaN is unknown."""
        (asked, working), seconds = self._ask(keys), np.full((len(keys.tokens), len(PERCENTILES)), np.nan)
        order = asked["token"].argsort()  # so that a forest stays in the processor's cache
        estimates.percentiles(self._grove, self._question, asked, order, seconds)
        if len(working):
            seconds[working] = self._clock.real_seconds(keys.times[working, None], seconds[working])
        return np.asarray(np.maximum(seconds, keys.waited[:, None]))

    def chances(self, keys: Keys, within: Array) -> Array:
        (asked, working), limits, found = self._ask(keys), keys.waited + within, np.full(len(within), np.nan)
        asked["token"][self._untimed[asked["token"]] & (within < np.inf)] = NONE
        limits[working] = self._clock.working_seconds(keys.times[working], limits[working])
        estimates.chances(self._grove, self._question, asked, limits, found)
        return found


class Questions:
    """Each is prepared when it is first asked."""

    def __init__(self, grove: forest.Grove, history: History) -> None:
        self._grove, self._history, self._reaches = grove, history, dict[int, Durations]()

    def _until(self, targets: Array, usable: Array, tuning: Tuning) -> Durations:
        """Given that the key goes on. A token after which none ever has gets no time at all."""
        history, seconds = self._history, self._history.seconds_to(targets)
        usable = usable & history.is_step & ~np.isnan(seconds)
        usable &= ~history.is_last | ~history.of_tokens_with(usable & ~history.is_last)
        return Durations(self._grove, history, np.flatnonzero(usable), seconds, targets, tuning, shared=True)

    @cached_property
    def wait(self) -> Durations:
        return self._until(self._history.following, self._history.is_step, _WAIT)

    @cached_property
    def _remaining(self) -> Durations:
        return self._until(self._history.finals, self._history.ends[self._history.finals], _END)

    def seconds(self, keys: Keys) -> tuple[Array, Array]:
        """The percentiles of the time to each key's next event, and to its end, which cannot come sooner."""
        waits, remainders = self.wait.percentiles(keys), self._remaining.percentiles(keys)
        return waits, np.where(remainders < waits, waits, remainders)

    @cached_property
    def endings(self) -> Endings:
        return Endings(self._grove, self._history)

    @cached_property
    def never_last(self) -> Array:
        """The tokens from which keys have gone on, and after which none has ended."""
        history = self._history
        rows = np.flatnonzero(history.following != NONE)
        return np.setdiff1d(history.tokens[rows], history.tokens[rows[history.ends[history.following[rows]]]])

    @cached_property
    def lives(self) -> Lives:
        return Lives(self._history)

    def reach(self, token: int) -> Durations:
        if token not in self._reaches:
            if len(self._reaches) >= _KEPT_REACHES:
                del self._reaches[next(iter(self._reaches))]
            self._reaches[token] = self._until_token(token)
        return self._reaches[token]

    def _until_token(self, token: int) -> Durations:
        """Only keys that are over are asked, or else those that came to it would be heard before the rest."""
        history, finals = self._history, self._history.finals
        targets = history.ahead(history.tokens == token)
        seconds = np.where(targets == NONE, np.inf, history.seconds_to(targets))
        usable = history.is_step & (history.ends[finals] | history.stuck[finals])
        if token == END_HASH:
            seconds[history.is_last & (seconds == 0)] = -np.inf  # it has ended already
        else:
            usable &= history.is_whole
        timed = usable & ~np.isnan(seconds + history.times)
        has_times = history.of_tokens_with(timed)
        pending = (history.idle > 0) & ~history.stuck & has_times
        seconds[pending] = history.idle[pending]
        rows = np.flatnonzero(timed | pending | usable & ~has_times)
        return Durations(self._grove, history, rows, seconds, finals, _REACH, shared=token == END_HASH)
