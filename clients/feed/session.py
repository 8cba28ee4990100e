"""One run of `reverie feed`, from the open substrate to the summary."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import Any

from reverie.clients.blocks import Sink, counted
from reverie.clients.feed.feeder import Feeder
from reverie.clients.feed.input import Input
from reverie.clients.feed.options import Learning, Showing
from reverie.clients.feed.status import Status
from reverie.clients.location import Opened
from reverie.clients.terminal import printable
from reverie.substrate.errors import InvalidInput

INTERRUPTED, PIPE_CLOSED = 128 + signal.SIGINT, 128 + signal.SIGPIPE


# Each file that `feed` can write, by its field of `Showing`: its name in the summary, and its sink's class.
SINKS = {
    "report": ("Report", "reverie.clients.sinks.report.sink:ReportSink"),
    "output": ("Scores", "reverie.clients.sinks.sheets:ScoreSink"),
}


@contextmanager
def open_sinks(showing: Showing, inputs: list[Input]) -> Iterator[list[Sink]]:
    with ExitStack() as stack:
        sinks = []
        for field, (_, sink) in SINKS.items():
            if path := getattr(showing, field):
                if path.exists() and any(each.resumes and path.samefile(each.source) for each in inputs):
                    raise InvalidInput(f"{path} is an input, so it cannot be written to")
                sinks.append(stack.enter_context(resolve_name(sink)(path)))
        yield sinks


def run(
    opened: Opened,
    inputs: list[Input],
    learning: Learning,
    showing: Showing,
    sinks: list[Sink],
    durable: bool,
) -> int:
    """Returns the exit status."""
    rows_on_screen = showing.json and not showing.alerts_only and sys.stdout.isatty()
    status = Status(wanted=not rows_on_screen and not any(each.is_typed for each in inputs))
    feeder = Feeder(opened, inputs, learning, showing, status, sinks, durable)
    try:
        with _stopping_on_signals(feeder):
            feeder.run()
        if not feeder.stopping and (durable or showing.report):  # else nothing would come of it
            feeder.dreams.at_end()
        status.clear()
        notes = _notes(feeder, inputs, learning)
        for sink in sinks:
            sink.finish(opened.substrate, notes)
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
    if "key-pattern" in inputs[0].format.settings and feeder.tally.tokens and not feeder.tally.keyed:
        notes.append("No line matched --key-pattern.")
    if feeder.tally.tokens and (warming := feeder.warm_up.state(keyed=feeder.tally.ends > 0)):
        notes += [warming] if warming != feeder.warm_up.waiting else []
    if not learning.learn:
        notes.append("Nothing was learned or stored.")
    return notes


def _summarise(feeder: Feeder, notes: list[str], showing: Showing) -> None:
    rows = feeder.tally.summary(feeder.dreams.ticks)
    rows += [(name, str(path)) for field, (name, _) in SINKS.items() if (path := getattr(showing, field))]
    lines = [*(f"{name:10} {value}" for name, value in rows), *notes]
    stream = sys.stderr if showing.json or showing.alerts_only else sys.stdout
    gap = "\n" if feeder.log.new_count and stream is sys.stdout else ""
    print(gap + "\n".join(map(printable, lines)), file=stream, flush=True)
