"""Turns times and values into lines of text, and writes each file's lines in order of time."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import repeat
from pathlib import Path
from string import Formatter
from typing import Any

import numpy as np

from reverie.clients.bench.weeks.story import HOUR, Story, Times

_MONTHS = ("", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# Each way to write a time, from its ISO 8601 text and its zone's hours.
_STAMPS: dict[str, Callable[[str, int], str]] = {
    "utc": lambda iso, _: f"{iso}Z",
    "cri": lambda iso, _: f"{iso}000000Z",
    "plain": lambda iso, _: iso.replace("T", " "),
    "syslog": lambda iso, _: f"{_MONTHS[int(iso[5:7])]} {int(iso[8:10]):2} {iso[11:19]}",
    "local": lambda iso, zone: f"{iso}{zone:+03}:00",
    "clf": lambda iso, zone: f"{iso[8:10]}/{_MONTHS[int(iso[5:7])]}/{iso[:4]}:{iso[11:19]} {zone:+03}00",
}
_LOCAL_STAMPS = ("local", "clf")


def fill(template: str, count: int, column: Callable[[str], Any]) -> list[str]:
    """`column` gives a field's values: a list or an array of `count`, or one value for all."""
    numbered, columns = "", list[Iterable[Any]]()
    for text, name, style, _ in Formatter().parse(template):
        numbered += text.replace("{", "{{").replace("}", "}}")
        if name:
            values = column(name)
            values = values.tolist() if isinstance(values, np.ndarray) else values
            columns.append(values if isinstance(values, list) else repeat(values, count))
            numbered += f"{{:{style}}}"
    return list(map(numbered.format, *columns)) if columns else [numbered.format()] * count


class Files:
    def __init__(self, story: Story) -> None:
        self._story = story
        self._times: dict[str, list[Times]] = defaultdict(list)
        self._lines: dict[str, list[str]] = defaultdict(list)

    def stamps(self, name: str, times: Times) -> list[str]:
        offsets = self._story.utc_offsets(times) * (name in _LOCAL_STAMPS)
        texts = np.datetime_as_string(((times + offsets) * 1000).astype("datetime64[ms]"))
        return list(map(_STAMPS[name], texts.tolist(), (offsets // HOUR).astype(int).tolist()))

    def lines(self, template: str, times: Times, **columns: Any) -> list[str]:
        return fill(template, len(times), lambda n: self.stamps(n, times) if n in _STAMPS else columns[n])

    def add(self, path: str, times: Times, lines: list[str]) -> None:
        self._times[path].append(times)
        self._lines[path] += lines

    def write(self, folder: Path) -> None:
        for name, lines in self._lines.items():
            times, path = np.concatenate(self._times[name]), folder / name
            order = np.argsort(times, kind="stable")
            if len(order := order[times[order] < self._story.end]):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text("\n".join(map(lines.__getitem__, order.tolist())) + "\n", encoding="utf-8")
                # A syslog's lines have no year, so a reader takes it from the file's time.
                os.utime(path, (times[order[-1]], times[order[-1]]))
