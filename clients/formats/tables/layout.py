"""Finds the key, token and time among a table's columns, from their names and their first cells."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from reverie.clients.formats.names import names_duration, words
from reverie.clients.formats.tables.cells import Sample, cells_by_row, filled, holds_times
from reverie.clients.formats.tables.columns import (
    END_WORDS,
    STANDARD_NAMES,
    START_WORDS,
    UNDECODED,
    find,
    is_standard,
    missing,
    names_row_numbers,
    simplify,
    subject,
)
from reverie.clients.formats.tables.metrics import Metrics, NoMetrics, find_metrics, names_value
from reverie.clients.formats.tables.numbers import base_unit, is_number
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.requests import METHOD, find_requests, own_names
from reverie.clients.formats.tables.spellings import is_date
from reverie.clients.formats.units import unit_of_name
from reverie.substrate.limits import MAX_ATTRIBUTES
from reverie.substrate.meanings import DURATION, ROUTE, STATUS

ROLES = ("key", "token", "time")
NONE = "none"
LIFECYCLE = "lifecycle:transition"
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?")
_LENGTH_OF_TIME = re.compile(r"(?i)dur|dauer|elapsed|took|taken|spent|wait|length|hours")
_ROUTES, _STEPS = "routes", "step rules"  # settings
MAX_OTHER_COLUMNS = 4 * MAX_ATTRIBUTES  # each one that is read costs time, whether or not it is used
_MAX_UNREAD = 10_000  # are counted in the summary
NO_TOKEN = "no column has a standard name for the token: choose one with --token"


@dataclass(frozen=True)
class Layout:
    """The columns that make up each part of an event. With no token, it is a table of metrics."""

    key: tuple[str, ...] = ()
    token: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # may become attributes...
    named: tuple[str, ...] = ()  # ...and these must
    ignored: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # those past MAX_OTHER_COLUMNS
    lists: tuple[str, ...] = ()  # which cannot be read
    time_is_guessed: bool = False  # it was found by its cells, and not by its name
    work: tuple[str, ...] = ()  # when each event's work started and ended. One of them may be its time.
    deadline: str = ""
    metrics: Metrics | None = None
    requests: Mapping[str, str] = field(
        default_factory=dict
    )  # in a table of them: the column of each attribute
    renamed: Mapping[str, str] = field(default_factory=dict)  # columns whose attributes have other names
    masks_token: bool = False  # a request's path is part of its token, and has its ids masked there too
    joins_steps: bool = False  # a step's `start` row is no event, as its `complete` row stands for both

    @property
    def roles(self) -> list[str]:
        return list(dict.fromkeys(self.key + self.token + self.time))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.roles, *self.others]))

    def is_wanted(self, name: str) -> bool:
        """Whether a column is an attribute whatever it holds."""
        return name in self.named or (name in self.renamed and name in self.requests.values())

    @property
    def pairs_steps(self) -> bool:
        """Whether a step may have one row for its start and another for its end, as in XES."""
        has_duration = bool(self.work) or DURATION in (*self.others, *self.renamed.values())
        return (
            bool(self.key and self.time)
            and LIFECYCLE in (*self.others, *self.token[1:][-1:])
            and not has_duration
        )

    @property
    def other_times(self) -> list[str]:
        """Those of the others that are read as times."""
        return [name for name in (*self.work, self.deadline) if name and name not in self.roles]

    def with_others(self, names: Sequence[str]) -> "Layout":
        """With those of these columns that it does not have yet."""
        taken = {"", *self.roles, *self.ignored}
        new = (name for name in names if name not in taken)
        others = tuple(
            dict.fromkeys([*self.other_times, *self.renamed, *self.named, *self.others, *self.unread, *new])
        )
        if self.metrics:
            fit = (
                name for name in others if not names_row_numbers(name) and name not in self.metrics.left_out
            )
            return replace(self, others=tuple(fit))
        if len(others) >= MAX_ATTRIBUTES:  # not all have room, and a duration tells most about harm
            first = {*self.other_times, *self.renamed, *self.named}
            others = tuple(sorted(others, key=lambda name: name not in first and not names_duration(name)))
        kept, unread = others[:MAX_OTHER_COLUMNS], others[MAX_OTHER_COLUMNS:]
        return replace(self, others=kept, unread=unread[:_MAX_UNREAD])

    def with_lists(self, names: Iterable[str]) -> "Layout":
        return replace(self, lists=tuple(dict.fromkeys([*self.lists, *names]))[:_MAX_UNREAD])

    def settings(self, options: TableOptions) -> dict[str, str]:
        """For a substrate to remember. A column that stands for one that it knows goes by that name."""
        settings = {_ROUTES: "masked"} if self.masks_token else {}
        if _STEPS in options.remembered or (self.joins_steps and LIFECYCLE in self.others):
            settings[_STEPS] = "joined"
        for role in ROLES:
            name, known = "+".join(getattr(self, role)) or NONE, options.remembered.get(f"{role} column")
            settings[f"{role} column"] = name if known is None or self._differs(role, name, known) else known
        return settings

    def _differs(self, role: str, name: str, known: str) -> bool:
        if role == "time" or NONE in (name, known) or simplify(name) == simplify(known):
            return False
        if find(known, [*self.names, *self.ignored, *self.unread]):
            return True
        return role == "token" and not (is_standard(role, name) and is_standard(role, known))


def choose_columns(names: Sequence[str], options: TableOptions, sample: Sample) -> Layout:
    ignored = _all_of("ignore", options.ignored, names)
    deadline = _all_of("deadline", [options.deadline] if options.deadline else [], names)
    if len(deadline) > 1:
        raise missing("--deadline takes one column", names)
    free = [name for name in names if name not in (*ignored, *deadline)]
    key, token, time = (_choose(role, options, names, free) for role in ROLES)
    layout = Layout(key, token, time, named=_all_of("attribute", options.attributes, names), ignored=ignored)
    if both := set(layout.named) & set(ignored):
        raise missing(f"both --attribute and --ignore name {min(both)!r}", names)
    if not time and options.time is None:
        found = _time_by_cells([name for name in free if name not in (*key, *token, *layout.named)], sample)
        layout = replace(layout, time=found)
    is_guessed = bool(layout.time) and options.time is None and not is_standard("time", "+".join(layout.time))
    completes = "complete" in map(str.lower, filled(sample.get(LIFECYCLE, ())))
    joins_steps = _STEPS in options.remembered if options.remembered else completes  # as it was fed before
    layout = replace(layout, time_is_guessed=is_guessed, deadline="".join(deadline), joins_steps=joins_steps)
    layout = _with_meanings(layout, free, sample, options)
    layout = replace(layout, renamed={**_with_units(free, layout, sample), **layout.renamed})
    token = layout.token
    if token and len(layout.time) == 1 and DURATION not in (*free, *layout.renamed.values()):
        layout = _with_work(layout, [name for name in free if name not in (*key, *token)], sample, options)
    layout = (layout if token else _with_metrics(layout, names, sample, options)).with_others(names)
    if any(map(UNDECODED.search, layout.roles)):
        raise missing(NO_TOKEN, names)
    told = layout.requests or options.key or options.token or "token column" in options.remembered
    only_times = all(is_standard("time", name) for name in set(layout.others) - set(layout.other_times))
    if token and not (key or told or only_times or options.has_outer_keys):
        # One of them may be the key, and without it all the cases would run together.
        raise missing("no column has a standard name for the key: use --key COLUMN, or --key none", names)
    return layout


def _choose(role: str, options: TableOptions, names: Sequence[str], free: Sequence[str]) -> tuple[str, ...]:
    if (asked := getattr(options, role)) is not None:
        found = find(asked, names)
        if not found and (asked != NONE or role == "token"):
            raise missing(f"there is no column {asked!r} for --{role}", names)
        return found
    wanted = STANDARD_NAMES[role]
    if options.format == "xes":  # an event may have an attribute of its own that is called `key`
        wanted = (*(name for name in wanted if ":" in name), *wanted)
    if (known := options.remembered.get(f"{role} column", NONE)) != NONE:
        wanted = (known, *wanted)
    return next(filter(None, (find(name, free) for name in wanted)), ())


def _all_of(option: str, asked: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    for name in asked:
        if not find(name, names):
            raise missing(f"there is no column {name!r} for --{option}", names)
    return tuple(dict.fromkeys(found for name in asked for found in find(name, names)))


def _time_by_cells(names: Sequence[str], sample: Sample) -> tuple[str, ...]:
    """Among several, one that changes from row to row, and then an end before a start."""
    ranks = {}
    for name in names[:MAX_OTHER_COLUMNS]:
        cells = sample.get(name, ())
        given = filled(cells)
        if 2 * len(given) >= len(cells) and not name.startswith("case:") and holds_times(name, given):
            ranks[name] = 2 * len(set(given)) > len(given), bool(END_WORDS.intersection(words(name)))
    if not ranks:
        return ()
    best = max(ranks, key=ranks.__getitem__)
    after = "".join(names[names.index(best) + 1 :][:1])  # a date's time of day may be in the next column
    days, clocks = filled(sample[best]), filled(sample.get(after, ()))
    is_split = all(is_date(day) and ":" not in day for day in days) and all(map(_CLOCK.fullmatch, clocks))
    return (best, after) if is_split and clocks and not _LENGTH_OF_TIME.search(after) else (best,)


def _with_meanings(layout: Layout, names: Sequence[str], sample: Sample, options: TableOptions) -> Layout:
    """With no other token, that of a request is its method, its route and its status, as in a log."""
    requests = find_requests([name for name in names if name not in layout.time], sample)
    if not requests or (not layout.token and any(map(names_value, names))):  # or a metric, with such labels
        others = [name for name in names if name not in (*layout.roles, *layout.named)]
        return replace(layout, renamed=own_names(others, layout.key if layout.token else (), sample))
    token = layout.token or tuple(requests[each] for each in (METHOD, ROUTE, STATUS) if each in requests)
    masks_token = not layout.token or _ROUTES in options.remembered
    renamed = {name: f"{name} column" for name in requests if name in names and name != METHOD}
    renamed |= {name: each for each, name in requests.items() if each != METHOD}
    return replace(layout, token=token, requests=requests, renamed=renamed, masks_token=masks_token)


def _with_units(names: Sequence[str], layout: Layout, sample: Sample) -> dict[str, str]:
    """A cell such as `35 ms` is read in seconds, and its attribute's name must say so."""
    renamed = {}
    for name in names[:MAX_OTHER_COLUMNS] if layout.token else ():
        cells = [cell for cell in filled(sample.get(name, ())) if cell.isascii() and cell[-1].isalpha()]
        unit = (
            base_unit(pa.array(cells)) if cells and name not in layout.roles and is_number(cells[0]) else ""
        )
        if unit in ("seconds", "bytes") and not name.endswith(unit) and f"{name}_{unit}" not in names:
            stem = re.sub(r"[\W_]*[A-Za-z]+\W*$", "", name) if unit_of_name(words(name)) else name
            renamed[name] = f"{stem}_{unit}" if stem and f"{stem}_{unit}" not in names else f"{name}_{unit}"
    return renamed


