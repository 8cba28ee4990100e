"""After a vote: moves the connections toward the token that came, and measures what the slots saved."""

from reverie.substrate.arithmetic import exp2, log2
from reverie.substrate.compiled import index, inline, lowest_bit
from reverie.substrate.engine import connections as wires
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.templates import FIRST_SLOT, ORDERS

_AUDIT_SAMPLE = 32  # each slot's saving is measured on one token in 32


@inline
def train_connections(model: Model, actual: int, boost: float) -> None:
    ballot = model.ballot[0]
    for place in range(ballot.candidates):
        candidate = ballot.candidate[index(place)]
        candidate.error = boost * ((place == actual) - candidate.chance)
    for number in range(ballot.votes):
        vote = ballot.vote[index(number)]
        rate = wires.TOKEN_RATE if vote.connection >= wires.FIRST_TOKEN_CONNECTION else wires.CELL_RATE
        wires.nudge(model.connections[vote.connection], ballot.candidate[vote.candidate].error, rate)
    seats = ballot.seated << ORDERS
    while seats:
        seat, gradient = index(lowest_bit(seats)), 0.0
        seats &= seats - 1
        for number in range(ballot.first_vote[seat], ballot.escape_vote[seat] + 1):
            vote = ballot.vote[index(number)]
            candidate = ballot.candidate[vote.candidate]
            gradient += candidate.error * vote.share / candidate.base
        wires.nudge(
            model.connections[index(ballot.row[seat] + wires.STRENGTH)], gradient, wires.STRENGTH_RATE
        )


@inline
def audit_slot(model: Model, dice: int, actual: int) -> None:
    """Credit one slot, picked by the dice, with how much more surprising the token would be without it."""
    ballot, lookout = model.ballot[0], FIRST_SLOT + (dice & (_AUDIT_SAMPLE - 1))
    if not ballot.seated >> lookout & 1:
        return
    total, kept_of_actual = 1.0, 1.0
    for number in range(ballot.first_vote[ORDERS + lookout], ballot.escape_vote[ORDERS + lookout] + 1):
        vote = ballot.vote[number]
        candidate = ballot.candidate[vote.candidate]
        kept = max(1.0 - vote.share / candidate.base, 1e-6) * exp2(-model.connections[vote.connection].weight)
        total += candidate.chance * (kept - 1.0)
        if vote.candidate == actual:
            kept_of_actual = kept
    model.lookouts[lookout].credit_bits += _AUDIT_SAMPLE * log2(max(total, 1e-9) / kept_of_actual)
