"""What became of each precedent, as of one checkpoint. It is worked out when needed, and never stored."""

from functools import cached_property

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, mix
from reverie.substrate.compiled import Array, gil_kernel, index
from reverie.substrate.stream.texts import END_HASH
from reverie.substrate.timing.forest import ANSWER
from reverie.substrate.timing.hours import WorkingClock
from reverie.substrate.timing.precedents import NEVER, START_HASH, UNKNOWN_HASH, Precedents
from reverie.substrate.timing.situations import kinds_of

NONE = -1  # as a row
_WRONG_SHARE, _LEAP_SECONDS = 0.02, 180 * 86_400.0  # a few times this far beyond the rest have a wrong year
_STUCK_FACTOR = 2.0  # times the longest wait that has ended after a token
_FINAL_DOUBT = 0.03
_WITHHELD_ENDS = 50  # would have been expected since the last
_WORK_SECONDS = 60.0  # an event that comes sooner after another may be a machine's answer
_LEAST_HALF_LIFE = 1000  # rows
_MAX_AMENDS, _TIMES_WEIGHED = 6.0, 512


@gil_kernel
def _find_ahead(following: Array, marked: Array, found: Array) -> None:
    for row in range(len(following) - 1, -1, -1):
        after = following[row]
        found[row] = after if after == NONE or marked[index(after)] else found[index(after)]


@gil_kernel
def _trace_routes(following: Array, tokens: Array, routes: Array, lengths: Array) -> None:
    for row in range(len(following) - 1, -1, -1):
        after = following[row]
        if after != NONE:
            routes[row] = mix(routes[index(after)] * GOLDEN + tokens[index(after)])
            lengths[row] = lengths[index(after)] + 1


def _latest(times: Array) -> float:
    if not len(times):
        return np.nan
    early, late = np.quantile(times, [_WRONG_SHARE, 1 - _WRONG_SHARE], method="higher")
    return float(times[times <= late + max(late - early, _LEAP_SECONDS)].max())


