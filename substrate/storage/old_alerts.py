"""Part of the step to format 3: makes services, series and a log of incidents from what format 2 kept."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from reverie.substrate.alerts.phrases import short_names
from reverie.substrate.alerts.series import evidence, tables
from reverie.substrate.alerts.series import state as new
from reverie.substrate.alerts.series.levels import ERROR, NO_LEVEL, ROUTINE, WARNING
from reverie.substrate.alerts.series.timers import REGULAR_BEATS
from reverie.substrate.compiled import Array, Record
from reverie.substrate.presets import parse_options
from reverie.substrate.snapshot import Chunk, Columns
from reverie.substrate.storage.records import Fields
from reverie.substrate.stream import strings

# What format 2 called things.
_KEPT_TABLES = ("tally", "templates", "signals", "patterns")
TABLES = (
    *_KEPT_TABLES,
    *("value subjects", "value series", "gauges", "gauges before"),
    *(f"traffic{name}" for name in ("", "_names", "_series", "_sources", "_cycles", "_sightings")),
)
_LEVELS = (NO_LEVEL, ROUTINE, WARNING, ERROR)
_SILENT, _ACCEPTED = 5, 2
_SLOT_SECONDS = 900
NUMBER_NAMES = ("duration_seconds", "duration", "size_bytes", "size", "value")
_GAUGE_FIELDS = {"view_counts": "counts", "term_count": "term_count", "calm_levels": "levels"} | {
    name: name for name in new.GAUGE if name.startswith(("le", "lo", "hi", "earlier", "hour"))
}
_GRACE_SECONDS = 600.0  # an incident that was open stays so, in case its trouble is found again
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _rows(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _mix(values: Any) -> Array:
    values = np.array(values, np.uint64, ndmin=1)
    for _ in range(2):
        values = (values ^ values >> np.uint64(32)) * _GOLDEN
    return values ^ values >> np.uint64(32)  # type: ignore[no-any-return]


def _key(*parts: int, value: int = 0) -> int:
    return (int(_mix(sum(map(int, parts)) % 2**64)[0]) + int(value)) % 2**64


def upgraded(header: Fields, old: dict[str, Columns], names: Array) -> Iterator[Chunk]:
    series = _Series(parse_options(header["preset"], header["options"]).scale_mb)
    if "traffic_sources" in old:
        series.add_traffic(old)
        series.add_numbers(old, names)
    log, sources = header["alerts"]["log"], header["alerts"]["sources"]
    _upgrade_log(log, series)
    header["alerts"] = {"log": log, "names": sources, "episodes": {}, "spell": {}, "rhythms": series.beats}
    yield from ((name, old[name]) for name in _KEPT_TABLES if name in old)
    yield from series.chunks()


class _Series:
    """The series of format 3, made from the traffic and the values of format 2."""

    def __init__(self, scale_mb: int) -> None:
        self.state = tables.new_state(scale_mb, np.zeros(0, new.KEY_SHAPE))
        self.keys: list[int] = []
        self.subjects: dict[int, tuple[str, int]] = {}  # the detector and series of each alert's old subject
        self.acceptances: list[Fields] = []
        self.beats: dict[str, list[int]] = defaultdict(list)  # the regular series of each service
        self._tokens: list[tuple[int, int]] = []  # each with its service

    def _add(self, key: int, service: int, subject: int, **fields: Any) -> Record:
        row = self.state.series[len(self.keys)]
        row["service"] = service
        row["subject"] = subject
        row["history"] = -1
        row["number"] = -1
        row["kin"] = -1
        row["kin"][new.EVENTS], row["source"] = len(self.keys), self.state.services["name"][service]
        row["parent"] = self.state.services["whole"][service] if subject != new.WHOLE else -1
        for name, value in fields.items():
            row[name] = value
        self.keys.append(key)
        return row

    def _accept(self, detector: str, key: int, size: float) -> None:
        self.acceptances.append({"detector": detector, "series": key, "size": float(size)})

    def add_traffic(self, old: dict[str, Columns]) -> None:
        sources, rows, head = _rows(old["traffic_sources"]), _rows(old["traffic_series"]), self.state.head[0]
        cycles = iter(old.get("traffic_cycles", {}).get("counts", ()))
        head["services"], head["due"] = len(sources), 0.0
        for number, source in enumerate(sources):
            service, clock = self.state.services[number], source["elapsed"]
            service["name"] = service["seed"] = source["hash"]
            service["timed"] = source["has_time"]
            service["time"] = source["time"]
            service["clock"] = clock
            service["now"] = clock
            service["whole"], service["look_at"], service["due"] = len(self.keys), new.NEVER, clock
            service["furthest"] = service["arrived"] = -new.NEVER
            service["place"] = service["heard"] = min(source["time"] - old["traffic"]["now"][0], 0.0)
            whole = self._add_counted(old, source["whole"], rows[source["whole"]], source)
            whole["paused"], service["longest_gap"] = min(source["pause"], new.LOST), whole["peak_gap"]
            if source["has_time"]:
                self._add_history(whole, source["slot"], next(cycles))
                head["last"] = number if head["last"] < 0 or service["place"] >= 0 else head["last"]
        for at, row in enumerate(rows):
            if not row["whole"]:
                self._add_counted(old, at, row, sources[row["source"]])
                self._tokens.append((row["token"], row["source"]))

    def _add_counted(
        self, old: dict[str, Columns], at: int, row: dict[str, Any], source: dict[str, Any]
    ) -> Record:
        is_whole, level = row["whole"], _LEVELS[row["level"]]
        subject = new.WHOLE if is_whole else new.TOKEN
        key = _key(source["hash"], subject + 8 * (level == ERROR), value=row["token"])
        hits, span = max(row["usual_count"], 0.0), max(row["usual_span"], 0.0)
        seconds = span if is_whole else max(row["usual_seconds"], 0.0)
        squares = (row["burstiness"] + 1) / max(hits, 1.0)  # times a span's square, they give that burstiness
        series = self._add(
            key, row["source"], subject, level=level, value=row["token"], token=row["token"], needed=True
        )
        series["count"] = source["count"] if is_whole else row["count"]
        series["last_misses"] = 0.0 if is_whole else row["last"]
        series["usual_hits"] = hits
        series["usual_trials"] = span * (not is_whole)
        series["usual_seconds"] = seconds
        series["usual_trial_squares"] = squares * series["usual_trials"] ** 2
        series["usual_second_squares"] = squares * seconds**2
        for name in "last_time", "period", "beat_time", "peak_gap", "peak_missing":
            series[name] = row[name]
        series["beats"] = 2 * min(row["beats"], 10)
        series["peak"] = row["peak_rise"]
        series["unusual_count"] = -new.NEVER
        if not is_whole and series["beats"] >= REGULAR_BEATS:
            self.beats[str(source["hash"])].append(key)
        # What had stopped for good, or was accepted, is not found missing again.
        has_stopped = row["cause"] > 2 and (
            (row["lasting"] and row["end_count"] == row["count"]) or row["muted"]
        )
        is_gone = (
            not is_whole
            and (source["count"] - row["count"] - row["last"]) * row["low"] > evidence.MISSING_HITS
        )
        series["missing"] = has_stopped or (is_gone and not row["trouble"])
        rise = "errors" if level == ERROR else "surges"
        self.subjects[int(old["traffic_names"]["value"][at])] = "silence" if row["cause"] > 3 else rise, key
        if rate := row["accepted_rise"]:
            self._accept(rise, key, rate if is_whole else rate / (1 + rate))
        if row["accepted_fall"]:
            self._accept(
                "silence", key, row["accepted_fall"] * (1.0 if is_whole else seconds / max(span, 1.0))
            )
        return series

    def _add_history(self, whole: Record, slot: int, counts: Array) -> None:
        """From two weeks of counts by the quarter of an hour, in which -1 is unknown."""
        head, slots = self.state.head[0], np.arange(slot - len(counts) + 1, slot + 1)
        slots = slots[counts[slots % len(counts)] >= 0]
        if len(slots) and head["histories"] < len(self.state.histories):
            history, size = self.state.histories[head["histories"]], new.BUCKETS[-1]
            whole["history"], head["histories"] = head["histories"], head["histories"] + 1
            history["since"] = slots[0] * _SLOT_SECONDS
            history["newest"][-1] = slot // 2
            history["weights"][-1] = 1
            np.add.at(history["buckets"][-size:], slots // 2 % size, counts[slots % len(counts)])

    def add_numbers(self, old: dict[str, Columns], names: Array) -> None:
        """Their subjects were hashes, so each token of each source is tried with each name."""
        if not (self._tokens and "value series" in old):
            return
        rows, gauges = _rows(old["value series"]), iter(_rows(old.get("gauges", {})))
        found = {
            subject: (row, next(gauges) if row["readings"] else None)
            for subject, row in zip(old["value subjects"]["value"].tolist(), rows, strict=True)
        }
        tokens, services = (np.array(column) for column in zip(*dict.fromkeys(self._tokens), strict=True))
        for name in names:
            subjects = _mix(
                _mix(self.state.services["seed"][services] * _GOLDEN + name) + tokens
            ) | np.uint64(1)
            for subject, token, service in zip(subjects.tolist(), tokens, services, strict=True):
                if subject in found and len(self.keys) < len(self.state.series):
                    self._add_number(subject, name, token, service, *found[subject])

    def _add_number(self, subject: int, name: int, token: int, service: int, row: Any, gauge: Any) -> None:
        head, clock = self.state.head[0], self.state.services["clock"][service]
        key = _key(self.state.services["seed"][service], name, new.NUMBER, value=token)
        self._add(
            key,
            service,
            new.NUMBER,
            name=name,
            value=token,
            count=row["count"],
            number=head["numbers"],
            last_time=clock,
        )
        number, head["numbers"] = self.state.numbers[head["numbers"]], head["numbers"] + 1
        sample = row["sample"][: max(row["sampled"], 0)]
        sample = sample[np.linspace(0, len(sample) - 1, min(len(sample), new.SAMPLE_SIZE)).astype(int)]
        number["sample"][: len(sample)] = sample
        number["sampled"] = len(sample)
        number["sample_time"] = clock - row["clock"]
        for field in "gap", "first_key", "steadiness", "crossings", "median":
            number[field] = row[field]
        for field, old_field in _GAUGE_FIELDS.items() if gauge else ():
            number[field] = gauge[old_field]
        number["term_time"], number["latest"], number["raw"] = clock, row["last_sample"], row["last_sample"]
        number["sustained"] = number["highs"][0]
        self.subjects[subject] = "ranges", key
        for at in np.flatnonzero(row["past_outcome"][: row["episode_count"]] == _ACCEPTED):
            usual, level = float(row["past_usual"][at]), float(row["past_level"][at])
            self._accept("ranges", key, abs(level - usual))
            self._accept(
                "shifts",
                _key(key, int(_GOLDEN) * (new.HIGH if level > usual else new.LOW)),
                abs(level - usual),
            )
            if level > usual > 0:
                self._accept(
                    "slowness",
                    _key(_key(self.state.services["seed"][service]), int(_GOLDEN) * new.SLOW),
                    level / usual,
                )

    def chunks(self) -> Iterator[Chunk]:
        keys = np.array(self.keys, np.uint64)
        strings.fill(self.state.keys, keys, np.zeros(len(keys), np.int64), np.zeros(0, np.uint8))
        for row in range(len(keys)):
            evidence.settle(self.state, row, -1.0)
        tables.keep(self.state, np.arange(len(keys)))
        return tables.save(self.state)


def _upgrade_log(log: Fields, series: _Series) -> None:
    entries = {entry["id"]: entry for entry in log.get("entries", ())}
    names = short_names(entry.get("log") or entry["source"] for entry in entries.values())
    for entry in entries.values():
        subject, kind = entry.get("subject"), entry["kind"]
        if subject is not None:
            entry["detector"], entry["series"] = series.subjects.get(subject, (kind, subject >> 32 << 32))
        is_harm = subject is not None or kind != "token"
        entry["severity"] = "critical" if entry.get("critical") else "warning" if is_harm else "info"
        entry["service"] = entry.get("log") or entry["source"]
        entry["reason"] = entry["reason"].replace(entry["service"], names[entry["service"]])
        entry["lines"] = [[entry["token"], entry["source"], entry["line"]]] if entry["token"] else []
        if entry.pop("open", False):
            entry["end"] = entry.get("time")
        if entry.get("accepted") and entry.get("detector") == "errors":
            series.acceptances.append({name: entry[name] for name in ("detector", "series")} | {"size": 0.0})
    for group in log.get("groups", ()):
        members = [entries[alert] for alert in group["alerts"]]
        harms = [entry for entry in members if entry["severity"] != "info"]
        group["severity"] = min(
            (entry["severity"] for entry in harms), default="info"
        )  # critical sorts first
        group["raised"], group["is_told"] = harms[0].get("time") if harms else None, True
        group["suspects"] = list(
            dict.fromkeys(entry["service"] for entry in (*harms, *members) if entry["service"])
        )
        group["open"], group["deadline"] = group.get("open", False) and group.get("start") is not None, None
        if group["open"]:
            group["window"], group["deadline"] = (-new.NEVER, _GRACE_SECONDS), _GRACE_SECONDS
    log["acceptances"] = series.acceptances
