"""Tells a table of metrics from one of events, and which of its columns are numbers and which are labels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from reverie.clients.formats.names import words
from reverie.clients.formats.tables.cells import Sample, cells_by_row, filled, holds_times
from reverie.clients.formats.tables.columns import find_meanings, names_labels, simplify
from reverie.clients.formats.tables.numbers import is_number
from reverie.substrate.meanings import INSTANCE, SERVICE

COUNTER_NAME = r"(?:^|[_. ])(?i:total)$|[a-z]Total$"
MILLICORES = r"^(\d+)m$", r"\1e-3"  # Kubernetes' spelling, and the same as a number
_VALUE_NAMES = {"value", "val", "y", "reading", "metricvalue"}
_MESSAGE_NAMES = {"msg", "message", "textpayload"}
_METRIC_NAMES = (  # best first
    *("metric", "metricname", "name", "field", "series", "seriesname", "variable", "parameter", "kpi"),
    *("indicator", "measure", "measurement", "signal", "tag", "tagname", "key"),
)
_MEASURED = re.compile(  # what readings are taken of, be it named or numbered
    r"(?:host|pod|node|instance|service|container|namespace|cluster|region|zone|job|app|server|machine|device"
    r"|sensor|meter|station|site|store|interface|queue|topic|mountpoint|entity)(?:name|id)?|uniqueid"
)
_ID_WORD = re.compile(r"\w*id|no|nr|code|key|ref")
_REMARK = re.compile(r"(?:remark|comment|note|description|annotation|message)s?")
_MIN_ID_ROWS = 10  # fewer may all differ by chance
_MIN_ROWS = 3  # fewer show nothing of how labels come again
_MAX_REVERSALS = 0.1  # of a counter's steps: it may be reset


class NoMetrics(Exception):
    """Its text says why, if there is more to say than that the table has no token."""


@dataclass(frozen=True)
class Metrics:
    """The columns that say what is measured. Each number in any other is one reading."""

    name: str = ""  # in long form, the column that names each row's metric
    labels: tuple[str, ...] = ()
    owners: tuple[tuple[str, str], ...] = ()  # the service and the instance, each with its column
    left_out: tuple[str, ...] = ()  # other times, remarks and the ids of rows
    gauges: tuple[str, ...] = ()  # metrics that are named as counters, but go up and down

    @property
    def texts(self) -> list[str]:
        return [*filter(None, [self.name]), *self.labels, *(column for _, column in self.owners)]


def names_cores(name: str) -> bool:
    """Elsewhere, `250m` could as well be minutes or metres."""
    return "cpu" in name.lower()


def names_value(name: str) -> bool:
    return simplify(name) in _VALUE_NAMES


def find_metrics(names: Sequence[str], time: Sequence[str], sample: Sample, named: Sequence[str]) -> Metrics:
    """Among the columns other than the time. Those that are `named` by the user hold numbers."""
    cells = {name: filled(sample.get(name, ())) for name in names}
    cells |= {
        name: [re.sub(*MILLICORES, cell) for cell in cells[name]] for name in filter(names_cores, names)
    }
    if any(
        simplify(name) in _MESSAGE_NAMES and 2 * len(cells[name]) > len(sample.get(name, ()))
        for name in names
    ):
        raise NoMetrics(
            "it has messages: write a log with a record on each line, as `jq -c '.[]'` does. Else "
        )
    left_out = [
        name
        for name in names
        if name not in named and (_REMARK.fullmatch(simplify(name)) or holds_times(name, cells[name]))
    ]
    moments = cells_by_row(sample, time)
    shares_times = 2 * len(set(moments)) <= len(moments)
    labels = [
        name
        for name in names
        if name not in (*left_out, *named) and _is_label(name, cells[name], shares_times)
    ]
    values = [name for name in names if name not in (*left_out, *labels)]
    words_among_numbers = [(name, cell) for name in values for cell in cells[name] if not is_number(cell)]
    if not any(cells[name] for name in values):
        raise NoMetrics
    simple = {simplify(name): name for name in labels}
    metric = next((simple[name] for name in _METRIC_NAMES if name in simple), "")
    has_value = any(map(names_value, values))
    is_told = all(map(_MEASURED.fullmatch, simple)) or (has_value and bool(metric or len(labels) == 1))
    series = cells_by_row(sample, labels)
    if not (is_told or _are_sampled(series, moments, has_value)):
        words_among_numbers += [
            (name, cell) for name in labels for cell in cells[name] if not is_number(cell)
        ]
        if not words_among_numbers:
            raise NoMetrics
    for name, cell in words_among_numbers:
        problem = f"{cell[:40]!r} in {name[:60]} is not a number"
        raise NoMetrics(f"{problem}, so without --ignore this is not a set of series, and ")
    metric = metric if has_value else ""
    ids = [
        name
        for name in labels
        if name != metric
        and not _MEASURED.fullmatch(simplify(name))
        and _is_row_id(name, [*time, *labels], sample)
    ]
    labels, left_out = [name for name in labels if name not in ids], left_out + ids
    owners = find_meanings([name for name in labels if name != metric], (SERVICE, INSTANCE))
    labels = sorted(set(labels) - {metric, *owners.values()})
    gauges = _gauges(values, metric, cells_by_row(sample, [*labels, metric, *owners.values()]), sample)
    return Metrics(metric, tuple(labels), tuple(owners.items()), tuple(left_out), gauges)


def _is_label(name: str, cells: list[str], shares_times: bool) -> bool:
    """Whole numbers may be labels too, as those of `sensor_id` are, but not those of `cpu_user`."""
    if 2 * sum(map(is_number, cells)) < len(cells):
        return True
    if not all(cell.isdigit() for cell in cells):
        return False
    is_id = names_labels(name) and (shares_times or any(map(_ID_WORD.fullmatch, words(name)[-1:])))
    return bool(_MEASURED.fullmatch(simplify(name))) or (is_id and bool(cells))


def _is_row_id(name: str, columns: Sequence[str], sample: Sample) -> bool:
    """Whether it differs in every row, though the time and the other labels tell the readings apart."""
    others, cells = [each for each in columns if each != name], sample.get(name, ())
    is_unique = len(set(cells)) == len(set(cells_by_row(sample, others))) == len(cells) >= _MIN_ID_ROWS
    return is_unique and len(others) > 1


def _are_sampled(series: Sequence[object], moments: Sequence[object], has_value: bool) -> bool:
    """Whether each series is read once at each time. The steps of a process come when they will."""
    rows, kinds, times = len(moments), len(set(series)), len(set(moments))
    if rows < _MIN_ROWS or len(set(zip(series, moments, strict=True))) < 0.9 * rows:
        return False
    comes_again = 2 * kinds <= rows and 2 * rows >= kinds * times
    # Sorted by series, the rows change their labels only between one series and the next.
    in_runs = _MIN_ROWS * kinds <= rows and sum(a != b for a, b in pairwise(series)) < kinds
    return (comes_again and 2 * times <= rows) or in_runs or (has_value and _MIN_ROWS * times <= rows)


def _gauges(values: Sequence[str], metric: str, series: Sequence[object], sample: Sample) -> tuple[str, ...]:
    """Such as `sales_total`. The rows may come with the newest first."""
    readings = defaultdict(list)
    for column in values:
        for at, cell in enumerate(sample.get(column, ())):
            name = (sample[metric][at] or "") if metric and names_value(column) else column
            if re.search(COUNTER_NAME, name):
                with suppress(ValueError):
                    readings[name, series[at]].append(float(re.sub(r"[^\d.eE+-]", "", cell or "")))
    found = set()
    for (name, _), numbers in readings.items():
        rises = [b > a for a, b in pairwise(numbers) if a != b]
        if min(sum(rises), len(rises) - sum(rises)) > max(1, _MAX_REVERSALS * len(rises)):
            found.add(name)
    return tuple(sorted(found))