class History:
    """Each array has an item for each row. An unknown time is NaN."""

    def __init__(self, precedents: Precedents, first: int, last: int) -> None:
        ring, rows = precedents.ring, np.arange(last - first)
        self._places = (first + 1 + rows) & (len(ring) - 1)
        self.tokens, ahead, timed_out, came = (
            ring[name][self._places] for name in ("token", "ahead", "timed_out", "time")
        )
        linked = (ahead != 0) & (rows + np.abs(ahead) < len(rows))
        # Of the keys with lots that have been given up, only the quick ones are whole. So none counts.
        lots = ring["lot"][self._places]
        unfair = lots >= lots[linked & ring["thinned"][self._places]].astype(np.int32).min(initial=1 << 16)
        self.tokens[unfair], linked[unfair] = UNKNOWN_HASH, False
        self.following = np.where(linked & (ahead > 0), rows + ahead, NONE)
        self.ends = self.tokens == END_HASH
        self.is_step = ~self.ends & (self.tokens != UNKNOWN_HASH) & (self.tokens != START_HASH)
        self._is_open = self.is_step & ~linked
        self._goes_on = self.following != NONE

        came[(came == NEVER) | (came == 0) & ~self.is_step] = np.nan
        self.now = _latest(came[~np.isnan(came)])
        came[came > self.now] = np.nan
        self.kinds = kinds_of(precedents.named, self.now - np.fmin.reduce(came, initial=np.inf))
        self.waits = np.where(self._goes_on, came[self.following] - came, np.nan)  # until the next event came
        # An END with no time counts as at its key's last event.
        closing = np.flatnonzero(self._goes_on & timed_out[self.following])
        self.times = came
        self.times[self.following[closing]] = came[closing]
        self.waits[closing] = np.maximum(self.waits[closing], 0.0)
        self.is_last = self._goes_on & self.ends[self.following] & ~(self.seconds_to(self.following) > 0)
        # After a token that is nearly always the last, a key that stays open is just missing its END.
        lasts, others = (
            np.bincount(self._token_numbers[each], minlength=len(rows))
            for each in (self.is_last, self._goes_on & ~self.is_last)
        )
        # So may any key be, if keys get their END only in hindsight, and hence none has had one of late.
        is_withheld = self.ends.mean() * self.ends[::-1].argmax() > _WITHHELD_ENDS if len(rows) else False
        is_missing = (others < _FINAL_DOUBT * lasts)[self._token_numbers] | is_withheld
        self.waits[self.is_last & is_missing] = np.inf

    def ahead(self, marked: Array) -> Array:
        """The first marked row among each one's later events, or NONE."""
        found = np.empty_like(self.following)
        _find_ahead(self.following, marked, found)
        return found

    def seconds_to(self, targets: Array) -> Array:
        seconds = np.where(targets != NONE, self.times[targets] - self.times, np.nan)
        return np.where(seconds >= 0, seconds, np.nan)

    def routes(self) -> tuple[Array, Array]:
        """A hash of each one's later tokens, and their number."""
        routes, lengths = np.zeros_like(self.tokens), np.zeros_like(self.following)
        _trace_routes(self.following, self.tokens, routes, lengths)
        return routes, lengths

    @cached_property
    def finals(self) -> Array:
        """The last known event of each one's key."""
        return np.where(self._goes_on, self.ahead(~self._goes_on), np.arange(len(self.tokens)))

    @cached_property
    def _token_numbers(self) -> Array:
        """They rise with the hashes."""
        return np.unique(self.tokens, return_inverse=True)[1]

    def by_token(self, rows: Array) -> tuple[Array, Array, Array]:
        """Returns the rows in a stable order by token, the distinct tokens, and their rows' bounds."""
        rows = np.sort(self._token_numbers[rows] << 32 | rows) & 0xFFFFFFFF
        tokens = self.tokens[rows]
        firsts = np.flatnonzero(np.append(len(rows) > 0, tokens[1:] != tokens[:-1]))
        return rows, tokens[firsts], np.append(firsts, len(rows))

    def of_tokens_with(self, marked: Array) -> Array:
        """Whether each row's token has any of these rows."""
        return (np.bincount(self._token_numbers[marked], minlength=len(marked)) > 0)[self._token_numbers]

    @cached_property
    def is_whole(self) -> Array:
        """None of its key's later steps is unknown."""
        return np.asarray(self.ahead(self.tokens == UNKNOWN_HASH) == NONE)

    @cached_property
    def idle(self) -> Array:
        """For how long each open key's last event has been its last. NaN for other rows."""
        return np.where(self._is_open & (self.times < self.now), self.now - self.times, np.nan)

    @cached_property
    def stuck(self) -> Array:
        """Events that will surely have no next one. Without times, a wait is counted in rows."""
        waits, idle = self.waits, self.idle
        if np.isnan(self.now):
            rows = np.arange(len(waits))
            waits, idle = np.where(self._goes_on, self.following - rows, np.nan), len(rows) - rows
        longest, known = np.full(len(waits), -np.inf), np.flatnonzero(np.isfinite(waits))
        np.maximum.at(longest, self._token_numbers[known], waits[known])
        longest[longest < 0] = longest.max() if len(known) else np.inf
        return np.asarray(self._is_open & (idle > _STUCK_FACTOR * longest[self._token_numbers]))

    @cached_property
    def clock(self) -> WorkingClock:
        worked = self.times[self.following[(self.waits >= _WORK_SECONDS) & self.is_step[self.following]]]
        return WorkingClock(np.sort(worked))

    def answers(self, rows: Array, settled: Array, half_life: float) -> Array:
        """Blank ones for these rows, which those have settled. Weights halve over that share of all rows.

        Only old rows can show a long time, as newer ones are still waiting. So they stand in for those too.
        """
        count = len(self.tokens)
        recency = np.exp2((np.arange(count) - count) / max(half_life * count, _LEAST_HALF_LIFE))
        weights, timed = recency[rows], np.flatnonzero(~np.isnan(self.times) & self.is_step)
        if len(timed):
            timed = timed[:: 1 + len(timed) // _TIMES_WEIGHED]
            timed = timed[np.argsort(self.times[timed], kind="stable")]
            taken, totals = self.times[settled] - self.times[rows], recency[timed].cumsum()
            old_enough = np.interp(self.now - taken, self.times[timed], totals / totals[-1])
            weights /= np.where(np.isnan(old_enough), 1.0, np.maximum(old_enough, 1 / _MAX_AMENDS))
        answers = np.zeros(len(rows), ANSWER)
        answers["wait"], answers["weight"] = self.waits[rows], weights
        answers["age"] = self.now - self.times[rows]
        answers["place"], answers["lot"] = self._places[rows], self._places[settled]
        return answers
