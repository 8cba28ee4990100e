"""One run of `reverie feed`, from the open substrate to the summary."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from reverie.clients.blocks import Sink, counted
from reverie.clients.durations import read_seconds
from reverie.clients.feed.feeder import Feeder
from reverie.clients.feed.group import groups_of
from reverie.clients.feed.input import Input
from reverie.clients.feed.options import Learning, Showing
from reverie.clients.feed.outlet import Outlet
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.status import FeedCounts, Status, warm_up_state
from reverie.clients.feed.target import Target
from reverie.clients.output import check_writable
from reverie.clients.sinks.notifier import Notifier
from reverie.clients.terminal import printable
from reverie.substrate import AnySubstrate, Events, Scores, Stats
from reverie.substrate.errors import InvalidInput

INTERRUPTED, PIPE_CLOSED = 128 + signal.SIGINT, 128 + signal.SIGPIPE
_ENOUGH_TO_JUDGE, _NEARLY_ALL = 100, 0.8
_ADVICE = {
    "log": "Hide what varies from line to line with --mask REGEX.",
    "lines": "If this is a log, try --tokens log; if it is prose, --tokens words or chars.",
    "words": "Try --tokens chars.",
    "table": "Choose a column with fewer distinct values with --token.",
}


# Each file that `feed` can write, by its field of `Showing`: its name in the summary, and its sink's class.
SINKS = {
    "report": ("Report", "reverie.clients.sinks.report.sink:ReportSink"),
    "output": ("Scores", "reverie.clients.sinks.sheets:ScoreSink"),
    "key_output": ("Key scores", "reverie.clients.sinks.keys:KeySink"),
}


class _FileSink(Sink):
    """Makes its sink only when there is something to write, so that an earlier file can be left alone."""

    def __init__(self, path: Path, make: Callable[[], Sink]) -> None:
        check_writable(path)
        self.path, self._make = path, make

    @cached_property
    def _sink(self) -> Sink:
        return self._make()

    @property
    def has_earlier_file(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def begin(self, substrate: AnySubstrate, learn: bool, settings: dict[str, str]) -> None:
        self._sink.begin(substrate, learn, settings)

    def add(self, events: Events, scores: Scores) -> None:
        if len(events):
            self._sink.add(events, scores)

    def review(self, whole: Iterator[Events]) -> None:
        self._sink.review(whole)

    def finish(self, substrate: AnySubstrate, notes: list[str]) -> None:
        self._sink.finish(substrate, notes)


@contextmanager
def open_sinks(showing: Showing, inputs: list[Input]) -> Iterator[list[Sink]]:
    def make(kind: Callable[[Path], Sink], path: Path) -> Sink:
        return stack.enter_context(kind(path))

    within = read_seconds(showing.within, "--within") if showing.within else None
    with ExitStack() as stack:
        sinks: list[Sink] = []
        for field, (_, sink) in SINKS.items():
            if path := getattr(showing, field):
                files = [file for each in inputs if each.resumes for file in each.files if file.exists()]
                if path.exists() and any(map(path.samefile, files)):
                    raise InvalidInput(f"{path} is an input, so it cannot be written to")
                options = {"within": within} if field == "report" else {}
                sinks.append(_FileSink(path, partial(make, partial(resolve_name(sink), **options), path)))
        yield sinks


def run(
    target: Target,
    plan: InputPlan,
    learning: Learning,
    showing: Showing,
    sinks: list[Sink],
    notifier: Notifier,
) -> int:
    """Returns the exit status."""
    rows_on_screen = showing.json and not showing.alerts_only and sys.stdout.isatty()
    status = Status(wanted=not rows_on_screen and not any(each.is_typed for each in plan.inputs))
    target.check(plan.inputs[0].settings)
    if showing.report and plan.inputs[0].is_table:
        plan.inputs[0].keeps_whole = len(groups_of(plan)) == 1
    dropped_before = target.substrate.stats().dropped_keys
    outlet = Outlet(target, plan, showing, status, sinks, notifier)
    feeder, counts = Feeder(target, plan, learning, status, outlet), outlet.counts
    try:
        with _stopping_on_signals(feeder):
            feeder.run()
        interrupted = feeder.stopping and not feeder.live
        if not feeder.stopping and (target.is_durable or showing.report or _columns(counts, plan.inputs[0])):
            feeder.dreams.at_end()  # otherwise nothing would come of it
        status.clear()
        stats = target.substrate.stats()
        notes = _notes(counts, plan.inputs, stats, dropped := stats.dropped_keys - dropped_before)
        if counts.tokens and (warming := warm_up_state(stats, counts.ends > 0)) != feeder.warm_up.waiting:
            notes += filter(None, [warming])
        if showing.key_output and counts.tokens and not counts.keyed:
            notes.append("There are no keys to score: --key or --key-pattern says what they are.")
        if not learning.learn:
            notes.append("Nothing was learned or stored.")
        if interrupted:
            notes.append("Interrupted before the end.")
            notes += ["The substrate is left as it was."] * target.is_relearning
        elif target.is_relearning and not counts.tokens:
            raise InvalidInput("the input has no events to relearn from, so the substrate is left as it was")
        else:
            outlet.finish_relearning()
        is_repeat = not counts.tokens and (target.is_durable or feeder.stopping)
        kept = [each for each in sinks if is_repeat and isinstance(each, _FileSink) and each.has_earlier_file]
        whole = None if interrupted else plan.inputs[0].whole()
        for sink in sinks:
            if sink not in kept:
                if whole:
                    sink.review(whole)
                sink.finish(target.substrate, notes)
        notes += [f"Nothing was new, so {each.path} is left as it was." for each in kept]
        _summarise(counts.summary(feeder.dreams.ticks, dropped), notes, showing, outlet.printer.has_printed)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        if not (target.is_durable or sinks):
            return 0
        status.say(f"Stopped after {counted(counts.tokens, 'token')}, because the output was closed.")
        return PIPE_CLOSED
    finally:
        status.clear()
    return INTERRUPTED if interrupted else 0


@contextmanager
def _stopping_on_signals(feeder: Feeder) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM stops the feed between two batches. A second one does not wait."""

    def stop(*_: Any) -> None:
        if feeder.stopping:
            raise KeyboardInterrupt
        feeder.stopping = True

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _columns(counts: FeedCounts, first: Input) -> set[str]:
    """Those of a table that became attributes. A set of series has no token to predict."""
    return counts.attributes if first.settings.get("token column", "none") != "none" else set()


