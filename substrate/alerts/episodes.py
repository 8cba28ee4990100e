"""The one life of every alert that lasts: it opens, grows, and then ends, becomes the usual or is accepted.

An episode is followed from its detector's first signal, and is told only once nothing excuses it.
"""

from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from pydantic import Field

from reverie.substrate.alerts.detectors import DETECTORS
from reverie.substrate.alerts.detectors.base import Outcome, Reading, Trouble
from reverie.substrate.alerts.entries import Entry, Signature, Stored, erased
from reverie.substrate.alerts.notices import Acceptances, Notice
from reverie.substrate.alerts.series import clocks
from reverie.substrate.alerts.series.state import DAY, HOUR, LOOK, MARGIN, MIN_SECONDS, MINUTE, NEVER, WEEK
from reverie.substrate.alerts.series.view import Series, Watched
from reverie.substrate.mentions import Mentions
from reverie.substrate.results import SEVERITIES, Severity
from reverie.substrate.snapshot import require

_MAX_PAST = 1000
# The wait between two looks is a share of an episode's age. It is longer while nobody would be paged.
_LOOK_SHARES = {"info": 0.5, "warning": 0.15, "critical": 0.15}
_LEAST_LOOK_SECONDS, _MOST_LOOK_SECONDS, _LONG_LOOK_SHARE = 1.0, 10 * MINUTE, 0.01
_UNTIMED_LOOK_SECONDS = 40 * clocks.UNTIMED_STEP_SECONDS
_HOLD_SHARE, _MAX_HOLD_SECONDS = 0.1, 15 * MINUTE  # of its length: a relapse this soon is the same trouble
_RELAPSE_SECONDS = 2 * HOUR  # a trouble that returns this soon, twice, comes and goes...
_SLOW_RELAPSE_SECONDS = 12 * HOUR  # ...and so does one that returns this soon three times
_RELAPSE_HOLD, _SUSTAINED_COUNT, _LONE_RELAPSES = 4.0, 10, 5
_UNTOLD_SECONDS = 30.0  # a trouble that is still excused by then stands for no other
_HABIT_EPISODES = 3  # a harmless change that has come so often in a week is how the series is
# A change is the new usual once it has lasted as long as its service had, within these limits.
_LASTING_SECONDS = {"info": (15 * MINUTE, 2 * HOUR), "warning": (8 * HOUR, DAY), "critical": (DAY, DAY)}
_LASTING_COUNT = 30


class Episode(Stored):
    detector: str
    trouble: Trouble
    service: Signature  # its seed
    seen: float  # when its series signalled
    told: bool = False
    accepted: bool = False
    muted: bool = False  # it was accepted for as long as it lasts
    outgrown: float | None = None  # when it grew beyond what was accepted, which is new trouble
    severity: Severity = "info"  # as it was last told...
    count: int = 0
    where: dict[str, str] = Field(default_factory=dict)
    size: float = 0.0  # the largest that it has been
    hold_seconds: float = 0.0  # how long it must stay away, if it comes and goes
    look_at: float = 0.0


class Past(Stored):
    """An episode that has ended."""

    detector: str
    series: Signature
    began: float
    ended: float
    size: float
    count: int
    service: Signature
    told: bool
    former: float | None = None  # its usual level, if that has changed for good


class _StoredEpisodes(Stored):
    open: list[Episode] = Field(default_factory=list)
    past: list[Past] = Field(default_factory=list, max_length=_MAX_PAST)