def _with_work(layout: Layout, names: Sequence[str], sample: Sample, options: TableOptions) -> Layout:
    """With the columns of each event's start and end, if it has two."""
    time = layout.time[0]
    keys = cells_by_row(sample, layout.key) if layout.key else []

    def is_own(name: str) -> bool:
        """A case's start or end may be copied onto each of its rows."""
        cells = sample.get(name, ())
        is_per_key = len(keys) > len(set(keys)) == len(set(zip(keys, cells, strict=False)))
        return (
            subject(name) == subject(time) and not is_per_key and holds_times(f"{name} time", filled(cells))
        )

    start, end = (
        next((name for name in (time, *names) if marks.intersection(words(name)) and is_own(name)), time)
        for marks in (START_WORDS, END_WORDS)
    )
    if start == end:
        return layout
    # A substrate that has been fed keeps to its times, by which it knows an export again.
    if START_WORDS.intersection(words(time)) and options.time is None and not options.remembered:
        layout = replace(layout, time=(end,), time_is_guessed=not is_standard("time", end))
    return replace(layout, work=(start, end))


def _with_metrics(layout: Layout, names: Sequence[str], sample: Sample, options: TableOptions) -> Layout:
    """For a table with no token. A column that is merely called `key` may name each row's metric."""
    if not (layout.time or layout.key):
        raise missing(f"no column holds whole dates or epoch times, as metrics need, and {NO_TOKEN}", names)
    if not layout.time or (layout.key and (options.key or simplify("".join(layout.key)) != "key")):
        raise missing(NO_TOKEN, names)
    if {"_value", "table"} <= set(names):  # InfluxDB numbers its series there
        layout = replace(layout, ignored=(*layout.ignored, "table"))
    taken = {*layout.time, *layout.ignored, layout.deadline}
    free = [name for name in dict.fromkeys(names) if name not in taken and not names_row_numbers(name)]
    try:
        metrics = find_metrics(free, layout.time, sample, layout.named)
    except NoMetrics as why:
        raise missing(f"{why}{NO_TOKEN}", names) from None
    return replace(layout, key=(), deadline="", metrics=metrics)
