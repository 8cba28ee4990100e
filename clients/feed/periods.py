"""When a log's files were written, by the times in their lines. That tells a rotation from a neighbour."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import Format
from reverie.clients.formats.otlp.format import is_otlp
from reverie.clients.sources.marks import MAX_MARKS, read_before
from reverie.clients.sources.rotation import age_of, plain_path, scheme_of
from reverie.clients.sources.streams import OpenFile, top_of
from reverie.substrate import InvalidInput
from reverie.substrate.columns import Numbers

_LOOK_BYTES = 4096  # mostly show some times, and spare hundreds of files a longer look


class Period(NamedTuple):
    first: float
    last: float  # of a compressed file, only the last time near its start
    top: bytes

    def overlaps(self, later: "Period") -> bool:
        """For most of the shorter one. A copy was not written beside its original."""
        shorter = min(self.last - self.first, later.last - later.first)
        is_copy = self.top.startswith(later.top) or later.top.startswith(self.top)
        return min(self.last, later.last) - later.first > shorter / 2 and not is_copy


def period_of(path: Path, format: Format, encoding: str) -> Period | None:
    """None if the file shows no times. A few wrong ones do not count."""

    def times_in(data: bytes) -> Numbers:
        text, chosen = data.decode(encoding, "replace").encode(), format.for_file(b"", stat.st_mtime)
        times = chosen.cut(text[: chosen.whole(text)], 1, hold=False).events.times
        return np.zeros(0) if times is None else times[~np.isnan(times)]

    with suppress(OSError, InvalidInput), OpenFile(path) as file:
        stat, top = file.stat(), file.head(_LOOK_BYTES)
        if is_otlp(top):  # its lines are too long to try, and hold many times each
            return None
        if not len(early := times_in(top)) and not len(early := times_in(top_of(str(path)))):
            return None
        late = early
        if not file.is_packed and stat.st_size > _LOOK_BYTES:
            late = times_in(read_before(file.stream, stat.st_size, _LOOK_BYTES).partition(b"\n")[2])
        first = _quantile(early, 0.25)
        return Period(first, max(first, _quantile(late if len(late) else early, 0.75)), top)
    return None


def has_times(path: Path, format: Format, encoding: str) -> bool:
    return bool(period_of(path, format, encoding)) or is_otlp(top_of(str(path)))


def _quantile(times: Numbers, share: float) -> float:
    return float(np.sort(times)[round(share * (len(times) - 1))])


def written_at_once(log: str, periods: dict[Path, Period | None]) -> set[str]:
    """Those of a log's files that are logs of their own, such as `worker.1.log` beside `worker.log`.

    Files that are named by one rule are judged together, so that one odd time decides nothing.
    """
    by_scheme, apart = defaultdict(list), set[str]()
    for path in periods:
        if plain_path(path) != log:
            by_scheme[scheme_of(path)].append(path)
    for paths in by_scheme.values():
        pairs = list(pairwise(sorted(filter(None, map(periods.get, [*paths, Path(log)])))))
        if 2 * sum(earlier.overlaps(later) for earlier, later in pairs) > len(pairs):
            apart.update(map(plain_path, paths))
    return apart


def oldest_first(log: str, periods: dict[Path, Period | None]) -> list[Path]:
    """Files' own times are lost when they are copied, so their lines' times count first."""
    paths = [path for path in periods if str(path) != log]
    with suppress(OSError):
        paths.sort(key=lambda path: age_of(path, path.stat()))
    # Of more files than a bookmark holds, it forgets by the files' own times, so those must decide.
    if len(paths) < MAX_MARKS and all(map(periods.get, paths)):
        paths.sort(key=lambda path: getattr(periods[path], "first", 0.0))
    return paths + [Path(log)] * (Path(log) in periods)


def periods_of(paths: Sequence[Path], format: Format, encoding: str) -> dict[Path, Period | None]:
    """A file that is alone is not looked into."""
    is_timed = len(paths) > 1 and format.settings["tokens"] == "log"
    return {path: period_of(path, format, encoding) if is_timed else None for path in paths}
