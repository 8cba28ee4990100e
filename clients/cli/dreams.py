"""reverie dreams: what a substrate's dreams have found, in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from reverie.clients.cli.common import (
    JsonOption,
    NameArgument,
    SubstrateOption,
    given_name,
)
from reverie.clients.location import Location, open_substrate
from reverie.clients.terminal import print_json, printable

if TYPE_CHECKING:
    from reverie.substrate.results import Slot, Stats

_LEAST_SHOWN_BITS = 0.001
_RHYTHMS = ("period", "cycle")  # kinds of finding that predict no token, and so save no bits
_LEGEND = "In a template, * is a token that matters, _ is any token, and $x is one that comes again."


def dreams(
    location: Location,
    name: NameArgument = None,
    substrate: SubstrateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what dreams have found, what each finding saves, what was inferred, and what was retired."""
    with open_substrate(location, location.choose(given_name(name, substrate))) as opened:
        stats = opened.stats()
    if as_json:
        for slots, retired in (stats.slots, False), (stats.retired_slots, True):
            for slot in slots:
                print_json({**asdict(slot), "retired": retired})
    else:
        for line in _lines(stats):
            print(printable(line))


def _lines(stats: Stats) -> Iterator[str]:
    state = "It is rested." if stats.rested else "More dreaming may find more."
    yield f"Dreamt for {stats.dream_ticks:,} ticks on {stats.learned_tokens:,} tokens. {state}"
    slots = [slot for slot in stats.slots if slot.kind not in _RHYTHMS]
    if not slots:
        yield "Nothing found that predicts better than the order of the last few tokens does."
    best_first = sorted(slots, key=lambda slot: (slot.kind != "relation", -slot.gain_bits))
    for number, slot in enumerate(best_first, 1):
        yield from ("", f"{number}. {slot.kind}: {slot.template}", f"   {slot.detail}")
        yield from (f"   {line}" for line in _worth(slot))
    if rhythms := [slot for slot in stats.slots if slot.kind in _RHYTHMS]:
        yield from ("", "Rhythms, which alerts allow for:")
        yield from (f"- {slot.kind}: {slot.template}: {slot.detail}" for slot in rhythms)
    if stats.retired_slots:
        yield from ("", "Retired, latest first:")
    for slot in stats.retired_slots:
        yield from (f"- {slot.kind}: {slot.template}", f"  {slot.detail}")
    if any(slot.kind in ("skip", "copy") or "*" in slot.template for slot in (*slots, *stats.retired_slots)):
        yield from ("", _LEGEND)


def _worth(slot: Slot) -> Iterator[str]:
    if slot.kind == "relation":
        if slot.examples:
            yield f"Saves about {slot.gain_bits:.1f} bits when an inferred fact first comes, such as:"
            yield from (f"  {example}" for example in slot.examples)
    elif slot.gain_bits < _LEAST_SHOWN_BITS:
        yield "Has saved next to nothing of late."
    elif slot.kind in ("attribute", "time"):
        yield f"Saves {slot.gain_bits:.3f} bits on each token that is in doubt."
    else:
        yield f"Saved {slot.gain_bits:.3f} bits a token when it was found."
