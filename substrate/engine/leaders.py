"""The likeliest candidates of a vote."""

from reverie.substrate.compiled import Record, bits_float, float_bits, index, inline
from reverie.substrate.engine.model import LEADERS

_PLACE = 255


@inline
def find_leaders(workings: Record) -> tuple[int, int, int, int]:
    """Sorts without branches: a positive float orders as its bits do, and its low bits can carry a place."""
    first = second = third = fourth = 0
    for place in range(1, workings.candidates):
        entry = float_bits(workings.candidate[index(place)].chance) & ~_PLACE | place
        first, entry = max(first, entry), min(first, entry)
        second, entry = max(second, entry), min(second, entry)
        third, entry = max(third, entry), min(third, entry)
        fourth = max(fourth, entry)
    return first, second, third, fourth


@inline
def leader(workings: Record, entry: int) -> tuple[int, float]:
    """The token and chance of an entry of `find_leaders`. An empty one has the escape's token, UNKNOWN."""
    return workings.candidate[index(entry & _PLACE)].token, bits_float(entry)


@inline
def list_leaders(workings: Record, shortlist: Record) -> None:
    leaders = find_leaders(workings)
    for rank in range(LEADERS):
        shortlist.tokens[rank], shortlist.chances[rank] = leader(workings, leaders[rank])
