"""After a vote: moves the connections toward the token that came, and measures what the slots saved."""

from reverie.substrate.arithmetic import exp2, log2
from reverie.substrate.compiled import index, inline, lowest_bit
from reverie.substrate.engine import connections
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.templates import FIRST_SLOT, ORDERS

_AUDIT_SAMPLE = 32  # each slot's saving is measured on one token in 32


@inline
def train_connections(model: Model, actual: int, boost: float) -> None:
    workings = model.workings[0]
    for place in range(workings.candidates):
        candidate = workings.candidate[index(place)]
        candidate.error = boost * ((place == actual) - candidate.chance)
    for number in range(workings.votes):
        vote = workings.vote[index(number)]
        rate = (
            connections.TOKEN_RATE
            if vote.connection >= connections.FIRST_TOKEN_CONNECTION
            else connections.CELL_RATE
        )
        connections.nudge(model.connections[vote.connection], workings.candidate[vote.candidate].error, rate)
    voters = workings.present << ORDERS
    while voters:
        voter, gradient = index(lowest_bit(voters)), 0.0
        voters &= voters - 1
        for number in range(workings.first_vote[voter], workings.escape_vote[voter] + 1):
            vote = workings.vote[index(number)]
            candidate = workings.candidate[vote.candidate]
            gradient += candidate.error * vote.share / candidate.base
        connections.nudge(
            model.connections[index(workings.row[voter] + connections.STRENGTH)],
            gradient,
            connections.STRENGTH_RATE,
        )


@inline
def audit_slot(model: Model, dice: int, actual: int) -> None:
    """Credit one slot, picked by the dice, with how much more surprising the token would be without it."""
    workings, selector = model.workings[0], FIRST_SLOT + (dice & (_AUDIT_SAMPLE - 1))
    if not workings.present >> selector & 1:
        return
    total, kept_of_actual = 1.0, 1.0
    for number in range(workings.first_vote[ORDERS + selector], workings.escape_vote[ORDERS + selector] + 1):
        vote = workings.vote[number]
        candidate = workings.candidate[vote.candidate]
        kept = max(1.0 - vote.share / candidate.base, 1e-6) * exp2(-model.connections[vote.connection].weight)
        total += candidate.chance * (kept - 1.0)
        if vote.candidate == actual:
            kept_of_actual = kept
    model.selectors[selector].credit_bits += _AUDIT_SAMPLE * log2(max(total, 1e-9) / kept_of_actual)
