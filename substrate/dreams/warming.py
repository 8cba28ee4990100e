"""Runs those kernels of the learner and its dreams that an ordinary stream would not."""

from reverie.substrate.interface import SubstrateVerbs


def warm_dreams(substrate: SubstrateVerbs) -> None:
    substrate.predict(exclude=["a"])
