"""reverie list, inspect and tokens: what is stored, and what one substrate holds."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from reverie.clients.cli.common import (
    JsonOption,
    NameArgument,
    SubstrateOption,
    given_name,
)
from reverie.clients.location import Location, open_substrate
from reverie.clients.terminal import note, print_json, print_table

if TYPE_CHECKING:
    from reverie.substrate.results import Stats

LISTED = ("name", "preset", "tokens", "size_bytes", "state", "problem")


def list_(
    location: Location,
    as_json: JsonOption = False,
) -> None:
    """List the substrates, without loading them."""
    if client := location.client():
        with client:
            rows = [{field: getattr(each, field) for field in LISTED} for each in client.summaries()]
    else:
        rows = [_local_row(location, name) for name in location.directory().names()]
    if as_json:
        for row in rows:
            print_json(row)
    elif rows:
        print_table([("NAME", "PRESET", "TOKENS", "SIZE", "STATE"), *map(_cells, rows)], right=(2, 3))
    else:
        note("No substrates yet. `reverie feed FILE --substrate NAME` makes one.")


def _local_row(location: Location, name: str) -> dict[str, Any]:
    from reverie.substrate.errors import ReverieError

    row = {"name": name, "preset": "", "tokens": 0, "size_bytes": 0, "state": "asleep", "problem": ""}
    directory = location.directory()
    try:
        if client := location.owner(name):
            with client:
                stats = client.substrate(name).stats()
            row |= {"preset": stats.preset, "tokens": stats.tokens, "state": "awake"}
            return row | {"size_bytes": directory.size_bytes(name)}
        summary = directory.summary(name)
        return row | {"preset": summary.preset, "tokens": summary.tokens, "size_bytes": summary.size_bytes}
    except (ReverieError, OSError) as error:
        return row | {"state": "unavailable", "problem": str(error)}


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    if row["problem"]:
        return row["name"], "", "", "", row["problem"]
    return (
        row["name"],
        row["preset"],
        f"{row['tokens']:,}",
        f"{row['size_bytes'] / 2**20:,.1f} MB",
        row["state"],
    )


def inspect(
    location: Location,
    name: NameArgument = None,
    substrate: SubstrateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a substrate holds. `reverie dreams` explains its slots."""
    name = location.choose(given_name(name, substrate))
    with open_substrate(location, name) as opened:
        stats, options, tokeniser = opened.stats(), opened.options, opened.tokeniser
    if as_json:
        print_json({"name": name, **asdict(stats), "options": options, "tokeniser": tokeniser})
        return
    print_table(
        [
            ("substrate", name),
            *_facts(stats),
            ("options", _listed(options)),
            ("tokeniser", _listed(tokeniser)),
        ]
    )
    if stats.slots:
        slots = [(slot.kind, f"{slot.gain_bits:.3f}", slot.template) for slot in stats.slots]
        print()
        print_table([("SLOT", "BITS SAVED", "TEMPLATE"), *slots], right=(1,))


def _facts(stats: Stats) -> list[tuple[str, str]]:
    def readiness(ready: bool) -> str:
        return "ready" if ready else "warming up"

    alerts = f"for tokens {readiness(stats.token_alerts_ready)}, for keys {readiness(stats.key_alerts_ready)}"
    return [
        ("preset", stats.preset),
        (
            "tokens",
            f"{stats.tokens:,} observed, {stats.learned_tokens:,} learned, {stats.vocabulary:,} distinct",
        ),
        ("accuracy", f"{stats.hit_rate:.1%} predicted, {stats.mean_surprise:.2f} bits of surprise a token"),
        (
            "open keys",
            f"{stats.open_keys:,} of {stats.key_capacity:,}; {stats.dropped_keys:,} were dropped for room",
        ),
        ("cells", f"{stats.cells:,} of {stats.cell_capacity:,}"),
        ("dreams", f"{stats.dream_ticks:,} ticks, {'rested' if stats.rested else 'not rested'}"),
        ("slots", f"{len(stats.slots):,}"),
        ("alerts", f"{stats.last_alert_id:,}; {alerts}"),
        ("incidents", f"{stats.last_incident_id:,}, of which {stats.open_incidents:,} open"),
    ]


def _listed(settings: dict[str, Any] | None) -> str:
    return ", ".join(f"{name}={value}" for name, value in (settings or {}).items()) or "none"


def tokens(
    location: Location,
    name: NameArgument = None,
    substrate: SubstrateOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the tokens that it has learned, commonest first, with their counts, rates and times."""
    from reverie.clients.sinks.display import json_time, shown, time_text
    from reverie.substrate.alerts.phrases import per_time

    with open_substrate(location, location.choose(given_name(name, substrate))) as opened:
        learned = sorted(opened.templates(), key=lambda each: -each.count)
    if as_json:
        for each in learned:
            print_json(
                asdict(each)
                | {"first_time": json_time(each.first_time), "last_time": json_time(each.last_time)}
            )
    elif not learned:
        note("It has learned no tokens.")
    elif all(each.last_time is None for each in learned):
        print_table(
            [("COUNT", "TOKEN"), *((f"{each.count:,}", shown(each.token)) for each in learned)], right=(0,)
        )
    else:
        rows = [
            (
                f"{each.count:,}",
                per_time(each.rate_per_second) if each.rate_per_second else "",
                *("" if time is None else time_text(time) for time in (each.first_time, each.last_time)),
                shown(each.token),
            )
            for each in learned
        ]
        print_table([("COUNT", "RATE", "FIRST", "LAST", "TOKEN"), *rows], right=(0, 1))
