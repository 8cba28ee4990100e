"""Puts together the forecasts of keys, from the learner's predictions and from the precedents."""

import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, copy_items, gil_kernel, layout
from reverie.substrate.learner import Learner
from reverie.substrate.results import PERCENTILES, Forecast, Prediction
from reverie.substrate.stream import intake, strings
from reverie.substrate.stream.rows import END_ID, FIRST_ID
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import END_HASH, Texts
from reverie.substrate.timing.endings import RANKED, Prospect
from reverie.substrate.timing.forest import Grove, new_grove
from reverie.substrate.timing.history import History
from reverie.substrate.timing.precedents import START_HASH, Precedents, checkpoints
from reverie.substrate.timing.questions import Keys, Questions
from reverie.substrate.timing.situations import CODES
from reverie.substrate.timing.timers import NO_PROFILE, Watch, find_profile, nearly_all_move_on
from reverie.substrate.tokens import END, Token

FINISHED_CHANCE = 0.9  # a key that is this likely to have had its last event has nothing left to wait for
_DOUBT = 0.1  # a learner keeps up to this much for an END that no precedent had
_STANDING = layout(
    token="u8", time="f8", first_time="f8", deadline="f8", is_open="?", is_awaited="?", codes=CODES
)


class Waits(NamedTuple):
    """What can be said of many open keys at a small part of the cost of their forecasts. NaN is unknown."""

    waited_seconds: Array
    usual_seconds: Array  # [key, percentile]
    deadlines: Array
    may_be_over: Array  # keys have ended after its last token, or nothing is known of that token


@gil_kernel
def _look_up(
    tables: intake.Tables, times: Array, known: Precedents, watch: Watch, hashes: Array, found: Array
) -> None:
    for at in range(len(hashes)):
        key, row = found[at], strings.find(tables.keys, hashes[at])
        key.token, key.time = START_HASH, math.nan
        key.is_open = row >= 0 and tables.contexts[row].length > 0
        if key.is_open:
            key.token = known.vocabulary[tables.contexts[row].window[0]].hash
            copy_items(key.codes, known.keys[row].codes)
            if times[row].known:
                key.time, key.first_time, key.deadline = (
                    times[row].last,
                    times[row].first,
                    watch.keys[row].deadline,
                )
            place = find_profile(watch.profiles, key.token)
            key.is_awaited = place != NO_PROFILE and nearly_all_move_on(watch.profiles[place])


@gil_kernel
def _find_id(vocabulary: strings.Strings, token: Hash) -> int:
    return strings.find(vocabulary, token)


