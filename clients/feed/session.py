"""One run of `reverie feed`, from the open substrate to the summary."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from reverie.clients.cli.terminal import printable
from reverie.clients.feed.feeder import Feeder
from reverie.clients.feed.inputs import Input
from reverie.clients.feed.options import Learning, Showing
from reverie.clients.feed.status import Status
from reverie.clients.feed.writer import Target
from reverie.clients.sources.events import counted
from reverie.substrate.errors import InvalidInput

if TYPE_CHECKING:
    from reverie.clients.reports.report import ReportSink
    from reverie.clients.reports.sheets import ScoreSink

INTERRUPTED, PIPE_CLOSED = 128 + signal.SIGINT, 128 + signal.SIGPIPE


@contextmanager
def open_sinks(showing: Showing, inputs: list[Input]) -> Iterator[list["ReportSink | ScoreSink"]]:
    for path in filter(None, (showing.report, showing.output)):
        if path.exists() and any(each.resumes and path.samefile(each.source) for each in inputs):
            raise InvalidInput(f"{path} is an input, so it cannot be written to")
    with ExitStack() as stack:
        sinks: list[ReportSink | ScoreSink] = []
        if showing.report:
            from reverie.clients.reports import report

            sinks.append(stack.enter_context(report.ReportSink(showing.report)))
        if showing.output:
            from reverie.clients.reports import sheets

            sinks.append(stack.enter_context(sheets.ScoreSink(showing.output)))
        yield sinks


def run(
    target: Target,
    inputs: list[Input],
    learning: Learning,
    showing: Showing,
    sinks: list["ReportSink | ScoreSink"],
    durable: bool,
) -> int:
    """Returns the exit status."""
    rows_on_screen = showing.json and not showing.alerts_only and sys.stdout.isatty()
    status = Status(wanted=not rows_on_screen and not any(each.is_typed for each in inputs))
    feeder = Feeder(target, inputs, learning, showing, status, sinks, durable)
    try:
        with _stopping_on_signals(feeder):
            feeder.run()
        if not feeder.stopping and (durable or showing.report):  # else nothing would come of it
            feeder.dreams.at_end()
        status.clear()
        notes = _notes(feeder, inputs, learning)
        for sink in sinks:
            getattr(sink, "notes", []).extend(notes)
            sink.finish(target)
        _summarise(feeder, notes, showing)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        if not (durable or sinks):
            return 0
        status.say(f"Stopped after {counted(feeder.tally.tokens, 'token')}, because the output was closed.")
        return PIPE_CLOSED
    finally:
        status.clear()
    return INTERRUPTED if feeder.stopping and not inputs[-1].live else 0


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


def _notes(feeder: Feeder, inputs: list[Input], learning: Learning) -> list[str]:
    notes = list(dict.fromkeys(note for each in inputs for note in each.notes))
    if feeder.stopping and not inputs[-1].live:
        notes.append("Interrupted before the end.")
    if inputs[0].reading.key_pattern and feeder.tally.tokens and not feeder.tally.keyed:
        notes.append("No line matched --key-pattern.")
    if feeder.tally.tokens and (warming := feeder.warm_up.state(keyed=feeder.tally.ends > 0)):
        notes += [warming] if warming != feeder.warm_up.waiting else []
    if not learning.learn:
        notes.append("Nothing was learned or stored.")
    return notes


def _summarise(feeder: Feeder, notes: list[str], showing: Showing) -> None:
    rows = feeder.tally.summary(feeder.dreams.ticks)
    rows += [
        (name, str(path)) for name, path in (("Report", showing.report), ("Scores", showing.output)) if path
    ]
    lines = [*(f"{name:10} {value}" for name, value in rows), *notes]
    stream = sys.stderr if showing.json or showing.alerts_only else sys.stdout
    gap = "\n" if feeder.log.new_count and stream is sys.stdout else ""
    print(gap + "\n".join(map(printable, lines)), file=stream, flush=True)