def _notes(counts: FeedCounts, inputs: list[Input], stats: Stats, dropped_keys: int) -> list[str]:
    notes, settings = list(dict.fromkeys(note for each in inputs for note in each.notes)), inputs[0].settings
    if columns := _columns(counts, inputs[0]):
        helped = sorted({name for slot in stats.slots for name in slot.attributes} & columns)
        notes.append(f"Columns that help to predict: {', '.join(helped) or 'none so far'}.")
    if "key-pattern" in settings and counts.tokens and not counts.keyed:
        notes.append("No line matched --key-pattern.")
    if counts.tokens >= _ENOUGH_TO_JUDGE and counts.novel >= _NEARLY_ALL * (counts.tokens - counts.ends):
        advice = _ADVICE.get(settings["tokens"], "")
        notes.append(f"Nearly every token was new, so there is little to learn. {advice}")
    if dropped_keys:
        problem = f"{counted(dropped_keys, 'key')} had to make room for others, and got no verdict"
        notes.append(
            f"{problem}: --memory-mb makes more room, and --key-timeout or --end-token ends keys sooner."
        )
    return [*notes, *stats.unwatched]


def _summarise(rows: list[tuple[str, str]], notes: list[str], showing: Showing, after_alerts: bool) -> None:
    rows += [(name, str(path)) for field, (name, _) in SINKS.items() if (path := getattr(showing, field))]
    lines = [*(f"{name:10} {value}" for name, value in rows), *notes]
    stream = sys.stderr if showing.json or showing.alerts_only else sys.stdout
    gap = "\n" if after_alerts and stream is sys.stdout else ""
    print(gap + "\n".join(map(printable, lines)), file=stream, flush=True)
