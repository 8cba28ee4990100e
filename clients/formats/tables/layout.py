"""Finds the key, token and time among a table's columns, from their names and their first cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from reverie.clients.formats.tables.columns import (
    END_WORDS,
    STANDARD_NAMES,
    START_WORDS,
    TIME_WORDS,
    UNDECODED,
    find,
    is_standard,
    missing,
    names_labels,
    names_row_numbers,
    simplify,
    subject,
    words,
)
from reverie.clients.formats.tables.numbers import MISSING, is_number
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.spellings import is_date, is_epoch
from reverie.substrate.limits import MAX_ATTRIBUTES
from reverie.substrate.meanings import DURATION

ROLES = ("key", "token", "time")
NONE = "none"
SAMPLE_ROWS = 50
MAX_OTHER_COLUMNS = 4 * MAX_ATTRIBUTES  # each one that is read costs time, whether or not it is used
NO_TOKEN = "no column has a standard name for the token: choose one with --token"

Sample = Mapping[str, Sequence[str | None]]  # each column's first cells


@dataclass(frozen=True)
class Layout:
    """The columns that make up each part of an event. With no token, each of the others is a series."""

    key: tuple[str, ...] = ()
    token: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # may become attributes...
    named: tuple[str, ...] = ()  # ...and these must
    ignored: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # those past MAX_OTHER_COLUMNS
    time_is_guessed: bool = False  # it was found by its cells, and not by its name
    work: tuple[str, ...] = ()  # when each event's work started and ended. One of them may be its time.
    deadline: str = ""

    @property
    def roles(self) -> list[str]:
        return list(dict.fromkeys(self.key + self.token + self.time))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.roles, *self.others]))

    @property
    def other_times(self) -> list[str]:
        """Those of the others that are read as times."""
        return [name for name in (*self.work, self.deadline) if name and name not in self.roles]

    def with_others(self, names: Sequence[str]) -> "Layout":
        """With those of these columns that it does not have yet."""
        taken = {"", *self.roles, *self.ignored}
        new = (name for name in names if name not in taken)
        others = tuple(dict.fromkeys([*self.other_times, *self.named, *self.others, *self.unread, *new]))
        if not self.token:
            return replace(self, others=tuple(name for name in others if not names_row_numbers(name)))
        kept, unread = others[:MAX_OTHER_COLUMNS], others[MAX_OTHER_COLUMNS:]
        return replace(self, others=kept, unread=unread[:MAX_OTHER_COLUMNS])

    def settings(self, options: TableOptions) -> dict[str, str]:
        """For a substrate to remember. A column that stands for one that it knows goes by that name."""
        settings = {}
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
    layout = replace(layout, time_is_guessed=is_guessed, deadline="".join(deadline))
    if token and len(layout.time) == 1 and DURATION not in free:
        layout = _with_work(layout, [name for name in free if name not in (*key, *token)], sample, options)
    layout = layout.with_others(names)
    why = None if token else _why_no_series(layout, sample)
    if why is not None or any(map(UNDECODED.search, layout.roles)):
        raise missing(f"{why or ''}{NO_TOKEN}", names)
    told = options.key or options.token or "token column" in options.remembered
    if (
        token
        and not key
        and not told
        and not all(is_standard("time", name) for name in set(layout.others) - set(layout.other_times))
    ):
        # One of them may be the key, and without it all the cases would run together.
        raise missing("no column has a standard name for the key: use --key COLUMN, or --key none", names)
    return layout


def sample_of(records: Sequence[Mapping[str, object]], names: Sequence[str]) -> Sample:
    first = records[:SAMPLE_ROWS]
    return {
        name: [cell if isinstance(cell := each.get(name), str) else None for each in first] for name in names
    }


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


def _filled(cells: Sequence[str | None]) -> list[str]:
    return [text for cell in cells if (text := (cell or "").strip()).lower() not in MISSING]


def holds_times(name: str, cells: Sequence[str]) -> bool:
    """Of a column's filled cells. Numbers could be anything, so they need a name that speaks of time."""
    if not cells:
        return False
    if TIME_WORDS.intersection(words(name)) and 2 * sum(map(is_epoch, cells)) > len(cells):
        return True
    return 2 * sum(map(is_date, cells)) > len(cells)


def _time_by_cells(names: Sequence[str], sample: Sample) -> tuple[str, ...]:
    """Among several, one that changes from row to row, and then an end before a start."""
    ranks = {}
    for name in names[:MAX_OTHER_COLUMNS]:
        cells = sample.get(name, ())
        filled = _filled(cells)
        if 2 * len(filled) >= len(cells) and not name.startswith("case:") and holds_times(name, filled):
            ranks[name] = 2 * len(set(filled)) > len(filled), bool(END_WORDS.intersection(words(name)))
    return (max(ranks, key=ranks.__getitem__),) if ranks else ()


def _with_work(layout: Layout, names: Sequence[str], sample: Sample, options: TableOptions) -> Layout:
    """With the columns of each event's start and end, if it has two."""
    time = layout.time[0]
    keys = list(zip(*(sample.get(name, ()) for name in layout.key), strict=True))

    def is_own(name: str) -> bool:
        """A case's start or end may be copied onto each of its rows."""
        cells = sample.get(name, ())
        is_per_key = len(keys) > len(set(keys)) == len(set(zip(keys, cells, strict=False)))
        return (
            subject(name) == subject(time) and not is_per_key and holds_times(f"{name} time", _filled(cells))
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


def _why_no_series(layout: Layout, sample: Sample) -> str | None:
    """None if it is a set of series. A column of labels, such as `sensor_id`, shows rows of several kinds."""
    if layout.key or not layout.time or any(map(names_labels, set(layout.others) - set(layout.named))):
        return ""
    cells = [(name, cell) for name in layout.others for cell in _filled(sample.get(name, ()))]
    for name, cell in cells:
        if not is_number(cell):
            problem = f"{cell[:40]!r} in {name[:60]} is not a number"
            return f"{problem}, so without --ignore this is not a set of series, and "
    return None if cells else ""
