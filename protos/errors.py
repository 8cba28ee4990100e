"""The errors that only a served substrate can raise."""

from reverie.substrate.errors import ReverieError


class Unavailable(ReverieError):
    """The server or the substrate cannot be reached for now. A resend with the same offsets is safe."""

    reason = "UNAVAILABLE"


class NodeLost(Unavailable):
    """The node that stores the substrate is gone or unusable. The substrate waits for it."""

    reason = "NODE_LOST"


class Unauthenticated(ReverieError):
    """The access token is missing or wrong."""

    reason = "UNAUTHENTICATED"


class Exhausted(ReverieError):
    """The server is at its limit of streams, substrates or memory. Nothing was changed."""

    reason = "EXHAUSTED"