class Episodes:
    def __init__(self, watched: Watched, acceptances: Acceptances) -> None:
        self._watched, self._acceptances = watched, acceptances
        self._open: dict[int, dict[tuple[str, int], Episode]] = {}  # by service, then detector and series
        self._past: deque[Past] = deque(maxlen=_MAX_PAST)
        self.notices: list[Notice] = []  # the log empties this

    def __iter__(self) -> Iterator[Episode]:
        return (episode for _, episodes in sorted(self._open.items()) for episode in episodes.values())

    def answer(self, series: Series, why: int) -> None:
        """A series has signalled."""
        episodes = self._open.get(int(series.service["seed"]), {})
        if why == LOOK:
            for episode in [each for each in episodes.values() if each.look_at <= series.now]:
                self._look(episode)
        for name, detector in DETECTORS.items():
            if detector.signal == why and detector.claims(series):
                self._consider(name, series)
                break
        self._schedule(series)

    def scan(self) -> None:
        for name, detector in DETECTORS.items():
            for series in detector.scan(self._watched):
                self._consider(name, series)
                self._schedule(series)

    def _consider(self, name: str, series: Series) -> None:
        seed = int(series.service["seed"])
        episodes = self._open.get(seed, {})
        if not (episode := episodes.get((name, series.key))):
            alike = (each for each in episodes.values() if each.detector == name)
            others = [
                each.trouble
                for each in alike
                if each.told or each.accepted or series.now < each.seen + _UNTOLD_SECONDS
            ]
            if not (trouble := DETECTORS[name].begin(series, others)):
                return
            episode = Episode(detector=name, trouble=trouble, service=seed, seen=series.now)
            episode.hold_seconds = self._relapse_hold(episode)
            self._open.setdefault(seed, episodes)[name, trouble.series] = episode
        self._look(episode)

    def _schedule(self, series: Series) -> None:
        service, episodes = series.service, self._open.get(int(series.service["seed"]), {})
        service["look_at"] = min((episode.look_at for episode in episodes.values()), default=NEVER)
        service["due"] = min(service["due"], service["look_at"])
        self._watched.head["due"] = min(self._watched.head["due"], clocks.due_elapsed.py_func(service))  # type: ignore[attr-defined]

    def _series(self, episode: Episode) -> Series:
        series = self._watched.series(episode.trouble.series)
        assert series  # one that has an episode is never dropped
        return series

    def _look(self, episode: Episode) -> None:
        detector, series, trouble = DETECTORS[episode.detector], self._series(episode), episode.trouble
        detector.follow(series, trouble)
        trouble.marks = {name: float(mark) for name, mark in trouble.marks.items()}  # as they will be stored
        reading = detector.read(series, trouble)
        if reading.part_of and not self._is_harmed(episode.service, reading.part_of):
            reading = reading._replace(
                severity="info", excused=True, recovered=reading.recovered or episode.told
            )
        episode.size = max(episode.size, reading.size)
        if episode.told:
            is_worse = SEVERITIES.index(reading.severity) > SEVERITIES.index(episode.severity)
            if is_worse or reading.count >= MARGIN * episode.count + 1 or trouble.where != episode.where:
                self._tell(episode, series, reading)
        elif not (reading.recovered or reading.excused or self._is_excused(episode, series, reading)):
            if episode.accepted:
                episode.accepted, episode.outgrown = False, series.now
            self._tell(episode, series, reading)

        length, now = reading.bad_at - trouble.began, series.now
        hold = max(
            min(max(_HOLD_SHARE * length, min(length / 2, 4 * MIN_SECONDS), MIN_SECONDS), _MAX_HOLD_SECONDS),
            0.0 if reading.part_of else episode.hold_seconds,
        )
        over_at = reading.bad_at + hold * episode.told
        if reading.recovered and now >= over_at:
            self._end(episode, series, reading, self._outcome(episode, reading))
        elif self._watched.head["learn"] and self._has_lasted(episode, reading) and not reading.recovered:
            self._end(episode, series, reading, "lasting")
        else:
            later = now + _look_step(series, episode, reading)
            if reading.look_at and reading.look_at > now:
                later = max(reading.look_at, now + _LEAST_LOOK_SECONDS)
            episode.look_at = min(later, max(over_at, now)) if reading.recovered else later

    def _is_harmed(self, service: int, detector: str) -> bool:
        return any(
            each.detector == detector and each.severity != "info" for each in self._open[service].values()
        )

    def _is_excused(self, episode: Episode, series: Series, reading: Reading) -> bool:
        if self._watched.head["normal"]:
            self._acceptances.add(episode.detector, episode.trouble.series, reading.size)
        if episode.muted or self._acceptances.cover(episode.detector, episode.trouble.series, reading.size):
            episode.accepted = True  # so it stands for its parts, which would else alert in its place
            return True
        if self._undone(episode, reading):
            return True
        if reading.severity != "info":
            return False
        alike = [past for past in self._earlier(episode, WEEK) if reading.size <= MARGIN * past.size]
        return len(alike) >= _HABIT_EPISODES and reading.size > 0

    def _earlier(self, episode: Episode, seconds: float) -> list[Past]:
        trouble = episode.trouble
        same = (past for past in self._past if past.series == trouble.series)
        return [
            past
            for past in same
            if past.detector == episode.detector and trouble.began - past.ended < seconds
        ]

    def _undone(self, episode: Episode, reading: Reading) -> Past | None:
        """The lasting change that this one takes back."""
        for past in reversed(self._past) if reading.levels and not episode.told else ():
            if past.former is not None and past.service == episode.service and reading.levels:
                usual, level = reading.levels
                if (
                    abs(level - past.former) < abs(usual - past.former) / 3
                    and episode.trouble.began - past.ended < WEEK
                ):
                    return past
        return None

    def _relapse_hold(self, episode: Episode) -> float:
        """A trouble that comes back soon must stay away for longer than it did, before it closes."""
        pauses, began, earlier = [], episode.trouble.began, []
        for past in reversed(self._earlier(episode, WEEK)):
            if past.told and began - past.ended < _SLOW_RELAPSE_SECONDS:
                pauses.append(began - past.ended)
                earlier.append(past)
                began = past.began
        quick = len(list(takewhile(lambda pause: pause < _RELAPSE_SECONDS, pauses)))
        sustained = len(list(takewhile(lambda past: past.count >= _SUSTAINED_COUNT, earlier)))
        if (
            quick == 1
            and sustained
            and pauses[0] < min(earlier[0].ended - earlier[0].began, _MAX_HOLD_SECONDS)
        ):
            return 2 * pauses[0]
        # Lone errors are each news, unless they keep a beat or will not stop.
        is_one = quick >= 2 and (sustained >= 2 or max(pauses[:2]) < 1.1 * min(pauses[:2]))
        if is_one or quick >= _LONE_RELAPSES or sustained >= _HABIT_EPISODES:
            return _RELAPSE_HOLD * max(pauses[:2])
        return 0.0

    def _has_lasted(self, episode: Episode, reading: Reading) -> bool:
        if reading.lasting is not None:
            return reading.lasting
        if reading.count < _LASTING_COUNT:
            return False
        least, most = _LASTING_SECONDS[max(episode.severity, reading.severity, key=SEVERITIES.index)]
        began = episode.trouble.began
        return reading.bad_at - began >= min(max(began, least), most) or bool(self._undone(episode, reading))

    def _outcome(self, episode: Episode, reading: Reading) -> Outcome:
        earlier = self._earlier(episode, 4 * WEEK) if DETECTORS[episode.detector].forms_habits else ()
        recurs = sum(episode.size <= 2 * past.size for past in earlier) >= _HABIT_EPISODES - 1
        # Events that are sent in batches come in bursts, each too brief to be told.
        is_burst = reading.kind == "rate" and reading.bad_at - episode.trouble.began < MIN_SECONDS
        is_usual = self._watched.head["normal"] or (
            (is_burst or reading.part_of) and reading.severity == "info"
        )
        if recurs or (is_usual and not episode.told):
            return "habit"
        return "marginal" if reading.marginal and (episode.told or not reading.look_at) else "passed"

    def _end(self, episode: Episode, series: Series, reading: Reading, outcome: Outcome) -> None:
        trouble, lasting = episode.trouble, outcome == "lasting"
        if episode.told:
            entry = self._entry(episode, series, reading, charted=True)
            entry.open, entry.lasting = False, lasting
            entry.end = series.time_at(series.now if lasting else reading.bad_at) if series.is_timed else None
            self.notices.append(self._notice(entry, series, episode))
        if undone := self._undone(episode, reading):
            undone.former = None
        elif episode.told or lasting or reading.severity == "info":
            past = Past(
                detector=episode.detector,
                series=trouble.series,
                began=trouble.began,
                ended=reading.bad_at,
                size=episode.size,
                count=reading.count,
                service=episode.service,
                told=episode.told and not lasting,
                former=reading.levels[0] if lasting and reading.levels else None,
            )
            self._past.append(past)
        DETECTORS[episode.detector].end(series, trouble, outcome)
        del self._open[episode.service][episode.detector, trouble.series]
        if not self._open[episode.service]:
            del self._open[episode.service]

    def _tell(self, episode: Episode, series: Series, reading: Reading) -> None:
        episode.severity = max(episode.severity, reading.severity, key=SEVERITIES.index)
        episode.told, episode.count, episode.where = True, reading.count, episode.trouble.where
        entry = self._entry(episode, series, reading, charted=False)
        entry.lines = DETECTORS[episode.detector].lines(series, episode.trouble)
        self.notices.append(self._notice(entry, series, episode))

    def _notice(self, entry: Entry, series: Series, episode: Episode) -> Notice:
        """A line whose time is not believed yet still dates the alert that it opens."""
        trouble, unsure = episode.trouble, episode.trouble.unsure_seconds
        if series.service["strays"] > 0 and entry.open and trouble.began == series.now:
            entry.time = entry.start = float(series.service["stray_time"])
        began = float(series.service["place"] - series.service["clock"]) + (episode.outgrown or trouble.began)
        window = (began - max(unsure, 0.0), began - min(unsure, 0.0)) if series.is_timed else None
        position = self._watched.position
        return Notice(entry, position, trouble.position, window, is_at_event=series["position"] == position)

    def _entry(self, episode: Episode, series: Series, reading: Reading, charted: bool) -> Entry:
        trouble, is_timed = episode.trouble, series.is_timed
        history, unit = (
            DETECTORS[episode.detector].chart(series, trouble) if charted and is_timed else ((), "")
        )
        return Entry(
            kind=reading.kind,
            position=self._watched.position,
            token=trouble.token,
            reason=reading.reason,
            count=max(reading.count, 1),
            detector=episode.detector,
            series=trouble.series,
            size=max(episode.size, reading.size),
            time=series.time_at(series.now) if is_timed else None,
            start=series.time_at(trouble.began) if is_timed else None,
            open=True,
            severity=max(episode.severity, reading.severity, key=SEVERITIES.index),
            service=series.service_name,
            log=self._watched.names[int(series.own["source"])],
            where=trouble.where,
            blame=reading.blame,
            callee=reading.callee,
            is_symptom=bool(reading.part_of),
            history=list(history),
            unit=unit,
        )

    def latest(self, entry: Entry) -> Entry | None:
        """How an open alert stands now. Its figures change with every event, and are not stored."""
        series = self._watched.series(entry.series)
        episode = series and self._open.get(int(series.service["seed"]), {}).get(
            (entry.detector, entry.series)
        )
        if not (series and episode):
            return None
        series.catch_up()
        return self._entry(
            episode, series, DETECTORS[entry.detector].read(series, episode.trouble), charted=True
        )

    def time_of(self, entry: Entry) -> float | None:
        """How late it is for an alert's own service."""
        if series := self._watched.series(entry.series):
            series.catch_up()
            return series.time_at(series.now) if series.is_timed else None
        return entry.end

    def accept(self, entry: Entry) -> None:
        """The log has closed this alert. Its episode is still followed, in case it grows."""
        for episode in self:
            if (episode.detector, episode.trouble.series) == (entry.detector, entry.series):
                episode.told, episode.accepted, episode.severity = False, True, "info"
                episode.muted = DETECTORS[episode.detector].size_is_length

    def undo_accept(self, entry: Entry) -> None:
        """If its trouble goes on, it is told again as soon as time moves."""
        for episode in self:
            if (episode.detector, episode.trouble.series) == (entry.detector, entry.series):
                series = self._series(episode)
                series.catch_up()
                episode.accepted = episode.muted = False
                episode.seen = episode.look_at = series.now
                self._schedule(series)

    def end_where(self, is_over: Any) -> None:
        """End, as the new usual, the episodes of the series that this function picks."""
        for episode in list(self):
            if is_over(series := self._series(episode)):
                self._end(
                    episode, series, DETECTORS[episode.detector].read(series, episode.trouble), "lasting"
                )
                self._schedule(series)

    def forget(self, mentions: Mentions) -> None:
        for episode in self:
            trouble = episode.trouble
            trouble.token, trouble.where = erased(trouble.token, mentions), erased(trouble.where, mentions)
            episode.where = erased(episode.where, mentions)

    def dump(self) -> dict[str, Any]:
        return _StoredEpisodes(open=list(self), past=list(self._past)).model_dump(
            mode="json", exclude_defaults=True
        )

    def load(self, stored: dict[str, Any]) -> None:
        state = _StoredEpisodes.model_validate(stored)
        self._past.extend(state.past)
        for episode in state.open:
            require(
                episode.detector in DETECTORS and self._watched.series(episode.trouble.series), "episodes"
            )
            self._open.setdefault(episode.service, {})[episode.detector, episode.trouble.series] = episode


def _look_step(series: Series, episode: Episode, reading: Reading) -> float:
    """How long to wait before looking again. Looks are the dearest part of alerting."""
    age, share = series.now - episode.trouble.began, _LOOK_SHARES[reading.severity]
    if not series.is_timed:
        return max(share * age, _UNTIMED_LOOK_SECONDS)
    step = min(share * age, max(_MOST_LOOK_SECONDS, _LONG_LOOK_SHARE * age))
    return max(step, _LEAST_LOOK_SECONDS, 0.5 / max(series.whole.usual_pace, 1 / DAY))
