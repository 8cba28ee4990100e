"""The task of paging for each fault in a recording, naming its service, and keeping quiet otherwise."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random

from reverie.clients.bench.incidents import FAULTS_FILE, logs_in
from reverie.clients.bench.pages import CAUGHT_SECONDS, Shift
from reverie.clients.bench.spans import Span, read_spans
from reverie.clients.bench.steps import Feed, Measure, Script, Task
from reverie.substrate import InvalidInput

CALM_FILE, DATA_FOLDER, HISTORY_FOLDER = "calm.csv", "data", "history"
_TRUE_SECONDS = 20.0  # with no list of calm times, a page this soon after a fault is not false
_HOUR_SECONDS = 3600.0


def measures(shift: Shift, spans: Sequence[Span], calm: Sequence[Span] | None) -> Iterator[Measure]:
    faults = [span for span in spans if span.kind.lower() != "harmless"]
    firsts = {
        fault: page
        for fault in faults
        if (page := next((each for each in shift.pages if fault.holds(each.time, CAUGHT_SECONDS)), None))
    }
    yield Measure(f"faults paged, of {len(faults)}", "number", len(firsts))
    named = [fault for fault, page in firsts.items() if _is_at_fault(page.service, fault)]
    if any(fault.service for fault in faults):
        yield Measure("faults named", "number", len(named))
    if any(fault.where for fault in faults):
        placed = sum(not fault.where or firsts[fault].names_slice(fault) for fault in named)
        yield Measure("faults named with their slice", "number", placed)
    calm = list(_between(faults, shift)) if calm is None else calm
    false = sum(any(span.holds(page.time) for span in calm) for page in shift.pages)
    yield Measure("false pages", "number", false)
    if hours := sum(span.end - span.start for span in calm) / _HOUR_SECONDS:
        yield Measure("false pages an hour", "number", false / hours)


def _is_at_fault(service: str, fault: Span) -> bool:
    """A folder's name before the service's own does not count, as every service may have it."""
    return bool(fault.service) and fault.service.rpartition("/")[2] in service.rpartition("/")[2]


def _between(faults: Sequence[Span], shift: Shift) -> Iterator[Span]:
    start = shift.start
    for fault in sorted(faults, key=lambda fault: fault.start):
        if start < fault.start:
            yield Span("", start, fault.start - 1e-6)  # a page at a fault's very start is true
        start = max(start, fault.end + _TRUE_SECONDS)
    if start < shift.end:
        yield Span("", start, shift.end)


def recording(paths: list[Path], spans: list[Span], calm: list[Span] | None, random: Random) -> Script:
    [shift] = yield Feed(paths)
    for listing, own in (FAULTS_FILE, spans), (CALM_FILE, calm or []):
        if outside := [span for span in own if span.end < shift.start or span.start > shift.end]:
            raise InvalidInput(
                f"{listing} has a start, {outside[0].start:.0f}, outside the recording's times"
            )
    yield from measures(shift, spans, calm)


def cases(folder: Path, faults: list[Span], random: Random) -> Script:
    """Each fault has its own folder, beside the history that it follows. Its first page is judged."""
    by_history, first, among_three = defaultdict(list), 0, 0
    for fault in faults:
        by_history[_history_of(folder, fault)].append(fault)
    for history, own in by_history.items():
        _, *shifts = yield Feed([history], [folder / fault.name for fault in own])
        for fault, shift in zip(own, shifts, strict=True):
            right = [_is_at_fault(name, fault) for page in shift.pages[:1] for name in page.suspects]
            first, among_three = first + any(right[:1]), among_three + any(right[:3])
    yield Measure(f"first of the suspects, of {len(faults)}", "number", first)
    yield Measure("among the first three suspects", "number", among_three)


def _history_of(folder: Path, fault: Span) -> Path:
    return (folder / fault.name).parent / HISTORY_FOLDER


def on_call_tasks(path: Path) -> list[Task]:
    folder = path.absolute()
    if not (folder / FAULTS_FILE).is_file():
        raise InvalidInput(f"{path} must be a folder that holds {FAULTS_FILE}")
    spans = read_spans(folder / FAULTS_FILE, "name")
    if any(_history_of(folder, span).is_dir() for span in spans):
        if bad := [span.name for span in spans if not (span.service and (folder / span.name).is_dir())]:
            raise InvalidInput(f"the case {bad[0]!r} needs a service in {FAULTS_FILE}, and a folder")
        return [Task(f"on-call:{path}", partial(cases, folder, spans), needs="pages")]
    calm = read_spans(folder / CALM_FILE, None) if (folder / CALM_FILE).exists() else None
    data = folder / DATA_FOLDER
    paths = [data] if data.is_dir() else [each for each in logs_in(folder) if each.name != CALM_FILE]
    return [Task(f"on-call:{path}", partial(recording, paths, spans, calm), needs="pages")]
