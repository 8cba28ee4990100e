"""Which alerts belong together, which service is at fault, and how their incident reads."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest

from pydantic import Field

from reverie.substrate.alerts.entries import MAX_LINES, Entry, Stored
from reverie.substrate.alerts.notices import Notice
from reverie.substrate.alerts.phrases import quoted, short_names, time_of_day
from reverie.substrate.results import SEVERITIES, Incident, Line, Severity

Calls = Collection[tuple[str, str]]  # each a caller and its callee

_TOGETHER_SECONDS, _TOGETHER_EVENTS = 10.0, 1000  # troubles that begin this close began together
_LATE_SECONDS = 600.0
_NAMED_SERVICES = 3
_RANKS = {"rate": 4, "value": 3, "silence": 3, "overdue": 2, "key": 1, "storm": 0, "token": 0}
_FIRST_ERROR_FACTOR = 3.0
_PASSED_ON = 0.7  # of a caller's blame goes to a callee that is in trouble too


class Group(Stored):
    """An incident as it is stored. The rest follows from its alerts."""

    id: int
    revision: int = 0
    alerts: list[int] = Field(default_factory=list)
    open: bool = True
    is_told: bool = False  # the outbox has its opening
    severity: Severity = "info"
    raised: float | None = None
    start: float | None = None
    end: float | None = None  # so far
    first_position: int
    last_position: int
    window: tuple[float, float] | None = None  # in which its harm began, as a notice has it
    began: float | None = None  # the same, as its own service dated it
    deadline: float | None = None  # it waits for more moments until then, on the same axis
    suspects: list[str] = Field(default_factory=list)
    waiting: list[str] = Field(default_factory=list)  # those of them that call the first, at any remove

    def began_with(self, notice: Notice, calls: Callable[[], Calls]) -> bool:
        if notice.window is None or self.window is None:
            is_untimed = notice.window is None and self.window is None
            return is_untimed and abs(notice.first_position - self.first_position) <= _TOGETHER_EVENTS
        earliest, latest = notice.window
        if earliest > self.window[1] + _TOGETHER_SECONDS or latest < self.window[0] - _TOGETHER_SECONDS:
            return False
        start, pair = notice.entry.start, {notice.entry.service, *self.suspects[:1]}
        if len(pair) < 2 or start is None or self.began is None:
            return True
        apart = abs(start - self.began) - _TOGETHER_SECONDS
        if apart > latest - earliest + self.window[1] - self.window[0]:
            return False  # one of them has the wrong time, which must not date the other's incident
        if apart <= 0:
            return True
        # Whoever was paged long ago would not hear of one more service, so it must surely belong.
        is_late = (notice.entry.time or 0.0) - (self.raised or math.inf) > _LATE_SECONDS
        if is_late and notice.entry.service not in self.suspects and apart > _LATE_SECONDS / 10:
            return False
        # Services that are known not to depend on each other get no benefit of the doubt.
        known, (one, other) = calls(), pair
        is_known = pair <= {service for call in known for service in call}
        return not is_known or one in _callers(other, known) or other in _callers(one, known)

    def cover(self, entry: Entry, first_position: int, position: int) -> None:
        if entry.start is not None:
            end = entry.start if entry.end is None else entry.end
            self.start = entry.start if self.start is None else min(self.start, entry.start)
            self.end = end if self.end is None else max(self.end, end)
        self.first_position = min(self.first_position, first_position)
        self.last_position = max(self.last_position, position)

    def rank_suspects(self, members: Sequence[Entry], calls: Calls) -> None:
        """Trouble shows in every caller, so blame passes down to the deepest service that has its own.

        Among equals, the one whose trouble began first leads.
        """
        weights: dict[str, list[float]] = defaultdict(list)
        scores: dict[str, float] = defaultdict(float)
        for entry in sorted(members, key=lambda one: one.start or 0.0):
            # Time on the wire is blamed on both ends, and no deeper service can explain it.
            weights[entry.service].append(_weight(entry) * (1 - _PASSED_ON if entry.callee else 1))
            scores[entry.service] += 0.0
            if entry.callee:
                scores[entry.callee] = max(scores[entry.callee], _PASSED_ON * _weight(entry))
        blames = {
            service: sum(each / 2**rank for rank, each in enumerate(sorted(weights[service])[::-1]))
            for service in scores
        }
        callers = {service: _callers(service, calls) for service in scores}
        shown = {each: blames[each] + scores[each] for each in scores}
        for caller, blame in blames.items():
            below = [
                service for service in scores if caller in callers[service] and service not in callers[caller]
            ]
            total = sum(shown[service] for service in below)
            passed = _PASSED_ON * min(blame, 2 * total)
            scores[caller] += blame - passed
            for service in below if total else ():
                scores[service] += passed * shown[service] / total
        # With logs alone, the error that came first is the likeliest cause. A silence has no sure start.
        harms = (each for each in members if each.severity != "info" and not each.is_symptom)
        dated = [each for each in harms if each.start and each.kind != "silence"]
        if dated and not calls and (first := min(dated, key=lambda one: one.start or 0.0)).kind == "token":
            scores[first.service] *= _FIRST_ERROR_FACTOR
        self.suspects = sorted(filter(None, scores), key=lambda service: -scores[service])
        self.waiting = [service for service in self.suspects[1:] if service in callers[self.suspects[0]]]

    def incident(self, members: Sequence[Entry]) -> Incident:
        service = self.suspects[0] if self.suspects else ""
        ranked = sorted(members, key=lambda entry: _gravity(entry, service), reverse=True)
        lead, places = ranked[0], defaultdict[str, list[list[Line]]](list)
        for each in ranked:
            if each.severity != "info" or each is lead:
                places[each.service].append(each.lines)
        turns = zip_longest(*places.values(), fillvalue=[])  # each service shows a line before any shows two
        rows = zip_longest(*(each for turn in turns for each in turn))
        lines = {line[1:4]: line for row in rows for line in row if line}
        harms = [entry for entry in ranked if entry.severity != "info"]
        # It has not recovered if its gravest harm has not, or the one that held it open.
        last = max(harms or ranked, key=lambda entry: entry.end or 0.0)
        deciding = [each for each in members if each.severity == self.severity or each is last]
        is_cut_short = not self.open and any(each.accepted and not each.is_moment for each in deciding)
        return Incident(
            id=self.id,
            revision=self.revision,
            start=self.start,
            end=None if self.open else self.end,
            open=self.open,
            first_position=self.first_position,
            last_position=self.last_position,
            severity=self.severity,
            summary=self._summary(lead, members),
            alerts=tuple(self.alerts),
            count=sum(entry.count for entry in members) if lead.is_moment else lead.count,
            sources=tuple(dict.fromkeys(entry.whose for entry in ranked if entry.whose)),
            keys=tuple(dict.fromkeys(entry.key for entry in ranked if entry.key)),
            sample=next((entry.token for entry in ranked if entry.token), ""),
            accepted=is_cut_short or all(entry.accepted for entry in members),
            lasting=any(entry.lasting for entry in deciding),
            kind=lead.kind,
            raised=self.raised,
            service=service,
            suspects=tuple(self.suspects),
            where=_where(harms or [lead], service),
            lines=tuple(lines.values())[:MAX_LINES],
        )

    def _summary(self, lead: Entry, members: Sequence[Entry]) -> str:
        text, names = lead.reason, short_names([lead.whose, *self.suspects])
        if not lead.detector:
            token = "its end" if lead.token is None else quoted(lead.token)
            where = f" in {names[lead.whose]}" if lead.whose else ""
            text = f"{lead.key} is odd at {token}: {text}" if lead.key else f"{token} is odd{where}: {text}"
        elif lead.kind == "overdue":
            text = f"{lead.key}: {text}"
        if lead.callee and self.suspects[:1] == [lead.callee]:
            text = f"{names[lead.callee]} is slow to answer: {text}"
        if lead.start is not None and lead.kind != "overdue":
            text += f", {'at' if lead.is_moment else 'since'} {time_of_day(lead.start)}"
        if keys := sum(entry.count for entry in members if entry.kind == "overdue" and entry is not lead):
            text += f"; {keys:,} more overdue" if lead.kind == "overdue" else f"; {keys:,} overdue"
        if self.waiting:
            verb = "wait" if self.waiting[1:] else "waits"
            text += f"; {_listed([names[each] for each in self.waiting])} {verb} on it"
        if others := [names[each] for each in self.suspects[1:] if each not in (*self.waiting, lead.service)]:
            text += f"; also in {_listed(others)}"
        return text


def _where(harms: Sequence[Entry], service: str) -> dict[str, str]:
    """The slice of the first alert that has one, unless far more of the same harm is outside it."""
    sliced = [entry for entry in harms if entry.where and (entry.service == service or not entry.callee)]
    counts = [entry for entry in harms if entry.detector in ("failures", "slowness", "silence")]
    if best := next((entry for entry in sliced if entry.service == service), None) or next(
        iter(sliced), None
    ):
        kind = "rate" if best.detector == "errors" else best.kind  # an error is one of the failures
        wider = (
            each for each in counts if each.service == best.service and not each.where and each.kind == kind
        )
        return {} if any(each.count > 2 * best.count for each in wider) else dict(best.where)
    return {}


def _weight(entry: Entry) -> float:
    return entry.blame * (0.1 if entry.severity == "info" else 1.0)


def _callers(service: str, calls: Calls) -> set[str]:
    found, waiting = set[str](), [service]
    while waiting:
        called = waiting.pop()
        waiting += (new := {caller for caller, callee in calls if callee == called} - found)
        found |= new
    return found


def _gravity(entry: Entry, service: str) -> tuple[object, ...]:
    """The first suspect's own harm leads. What has come says more than what has not."""
    is_harm, rank = entry.severity != "info", _RANKS["rate" if entry.detector == "errors" else entry.kind]
    is_first = entry.service == service, entry.callee == service, not entry.is_symptom
    return is_harm, *is_first, SEVERITIES.index(entry.severity), rank, entry.detector == "errors", entry.count


def _listed(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= _NAMED_SERVICES else f"{len(names)} other services"
