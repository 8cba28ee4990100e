"""reverie dreams: what a substrate's dreams have found, in plain words."""

from __future__ import annotations

import re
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

_LEAST_SHOWN_BITS, _FAINT_BITS = 0.001, 0.005
_RHYTHMS = ("cycle", "job", "period")
_SENTENCE_GAP = re.compile(r"(?<=\.) (?=When |In “|For example, |From \d)")
_PATTERN_GAP = re.compile(r" [_…][ ”]")
_LEGEND = "In a pattern, _ stands for any one token, and … for any number of them."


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


def _is_rhythm(slot: Slot) -> bool:
    """Alerts allow for these. They predict no token, and so save no bits."""
    return slot.kind in _RHYTHMS or (slot.kind == "time" and not slot.gain_bits)


def _is_faint(slot: Slot) -> bool:
    """It may be chance, and there is nothing to say of it but the column's name."""
    return slot.kind in ("attribute", "time") and slot.rule == slot.detail and slot.gain_bits < _FAINT_BITS


def _lines(stats: Stats) -> Iterator[str]:
    state = "It is rested." if stats.rested else "More dreaming may find more."
    yield f"Dreamt for {stats.dream_ticks:,} ticks on {stats.learned_tokens:,} tokens. {state}"
    slots = [slot for slot in stats.slots if not _is_rhythm(slot) and not _is_faint(slot)]
    if not slots:
        yield "Nothing found that predicts much better than the order of the last few tokens does."
    best_first = sorted(slots, key=lambda slot: (slot.kind != "relation", -slot.gain_bits))
    for number, slot in enumerate(best_first, 1):
        first, *others = _SENTENCE_GAP.split(slot.rule or slot.detail)
        yield from ("", f"{number}. {first}", *(f"   {line}" for line in (*others, *_worth(slot))))
    if faint := sum(not _is_rhythm(slot) and _is_faint(slot) for slot in stats.slots):
        yield from ("", f"Faint tendencies that make no rule: {faint}. --json lists them.")
    if any(_PATTERN_GAP.search(slot.rule) for slot in slots):
        yield from ("", _LEGEND)
    if rhythms := [slot for slot in stats.slots if _is_rhythm(slot)]:
        yield from ("", "Rhythms, which alerts allow for:")
        yield from (f"- {slot.rule or slot.detail}" for slot in rhythms)
    if stats.retired_slots:
        yield from ("", "Retired, latest first:")
        yield from (f"- {slot.detail}" for slot in stats.retired_slots)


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
