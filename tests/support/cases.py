"""Makes process logs out of strings, a letter for each activity, and passes them through sinks."""

import numpy as np

from reverie.substrate import END, Events, Substrate

START = 1_767_225_600.0  # 1 January 2026
HOUR, DAY = 3600.0, 86_400.0


def cases(traces, first=0, spacing=HOUR, ended=True, **attributes):
    """Case `n` starts `n` spacings after START, and has an event each hour.

    An attribute is a function of `n` and the token.
    """
    rows = [
        (number, step, token)
        for number, trace in enumerate(traces, first)
        for step, token in enumerate([*trace, END] if ended else trace)
    ]
    return Events.of(
        [token for _, _, token in rows],
        [f"case-{number}" for number, _, _ in rows],
        "cases.csv",
        np.arange(len(rows)) + 2,
        [START + number * spacing + (step - (token is END)) * HOUR for number, step, token in rows],
        {
            name: [None if token is END else value(number, token) for number, _, token in rows]
            for name, value in attributes.items()
        },
    )


def by_time(events):
    return events[np.argsort(events.times, kind="stable")]


def observe(substrate, events, learn=True):
    columns = {"times": events.times, "attributes": events.attributes}
    return substrate.observe(events.tokens, events.keys, learn, source=events.source, **columns)


def through(sink, batches, substrate=None, learn=True, tokens="table"):
    """As `feed` would."""
    substrate = substrate or Substrate()
    with sink:
        sink.begin(substrate, learn, {"tokens": tokens})
        for events in batches:
            sink.add(events, observe(substrate, events, learn))
        sink.finish(substrate, [])
