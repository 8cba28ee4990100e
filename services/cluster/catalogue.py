"""What can be told of substrates without waking them, or waiting for a hung actor."""

from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress

from reverie.protos.convert import Listing
from reverie.services.cluster import volume
from reverie.services.cluster.fleet import Fleet
from reverie.services.cluster.members import ASK_SECONDS, Member, ask_all
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.placement import Placement
from reverie.services.cluster.waking import Waker
from reverie.substrate import NotFound, ReverieError
from reverie.substrate.storage.writers import Position


class Catalogue:
    def __init__(self, placement: Placement, fleet: Fleet, waker: Waker) -> None:
        self._placement = placement
        self._fleet = fleet
        self._turn = waker.turn

    def describe(self, name: str) -> Listing:
        with self._turn(name):
            member = self._fleet.members.get(name)
            if member and (listing := _describe_awake([member]).get(name)):
                return listing
            return self._placement.on_file(name, volume.describe)

    def position(self, name: str, writer: str) -> Position | None:
        """A sleeping substrate's, from its file. None if only its actor can tell."""
        with self._turn(name):
            if member := self._fleet.members.get(name):
                with member.releasing:  # asking it in the middle of that would wake it again
                    if name in self._fleet.members:
                        return None
            return self._placement.on_file(name, volume.position, writer)

    def page(self, after: str, size: int) -> tuple[list[Listing], str]:
        """Up to `size` substrates whose names sort after `after`, and the next `after` if more follow."""
        placement, members = self._placement, self._fleet.members.copy()
        nodes, names = placement.nodes.survey(), placement.names()
        names = names[bisect_right(names, after) :]
        found = _describe_awake([members[name] for name in names[:size] if name in members])
        asleep: dict[Node, list[str]] = defaultdict(list)
        for name in set(names[:size]) - set(members):
            with suppress(ReverieError):
                asleep[placement.holders(name, nodes)[0]].append(name)
        for node, wanted in asleep.items():
            found |= placement.nodes.run(node, volume.describe_all, wanted)
        for name in set(names[:size]) - set(found):
            try:
                found[name] = self.describe(name)
            except NotFound:
                pass
            except ReverieError as error:
                found[name] = Listing(name, problem=str(error))
        return [found[name] for name in sorted(found)], names[size - 1] if len(names) > size else ""


def _describe_awake(members: list[Member]) -> dict[str, Listing]:
    for member, listing in ask_all(members, "describe", ASK_SECONDS).items():
        member.listing = listing
    return {member.name: member.listing for member in members if member.listing}
