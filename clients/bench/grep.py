"""The simplest peer for a person on call: any error line pages, as with `grep ERROR`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from reverie.clients.bench.pages import Page, Shift
from reverie.clients.bench.steps import Feed
from reverie.clients.terminal import note
from reverie.substrate import Events
from reverie.substrate.meanings import LEVEL, SERVICE

_QUIET_SECONDS = 60.0  # an error this soon after another of its service is part of the same page


class Grep:
    def feed(self, step: Feed) -> list[Shift]:
        return [_shift(paths) for paths in (step.paths, *([case] for case in step.cases))]


def _shift(paths: Sequence[Path]) -> Shift:
    from reverie.clients.feed.input import History
    from reverie.clients.feed.options import InputOptions
    from reverie.clients.feed.plan import InputPlan

    shift, errors, latest = Shift(), list[Page](), dict[str, float]()
    for each in InputPlan([str(path) for path in paths], InputOptions(), None, note).inputs:
        for block in each.blocks(History(), note):
            shift.cover(block.events)
            errors += _errors(block.events, Path(each.source).name, each.source)
    for error in sorted(errors):
        if error.time - latest.get(error.service, -math.inf) > _QUIET_SECONDS:
            shift.pages.append(error)
        latest[error.service] = error.time
    return shift


def _errors(events: Events, name: str, source: str) -> Iterator[Page]:
    """`name` stands for the service of events that state none."""
    if events.times is None:
        return
    tokens = [str(token) for token in events.tokens]
    levels, services = (_texts(events, attribute) for attribute in (LEVEL, SERVICE))
    for time, token, level, service in zip(events.times.tolist(), tokens, levels, services, strict=True):
        if (level in ("error", "fatal") or "ERROR" in token) and not np.isnan(time):
            yield Page(time, token, service or name, (service or name,), (), (source,))


def _texts(events: Events, attribute: str) -> list[str]:
    values = events.attributes.get(attribute)
    return [""] * len(events) if values is None else [str(value or "") for value in values]