class Forecaster:
    def __init__(self, stream: Stream, learner: Learner, precedents: Precedents, watch: Watch) -> None:
        self._stream, self._learner, self._precedents, self._watch = stream, learner, precedents, watch
        self._kept: tuple[int, Questions] | None = None

    @cached_property
    def _grove(self) -> Grove:
        return new_grove(self._precedents.ring)

    def questions(self) -> Questions:
        first, last, _ = checkpoints(self._precedents)
        if self._kept is None or self._kept[0] != last:
            self.start_over()  # so that two are never held
            self._kept = last, Questions(self._grove, History(self._precedents, first, last))
        return self._kept[1]

    def start_over(self) -> None:
        self._kept = None

    def _standing(self, keys: Texts) -> tuple[Array, Keys]:
        stream, found = self._stream, np.zeros(len(keys), _STANDING)
        _look_up(stream.tables, stream.key_times, self._precedents, self._watch, np.array(keys.hashes), found)
        waited = np.fmax((stream.time or 0.0) - found["time"], 0.0)
        return found, Keys(found["token"], found["codes"], found["time"], waited)

    def chances(self, keys: Texts, reach: int, within: Array) -> Array:
        (found, asked), questions = self._standing(keys), self.questions()
        chances = questions.reach(reach).chances(asked, within)
        if reach == END_HASH:
            chances = questions.lives.corrected(
                chances, asked.times + asked.waited - found["first_time"], within
            )
        return np.where(found["is_open"], chances, np.nan)

    def _usual_seconds(self, found: Array, asked: Keys) -> Array:
        seconds = np.full((len(found), len(PERCENTILES)), np.nan)
        if self._stream.time is not None:
            seconds = self.questions().wait.percentiles(asked._replace(waited=np.zeros(len(found))))
            seconds[~found["is_awaited"]] = np.nan
        return seconds

    def waits(self, keys: Texts) -> Waits:
        found, asked = self._standing(keys)
        deadlines = np.where(found["deadline"] != 0, found["deadline"], np.nan)
        may_be_over = ~np.isin(asked.tokens, self.questions().never_last)
        return Waits(asked.waited, self._usual_seconds(found, asked), deadlines, may_be_over)

    def forecasts(self, keys: Texts, top_k: int) -> Iterator[Forecast]:
        (found, asked), questions = self._standing(keys), self.questions()
        seconds = np.full((len(keys), 3, len(PERCENTILES)), np.nan)
        if self._stream.time is not None:
            seconds[:, 0], seconds[:, 1] = questions.seconds(asked)
            seconds[:, 2] = self._usual_seconds(found, asked)
            seconds[~found["is_open"]] = np.nan
        # Keys have many tokens and routes in common, and each is looked up once.
        name, token_of = cache(self._name), cache(self._stream.token)
        route = cache(
            lambda row: [each for each in map(name, questions.endings.route(row)) if each is not None]
        )
        columns = keys, keys.hashes, found.tolist(), asked.waited.tolist(), seconds.tolist()
        hashes = self._precedents.vocabulary["hash"]
        for key, key_hash, standing, waited, (wait, remaining, usual) in zip(*columns, strict=True):
            token, time, first_time, deadline, is_open, _, codes = standing
            ids, chances = self._predicted(key_hash, top_k)
            prospect = questions.endings.prospect(token, codes, waited, hashes[ids[:RANKED]], chances)
            ranked = sorted(zip(ids, chances.tolist(), strict=True), key=itemgetter(1), reverse=True)
            last_token, ends_now = name(token), dict(ranked).get(END_ID, 0.0)
            end_leads = bool(ranked) and ranked[0][0] == END_ID
            is_timed = not math.isnan(time)
            if ends_now >= FINISHED_CHANCE and is_timed:
                wait, remaining, usual = ([each] * len(PERCENTILES) for each in (waited, waited, math.nan))
            yield Forecast(
                key,
                not is_open,
                last_token,
                time if is_timed else None,
                tuple(wait),
                tuple(remaining),
                [Prediction(token_of(each), chance) for each, chance in ranked[:top_k]],
                *_ending(last_token, ends_now, end_leads, prospect, name, route),
                first_time if is_timed else None,
                waited,
                deadline or None,
                tuple(usual),
            )

    def _predicted(self, key_hash: int, top_k: int) -> tuple[list[int], Array]:
        intake.stage_key(self._stream.tables, key_hash)
        ranked = self._learner.predict(self._stream.tables.staged, max(top_k, RANKED))
        return [token for token, _ in ranked], np.array([chance for _, chance in ranked])

    def _name(self, token: int) -> Token | None:
        """None for a token that has been dropped."""
        found = _find_id(self._stream.tables.vocabulary, np.uint64(token))
        return self._stream.token(found) if found >= FIRST_ID else END if token == END_HASH else None


def _ending(
    last_token: Token | None,
    ends_now: float,
    end_leads: bool,
    prospect: Prospect,
    name: Callable[[int], Token | None],
    route: Callable[[int], list[Token]],
) -> tuple[list[Token], dict[Token, float]]:
    """The path and the outcomes. The learner says whether the key ends now, and precedents the rest."""
    later = {
        named: (weight, row)
        for token, weight, row, _ in prospect.outcomes
        if (named := name(token)) is not None
    }
    if not later:
        return ([END], {last_token: 1.0}) if end_leads and last_token is not None else ([], {})
    outcomes: dict[Token, float] = {}
    if last_token is not None and ends_now > (0.0 if prospect.may_end_now else _DOUBT):
        outcomes[last_token] = ends_now
    scale = (1 - sum(outcomes.values())) / sum(weight for weight, _ in later.values())
    for token, (weight, _) in later.items():
        outcomes[token] = outcomes.get(token, 0.0) + scale * weight
    outcomes = dict(sorted(outcomes.items(), key=itemgetter(1), reverse=True))
    likeliest = next(iter(outcomes))
    if likeliest == last_token and (end_leads or 2 * ends_now >= outcomes[likeliest]):
        return [END], outcomes
    return route(later[likeliest][1]).copy(), outcomes
